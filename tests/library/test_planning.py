"""The CPU's planning kernels against the PyTorch code that plans on other devices."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from egat_kernels import Graph
from egat_kernels.ops.arcs import Arcs
from egat_kernels.ops.degrees import degree_weights
from egat_kernels.ops.pairs import plan_pairs

from .problems import skewed_edges


def everything_planned(edge_index, nodes, undirected):
    plan = Graph(edge_index, nodes, edge_type=edge_index.sum(0) % 3, num_relations=4, undirected=undirected).plan
    if undirected:
        return plan.flatten()
    pairs = plan_pairs(plan.dst, plan.relation)
    weights = [
        degree_weights(arcs, symmetric, dtype)
        for arcs, symmetric in [
            (Arcs(plan.src, plan.dst, True), True),
            (Arcs(plan.dst, plan.src, False), True),
            (Arcs(plan.src, pairs.arcs), False),
        ]
        for dtype in (torch.float32, torch.float64)
    ]
    return [*plan.flatten(), *pairs.flatten(), *weights]


def check(*graph):
    native = everything_planned(*graph)
    with pytest.MonkeyPatch.context() as patch:
        for module in ("planning", "ops.pairs", "ops.degrees"):
            patch.setattr(f"egat_kernels.{module}.cpu_kernels", lambda _: None)
        for got, want in zip(native, everything_planned(*graph), strict=True):
            torch.testing.assert_close(got, want, **({} if got.is_floating_point() else {"rtol": 0, "atol": 0}))


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=40), st.booleans(), st.booleans())
def test_small_graphs(edges, undirected, narrow):
    check(torch.tensor(edges, dtype=torch.int32 if narrow else torch.int64).view(-1, 2).t(), 5, undirected)


@pytest.fixture(params=[1, 2, 6])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("edges", [10_001, 70_001])
def test_graphs_that_threads_share(threads, edges, undirected):
    check(skewed_edges(300, edges), 300, undirected)


@pytest.mark.parametrize("value", [-1, 300, 2**32 + 5])
@pytest.mark.parametrize("place", [(0, 0), (1, 35_000), (0, 70_000)])
def test_every_thread_checks_the_range(threads, place, value):
    edge_index = skewed_edges(300, 70_001)
    edge_index[place] = value
    with pytest.raises(IndexError, match=f"holds {value},"):
        Graph(edge_index, 300, undirected=True)
