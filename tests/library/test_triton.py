"""What is particular to the Triton kernels: the borders of their tiles, their hubs, launches and accesses."""

import collections
import math
from dataclasses import dataclass, field

import numpy as np
import pytest
import torch

from egat_kernels import Graph, backends
from egat_kernels.backends.csr import UNKNOWN_DEGREE
from egat_kernels.graph import planning
from egat_kernels.nn import EGATConv, GATConv
from egat_kernels.ops import scores
from egat_kernels.ops.aggregate import AggregateInputs, aggregate

from ..harness.interpreter import SMALLEST, watch_accesses
from .conftest import GPU, KERNEL_BACKENDS, Target
from .layers.calls import LAYERS, small
from .plans import assert_same_plans
from .problems import Problem, skewed_edges, star

pytest.importorskip("triton")

from egat_kernels.backends.triton.launch import Kernel
from egat_kernels.backends.triton.tuning import CANDIDATES, TUNING

pytestmark = pytest.mark.skipif("triton" not in KERNEL_BACKENDS, reason="EGAT_TEST_BACKENDS leaves Triton out")

TRITON = Target("triton")
HUB_KERNELS = {"hub_sums", "hub_softmax", "sort_start", "sort_merge", "hub_chunks", "hub_scan"}


@pytest.fixture
def tune(monkeypatch):
    def change(**fields):
        for name, value in fields.items():
            monkeypatch.setattr(TUNING, name, value)

    return change


def tensors_in(value):
    if isinstance(value, tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) and value.numel() else []


def span_of(tensor):
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + tensor.itemsize * (last + 1)


def check_accesses(name, tensors, accesses):
    """Every access lies inside an argument, and no program touches what another writes."""
    spans = np.array([span_of(tensor) for tensor in tensors])
    sizes = [len(addresses) for addresses, _, _ in accesses]
    addresses, programs, are_stores = zip(*accesses, strict=True)
    program, is_store = np.repeat(programs, sizes), np.repeat(are_stores, sizes)
    distinct, which = np.unique(np.concatenate(addresses), return_inverse=True)
    inside = (distinct[:, None] >= spans[:, 0]) & (distinct[:, None] < spans[:, 1])
    assert inside.any(1).all(), f"{name} goes out of bounds"
    writer = np.full(len(distinct), -1)
    writer[which[is_store]] = program[is_store]
    assert ((writer[which] == -1) | (writer[which] == program)).all(), f"programs of {name} race"


@dataclass
class Work:
    launches: collections.Counter = field(default_factory=collections.Counter)
    accesses: int = 0  # only in the interpreter


@pytest.fixture(autouse=True)
def work(monkeypatch):
    """Counts launches by kernel. The interpreter checks no address, so there this does."""
    work, launch, accesses = Work(), Kernel.__call__, [] if GPU else watch_accesses(monkeypatch)

    def counted(self, programs, warps, *arguments):
        accesses.clear()
        launch(self, programs, warps, *arguments)
        if programs:
            work.launches[self.name.removesuffix("_kernel")] += 1
        if accesses:
            work.accesses += sum(len(addresses) for addresses, _, _ in accesses)
            check_accesses(self.name, tensors_in(arguments), accesses)

    monkeypatch.setattr(Kernel, "__call__", counted)
    return work


def with_degrees(degrees, loops=0):
    """Shuffled edges, and the number of nodes. Odd node ``2k + 1`` has the ``k``-th pair of in- and out-degree.

    Up to ``loops`` of each such node's edges are loops. The others end at leaves, which have one edge each.
    """
    edges, nodes = [], 2 * len(degrees)
    for k, (entering, leaving) in enumerate(degrees):
        vertex, own = 2 * k + 1, min(loops, entering, leaving)
        edges += [(vertex, vertex)] * own
        for is_entering in [True] * (entering - own) + [False] * (leaving - own):
            edges.append((nodes, vertex) if is_entering else (vertex, nodes))
            nodes += 1
    order = torch.randperm(len(edges), generator=torch.Generator().manual_seed(0))
    return torch.tensor(edges)[order].t(), nodes


KINDS = {"directed": {}, "undirected": {"undirected": True}, "table": {"relations": 3, "via_fill": "zeros"}}


def check_degrees(kind, degrees, loops):
    """Each degree is once a vertex's number of keys, and once a vertex's number of queries."""
    if kind == "undirected":
        pairs = [(degree // 2 + loops, degree - degree // 2) for degree in degrees]
    else:
        pairs = list(zip(degrees, degrees[1:] + degrees[:1], strict=True))
    Problem(*with_degrees(pairs, loops), heads=1, sharpness=0.25, **KINDS[kind]).check(TRITON)


@pytest.mark.parametrize("kind", KINDS)
def test_degrees_around_the_tiles_borders(work, kind):
    check_degrees(kind, [1, 7, 8, 9, 15, 16, 17, 31, 32, 33], loops=kind != "table")
    assert not HUB_KERNELS & set(work.launches)


@pytest.mark.parametrize("kind", KINDS)
def test_degrees_around_the_borders_of_hubs_and_their_chunks(tune, work, kind):
    tune(hub_degree=8, sum_chunk=4, sweep_chunk=4, sort_fan=4)
    check_degrees(kind, [2, 8, 9, 7, 11, 12, 13, 15, 16, 17], loops=kind != "table")
    assert set(work.launches) >= HUB_KERNELS


@pytest.mark.parametrize("slope", [0.0, 1.0])
def test_scans_and_sums_of_more_chunks_than_a_tile_holds(tune, slope):
    tune(**{**SMALLEST, "sweep_chunk": 1})
    Problem(*with_degrees([(15, 17), (16, 33), (35, 16)], loops=2), heads=1, slope=slope).check(TRITON)


def test_degrees_around_the_default_border_of_hubs(work):
    least = TUNING.hub_degree
    Problem(*with_degrees([(least - 1, 1), (least + 1, 2), (3, least)], loops=1), heads=1).check(TRITON)
    assert set(work.launches) >= HUB_KERNELS


@pytest.mark.parametrize(
    ("heads", "width", "edge_width", "dtype", "kind"),
    [
        (4, 50, 50, torch.float32, "directed"),
        (1, 65, 132, torch.float32, "undirected"),
        (2, 100, 65, torch.float32, "table"),
        (5, 1, 2, torch.float32, "directed"),
        (2, 17, 32, torch.bfloat16, "undirected"),
        (1, 64, 33, torch.float16, "table"),
    ],
    ids=str,
)
def test_widths_and_heads(tune, heads, width, edge_width, dtype, kind):
    tune(**SMALLEST)
    problem = Problem(skewed_edges(6, 15), 6, heads, width, edge_width, sharpness=1 / 64, **KINDS[kind])
    problem.check(TRITON, dtype)


@pytest.mark.parametrize("hint", [UNKNOWN_DEGREE, 0, 6])
def test_the_largest_degree_is_only_a_hint(tune, monkeypatch, work, hint):
    tune(**SMALLEST)
    plan = planning._plan
    monkeypatch.setattr(planning, "_plan", lambda *args: [csr._replace(max_degree=hint) for csr in plan(*args)])
    Problem(*with_degrees([(5, 9), (10, 6), (3, 2)], loops=1), relations=2).check(TRITON)
    assert bool(HUB_KERNELS & set(work.launches)) == (hint > 0)


@pytest.mark.parametrize("name", LAYERS)
def test_every_layer_with_hubs(tune, work, name):
    tune(**SMALLEST)
    small(name, width=140 if name in ("gatv2", "qagnn") else 6).check(TRITON)
    assert work.launches["hub_sums"]


@pytest.mark.parametrize("end", [0, -1], ids=["least", "most"])
def test_the_candidate_tunings_are_right(tune, end):
    assert all(getattr(TUNING, name) in values for name, values in CANDIDATES.items())
    tune(**{name: values[end] for name, values in CANDIDATES.items()} | {"hub_degree": 36})
    Problem(*with_degrees([(40, 37), (35, 3)], loops=1), heads=1).check(TRITON)


@pytest.mark.parametrize("hubs", [False, True], ids=["tiles", "hubs"])
@pytest.mark.parametrize("undirected", [False, True])
def test_the_edges_gradient_is_exact_at_scores_near_ten_thousand(tune, undirected, hubs):
    """With this seed no two logits nearly tie. Where they do, float32 is not enough for any back end."""
    tune(**({**SMALLEST, "hub_degree": 8, "sum_chunk": 8} if hubs else {}))
    problem = Problem(skewed_edges(30, 200), 30, undirected=undirected, sharpness=1024)
    generator = torch.Generator().manual_seed(2)
    problem.inputs = [(t + torch.rand(t.shape, generator=generator) / 8).float().double() for t in problem.inputs]
    problem.grads = [torch.randn(t.shape, generator=generator).double() for t in problem.grads]
    want = problem.solve("pyg")[4]
    for backend, device in (("pyg", "cpu"), ("triton", TRITON.device)):
        error = problem.solve(backend, torch.float32, device)[4].cpu() - want
        assert error.abs().max() <= 1e-5 * want.abs().max(), backend


@pytest.mark.parametrize("hubs", [False, True], ids=["tiles", "hubs"])
def test_a_value_that_is_not_finite_reaches_only_its_channel_of_its_neighbours(tune, hubs):
    tune(**(SMALLEST if hubs else {}))
    graph, x = Graph(skewed_edges(9, 30).to(TRITON.device), 9), torch.ones(9, 5, device=TRITON.device)
    x[1, 0], x[2, 1], x[3, 2] = torch.nan, torch.inf, -torch.inf
    (got,) = aggregate("triton", AggregateInputs(x, None, graph.src, graph.dst))
    want = torch.zeros_like(x).index_add(0, graph.dst.index[:30], x[graph.src.index[:30]])
    assert 0 < want.isfinite().sum() < want.numel()
    torch.testing.assert_close(got, want.where(want.isfinite(), torch.nan), equal_nan=True)


@pytest.mark.skipif(GPU, reason="only the interpreter counts accesses")
def test_a_hubs_work_grows_with_its_edges_not_with_its_pairs(tune, work):
    tune(hub_degree=32, sweep_chunk=8)
    counts = []
    for leaves in (48, 240):
        work.accesses = 0
        Problem(star(leaves), leaves + 1, heads=1).solve("triton", torch.float32)
        counts.append(work.accesses)
    assert counts[1] / counts[0] < 240 * math.log(240) / (48 * math.log(48))


@pytest.mark.parametrize(("layer", "folded", "count"), [("egat", False, 10), ("egat", True, 7), ("gat", True, 4)])
def test_launches_without_hubs(monkeypatch, work, layer, folded, count):
    monkeypatch.setattr(scores, "MIN_FOLDED", 0 if folded else 2**62)
    graph = Graph(skewed_edges(9, 40).to(TRITON.device), 9)
    x, edge_attr = (torch.randn(rows, 3, device=TRITON.device) for rows in (9, 40))
    work.launches.clear()
    if layer == "egat":
        outputs = EGATConv(3, 3, 4, 4, 2, backend="triton").to(TRITON.device)(x, graph, edge_attr)
    else:
        outputs = [GATConv(3, 4, 2, backend="triton").to(TRITON.device)(x, graph)]
    sum(out.sum() for out in outputs).backward()
    assert work.launches.total() == count


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize(("nodes", "edges"), [(0, 0), (3, 0), (9, 40), (1023, 1025), (2048, 512)])
def test_planning_takes_two_launches(work, nodes, edges, dtype):
    backend, index = backends.get_backend("triton", TRITON.device), skewed_edges(nodes, edges).to(dtype)
    assert_same_plans(backend, index, [nodes, nodes], undirected=True)
    assert work.launches == {"plan_keys": 1, "plan_rows": 1}
    assert_same_plans(backend, index, [nodes + 2, nodes])
    assert_same_plans(backend, index[:1], [nodes])


@pytest.mark.parametrize("row", [0, 1])
@pytest.mark.parametrize("value", [-1, 9, 2**32])
def test_planning_finds_an_index_out_of_range(row, value):
    index = skewed_edges(9, 40)
    index[row, 17] = value
    assert_same_plans(backends.get_backend("triton", TRITON.device), index, [9, 9])
