"""How layers use the passes: how many they call, and when the scores come from the projection."""

import copy

import pytest
import torch
import torch_geometric.nn as pyg
from torch.nn.utils import parametrizations

from benchmarks.gpu_kernels import record_passes
from egat_kernels import Graph, backends, fuse
from egat_kernels.nn import EGAT, EGATConv, egat_conv
from egat_kernels.ops import scores

from .conftest import Target
from .layers.calls import Call, assert_all_close, randn, randomised, results, small
from .problems import skewed_edges


def egat_call(heads=3, relations=0, **options):
    torch.manual_seed(0)
    layer = randomised(EGATConv(4, 3, 5, 6, heads, backend="pyg", **options))
    edge_index = skewed_edges(7, 20)
    types = (edge_index.sum(0) % relations,) if relations else ()
    return Call(layer, (randn(7, 4), edge_index, randn(relations or 20, 3), *types))


def passes_of(kernel, layer, args):
    """The passes of a step, and its results."""
    found = []
    calls = record_passes(backends.get_backend(kernel.name, kernel.device), lambda: found.extend(results(layer, args)))
    return calls, found


@pytest.mark.parametrize("name", ["egat", "gat", "gatv2", "qagnn"])
def test_a_block_is_one_native_call_each_way(kernel, name):
    call = egat_call() if name == "egat" else small(name, **({} if name == "qagnn" else {"fill_value": 0.5}))
    layer, (x, edge_index, *rest) = call.on(kernel)
    calls, _ = passes_of(kernel, layer, (x, Graph(edge_index, len(x)), *rest))
    line = ["line_attention_forward", "line_attention_backward"] * (name == "egat")
    assert [name for name, _ in calls] == ["node_attention_forward", *line, "node_attention_backward"]


@pytest.fixture
def folding(kernel, monkeypatch):
    if kernel.name == "cpu":
        pytest.skip("the CPU does not fold")
    monkeypatch.setattr(scores, "MIN_FOLDED", 0)

    def check(call, dtype=torch.float32):
        """Compares a step with the reference, and says whether its scores were folded."""
        calls, found = passes_of(kernel, *call.on(kernel, dtype))
        assert_all_close(found, call.expected(), dtype)
        params = dict(calls)["node_attention_forward"]
        return not any(projection.features is params.value for projection in params.projections)

    return check


@pytest.mark.parametrize(
    "options",
    [{}, {"heads": 4}, {"update_edges": False}, {"relations": 2}, {"undirected": True, "relations": 2}],
    ids=str,
)
def test_folded_scores_give_the_same_results(folding, options):
    assert folding(egat_call(**options))


@pytest.mark.parametrize("used", [0, 1])
def test_folded_scores_of_a_block_that_nobody_uses(folding, used):
    call = egat_call()
    call.reference.register_forward_hook(lambda module, inputs, outputs: outputs[used])
    assert folding(call)


@pytest.mark.parametrize("bipartite", [False, True])
def test_gat_folds_too(folding, bipartite):
    torch.manual_seed(0)
    layer = randomised(pyg.GATConv((4, 3) if bipartite else 4, 5, 3))
    assert folding(Call(layer, ((randn(7, 4), randn(7, 3)) if bipartite else randn(7, 4), skewed_edges(7, 20))))


class Doubled(torch.nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


CHANGES = {
    "hook": lambda lin: lin.register_forward_hook(lambda module, inputs, output: output.tanh()),
    "pre-hook": lambda lin: lin.register_forward_pre_hook(lambda module, inputs: 2 * inputs[0]),
    "backward hook": lambda lin: lin.register_full_backward_hook(lambda module, grads, _: (2 * grads[0],)),
    "bias": lambda lin: setattr(lin, "bias", torch.nn.Parameter(randn(lin.out_features))),
    "subclass": lambda lin: setattr(lin, "__class__", Doubled),
    "parametrisation": parametrizations.weight_norm,
}


@pytest.mark.parametrize("change", CHANGES)
def test_only_a_plain_linear_map_is_folded(kernel, folding, change):
    kernel.interpret_only_if(False)
    call = egat_call()
    CHANGES[change](call.reference.lin_edge)
    assert not folding(call)


def test_half_precision_is_not_folded(kernel, folding):
    call = egat_call()
    rounded = copy.deepcopy(call.reference).half().double()
    layer, args = call.on(kernel, torch.float32)
    with torch.autocast(kernel.device.type, torch.bfloat16):
        assert passes_of(kernel, layer, args)[0][0][1].projections
    assert not folding(Call(fuse(rounded, "pyg"), call.args), torch.float16)


@pytest.mark.parametrize("loop_fill", ["mean", "zeros"])
@pytest.mark.parametrize("used", [(0, 2), (0,), (2,)], ids=str)
def test_a_layer_with_no_edge_block_projects_sums_and_not_edges(kernel, monkeypatch, loop_fill, used):
    kernel.interpret_only_if(len(used) == 2 and loop_fill == "mean")
    call = egat_call(update_edges=False, loop_fill=loop_fill)
    call.reference.register_forward_hook(lambda module, inputs, outputs: [outputs[i] for i in used])
    for name in ("EDGES_PER_NODE", "MIN_SAVED", "MIN_WIDTH"):
        monkeypatch.setattr(egat_conv, name, 0)
    calls, found = passes_of(kernel, *call.on(kernel))
    assert dict(calls)["aggregate_forward"].x.shape == call.args[2].shape
    assert_all_close(found, call.expected(), kernel.precise)


def test_a_relation_table_is_projected_as_a_table(monkeypatch):
    monkeypatch.setattr(egat_conv, "MIN_SAVED", -(2**62))
    for update_edges in (False, True):
        call = egat_call(relations=2, update_edges=update_edges)
        calls, _ = passes_of(Target("cpu"), *call.on(Target("cpu")))
        assert calls[0][1].edge_score.shape[0] == 2


@pytest.mark.parametrize("options", [{}, {"merge": "cat", "independent_heads": True}], ids=str)
def test_the_stack_computes_only_the_nodes_that_are_asked_for(options):
    torch.manual_seed(0)
    stack, args = EGAT(4, 3, 8, 2, 2, **options).double(), egat_call().inputs()
    nodes = torch.tensor([5, 0, 5])
    expected = results(stack, args, forward=lambda *args: stack(*args)[nodes])
    rows = []
    stack.mlps[0].register_forward_hook(lambda module, inputs, output: rows.append(len(output)))
    assert_all_close(results(stack, args, {"nodes": nodes}), expected, torch.float64)
    assert rows == [3]
    with pytest.raises(IndexError):
        stack(*args, nodes=torch.tensor([7]))


def test_the_new_nodes_and_merged_share_no_memory(target):
    layer, args = egat_call().on(target)
    new_x, _, merged = layer(*args)
    expected = merged.clone()
    new_x.zero_()
    assert torch.equal(merged, expected)
