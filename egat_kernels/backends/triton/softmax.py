"""The softmax over each group of arcs and its virtual loop, and its gradient.

Both walk a group twice, and compute the logits again on the second walk: no thread reads what another has written.
"""

from typing import Any

import triton
import triton.language as tl

from ..base import Kernels
from ..primitives import Logits, LoopFill, LoopRule, Softmax, SoftmaxBackward
from .groups import claim, extent, launch_groups, team_max, team_sum
from .launch import Kernel, kernel
from .maths import INFINITY, larger, leaky, leaky_rate, load_rows, look_up, store_rows

MISSING, REPLACE = tl.constexpr(LoopRule.MISSING.value), tl.constexpr(LoopRule.REPLACE.value)
MEAN, GIVEN = tl.constexpr(LoopFill.MEAN.value), tl.constexpr(LoopFill.GIVEN.value)


@triton.jit
def _arc_scores(
    neighbour: tl.tensor,
    neighbour_score: tl.tensor,
    arc_score: tl.tensor,
    arc_index: tl.tensor,
    base: tl.tensor,
    arc: tl.tensor,
    taken: tl.tensor,
    head: tl.tensor,
    H: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The arcs' scores before LeakyReLU, their own terms in those, and their neighbours."""
    other = look_up(neighbour, arc, taken)
    term = load_rows(arc_score, look_up(arc_index, arc, taken), H, head, taken)
    return base + load_rows(neighbour_score, other, H, head, taken) + term, term, other


@triton.jit
def _loop_score(
    neighbour_score: tl.tensor,
    arc_score: tl.tensor,
    arc_index: tl.tensor,
    base: tl.tensor,
    row: tl.tensor,
    arcs: tl.tensor,
    looped: tl.tensor,
    mean: tl.tensor,
    head: tl.tensor,
    H: tl.constexpr,
    FILL: tl.constexpr,
) -> tl.tensor:
    score = base + load_rows(neighbour_score, row, H, head, looped)
    if FILL == MEAN:
        score += mean
    elif FILL == GIVEN:
        score += load_rows(arc_score, look_up(arc_index, arcs + row, looped), H, head, looped)
    return score


@triton.jit
def _share(size: tl.tensor, FILL: tl.constexpr) -> tl.tensor:
    """Each real arc's share in the virtual loop's edge feature."""
    return tl.where(size > 0, 1.0 / size.to(tl.float32), 0.0) if FILL == MEAN else 0.0


@triton.jit
def _finite(peak: tl.tensor) -> tl.tensor:
    """What to subtract from logits: a lane that has seen none must not compute inf - inf."""
    return tl.where(peak == -INFINITY, 0.0, peak)


@kernel()
def _softmax(
    key: tl.tensor,
    ptr: tl.tensor,
    members: tl.tensor,
    neighbour: tl.tensor,
    row_score: tl.tensor,
    neighbour_score: tl.tensor,
    arc_score: tl.tensor,
    arc_index: tl.tensor,
    weight: tl.tensor,
    edge_weight: tl.tensor,
    groups: tl.int32,
    watchers: tl.int32,
    arcs: tl.int32,
    loops: tl.int32,
    slope: tl.float32,
    H: tl.constexpr,
    RULE: tl.constexpr,
    FILL: tl.constexpr,
    LONG: tl.constexpr,
    LANES: tl.constexpr,
    TEAM: tl.constexpr,
    HEADS: tl.constexpr,
) -> None:
    busy, team, row, head, rank, live = claim(key, ptr, members, groups, watchers, H, LONG, LANES, TEAM, HEADS)
    if busy:
        begin, size, live = extent(ptr, row, live, team, LONG, TEAM)
        base, longest, share = load_rows(row_score, row, H, head, live), tl.max(size), _share(size, FILL)
        looped = live & (row < loops)

        # Each lane keeps an online softmax of its own, so that the lanes meet only after the walk.
        totals = tl.full((LANES,), 0.0, tl.float32)
        terms, peaks, real_loops = totals, totals - INFINITY, totals
        for start in range(0, longest, team):
            taken = start + rank < size
            arc = tl.load(members + begin + start + rank, taken, 0)
            score, term, other = _arc_scores(
                neighbour, neighbour_score, arc_score, arc_index, base, arc, taken, head, H
            )
            counts = taken & (other != row) if RULE == REPLACE else taken
            logit = tl.where(counts, leaky(score, slope), -INFINITY)
            higher = larger(peaks, logit)
            totals = totals * tl.exp(peaks - _finite(higher)) + tl.exp(logit - _finite(higher))
            peaks = higher
            terms += term
            real_loops = tl.where(taken & (other == row), 1.0, real_loops)

        mean = team_sum(terms, team, TEAM, HEADS) * share
        loop_score = _loop_score(neighbour_score, arc_score, arc_index, base, row, arcs, looped, mean, head, H, FILL)
        loop_counts = looped & (team_sum(real_loops, team, TEAM, HEADS) == 0) if RULE == MISSING else looped
        loop_logit = tl.where(loop_counts, leaky(loop_score, slope), -INFINITY)
        peak = _finite(larger(team_max(peaks, team, TEAM, HEADS), loop_logit))
        loop_weight = tl.exp(loop_logit - peak)
        scale = 1.0 / (team_sum(totals * tl.exp(peaks - peak), team, TEAM, HEADS) + loop_weight)
        loop_weight *= scale
        store_rows(weight, arcs + row, H, head, looped & (rank == 0), loop_weight)

        for start in range(0, longest, team):
            taken = start + rank < size
            arc = tl.load(members + begin + start + rank, taken, 0)
            score, term, other = _arc_scores(
                neighbour, neighbour_score, arc_score, arc_index, base, arc, taken, head, H
            )
            counts = taken & (other != row) if RULE == REPLACE else taken
            alpha = tl.exp(tl.where(counts, leaky(score, slope), -INFINITY) - peak) * scale
            store_rows(weight, arc, H, head, taken, alpha)
            store_rows(edge_weight, arc, H, head, taken, alpha + loop_weight * share)


@kernel()
def _softmax_backward(
    key: tl.tensor,
    ptr: tl.tensor,
    members: tl.tensor,
    neighbour: tl.tensor,
    row_score: tl.tensor,
    neighbour_score: tl.tensor,
    arc_score: tl.tensor,
    arc_index: tl.tensor,
    weight: tl.tensor,
    grad_weight: tl.tensor,
    grad_edge_weight: tl.tensor,
    grad_logit: tl.tensor,
    grad_row_score: tl.tensor,
    grad_arc_score: tl.tensor,
    groups: tl.int32,
    watchers: tl.int32,
    arcs: tl.int32,
    loops: tl.int32,
    slope: tl.float32,
    H: tl.constexpr,
    FILL: tl.constexpr,
    LONG: tl.constexpr,
    LANES: tl.constexpr,
    TEAM: tl.constexpr,
    HEADS: tl.constexpr,
) -> None:
    busy, team, row, head, rank, live = claim(key, ptr, members, groups, watchers, H, LONG, LANES, TEAM, HEADS)
    if busy:
        begin, size, live = extent(ptr, row, live, team, LONG, TEAM)
        base, longest, share = load_rows(row_score, row, H, head, live), tl.max(size), _share(size, FILL)
        looped = live & (row < loops)

        deltas = tl.full((LANES,), 0.0, tl.float32)
        terms, edge_grads, totals = deltas, deltas, deltas
        for start in range(0, longest, team):
            taken = start + rank < size
            arc = tl.load(members + begin + start + rank, taken, 0)
            edge_grad = load_rows(grad_edge_weight, arc, H, head, taken)
            deltas += load_rows(weight, arc, H, head, taken) * (load_rows(grad_weight, arc, H, head, taken) + edge_grad)
            if FILL == MEAN:
                edge_grads += edge_grad
                terms += load_rows(arc_score, look_up(arc_index, arc, taken), H, head, taken)

        mean = team_sum(terms, team, TEAM, HEADS) * share
        loop_score = _loop_score(neighbour_score, arc_score, arc_index, base, row, arcs, looped, mean, head, H, FILL)
        loop_weight = load_rows(weight, arcs + row, H, head, looped)
        loop_grad = load_rows(grad_weight, arcs + row, H, head, looped)
        if FILL == MEAN:
            loop_grad += team_sum(edge_grads, team, TEAM, HEADS) * share
        delta = team_sum(deltas, team, TEAM, HEADS) + tl.where(looped, loop_weight * loop_grad, 0.0)
        loop_grad = tl.where(looped, loop_weight * (loop_grad - delta) * leaky_rate(loop_score, slope), 0.0)
        store_rows(grad_logit, arcs + row, H, head, looped & (rank == 0), loop_grad)

        for start in range(0, longest, team):
            taken = start + rank < size
            arc = tl.load(members + begin + start + rank, taken, 0)
            score = _arc_scores(neighbour, neighbour_score, arc_score, arc_index, base, arc, taken, head, H)[0]
            grad = load_rows(grad_weight, arc, H, head, taken) + load_rows(grad_edge_weight, arc, H, head, taken)
            grad = load_rows(weight, arc, H, head, taken) * (grad - delta) * leaky_rate(score, slope)
            store_rows(grad_logit, arc, H, head, taken, grad)
            store_rows(grad_arc_score, arc, H, head, taken, grad + loop_grad * share)
            totals += tl.where(taken, grad, 0.0)
        total = team_sum(totals, team, TEAM, HEADS) + loop_grad
        store_rows(grad_row_score, row, H, head, live & (rank == 0), total)


def _launch(function: Kernel, logits: Logits, **arguments: Any) -> None:
    launch_groups(
        function,
        logits.rows,
        arguments["weight"].shape[-1],
        neighbour=logits.neighbour,
        row_score=logits.row_score,
        neighbour_score=logits.neighbour_score,
        arc_score=logits.arc_score,
        arc_index=logits.arc_index,
        arcs=logits.rows.arc.shape[0],
        loops=logits.loops,
        slope=logits.slope,
        FILL=int(logits.fill),
        **arguments,
    )


def softmax(kernels: Kernels, call: Softmax) -> None:
    _launch(_softmax, call.logits, weight=call.weight, edge_weight=call.edge_weight, RULE=int(call.logits.rule))


def softmax_backward(kernels: Kernels, call: SoftmaxBackward) -> None:
    _launch(
        _softmax_backward,
        call.logits,
        weight=call.weight,
        grad_weight=call.grad_weight,
        grad_edge_weight=call.grad_edge_weight,
        grad_logit=call.grad_logit,
        grad_row_score=call.grad_row_score,
        grad_arc_score=call.grad_arc_score,
    )
