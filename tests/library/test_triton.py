"""The Triton kernels: each primitive against the cpu back end."""

import collections
import dataclasses
from pathlib import Path

import numpy as np
import pytest
import torch

from egat_kernels import Graph
from egat_kernels.backends import kernels_for
from egat_kernels.backends.base import Kernels
from egat_kernels.backends.primitives import (
    Gather,
    Groups,
    HeadDots,
    HeadDotsBackward,
    Line,
    LineSort,
    Logits,
    LoopFill,
    LoopRule,
    Softmax,
    SoftmaxBackward,
    Sweep,
    SweepMode,
    TopKeys,
)
from egat_kernels.ops.block import Gradients
from egat_kernels.ops.line_block import LineBlock

from .conftest import GPU, KERNEL_BACKENDS, Target
from .problems import TOLERANCE, on_grid, skewed_edges, star

triton = pytest.importorskip("triton")

from egat_kernels.backends.triton import LAUNCHERS, launch  # noqa: E402
from egat_kernels.backends.triton.tuning import CANDIDATES, TUNING  # noqa: E402

pytestmark = pytest.mark.skipif("triton" not in KERNEL_BACKENDS, reason="EGAT_TEST_BACKENDS leaves Triton out")

CPU, TARGET = torch.device("cpu"), Target("triton")
ROOT = Path(__file__).parents[2]
DTYPES = [torch.float32, torch.bfloat16, torch.float16]
# With these, a vertex of a few dozen arcs takes every path that a hub does.
HUBS = {
    "small_arcs": 0, "gather_split": 4, "group_long": 8, "group_tile": 32, "sort_run": 4, "sort_ways": 8,
    "sweep_reach": 2,
}  # fmt: skip


@pytest.fixture
def tune(monkeypatch):
    def change(**fields):
        for name, value in fields.items():
            monkeypatch.setattr(TUNING, name, value)

    return change


def check_accesses(name, tensors, accesses):
    """Every access lies inside an argument, and no program touches what another writes."""
    spans = np.array(
        [
            (
                t.data_ptr(),
                t.data_ptr() + t.itemsize * (1 + sum((n - 1) * s for n, s in zip(t.shape, t.stride(), strict=True))),
            )
            for t in tensors
            if t.numel()
        ]
    )
    address, program, is_store = (np.concatenate(column) for column in zip(*accesses, strict=True))
    distinct, which = np.unique(address, return_inverse=True)
    inside = (distinct[:, None] >= spans[:, 0]) & (distinct[:, None] < spans[:, 1])
    assert inside.any(1).all(), f"{name} goes out of bounds"
    writer = np.full(len(distinct), -1)
    writer[which[is_store]] = program[is_store]
    assert ((writer[which] == -1) | (writer[which] == program)).all(), f"programs of {name} race"


@pytest.fixture(autouse=True)
def launches(monkeypatch):
    """Counts launches by kernel. The interpreter checks no address, so there this does."""
    counts, accesses, call = collections.Counter(), [], launch.Kernel.__call__

    def counted(self, programs, warps, /, **arguments):
        counts[self.name] += programs > 0
        accesses.clear()
        call(self, programs, warps, **arguments)
        if accesses:
            check_accesses(self.name, [t for t in arguments.values() if isinstance(t, torch.Tensor)], accesses)

    def record(builder, name, mask_at):
        access = getattr(builder, name)

        def recorded(self, pointers, *rest, **options):
            address = pointers.data[np.broadcast_to(rest[mask_at].data, pointers.data.shape).astype(bool)].astype(
                np.int64
            )
            accesses.append((address, np.full(len(address), self.grid_idx[0]), np.full(len(address), "store" in name)))
            return access(self, pointers, *rest, **options)

        monkeypatch.setattr(builder, name, recorded)

    monkeypatch.setattr(launch.Kernel, "__call__", counted)
    if launch.INTERPRETED and not GPU:
        from triton.runtime.interpreter import InterpreterBuilder

        record(InterpreterBuilder, "create_masked_load", 0)
        record(InterpreterBuilder, "create_masked_store", 1)
    return counts


def copied(value, device):
    """A record with tensors of its own, strided and aligned as the originals are."""
    if isinstance(value, torch.Tensor):
        whole = value.new_empty(0).set_(value.untyped_storage()).to(device, copy=True)
        return whole.as_strided(value.shape, value.stride(), value.storage_offset())
    if isinstance(value, Groups):
        return Groups(*(copied(tensor, device) for tensor in value[:3]), value.facts)
    if dataclasses.is_dataclass(value):
        return type(value)(**{f.name: copied(getattr(value, f.name), device) for f in dataclasses.fields(value)})
    return value


def tensors_of(call):
    values = {field.name: getattr(call, field.name) for field in dataclasses.fields(call)}
    return {name: value for name, value in values.items() if isinstance(value, torch.Tensor)}


class Twins(Kernels):
    """Runs each call on both back ends. Every operand must come out alike, its unwritten and NaN entries too."""

    def __init__(self):
        super().__init__(CPU)

    def run(self, call):
        twin = copied(call, TARGET.device)
        kernels_for("cpu", CPU).run(call)
        kernels_for("triton", TARGET.device).run(twin)
        for name, want in tensors_of(call).items():
            largest = want.double().nan_to_num(0, 0, 0).abs().max().item() if want.numel() else 0
            torch.testing.assert_close(
                getattr(twin, name).cpu(),
                want,
                rtol=0,
                atol=TOLERANCE.get(want.dtype, 0) * max(1, largest),
                equal_nan=True,
                msg=lambda text, name=name: f"{type(call).__name__}.{name}: {text}",
            )


TWINS = Twins()


@pytest.fixture
def draw():
    generator = torch.Generator().manual_seed(0)
    return lambda *shape, dtype=torch.float32: on_grid(*shape, generator=generator).to(dtype)


def blank(*shape, dtype=torch.float32):
    return TWINS.empty(shape, dtype)


def plan_of(nodes=12, edges=90, relations=0, undirected=False):
    """Loops, parallel edges, two isolated nodes, and a hub that is neither first nor last."""
    edge_index = (skewed_edges(nodes - 2, edges) + 5) % nodes
    edge_type = skewed_edges(relations, edges, seed=1)[0] if relations else None
    return Graph(edge_index, nodes, edge_type=edge_type, num_relations=relations or None, undirected=undirected).plan


def line_of(plan):
    return Line(src=plan.src, dst=plan.dst, feature=plan.feature.key, edges=plan.edge.size, slope=0.25)


def test_every_primitive_has_a_launcher():
    from egat_kernels.backends import primitives

    records = {value for value in vars(primitives).values() if dataclasses.is_dataclass(value)}
    assert set(LAUNCHERS) == records - {Logits, Line}


@pytest.mark.parametrize(
    ("vectors", "rows", "heads", "width", "dtype", "accumulate"),
    [
        (3, 70, 4, 50, torch.float32, True),
        (2, 9, 3, 25, torch.bfloat16, False),
        (1, 5, 2, 300, torch.float16, True),
        (3, 40, 19, 9, torch.float32, False),
        (2, 0, 2, 3, torch.float32, False),
    ],
)
def test_head_dots(draw, tune, launches, vectors, rows, heads, width, dtype, accumulate):
    tune(dots_parts=2)
    x, att = draw(rows, heads + 1, width, dtype=dtype)[:, 1:], draw(vectors, heads, width)
    TWINS.run(HeadDots(x=x, att=att, out=blank(vectors, rows, heads)))
    grad_x = draw(*x.shape, dtype=dtype) if accumulate else blank(*x.shape, dtype=dtype)
    grad = draw(vectors, rows, heads)
    TWINS.run(
        HeadDotsBackward(x=x, att=att, grad=grad, grad_x=grad_x, grad_att=blank(*att.shape), accumulate=accumulate)
    )
    assert launches["_sum_parts"] == (rows == 70)


GATHERS = [
    "out",
    "out index weight loops accumulate",
    "out dots y index weight loops",
    "out dots y index weight accumulate",
    "dots y index loops",
    "dots y index accumulate",
    "gated out y index weight z z_index loops",
    "gated out y z accumulate",
    "gated dots att y index z z_index loops",
    "gated dots att y index accumulate",
]


def gather_call(draw, rows, options, heads=3, width=5, dtype=torch.float32):
    options = set(options.split())
    loops = rows.size - 1 if "loops" in options else 0
    arcs, features = rows.arc.shape[0] + loops, {"dtype": dtype}
    operands = {
        "out": (draw if "accumulate" in options else blank)(rows.size, heads, width, **features),
        "dots": (draw if "accumulate" in options else blank)(arcs, heads),
        "index": (torch.arange(arcs, dtype=torch.int32) * 7 + 3) % arcs,
        "z_index": torch.arange(arcs, dtype=torch.int32) % 3,
        "weight": draw(arcs, heads),
        "y": draw(rows.size, heads + 1, width, **features)[:, 1:],
        "z": draw(arcs, heads, width, **features),
        "att": draw(1, heads, width),
        "gated": True,
        "accumulate": True,
    }
    chosen = {name: operand for name, operand in operands.items() if name in options}
    return Gather(rows=rows, x=draw(arcs, heads, width, **features), loops=loops, slope=0.25, **chosen)


@pytest.mark.parametrize("options", GATHERS)
def test_gather_options(draw, tune, launches, options):
    rows = plan_of(undirected=True).dst
    TWINS.run(gather_call(draw, rows, options))
    assert launches.pop("_gather") == 1
    tune(**HUBS)
    TWINS.run(gather_call(draw, rows, options))
    assert launches["_gather"] == (3 if "out" in options else 2)


@pytest.mark.parametrize(
    ("heads", "width", "dtype"), [(1, 4, torch.float32), (3, 16, torch.bfloat16), (2, 70, torch.float16)]
)
@pytest.mark.parametrize("grouping", ["src", "edge", "relation"])
def test_gather_shapes(draw, tune, grouping, heads, width, dtype):
    """Scalar sums, several tiles of heads, and several panels of channels."""
    tune(**HUBS, row_tile=32)
    rows = getattr(plan_of(edges=45, relations=3, undirected=heads == 3), grouping)
    TWINS.run(gather_call(draw, rows, "out dots y index weight", heads, width, dtype))


def softmax_calls(draw, plan, rule, fill, heads=3, absent=()):
    """The backward call reads the weights that the forward one writes."""
    nodes, arcs = plan.dst.size, plan.arcs
    loops = 0 if "loops" in absent else nodes - 1

    def present(**operands):
        return {name: operand for name, operand in operands.items() if name not in absent}

    scores = present(
        row_score=draw(nodes, heads),
        neighbour_score=draw(nodes, heads),
        arc_score=draw(arcs + loops, heads) * 4,
        arc_index=torch.arange(arcs + loops, dtype=torch.int32).flip(0),
    )
    logits = Logits(rows=plan.dst, neighbour=plan.src.key, loops=loops, rule=rule, fill=fill, slope=0.25, **scores)
    shared = {"logits": logits, "weight": blank(arcs + loops, heads)}
    optional = present(
        grad_edge_weight=draw(arcs, heads), grad_row_score=blank(nodes, heads), grad_arc_score=blank(arcs, heads)
    )
    return (
        Softmax(**shared, **present(edge_weight=blank(arcs, heads))),
        SoftmaxBackward(
            **shared, grad_weight=draw(arcs + loops, heads), grad_logit=blank(arcs + loops, heads), **optional
        ),
    )


@pytest.mark.parametrize("fill", LoopFill, ids=lambda fill: fill.name)
@pytest.mark.parametrize("rule", LoopRule, ids=lambda rule: rule.name)
def test_softmax_rules_and_fills(draw, tune, rule, fill):
    tune(**HUBS)
    for call in softmax_calls(draw, plan_of(edges=40, undirected=rule == fill), rule, fill):
        TWINS.run(call)


ABSENT = [
    "row_score neighbour_score arc_index loops edge_weight grad_edge_weight grad_row_score grad_arc_score",
    "arc_score arc_index grad_arc_score",
]


@pytest.mark.parametrize("absent", ABSENT)
def test_softmax_without_optional_operands(draw, absent):
    for call in softmax_calls(draw, plan_of(), LoopRule.ADD, LoopFill.MEAN, heads=11, absent=absent.split()):
        TWINS.run(call)


def test_extreme_scores_stay_in_their_groups(draw, tune):
    tune(**HUBS)
    plan = plan_of(edges=40)
    call, _ = softmax_calls(draw, plan, LoopRule.MISSING, LoopFill.ZEROS, heads=4)
    scores = call.logits.arc_score
    scores[:, 0] *= 4096
    scores[20::9, 1:] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    TWINS.run(call)
    assert call.weight[:, 1].isnan().any() and not call.weight[:, 1].isnan().all()
    TWINS.run(TopKeys(line=line_of(plan), key_score=scores, top=blank(2, plan.dst.size, 4)))


@pytest.mark.parametrize(("run", "ways", "merges"), [(256, 2, 0), (32, 16, 1), (4, 8, 2), (8, 2, 5)])
def test_line_sort(draw, tune, launches, run, ways, merges):
    tune(sort_run=run, sort_ways=ways)
    plan, heads = plan_of(undirected=True), 8 if merges == 1 else 2
    position = draw(2 * plan.arcs, heads)  # with many ties
    position[::5, 0] = torch.tensor([torch.nan, -torch.nan, torch.inf, -torch.inf, -0.0, 1e-42]).repeat(12)
    TWINS.run(LineSort(line=line_of(plan), position=position, order=blank(heads, 2 * plan.arcs, dtype=torch.int32)))
    assert launches["_merge_runs"] == merges


def run_line_block(draw, plan, heads=2, width=5, dtype=torch.float32, mean=True, kernels=TWINS):
    """Both passes. Scores far apart make some queries wait for the second round."""
    nodes, rows = plan.dst.size, plan.feature.size
    x, edges = draw(nodes, heads, 1, dtype=dtype), draw(rows, heads, width, dtype=dtype)
    inputs = x, edges, draw(1, nodes, heads), draw(2, rows, heads) * 6
    block = LineBlock(kernels, plan, *inputs, 0.25, mean)
    _, saved = block.forward()
    grads = Gradients(*(blank(*t.shape, dtype=t.dtype) for t in inputs))
    block.backward(saved, draw(plan.edge.size, heads, width, dtype=dtype), grads)


@pytest.mark.parametrize(
    ("graph", "options", "hubs"),
    [
        ({}, {"heads": 3}, False),
        ({"relations": 3}, {"width": 20, "dtype": torch.bfloat16, "mean": False, "heads": 1}, True),
        ({"undirected": True, "edges": 30}, {}, True),
        ({"undirected": True, "relations": 2, "edges": 30}, {"dtype": torch.float16, "heads": 1}, False),
    ],
    ids=["directed", "table with hubs", "undirected with hubs", "undirected table"],
)
def test_line_primitives(draw, tune, launches, graph, options, hubs):
    tune(**({**HUBS, "sweep_channels": 16} if hubs else {"sweep_tile": 32}))
    run_line_block(draw, plan_of(**{"edges": 50, **graph}), **options)
    assert launches["_sum_chunks"] == launches["_sweep"] >= 8
    assert launches["_scan_chunks"] == launches["_sweep"] * hubs


def sweep_call(draw, plan, mode, heads=1, width=3):
    line, edges, order = line_of(plan), plan.edge.size, blank(heads, 2 * plan.arcs, dtype=torch.int32)
    kernels_for("cpu", CPU).run(LineSort(line=line, position=draw(2 * plan.arcs, heads), order=order))
    operands = {"values": draw(edges, heads, width)}
    if mode != SweepMode.FORWARD:
        operands |= {"grad": draw(edges, heads, width)}
    if mode == SweepMode.PROBE:
        operands |= {"pair": blank(2, edges, heads), "self_dot": blank(edges, heads)}
    else:
        operands |= {"keep": draw(edges, heads), "out": blank(edges, heads, width)}
    if mode == SweepMode.TRANSPOSED:
        operands |= {"delta": draw(edges, heads), "grad_key": draw(edges, heads)}
    factor = draw(2, 2 * edges, heads).abs()
    return Sweep(line=line, mode=mode, order=order, factor=factor, side=0, accumulate=False, **operands)


def test_a_scan_longer_than_its_tile(draw, tune, launches):
    tune(**HUBS)
    TWINS.run(sweep_call(draw, Graph((star(250) + 3) % 251, 251).plan, SweepMode.TRANSPOSED))
    assert launches["_scan_chunks"] == 1


@pytest.mark.parametrize("mode", list(SweepMode)[1:], ids=lambda mode: mode.name)
def test_a_nan_reaches_the_rows_that_attend_to_it_and_no_others(draw, mode):
    plan = plan_of(edges=40)
    call = sweep_call(draw, plan, mode)
    summed = call.grad if mode == SweepMode.TRANSPOSED else call.values
    summed[3, 0, 1] = summed[17, 0, 2] = torch.nan
    TWINS.run(call)
    spoiled = (call.pair if call.out is None else call.out).isnan()
    assert spoiled.any() and not spoiled.all()


def test_every_candidate_names_a_field_and_includes_its_default():
    assert all(getattr(TUNING, name) in values for name, values in CANDIDATES.items())
