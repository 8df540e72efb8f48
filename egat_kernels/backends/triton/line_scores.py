"""The line block's steps that touch scores only. They mirror csrc/common/line.h; docs/algorithm.md derives them."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from ..base import Kernels
from ..primitives import Line, LineFactors, LineMerge, LineMergeBackward, TopKeys
from .groups import claim, extent, launch_groups, team_max, team_sum
from .launch import Kernel, cdiv, kernel
from .maths import INFINITY, flag, larger, leaky, leaky_rate, load_rows, store_rows

WARPS, ELEMENTS = 4, 256
# A top key that leads by more than this would cancel when subtracted from its own row's sum.
SAFE_LEAD = tl.constexpr(1.0)


@kernel()
def _top_keys(
    key: tl.tensor,
    ptr: tl.tensor,
    members: tl.tensor,
    feature: tl.tensor,
    key_score: tl.tensor,
    top: tl.tensor,
    groups: tl.int32,
    watchers: tl.int32,
    H: tl.constexpr,
    LONG: tl.constexpr,
    LANES: tl.constexpr,
    TEAM: tl.constexpr,
    HEADS: tl.constexpr,
) -> None:
    busy, team, row, head, rank, live = claim(key, ptr, members, groups, watchers, H, LONG, LANES, TEAM, HEADS)
    if busy:
        begin, size, live = extent(ptr, row, live, team, LONG, TEAM)
        first = tl.full((LANES,), -INFINITY, tl.float32)
        second = first
        for start in range(0, tl.max(size), team):
            taken = start + rank < size
            source = tl.load(feature + tl.load(members + begin + start + rank, taken, 0), taken, 0)
            score = tl.where(taken, load_rows(key_score, source, H, head, taken), -INFINITY)
            second = tl.where(score > first, first, larger(second, score))
            first = larger(first, score)
        best = team_max(first, team, TEAM, HEADS)
        holders = team_sum((first == best).to(tl.int32), team, TEAM, HEADS)
        runner_up = team_max(tl.where(first == best, second, first), team, TEAM, HEADS)
        store_rows(top, row, H, head, live & (rank == 0), best)
        store_rows(top, groups + row, H, head, live & (rank == 0), tl.where(holders > 1, best, runner_up))


@triton.jit
def _elements(
    rows: tl.tensor, H: tl.constexpr, ELEMENTS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """The program's offsets into [rows, H] scalars, their rows and heads, and which of them exist."""
    at = tl.program_id(0).to(tl.int64) * ELEMENTS + tl.arange(0, ELEMENTS)
    return at, at // H, at % H, at // H < rows


@kernel()
def _line_factors(
    src: tl.tensor,
    dst: tl.tensor,
    feature: tl.tensor,
    query_score: tl.tensor,
    key_score: tl.tensor,
    via_score: tl.tensor,
    top: tl.tensor,
    position: tl.tensor,
    factor: tl.tensor,
    peak: tl.tensor,
    own: tl.tensor,
    own_rate: tl.tensor,
    arcs: tl.int32,
    edges: tl.int32,
    vertices: tl.int32,
    rounds: tl.int32,
    slope: tl.float32,
    H: tl.constexpr,
    ELEMENTS: tl.constexpr,
) -> None:
    at, arc, head, live = _elements(arcs, H, ELEMENTS)
    half = arcs.to(tl.int64) * H  # from a key to its query; twice that to the low branch, four times to the next round
    source, target, row = tl.load(src + arc, live, 0), tl.load(dst + arc, live, 0), tl.load(feature + arc, live, 0)
    c = load_rows(key_score, row, H, head, live)
    a = load_rows(query_score, row, H, head, live) + load_rows(via_score, source, H, head, live)
    entered_first, entered_second = (
        load_rows(top, target, H, head, live),
        load_rows(top, vertices + target, H, head, live),
    )
    first, second = load_rows(top, source, H, head, live), load_rows(top, vertices + source, H, head, live)
    again = live & flag(rounds > 1)
    tl.store(position + at, c, live)
    tl.store(position + half + at, -a, live)

    # As a key of the vertex that it enters.
    tl.store(factor + at, tl.exp(c - entered_first), live)
    tl.store(factor + 2 * half + at, tl.exp(slope * (c - entered_first)), live)
    runner_up = (entered_first - entered_second > SAFE_LEAD) & (c != entered_first)
    tl.store(factor + 4 * half + at, tl.where(runner_up, tl.exp(c - entered_second), 0.0), again)
    tl.store(factor + 6 * half + at, tl.where(runner_up, tl.exp(slope * (c - entered_second)), 0.0), again)

    # As a query of the vertex that it leaves. One whose own key leads by far waits for the second round.
    has_own = (source == target) | flag(arcs > edges)
    first = tl.where((arc >= edges) & (source == target), -INFINITY, first)
    waits = has_own & (first - second > SAFE_LEAD) & (c == first)
    best = tl.where(waits, second, first)
    empty, u = best == -INFINITY, a + best
    weaker = tl.exp((slope - 1.0) * tl.abs(u))
    high = tl.where(empty, 0.0, tl.where(u > 0, 1.0, weaker))
    low = tl.where(empty, 0.0, tl.where(u > 0, weaker, 1.0))
    tl.store(factor + half + at, tl.where(waits, 0.0, high), live)
    tl.store(factor + 3 * half + at, tl.where(waits, 0.0, low), live)
    tl.store(factor + 5 * half + at, tl.where(waits, high, 0.0), again)
    tl.store(factor + 7 * half + at, tl.where(waits, low, 0.0), again)
    tl.store(peak + at, tl.where(empty, best, leaky(u, slope)), live)

    rate = leaky_rate(a + c, slope)
    weight = tl.where(has_own & ~(waits | empty), tl.where(a + c > 0, high, low) * tl.exp(rate * (c - first)), 0.0)
    tl.store(own + at, weight, live)
    tl.store(own_rate + at, weight * rate, live)


@triton.jit
def _rescale(where: tl.tensor, scale: tl.tensor, mask: tl.tensor) -> None:
    tl.store(where, tl.load(where, mask, 0.0) * scale, mask)


@kernel()
def _line_merge(
    src: tl.tensor,
    dst: tl.tensor,
    feature: tl.tensor,
    query_score: tl.tensor,
    key_score: tl.tensor,
    via_score: tl.tensor,
    peak: tl.tensor,
    own: tl.tensor,
    factor: tl.tensor,
    mass: tl.tensor,
    own_rate: tl.tensor,
    keep: tl.tensor,
    self_rate: tl.tensor,
    arcs: tl.int32,
    edges: tl.int32,
    rounds: tl.int32,
    slope: tl.float32,
    H: tl.constexpr,
    SIDES: tl.constexpr,
    MEAN_VIA: tl.constexpr,
    ELEMENTS: tl.constexpr,
) -> None:
    at, edge, head, live = _elements(edges, H, ELEMENTS)
    half, reverse = arcs.to(tl.int64) * H, edges.to(tl.int64) * H
    row = tl.load(feature + edge, live, 0)
    u = load_rows(query_score, row, H, head, live) + load_rows(key_score, row, H, head, live)
    if MEAN_VIA:
        source, target = tl.load(src + edge, live, 0), tl.load(dst + edge, live, 0)
        u += (load_rows(via_score, source, H, head, live) + load_rows(via_score, target, H, head, live)) * 0.5

    highest = leaky(u, slope)
    for side in tl.static_range(SIDES):
        highest = larger(highest, tl.load(peak + at + side * reverse, live, 0.0))
    self_weight = tl.exp(leaky(u, slope) - highest)
    total = self_weight
    for side in tl.static_range(SIDES):
        arc = at + side * reverse
        others = tl.load(mass + arc, live, 0.0) + tl.load(mass + half + arc, live, 0.0) - tl.load(own + arc, live, 0.0)
        total += others * tl.exp(tl.load(peak + arc, live, 0.0) - highest)
    inverse = 1.0 / total
    self_weight *= inverse
    tl.debug_barrier()  # every thread has read the masses before any rescales them

    net = self_weight
    for side in tl.static_range(SIDES):
        arc = at + side * reverse
        scale = tl.exp(tl.load(peak + arc, live, 0.0) - highest) * inverse
        net -= tl.load(own + arc, live, 0.0) * scale
        for branch in tl.static_range(4):
            _rescale(factor + (2 * branch + 1) * half + arc, scale, live & flag(branch < 2 * rounds))
        _rescale(mass + arc, scale, live)
        _rescale(mass + half + arc, scale, live)
        _rescale(own_rate + arc, scale, live)
    tl.store(keep + at, net, live)
    tl.store(self_rate + at, self_weight * leaky_rate(u, slope), live)


@kernel()
def _line_merge_backward(
    probe: tl.tensor,
    self_dot: tl.tensor,
    mass: tl.tensor,
    own_rate: tl.tensor,
    keep: tl.tensor,
    self_rate: tl.tensor,
    delta: tl.tensor,
    grad_query: tl.tensor,
    grad_key: tl.tensor,
    grad_via_src: tl.tensor,
    grad_via_dst: tl.tensor,
    arcs: tl.int32,
    edges: tl.int32,
    slope: tl.float32,
    H: tl.constexpr,
    SIDES: tl.constexpr,
    ELEMENTS: tl.constexpr,
) -> None:
    at, _, _, live = _elements(edges, H, ELEMENTS)
    half, reverse = arcs.to(tl.int64) * H, edges.to(tl.int64) * H
    own_dot = tl.load(self_dot + at, live, 0.0)
    row_dot = tl.load(keep + at, live, 0.0) * own_dot
    for side in tl.static_range(SIDES):
        arc = at + side * reverse
        row_dot += tl.load(probe + arc, live, 0.0) + tl.load(probe + half + arc, live, 0.0)

    self_grad = tl.load(self_rate + at, live, 0.0) * (own_dot - row_dot)
    query_grad, key_grad = self_grad, self_grad
    for side in tl.static_range(SIDES):
        arc = at + side * reverse
        high = tl.load(probe + arc, live, 0.0) - row_dot * tl.load(mass + arc, live, 0.0)
        low = tl.load(probe + half + arc, live, 0.0) - row_dot * tl.load(mass + half + arc, live, 0.0)
        own_grad = tl.load(own_rate + arc, live, 0.0) * (own_dot - row_dot)
        block_grad = high + slope * low - own_grad
        query_grad += block_grad
        key_grad -= own_grad
        if grad_via_dst is not None:
            end_grad = self_grad * 0.5 if side == 0 else 0.0
            block_grad += end_grad
            tl.store(grad_via_dst + arc, end_grad, live)
        tl.store(grad_via_src + arc, block_grad, live)
    tl.store(delta + at, row_dot, live)
    tl.store(grad_query + at, query_grad, live)
    tl.store(grad_key + at, key_grad, live)


def top_keys(kernels: Kernels, call: TopKeys) -> None:
    line = call.line
    launch_groups(_top_keys, line.dst, call.top.shape[-1], feature=line.feature, key_score=call.key_score, top=call.top)


def _launch(function: Kernel, line: Line, output: Tensor, **arguments: Any) -> None:
    """One lane for each element of ``output``."""
    function(
        cdiv(output.numel(), ELEMENTS),
        WARPS,
        arcs=line.dst.arc.shape[0],
        edges=line.edges,
        slope=line.slope,
        H=output.shape[-1],
        ELEMENTS=ELEMENTS,
        **arguments,
    )


def _sides(line: Line) -> int:
    return 2 if line.dst.arc.shape[0] > line.edges else 1


def _scores(call: LineFactors | LineMerge) -> dict[str, Any]:
    return {
        "src": call.line.src.key,
        "dst": call.line.dst.key,
        "feature": call.line.feature,
        "query_score": call.query_score,
        "key_score": call.key_score,
        "via_score": call.via_score,
        "factor": call.factor,
        "peak": call.peak,
        "own": call.own,
        "own_rate": call.own_rate,
        "rounds": call.factor.shape[0],
    }


def line_factors(kernels: Kernels, call: LineFactors) -> None:
    line = call.line
    _launch(
        _line_factors, line, call.peak, top=call.top, position=call.position, vertices=line.dst.size, **_scores(call)
    )


def line_merge(kernels: Kernels, call: LineMerge) -> None:
    _launch(
        _line_merge,
        call.line,
        call.keep,
        mass=call.mass,
        keep=call.keep,
        self_rate=call.self_rate,
        SIDES=_sides(call.line),
        MEAN_VIA=call.mean_via,
        **_scores(call),
    )


def line_merge_backward(kernels: Kernels, call: LineMergeBackward) -> None:
    operands = {name: getattr(call, name) for name in _line_merge_backward.pointers}
    _launch(_line_merge_backward, call.line, call.delta, SIDES=_sides(call.line), **operands)
