"""Each back end's planning against the PyTorch code that plans where there are no kernels."""

import io

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from egat_kernels import Graph, backends
from egat_kernels.graph.adjacency import Adjacency, csr_by_edge
from egat_kernels.graph.degrees import degree_weights
from egat_kernels.graph.relation_pairs import plan_pairs
from egat_kernels.nn import EGATConv, QAGNNConv, RGCNConv

from .plans import assert_same_plans
from .problems import skewed_edges

edge_lists = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=40)
CPU = torch.device("cpu")


def as_tensor(edges, dtype=torch.int64):
    return torch.tensor(edges, dtype=dtype).view(-1, 2).t()


def test_small_graphs(kernel):
    backend = backends.get_backend(kernel.name, kernel.device)

    @settings(max_examples=kernel.scaled(150, 100, 25))
    @given(edge_lists, st.sampled_from([torch.int32, torch.int64]), st.sampled_from([5, 5, 9, 4, 0]), st.booleans())
    def check(edges, dtype, destinations, undirected):
        edge_index = as_tensor(edges, dtype)
        assert_same_plans(backend, edge_index, [5, destinations], undirected and destinations == 5)
        assert_same_plans(backend, edge_index[1:], [destinations])

    check()


@pytest.fixture(params=[1, 2, 6])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("edges", [10_001, 70_001])
def test_graphs_that_threads_share(threads, edges, undirected):
    assert_same_plans(backends.get_backend("cpu", CPU), skewed_edges(300, edges), [300, 300], undirected)


@pytest.mark.parametrize("value", [0, -1, 3000, 2**32 + 5])
def test_graphs_that_blocks_share(kernel, value, monkeypatch):
    monkeypatch.setattr("egat_kernels.backends.sorted_plan.MAX_BLOCKS", 2)
    edge_index = skewed_edges(3000, 2500)
    edge_index[1, -1] = value
    assert_same_plans(backends.get_backend(kernel.name, kernel.device), edge_index, [3000, 3000], True)


@pytest.mark.parametrize("value", [-1, 300, 2**32 + 5])
@pytest.mark.parametrize("place", [(0, 0), (1, 35_000), (0, 70_000)])
def test_every_thread_checks_the_range(threads, place, value):
    edge_index = skewed_edges(300, 70_001)
    edge_index[place] = value
    with pytest.raises(IndexError, match=f"holds {value},"):
        Graph(edge_index, 300, undirected=True)


def derived(edge_index):
    graph = Graph(edge_index, 5, edge_type=edge_index.sum(0) % 3, num_relations=4)
    src, dst, pairs = graph.src, graph.dst, plan_pairs(graph.dst, graph.relation)
    forms = [(Adjacency(src, dst, True), True), (Adjacency(dst, src), True), (Adjacency(src, pairs[0]), False)]
    return pairs.flatten() + [degree_weights(*form, dtype) for form in forms for dtype in (torch.float, torch.double)]


@given(edge_lists)
def test_the_cpus_pairs_and_degrees_are_those_of_other_devices(edges):
    native = derived(as_tensor(edges))
    with pytest.MonkeyPatch.context() as patch:
        for module in ("relation_pairs", "degrees"):
            patch.setattr(f"egat_kernels.graph.{module}.cpu_backend", lambda _: None)
        torch.testing.assert_close(native, derived(as_tensor(edges)))


@given(edge_lists)
def test_an_undirected_edge_has_both_its_directions_and_a_loop_one(edges):
    graph = Graph(as_tensor(edges), 5, undirected=True)
    _, rowptr, perm, *_ = csr_by_edge(Adjacency(graph.src, graph.dst))
    rows = [perm[rowptr[edge] : rowptr[edge + 1]].tolist() for edge in range(len(edges))]
    assert rows == [[edge, edge + len(edges)][: 1 + (u != v)] for edge, (u, v) in enumerate(edges)]


def test_a_saved_graph_has_no_tensor_that_must_stay_on_the_host(kernel, monkeypatch):
    """`map_location` moves every tensor in the file. On the meta device, reading any of them on the host would fail."""
    monkeypatch.setattr("egat_kernels.nn.rgcn_conv.MOST_SUMS", -1)
    edge_index, x = skewed_edges(9, 30), torch.randn(9, 4)
    layers = [EGATConv(4, 4, 2, 2, backend=kernel.name), RGCNConv(4, 4, 3, backend=kernel.name), QAGNNConv(4, 2, 3, 2)]
    graph = layers[2].plan(edge_index, edge_index[0] % 3, torch.arange(9) % 2)

    def outputs(graph):
        egat, rgcn, qagnn = (layer.to(graph.device) for layer in layers)
        features = x.to(graph.device)
        return [*egat(features, graph, features[:3]), rgcn(features, graph), qagnn(features, graph, None, None)]

    RGCNConv(4, 4, 3)(x, graph)  # This leaves offsets in the cache, and those are read on the host.
    file = io.BytesIO()
    torch.save(graph, file)
    loaded, meta = (
        torch.load(io.BytesIO(file.getvalue()), map_location=device, weights_only=False)
        for device in (kernel.device, "meta")
    )
    assert not meta.cache
    assert [csr[3:] for csr in (meta.src, meta.dst)] == [(int(row.bincount().max()), True) for row in edge_index]
    moved = layers[2].plan(graph.to(kernel.device), None, torch.arange(9, device=kernel.device) % 2)
    torch.testing.assert_close(outputs(loaded), outputs(moved))
