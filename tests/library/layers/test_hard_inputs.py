"""Inputs that have broken graph libraries."""

import os

import pytest
import torch
import torch_geometric.nn as pyg

from egat_kernels import Graph, fuse, nn
from egat_kernels.graph.relation_pairs import plan_pairs
from egat_kernels.ops.aggregate import AggregateInputs, MaxInputs, ReluInputs, aggregate, max_aggregate, relu_aggregate
from egat_kernels.ops.node_attention import (
    AdditiveInputs,
    DotInputs,
    Gatv2Inputs,
    additive_attention,
    dot_attention,
    gatv2_attention,
)
from egat_kernels.ops.rgcn import RgcnInputs, rgcn

from ..problems import assert_close, star
from .calls import LAYERS, Call, assert_all_close, floats, randn, randomised, results, small, standard

NO_EDGES = torch.empty(2, 0, dtype=torch.long)
every_layer = pytest.mark.parametrize("name", LAYERS)
attention_layers = pytest.mark.parametrize("name", ["gat", "gatv2"])


@every_layer
def test_no_edges(kernel, name):
    standard(name, NO_EDGES, 4).check(kernel)


@every_layer
def test_no_nodes(kernel, name):
    out, *grads = results(*standard(name, NO_EDGES, 0).on(kernel))
    assert out.shape == (0, 6)
    assert all((grad == 0).all() for grad in grads)


@every_layer
@pytest.mark.parametrize("edges", [[[0, 0, 1], [0, 1, 0]], [[1, 0, 0], [2, 1, 1]]], ids=["loop", "repeat"])
def test_loops_and_repeats(fast_kernel, name, edges):
    standard(name, torch.tensor(edges), 3).check(fast_kernel)


@every_layer
def test_a_star_is_right_and_repeats_to_the_bit(kernel, name):
    leaves = kernel.scaled(100_000, 600, 20)
    call = standard(name, star(leaves), leaves + 1, width=4)
    first, second = (results(*call.on(kernel)) for _ in range(2))
    assert all(map(torch.equal, first, second))
    for got, want in zip(first, call.expected(), strict=True):  # in norm: some of so many scores lie at the kink
        assert (got.cpu() - want).norm() <= (1e-9 if kernel.precise == torch.float64 else 1e-3) * (1 + want.norm())


@pytest.mark.parametrize("name", ["gat", "gatv2", "transformer", "rgcn", "sage", "sage-max"])
def test_a_mean_over_a_hub_in_float16(kernel, name):
    leaves = kernel.scaled(70_000, 3000, 2100)  # a float16 sum of ones stalls at 2,048
    call = standard(name, torch.tensor([[1], [0]]), 2, **({"add_self_loops": False} if "gat" in name else {}))
    layer, (x, edge_index, *rest) = call.on(kernel, torch.float16)
    out = layer(x, edge_index.expand(2, leaves), *(rows.expand(leaves, *rows.shape[1:]) for rows in rest))
    assert_close(out, call.expected()[0], torch.float16)


@attention_layers
def test_each_row_has_its_own_maximum(kernel, name):
    layer = (pyg.GATConv if name == "gat" else pyg.GATv2Conv)(1, 1, add_self_loops=False, bias=False).double()
    for parameter in layer.parameters():
        parameter.data.fill_(1)
    x = torch.tensor([10_000, 9999, -10_000, 0.5, 0.25, 0, 0, 0]).double()[:, None]
    edge_index = torch.tensor([[0, 1, 2, 3, 4, 2], [5, 5, 5, 6, 6, 7]])
    call = Call(layer, (x, edge_index), {"return_attention_weights": True})
    ours = results(*call.on(kernel), call.kwargs)
    assert all(result.isfinite().all() for result in ours)
    assert_all_close(ours[:3], call.expected()[:3], kernel.precise)


@attention_layers
def test_more_destinations_than_sources_with_edge_features(fast_kernel, name):
    """PyG's mean fill indexes past its buffer here. The two loops have no edges to average, so theirs is zero."""
    torch.manual_seed(0)
    layer = randomised((pyg.GATConv if name == "gat" else pyg.GATv2Conv)(3, 2, edge_dim=2, fill_value=0.0))
    call = Call(layer, ((randn(2, 3), randn(4, 3)), torch.tensor([[0, 1], [2, 3]]), randn(2, 2)))
    ours, args = call.on(fast_kernel)
    ours.fill_value = "mean"
    assert_all_close(results(ours, args), call.expected(), fast_kernel.precise)


@attention_layers
def test_attention_weights_list_the_edges_but_loops_then_a_loop_per_node(fast_kernel, name):
    layer, args = standard(name, torch.tensor([[2, 1, 0], [0, 1, 2]]), 3).on(fast_kernel)
    _, (edge_index, weight) = layer(*args, return_attention_weights=True)
    assert edge_index.tolist() == [[2, 0, 0, 1, 2], [0, 2, 0, 1, 2]]
    assert_close(weight.new_zeros(3, 2).index_add(0, edge_index[1], weight), torch.ones(3, 2), fast_kernel.precise)


@every_layer
def test_strided_inputs_and_gradients(kernel, name):
    layer, args = small(name).on(kernel)

    def strided(tensor):
        spaced = torch.stack([tensor.detach().t()] * 2, dim=-1)[..., 0].t()
        return spaced.requires_grad_(tensor.requires_grad)

    def summed(args, gradient):
        out = layer(*args)
        return [out, *torch.autograd.grad(out, [*floats(args), *layer.parameters()], gradient(out))]

    actual = summed([strided(tensor) for tensor in args], lambda out: out.new_ones(()).expand_as(out))
    assert_all_close(actual, summed(args, torch.ones_like), kernel.precise)
    row = args[0][:1].detach().expand(9, -1)
    assert_close(layer(row, *args[1:]), layer(row.contiguous(), *args[1:]), kernel.precise)


@every_layer
def test_an_activation_in_place(fast_kernel, name):
    call = small(name)
    layer, args = call.on(fast_kernel)
    actual = results(layer, args, forward=lambda *args: layer(*args).relu_())
    expected = results(call.reference, call.inputs(), forward=lambda *args: call.reference(*args).relu())
    assert_all_close(actual, expected, fast_kernel.precise)


@every_layer
def test_a_nan_stays_a_nan(fast_kernel, name):
    layer, (x, *rest) = standard(name, torch.tensor([[0], [1]]), 3).on(fast_kernel)
    x.data[0] = torch.nan
    assert layer(x, *rest).isnan().all(1).tolist() == [True, True, False]


def test_each_row_of_dot_products_has_its_own_maximum(kernel):
    layer = pyg.TransformerConv(1, 1, bias=False).double()
    for parameter in layer.parameters():
        parameter.data.fill_(1)
    x = torch.tensor([10_000, 9999, -10_000, 0.5, 0.25, 1, 1, 1]).double()[:, None]
    call = Call(layer, (x, torch.tensor([[0, 1, 2, 3, 4, 2], [5, 5, 5, 6, 6, 7]])), {"return_attention_weights": True})
    ours = results(*call.on(kernel), call.kwargs)
    assert all(result.isfinite().all() for result in ours)
    assert_all_close(ours[:3], call.expected()[:3], kernel.precise)


def test_maxima_that_are_negative_infinite_or_tied(kernel):
    x = torch.tensor([[-3, -torch.inf, 2, 0], [-1, -torch.inf, 2, torch.inf], [7, 7, 7, 7]]).double()
    call = Call(pyg.GINConv(torch.nn.Identity(), aggr="max").double(), ((x, None), torch.tensor([[0, 1], [2, 2]])))
    layer, args = call.on(kernel)
    out = layer(*args)
    assert out.tolist() == [[0] * 4, [0] * 4, [-1, -torch.inf, 2, torch.inf]]
    (grad,) = torch.autograd.grad(out, args[0][0], torch.ones_like(out))
    assert grad.tolist() == [[0, 0.5, 0.5, 0], [1, 0.5, 0.5, 1], [0] * 4]


def _on_last_rows(name, backend, x):
    """A layer's op, with edges among the last four nodes. A projection of so many rows would take minutes on a CPU."""
    edge_index = torch.tensor([[0, 1, 3], [1, 2, 2]], device=x.device) + len(x) - 4
    graph = Graph(edge_index, len(x), edge_type=torch.zeros_like(edge_index[0]))
    edges, att = (graph.src, graph.dst, True), torch.linspace(-0.1, 0.1, 2048, device=x.device).view(2, 4, -1)
    pairs = plan_pairs(graph.dst, graph.relation)
    op, inputs = {
        "gat": (additive_attention, AdditiveInputs(x, None, att, None, None, None, *edges, 4, True, 0.2)),
        "gatv2": (gatv2_attention, Gatv2Inputs(x, x, None, att[:1], None, *edges, 0.2)),
        "transformer": (dot_attention, DotInputs(x, x, x, None, None, *edges[:2], 4)),
        "sage-max": (max_aggregate, MaxInputs(x, *edges[:2], True)),
        "gine": (relu_aggregate, ReluInputs(x, x[-3:], None, *edges[:2])),
        "gcn": (aggregate, AggregateInputs(x, None, *edges)),
        "rgcn": (rgcn, RgcnInputs(x, torch.eye(1024).to(x)[None, None], None, pairs.offsets, graph.src, *pairs[:2])),
    }[name]
    return op(backend, inputs)[0][-4:].clone()


@pytest.mark.skipif("EGAT_HUGE" not in os.environ, reason="needs 9 GB: set EGAT_HUGE=1")
@pytest.mark.parametrize("name", ["gat", "gatv2", "transformer", "sage-max", "gine", "gcn", "rgcn"])
def test_features_of_more_than_two_billion_elements(kernel, name):
    if kernel.emulated:
        pytest.skip("too large to emulate")
    x = torch.zeros(2**21 + 8, 1024, dtype=torch.bfloat16, device=kernel.device)
    x[-4:] = torch.randn(4, 1024, generator=torch.Generator().manual_seed(0))
    expected = _on_last_rows(name, kernel.name, x[-4:].clone())
    assert expected.abs().max() > 1
    assert torch.equal(_on_last_rows(name, kernel.name, x), expected)


def _with(tensor, value):
    tensor = tensor.clone()
    tensor.view(-1)[-1] = value
    return tensor


# The argument's position, what is done to it, and what the error must say.
FAULTS = {
    "index N": (1, lambda edges: _with(edges, 9), "edge_index holds 9"),
    "negative index": (1, lambda edges: _with(edges, -1), "edge_index holds -1"),
    "float indices": (1, torch.Tensor.float, "edge_index must have dtype.*float32"),
    "transposed": (1, torch.Tensor.t, r"edge_index must have shape \[2, E\]"),
    "a list": (1, torch.Tensor.tolist, "edge_index must be a dense tensor"),
    "a Graph of another size": (1, lambda edges: Graph(edges, 10), "edge_index is a Graph of"),
    "an undirected Graph": (1, lambda edges: Graph(edges, 9, undirected=True), "undirected"),
    "indices elsewhere": (1, lambda edges: edges.to("meta"), "edge_index must be on"),
    "too few nodes": (0, lambda x: x[:3], "edge_index holds"),
    "narrow x": (0, lambda x: x[:, :5], r"x must have shape \[N, 6\]"),
    "flat x": (0, lambda x: x[0], "x must have shape"),
    "x of another dtype": (0, torch.Tensor.half, "x must have dtype"),
    "x elsewhere": (0, lambda x: x.to("meta"), "x must be on"),
    "too few edge rows": (2, lambda rows: rows[:-1], "edge_(attr|weight|type) must have shape"),
    "edge rows elsewhere": (2, lambda rows: rows.to("meta"), "edge_(attr|weight|type) must be on"),
}
TYPE_FAULTS = {
    "type R": (2, lambda types: _with(types, 3), "edge_type holds 3"),
    "negative type": (2, lambda types: _with(types, -1), "edge_type holds -1"),
    "no types": (2, lambda types: None, "edge_type is needed"),
}
OWN_FAULTS = {
    "gat": {"wide edge_attr": (2, lambda rows: rows.repeat(1, 2), "edge_attr must have shape")},
    "gatv2": {"half a pair": (0, lambda x: (x, None), r"x\[1\] cannot be None")},
    "transformer": {
        "half a pair": (0, lambda x: (x, None), r"x\[1\] cannot be None"),
        "no edge_attr": (2, lambda rows: None, "edge_attr must be a dense tensor"),
    },
    "gine": {"no edge_attr": (2, lambda rows: None, "edge_attr is needed")},
    "gcn": {"a pair": (0, lambda x: (x, x), "x must be a single tensor")},
    "rgcn": TYPE_FAULTS | {"id too large": (0, lambda x: torch.arange(9, device=x.device), "x holds 8")},
    "qagnn": TYPE_FAULTS
    | {
        "node type T": (3, lambda types: _with(types, 2), "node_type holds 2"),
        "too few node types": (3, lambda types: types[1:], "node_type must have shape"),
        "too few scores": (4, lambda scores: scores[1:], "node_score must have shape"),
    },
}


@every_layer
def test_bad_input_names_the_argument(target, name):
    layer, args = small(name).on(target)
    for fault, (position, spoil, message) in (FAULTS | OWN_FAULTS.get(name, {})).items():
        # GIN's network is the user's, and judges its own input. PyG's sum with eps widens a narrower dtype.
        is_the_networks = (name, fault) == ("gin", "narrow x") or ("gin" in name and "dtype" in fault)
        if (name, fault) == ("gine", "narrow x") and target.name == "pyg":
            continue
        if position >= len(args) or is_the_networks:
            continue
        if (name, fault) == ("qagnn", "too few nodes"):
            message = "node_score must have shape"
        with pytest.raises((ValueError, IndexError, TypeError), match=message):
            layer(*args[:position], spoil(args[position]), *args[position + 1 :])


def test_bad_options_name_the_argument():
    x, edge_index, edge_attr = small("gat").inputs(torch.float32)
    with pytest.raises(ValueError, match="backend must be one of"):
        nn.GCNConv(2, 2, backend="gpu")
    with pytest.raises(ValueError, match="size must match"):
        nn.GATConv(6, 2)(x, edge_index, size=(9, 8))
    with pytest.raises(ValueError, match="edge_dim=None"):
        nn.GATv2Conv(6, 2)(x, edge_index, edge_attr)
    with pytest.raises(ValueError, match=r"x must hold features.*num_blocks"):
        nn.RGCNConv(10, 2, 1, num_blocks=2)(None, edge_index, torch.zeros_like(edge_index[0]))
    for fill in ("median", torch.ones(2), [1.0]):
        with pytest.raises(ValueError, match="fill_value"):
            nn.GATConv(6, 2, edge_dim=3, fill_value=fill)(x, edge_index, edge_attr)


@pytest.mark.parametrize("name", ["gat", "gatv2", "transformer", "gcn", "rgcn", "gine"])
def test_parameters_of_the_wrong_shape_never_reach_a_kernel(name):
    """Each in turn loses an entry along its last dimension, as after careless surgery on a model."""
    call = small(name)
    for key, _ in call.reference.named_parameters():
        layer = fuse(small(name).reference)
        parameter = layer.get_parameter(key)
        parameter.data = parameter.data[:-1] if key.startswith("lin") else parameter.data[..., :-1]
        with pytest.raises((ValueError, RuntimeError)):
            layer(*call.args)


@pytest.mark.parametrize("row", [0, 1])
@pytest.mark.parametrize("value", [-1, 9, 2**32])
def test_unweighted_gcn_checks_its_edges(row, value):
    call = small("gcn")
    x, edge_index, _ = call.inputs()
    edge_index[row, -1] = value
    with pytest.raises(IndexError, match=f"edge_index holds {value}, which is outside"):
        fuse(call.reference)(x, edge_index)


def test_unweighted_gcn_survives_an_edit_between_the_passes():
    call = small("gcn")
    x, edge_index, _ = call.inputs()
    want = torch.autograd.grad(call.reference(x, edge_index).square().sum(), x)
    out = fuse(call.reference)(x, edge_index)
    edge_index.zero_()
    torch.testing.assert_close(torch.autograd.grad(out.square().sum(), x), want)


def test_an_attention_vector_cut_from_a_larger_tensor(kernel):
    call = small("gat")
    call.args = ((call.args[0], None), *call.args[1:])
    layer, args = call.on(kernel)
    layer.att_src = torch.nn.Parameter(layer.att_src.detach().repeat(1, 500, 1)[:, :2])
    assert_all_close(results(layer, args), call.expected(), kernel.precise)
