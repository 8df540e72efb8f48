"""The EGAT layer and stack, the Graph, and unique_edges."""

import itertools
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from egat_kernels import Graph, activate, backends, unique_edges
from egat_kernels.backends import native
from egat_kernels.nn import EGAT, EGATConv

from .. import harness
from . import oracle
from .layers.calls import LAYERS, standard
from .problems import Problem, assert_close, skewed_edges

EDGES = skewed_edges(7, 20)
edge_lists = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=14)


def inputs(rows=20):
    torch.manual_seed(1)
    return torch.randn(7, 3, dtype=torch.float64), EDGES, torch.randn(rows, 2, dtype=torch.float64)


def as_tensor(edges):
    return torch.tensor(edges, dtype=torch.long).view(-1, 2).t()


@pytest.mark.parametrize("undirected", [False, True])
def test_the_layer_is_the_definition(target, undirected):
    x, _, attr = inputs()
    conv = EGATConv(
        3, 2, 4, 5, 2, negative_slope=0.1, via_fill="zeros", undirected=undirected, backend=target.name
    ).double()
    att = [conv.att_dst, conv.att_src, conv.att_edge, conv.line_att_dst, conv.line_att_src, conv.line_att_via]
    h, e = conv.lin_node(x).view(7, 2, 4), conv.lin_edge(attr).view(20, 2, 5)
    nodes, sums, edges = (
        out.detach().flatten(1) for out in oracle.egat(h, EDGES, e, att, 0.1, "mean", "zeros", undirected)
    )
    where = target.device, target.precise
    outputs = conv.to(*where)(x.to(*where), EDGES.to(target.device), attr.to(*where))
    for got, want in zip(outputs, (nodes, edges, torch.cat([nodes, sums], dim=1)), strict=True):
        assert_close(got.detach(), want, target.precise)


def test_parameter_names():
    node_block = {
        "lin_node.weight": (8, 3),
        "lin_edge.weight": (10, 2),
        "att_dst": (2, 4),
        "att_src": (2, 4),
        "att_edge": (2, 5),
    }
    edge_block = {"line_att_dst": (2, 5), "line_att_src": (2, 5), "line_att_via": (2, 4)}
    for update_edges, want in ((False, node_block), (True, node_block | edge_block)):
        conv = EGATConv(3, 2, 4, 5, 2, update_edges=update_edges).double()
        assert {name: value.shape for name, value in conv.state_dict().items()} == want
        assert (conv(*inputs())[1] is not None) == update_edges


@pytest.mark.parametrize("relations", [4, 20])
def test_every_way_to_pass_a_relation_table(relations):
    x, _, table = inputs(relations)
    edge_type, stack = torch.arange(20).flip(0) % relations, EGAT(3, 2, 8, 3, heads=2).double()
    want, typed = stack(x, EDGES, table[edge_type]), Graph(EDGES, 7, edge_type=edge_type)
    stale = Graph(EDGES, 7, edge_type=edge_type.flip(0))
    for graph, types in (
        (EDGES, edge_type),
        (Graph(EDGES, 7), edge_type),
        (typed, typed.edge_type),
        (stale, edge_type),
    ):
        torch.testing.assert_close(stack(x, graph, table, edge_type=types), want)
    if relations != 20:
        torch.testing.assert_close(stack(x, typed, table), want)
        torch.testing.assert_close(stack(x, typed, table[edge_type]), want)


@pytest.mark.parametrize("merge", ["mean", "sum", "cat"])
def test_the_stack_is_its_layers(merge):
    stack = EGAT(3, 2, 8, 3, heads=2, merge=merge, act="tanh", return_edges=True).double()
    (x, _, e), results = inputs(), []
    for conv, mlp in zip(stack.convs, stack.mlps, strict=True):
        x, last_edges, merged = conv(x, EDGES, e)
        x, e = x.tanh(), last_edges.tanh()
        results.append(mlp(merged).tanh())
    want = {"mean": sum(results) / 3, "sum": sum(results), "cat": torch.cat(results, dim=1)}[merge]
    torch.testing.assert_close(stack(*inputs()), (want, last_edges))
    assert stack.out_channels == want.shape[1]


def test_independent_heads_meet_only_in_the_merge():
    stack = EGAT(3, 2, 8, 3, heads=2, independent_heads=True, return_edges=True).double()
    before = stack(*inputs())
    with torch.no_grad():
        stack.convs[0].lin_edge.weight.add_(1)
    after = stack(*inputs())
    assert torch.equal(before[1][:, 4:], after[1][:, 4:])
    assert not torch.allclose(before[1][:, :4], after[1][:, :4])
    assert [weights.line_weight.shape[1] for weights in stack.attention(*inputs(), edges=torch.tensor([0]))] == [2] * 3


def test_training_gives_the_losses_of_pyg(kernel):
    def losses(backend):
        x, edge_index, e = (tensor.to(kernel.device) for tensor in inputs())
        torch.manual_seed(0)
        stack = EGAT(3, 2, 8, 2, heads=2, dropout=0.2, backend=backend).to(kernel.device)
        optimiser = torch.optim.SGD(stack.parameters(), lr=0.5)
        for _ in range(kernel.scaled(30, 10, 3)):
            loss = (stack(x.float(), edge_index, e.float()) - 1).square().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            yield loss.item()

    ours = list(losses(kernel.name))
    assert ours == pytest.approx(list(losses("pyg")), abs=1e-4)
    assert ours[-1] < ours[0]


@given(edge_lists)
def test_unique_edges(edges):
    edge_index = as_tensor(edges)
    unique, kept, inverse = unique_edges(edge_index)
    assert torch.equal(unique, edge_index[:, kept])
    assert torch.equal(inverse[kept], torch.arange(len(kept)))
    assert torch.equal(unique[:, inverse].sort(0).values, edge_index.sort(0).values)
    count = Counter(edges)
    want = {(min(u, v), max(u, v)): max(count[u, v], count[v, u]) for u, v in count}
    assert Counter(map(tuple, unique.sort(0).values.t().tolist())) == want


@pytest.mark.parametrize("name", ["baseline", "avx2", "avx512", "wide"])
def test_every_instruction_set(name, monkeypatch):
    order = ["baseline", "avx2", "avx512"]
    if name in order and order.index(name) > order.index(native.instruction_set()):
        pytest.skip(f"this CPU has no {name}")
    module = native.load(name) if name in order else harness.load(name)
    monkeypatch.setattr(backends.get_backend("cpu", torch.device("cpu")), "module", module)
    target = type("Cpu", (), {"name": "cpu", "device": "cpu", "precise": torch.float32})
    for heads, width in ((4, 3), (4, 7), (5, 8), (4, 12), (9, 16), (3, 25), (4, 64), (4, 100)):
        for dtype in (torch.float64, torch.float32, torch.bfloat16, torch.float16):
            Problem(skewed_edges(30, 500), 30, heads, width, width, sharpness=1 / 64).check(target, dtype)
    for act, width in itertools.product(("gelu", "relu"), (3, 7, 50)):
        x, found = torch.randn(9, width), []
        for backend in ("cpu", "pyg"):
            torch.manual_seed(0)
            found.append(activate(x, act, 0.3, backend=backend))
        torch.testing.assert_close(*found)
    for layer, width in itertools.product(LAYERS, (20, 64, 150)):
        call = standard(layer, skewed_edges(30, 500), 30, width)
        call.args = call.args[:2] if layer == "gcn" else call.args
        call.check(target)
