"""What ran on PyG's layers runs on the fused ones: derivatives of any kind, tracing and ONNX export."""

import copy
import io
import warnings

import pytest
import torch
import torch_geometric.nn as pyg
from torch import func
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves

from egat_kernels import Graph, activate, fuse, nn, unfuse
from egat_kernels.nn import egat_conv
from egat_kernels.ops import scores

from ..problems import Problem, assert_close, skewed_edges
from .calls import DROP_INS, LAYERS, Call, assert_all_close, floats, randn, randomised, small, with_dropout

EGATS = {
    "egat": lambda: nn.EGATConv(6, 3, 3, 2, 2, backend="pyg"),
    "undirected egat": lambda: nn.EGATConv(6, 3, 3, 2, 2, undirected=True, bias=True, residual=True, backend="pyg"),
    "egat stack": lambda: nn.EGAT(6, 3, 4, 2, 2, backend="pyg"),
}
NAMES = [*LAYERS, "unweighted gcn", "egat table", *EGATS]
every_layer = pytest.mark.parametrize("name", NAMES)


def call_of(name, edges=24, nodes=9, **options):
    if name in LAYERS:
        return small(name, edges, nodes, **options)
    if name == "unweighted gcn":
        call = small("gcn", edges, nodes)
        return Call(call.reference, call.args[:2])
    x, edge_index, edge_attr = small("gat", edges, nodes).args
    args = (x, edge_index, edge_attr[:4], edge_index[0] % 4) if name == "egat table" else (x, edge_index, edge_attr)
    torch.manual_seed(0)
    return Call(randomised(EGATS.get(name, EGATS["egat"])()), args)


def flat(outputs):
    return torch.cat([out.flatten() for out in tree_leaves(outputs) if out is not None])


def derivatives(layer, args, order):
    """The gradients of a penalty on the gradients, and so on."""
    torch.manual_seed(1)
    leaves, loss = [*floats(args), *layer.parameters()], flat(layer(*args)).sin().sum()
    for _ in range(order):
        grads = torch.autograd.grad(loss, leaves, create_graph=True, materialize_grads=True)
        loss = sum((grad / 4).sin().sum() for grad in grads)
    return [grad.detach() for grad in grads]


@every_layer
@pytest.mark.parametrize("order", [2, 3])
def test_higher_derivatives(name, order):
    call = call_of(name, **with_dropout(name))
    ours = derivatives(fuse(copy.deepcopy(call.reference)), call.inputs(), order)
    torch.testing.assert_close(ours, derivatives(call.reference, call.inputs(), order), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("form", ["folded gat", "folded egat", "sums first", "rgcn by pairs", "dropout"])
def test_second_derivatives_of_the_other_forms(form, monkeypatch):
    call = call_of({"folded gat": "gat", "rgcn by pairs": "rgcn"}.get(form, "egat"))
    if form in ("sums first", "dropout"):
        options = {"dropout": 0.5} if form == "dropout" else {"update_edges": False}
        call.reference = randomised(nn.EGATConv(6, 3, 3, 2, 2, backend="pyg", **options))
    monkeypatch.setattr("egat_kernels.nn.rgcn_conv.MOST_SUMS", -1)
    monkeypatch.setattr(egat_conv, "MIN_SAVED", -(2**62))
    monkeypatch.setattr(egat_conv, "MIN_WIDTH", 0)
    if form.startswith("folded"):
        monkeypatch.setattr(scores, "MIN_FOLDED", 0)
        monkeypatch.setattr(scores, "means_cpu", lambda *_: False)
    ours = derivatives(fuse(copy.deepcopy(call.reference)).float(), call.inputs(torch.float32), 2)
    expected = derivatives(call.reference.float(), call.inputs(torch.float32), 2)
    torch.testing.assert_close(ours, expected, rtol=2e-3, atol=2e-3)


def test_second_derivatives_of_the_ops():
    problem = Problem(skewed_edges(3, 5), 3, heads=1, width=2, edge_width=2)
    torch.manual_seed(0)
    leaves = [torch.randn_like(tensor).requires_grad_() for tensor in problem.inputs]
    assert torch.autograd.gradgradcheck(lambda *inputs: tuple(problem.apart("fused", *inputs)), leaves)
    dropped = lambda x: activate(x, "gelu", 0.5) if torch.manual_seed(0) else None  # noqa: E731
    assert torch.autograd.gradgradcheck(dropped, [randn(4, 3).requires_grad_()])


@pytest.mark.parametrize("name", ["gat", "sage", "egat"])
def test_a_gradient_penalty_under_autocast(name):
    call, found = call_of(name), []
    for layer in (fuse(copy.deepcopy(call.reference)), call.reference):
        with torch.autocast("cpu", torch.bfloat16):
            found.append(flat(derivatives(layer.float(), call.inputs(torch.float32), 2)))
    assert (found[0] - found[1]).norm() < 0.2 * found[1].norm()


def forward_mode(function, x):
    with torch.no_grad(), forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))).tangent


def batch_of_gradients(function, x):
    out = function(x.requires_grad_())
    return torch.autograd.grad(out, x, torch.stack([out.detach(), out.detach().cos()]), is_grads_batched=True)


def vmap_over_backward(function, x):
    out = function(x.requires_grad_())
    return func.vmap(lambda grad: torch.autograd.grad(out, x, grad))(torch.stack([out, out.cos()]).detach())


TRANSFORMS = {
    "grad": lambda function, x: func.grad(lambda x: function(x).sin().sum())(x),
    "jvp": lambda function, x: func.jvp(function, (x,), (x.cos(),)),
    "jacrev": lambda function, x: func.jacrev(function)(x),
    "hessian": lambda function, x: func.hessian(lambda x: function(x).sin().sum())(x),
    "vmap": lambda function, x: func.vmap(function)(torch.stack([x, x.cos()])),
    "forward mode": forward_mode,
    "is_grads_batched": batch_of_gradients,
    "vmap over backward": vmap_over_backward,
}


def transformed(transform, layer, args):
    return TRANSFORMS[transform](lambda x: flat(layer(x, *args[1:])), args[0].clone())


@pytest.mark.filterwarnings("ignore:There is a performance drop", "ignore:.*torch.jit.script.*")
@every_layer
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transforms(name, transform):
    call = call_of(name)
    layer, (x, edge_index, *rest) = fuse(copy.deepcopy(call.reference)), call.args
    expected, graph = (
        transformed(transform, call.reference, call.args),
        Graph(edge_index, 9, undirected="undir" in name),
    )
    for edges in (edge_index, graph):
        torch.testing.assert_close(transformed(transform, layer, (x, edges, *rest)), expected)
    assert_close(flat(layer(x, graph, *rest)), flat(call.reference(*call.args)), torch.float64)


@pytest.mark.parametrize("name", list(EGATS))
def test_the_reference_is_the_same_inside_a_transform(name):
    call = call_of(name)
    x = call.args[0].clone().requires_grad_()
    (expected,) = torch.autograd.grad(flat(fuse(call.reference)(x, *call.args[1:])).sin().sum(), x)
    assert_close(transformed("grad", call.reference, call.args), expected, torch.float64)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("name", ["gat", "sage", "egat"])
def test_an_ensemble_under_vmap(name):
    call = call_of(name)
    members = [fuse(randomised(copy.deepcopy(call.reference))) for _ in range(2)]
    run = func.vmap(lambda state: flat(func.functional_call(members[0], state, call.args)))
    expected = torch.stack([flat(member(*call.args)) for member in members])
    assert_close(run(func.stack_module_state(members)), expected, torch.float64)


def test_a_large_product_takes_a_batch_of_gradients():
    layer, args = nn.SAGEConv(256, 256), (torch.randn(600, 256), skewed_edges(600, 900))
    found = transformed("is_grads_batched", layer, args)
    torch.testing.assert_close(found, transformed("is_grads_batched", unfuse(layer), args), rtol=1e-3, atol=1e-3)


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
@pytest.mark.parametrize("name", ["gat", "gine", "egat"])
def test_a_named_back_end_refuses_with_the_reason(kernel, name):
    kernel.interpret_only_if(name == "gine")
    layer, args = call_of(name).on(kernel)
    for reason, attempt in {
        "a second derivative": lambda: derivatives(layer, args, 2),
        "torch.func": lambda: transformed("grad", layer, args),
        "forward-mode": lambda: transformed("forward mode", layer, args),
        "a batch of gradients": lambda: transformed("is_grads_batched", layer, args),
        "torch.jit.trace": lambda: torch.jit.trace(layer, args),
    }.items():
        with pytest.raises(NotImplementedError, match=f"backend='{kernel.name}' has no kernel for .*{reason}"):
            attempt()


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
@every_layer
def test_a_trace_runs_on_a_larger_graph(name):
    """The example has several loops, since PyTorch traces the assignment of a lone one's weight as a scalar's."""
    call, larger, file = call_of(name, 40), call_of(name, 90, 31), io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.jit.save(torch.jit.trace(fuse(copy.deepcopy(call.reference)), call.args), file)
    assert [str(found.message) for found in caught if "egat_kernels" in found.filename] == []
    file.seek(0)
    traced = torch.jit.load(file)
    assert "egat::" not in str(traced.inlined_graph)
    assert_all_close(tree_leaves(traced(*larger.args)), tree_leaves(call.reference(*larger.args)), torch.float64)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "dynamo"),
    [(name, True) for name in ("transformer", "gcn", "sage", "gine", "undirected egat", "egat stack")]
    + [(name, False) for name in ("gat", "gatv2", "transformer", "gcn", "sage", "gin", "gine", *EGATS)],
)
def test_an_onnx_model_runs_on_a_larger_graph(name, dynamo, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    call, path = call_of(name, 40), tmp_path / "layer.onnx"
    args, larger = ([t.detach() for t in c.inputs(torch.float32)] for c in (call, call_of(name, 90, 31)))
    layer, names = fuse(call.reference).float().eval(), ["x", "edge_index", "edge_attr"][: len(args)]
    axes = [{int(key == "edge_index"): "nodes" if key == "x" else "edges"} for key in names]
    shapes = {"dynamic_shapes": tuple(axes)} if dynamo else {"dynamic_axes": dict(zip(names, axes, strict=True))}
    torch.onnx.export(layer, tuple(args), path, input_names=names, dynamo=dynamo, opset_version=18, **shapes)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    found = session.run(None, {key: tensor.numpy() for key, tensor in zip(names, larger, strict=True)})
    assert_all_close(map(torch.from_numpy, found), tree_leaves(layer(*larger)), torch.float32)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*DROP_INS, "egat stack"])
def test_script_points_to_unfuse(name):
    call = call_of(name)
    model = fuse(torch.nn.ModuleList([call.reference]))
    with pytest.raises(NotImplementedError, match=r"unfuse\(model\)"):
        torch.jit.script(model)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["GCNConv", "SAGEConv"])
@pytest.mark.parametrize("origin", [nn, pyg], ids=["imported", "converted"])
def test_an_unfused_layer_can_be_scripted(kind, origin):
    layer, args = fuse(getattr(origin, kind)(6, 2).double()), small("sage").args
    expected = layer(*args)
    assert_close(torch.jit.script(unfuse(layer))(*args), expected, torch.float64)
