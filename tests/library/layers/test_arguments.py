"""Arguments in the forms that PyG takes, and PyG's tools on our layers."""

import copy

import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg
from torch_geometric.explain import Explainer, GraphMaskExplainer

from egat_kernels import Graph, fuse, nn

from ..problems import assert_close, skewed_edges
from .calls import LAYERS, Call, assert_all_close, randn, randomised, results, small, with_dropout

HALVES = [torch.float16, torch.bfloat16]


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize("weighted", [True, False])
def test_a_cached_gcn_sums_a_hub_as_an_uncached_one_does(fast_kernel, dtype, weighted):
    count, device = fast_kernel.scaled(100_000, 3000, 0), fast_kernel.device
    edge_index = torch.stack([torch.arange(1, count + 1), torch.zeros(count, dtype=torch.long)]).to(device)
    x, weight = torch.ones(count + 1, 2).to(device, dtype), torch.ones(count).to(device, dtype) if weighted else None
    torch.manual_seed(0)
    layer = nn.GCNConv(2, 2, backend=fast_kernel.name).to(device, dtype)
    expected, layer.cached = layer(x, edge_index, weight), True
    assert expected[0].abs().min() > 1
    for _ in range(2):
        torch.testing.assert_close(layer(x, edge_index, weight), expected)
    assert fuse(layer, "pyg")(x, edge_index, weight).dtype == dtype


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("weighted", [True, False])
def test_a_cached_gcn_compiles(warm, weighted):
    torch.compiler.reset()
    call = small("gcn", cached=True)
    args = call.args[: 2 + weighted]
    layer = fuse(copy.deepcopy(call.reference))
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for forward in [layer] * warm + [compiled, compiled, compiled, layer]:
        assert_all_close(results(layer, args, forward=forward), results(call.reference, args), torch.float64)


@pytest.mark.parametrize("features", [True, False])
@pytest.mark.parametrize("most_sums", [-1, 10**9], ids=["pairs that occur", "all pairs"])
def test_rgcn_layers_with_more_relations_than_a_graph_has(features, most_sums, monkeypatch):
    monkeypatch.setattr("egat_kernels.nn.rgcn_conv.MOST_SUMS", most_sums)
    x, edge_index, edge_type = small("rgcn").inputs()
    graph, x = Graph(edge_index, 9, edge_type=edge_type), x if features else None
    for relations in (4, 3, 7):  # All share what the Graph keeps.
        layer = randomised(pyg.RGCNConv(6 if features else 9, 5, relations))
        expected = results(layer, (x, edge_index, edge_type))
        assert_all_close(results(fuse(layer, "cpu"), (x, graph)), expected, torch.float64)


@pytest.mark.parametrize("options", [{}, {"cached": True}, {"normalize": False}], ids=str)
def test_edge_weights_in_a_column(fast_kernel, options):
    call = small("gcn", **options)
    Call(call.reference, (*call.args[:2], call.args[2][:, None])).check(fast_kernel)


@pytest.mark.parametrize("options", [{"bias": False}, {"cached": True}, {"normalize": False}], ids=str)
@pytest.mark.parametrize("weights", [torch.float64, torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("features", [torch.float64, torch.float32, torch.bfloat16], ids=str)
def test_edge_weights_of_another_dtype(features, weights, options):
    call = small("gcn", **options)
    (x, edge_index, weight), layer = call.args, call.reference.to(features)
    args, ours = (x.to(features), edge_index, weight.to(weights)), fuse(copy.deepcopy(layer))
    expected = layer(*args)
    for _ in range(2):
        out = ours(*args)
        assert out.dtype == expected.dtype
        assert_close(out, expected, torch.bfloat16 if torch.bfloat16 in (features, weights) else weights)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [*LAYERS, "egat"])
def test_meta_tensors_give_shapes(name):
    call = small("gat" if name == "egat" else name, **with_dropout(name))
    call = Call(nn.EGAT(6, 3, 8, 2, 2).double(), call.args) if name == "egat" else call
    layer, args = fuse(copy.deepcopy(call.reference)).to("meta"), call.inputs(device="meta")
    found = results(layer, args)
    assert all(result.is_meta for result in found)
    assert [(t.shape, t.dtype) for t in found] == [(t.shape, t.dtype) for t in call.expected()]


def build_all(count):
    torch.manual_seed(0)
    x, edge_index, edge_attr = randn(9, 4), skewed_edges(9, 20), randn(20, 2)
    edge_type, one, two, three, four = edge_index[0] % 3, *map(count, (1, 2, 3, 4))
    graph = Graph(edge_index, count(9), edge_type=edge_type, num_relations=three)
    return [
        (nn.EGAT(four, two, four, two, two, merge="cat"), (x, graph.with_types(edge_type, four), edge_attr)),
        (nn.EGATConv(four, two, three, one, two), (x, Graph(edge_index, (count(9), count(9))), edge_attr)),
        (nn.QAGNNConv(four, two, three, two).eval(), (x, graph, None, torch.arange(9) % 2)),
        (nn.GATConv(four, three, heads=two, edge_dim=two), (x, edge_index, edge_attr, (count(9), count(9)))),
        (nn.GATv2Conv((four, four), three, two), ((x, x), edge_index)),
        (nn.GCNConv(four, three), (x, edge_index)),
        (nn.RGCNConv(four, two, three, two), (x, edge_index, edge_type)),
        (fuse(pyg.RGCNConv(4, 2, three)), (x, graph)),
    ]


@pytest.mark.parametrize(
    "count", [np.int64, np.int32, lambda n: torch.arange(n).max() + 1], ids=["int64", "int32", "tensor"]
)
def test_counts_from_numpy_and_tensors(count):
    for (layer, args), (plain, plain_args) in zip(build_all(count), build_all(int), strict=True):
        assert_all_close(results(layer.double(), args), results(plain.double(), plain_args), torch.float64)


@pytest.mark.parametrize("kind", [pyg.GCN, pyg.GAT])
def test_the_graph_mask_explainer_finds_pygs_mask(kind):
    x, edge_index = torch.randn(9, 6), small("gcn").args[1]
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}

    def explain(model):
        torch.manual_seed(0)
        explainer = Explainer(
            model, GraphMaskExplainer(2, epochs=2, log=False), "model", config, "attributes", "object"
        )
        return explainer(x, edge_index).edge_mask, model(x, edge_index)

    model = kind(6, 6, 2, add_self_loops=False)
    ours = explain(fuse(copy.deepcopy(model)))
    assert ours[0].std() > 0
    torch.testing.assert_close(ours, explain(model))


@pytest.mark.parametrize(
    ("act", "module"), [(None, torch.nn.Identity()), (torch.tanh, torch.nn.Tanh()), ("swish", torch.nn.SiLU())]
)
def test_the_stacks_activation_may_be_a_function_or_none(act, module):
    args, outputs = small("gat").inputs(torch.float32), []
    for activation in (act, module):
        torch.manual_seed(0)
        outputs.append(nn.EGAT(6, 3, 8, 2, act=activation)(*args))
    torch.testing.assert_close(*outputs)


@pytest.mark.parametrize("build", [lambda: nn.EGAT(6, 3, 8, 2, act="prelu"), lambda: nn.QAGNNConv(4, 2, 3, 2)])
def test_reset_parameters_reaches_every_parameter(build):
    model = build()
    if isinstance(model, nn.EGAT):
        model.convs[0].lin_edge = torch.nn.Sequential(model.convs[0].lin_edge, torch.nn.LayerNorm(8))
    for parameter in model.parameters():
        parameter.data.fill_(77)
    model.reset_parameters()
    assert [name for name, parameter in model.named_parameters() if (parameter == 77).any()] == []


def test_pygs_summary():
    x, edge_index, edge_attr = small("gat").inputs(torch.float32)
    table = pyg.summary(nn.EGAT(6, 3, 8, 2), x, edge_index, edge_attr)
    assert f"[9, 6], [2, {len(edge_attr)}], [{len(edge_attr)}, 3] | [9, 8], [{len(edge_attr)}, 8], [9, 16]" in table
    assert f"[2, {len(edge_attr)}]" in pyg.summary(nn.GCNConv(6, 2), x, Graph(edge_index, 9))
