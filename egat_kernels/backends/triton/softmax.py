"""The softmax over each row's edges and its virtual loop, and its gradient.

Tiles are [rows, LANES]: the lanes of a row share its edges. What belongs to a whole row is [rows, 1].
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ..passes import LoopFill, LoopRule
from .hubs import DeviceCSR, row_range
from .maths import INFINITY, LOWEST, leaky, leaky_rate
from .operands import Matrix, load, load_or_one, look_up, store

MISSING, REPLACE = tl.constexpr(LoopRule.MISSING.value), tl.constexpr(LoopRule.REPLACE.value)
MEAN, GIVEN = tl.constexpr(LoopFill.MEAN.value), tl.constexpr(LoopFill.GIVEN.value)
ROW_LANES = tl.constexpr(8)


class Logits(NamedTuple):
    """An edge's logit is LeakyReLU(row_score + col_score + edge_score)."""

    rows: DeviceCSR
    col: tl.tensor
    edge_row: Matrix
    row_score: Matrix
    col_score: Matrix
    edge_score: Matrix
    num_loops: tl.tensor
    loop_rule: tl.tensor
    loop_fill: tl.tensor
    slope: tl.tensor


class Softmax(NamedTuple):
    logits: Logits
    scale: Matrix
    weight: Matrix
    scaled_weight: Matrix
    edge_weight: Matrix


class SoftmaxGrad(NamedTuple):
    logits: Logits
    scale: Matrix
    weight: Matrix
    grad_scaled_weight: Matrix
    grad_weight: Matrix
    grad_edge_weight: Matrix
    grad_logit: Matrix
    grad_row_score: Matrix
    grad_edge_score: Matrix  # It has a row per edge, whatever `edge_row` says.


class _Edges(NamedTuple):
    live: tl.tensor
    edge: tl.tensor
    is_loop: tl.tensor
    edge_score: tl.tensor
    score: tl.tensor


@triton.jit
def _score(
    p: Logits, head: tl.tensor, row: tl.tensor, col: tl.tensor, of_edge: tl.tensor, live: tl.tensor
) -> tl.tensor:
    return load(p.row_score, row, head, row < p.rows.num_rows) + load(p.col_score, col, head, live) + of_edge


@triton.jit
def _edges(p: Logits, head: tl.tensor, row: tl.tensor, first: tl.tensor, end: tl.tensor, LANES: tl.constexpr) -> _Edges:
    position = first + tl.arange(0, LANES)[None, :]
    live = position < end
    edge = tl.load(p.rows.perm + position, live, 0)
    col, edge_score = tl.load(p.col + edge, live, -1), load(p.edge_score, look_up(p.edge_row, edge, live), head, live)
    return _Edges(live, edge, col == row, edge_score, _score(p, head, row, col, edge_score, live))


@triton.jit
def _logit(p: Logits, edges: _Edges) -> tl.tensor:
    is_replaced = tl.where(p.loop_rule == REPLACE, edges.is_loop, False)
    return tl.where(edges.live & ~is_replaced, leaky(edges.score, p.slope), -INFINITY)


@triton.jit
def _share(p: Logits, degree: tl.tensor, value: tl.tensor) -> tl.tensor:
    """``value`` times the share of each real edge in the virtual loop's edge feature."""
    return tl.where(tl.where(p.loop_fill == MEAN, degree, 0) > 0, value / degree, 0.0)


@triton.jit
def _loop_score(p: Logits, head: tl.tensor, row: tl.tensor, live: tl.tensor, mean: tl.tensor) -> tl.tensor:
    is_given = tl.where(p.loop_fill == GIVEN, live, False)
    given = load(p.edge_score, look_up(p.edge_row, p.rows.nnz + row, is_given), head, is_given)
    return _score(p, head, row, row, given + mean, live)


@triton.jit
def _row_sum(lanes: tl.tensor) -> tl.tensor:
    return tl.sum(lanes, 1, keep_dims=True)


@triton.jit
def _store_weight(p: Softmax, edge: tl.tensor, head: tl.tensor, live: tl.tensor, weight: tl.tensor) -> tl.tensor:
    """Returns the scaled weight."""
    scaled = weight * load_or_one(p.scale, edge, head, live)
    store(p.weight, edge, head, live, weight)
    store(p.scaled_weight, edge, head, live, scaled)
    return scaled


@triton.jit
def softmax_rows(p: Softmax, head: tl.tensor, row: tl.tensor, live: tl.tensor, LANES: tl.constexpr) -> None:
    logits = p.logits
    begin, end = row_range(logits.rows, row, live)
    longest = tl.max(end - begin)

    # Each lane keeps a running softmax of its own.
    zeros = tl.full((row.shape[0], LANES), 0.0, tl.float32)
    lane_max, total, edge_score_sum, real_loops = zeros + LOWEST, zeros, zeros, zeros
    for step in range(0, longest, LANES):
        edges = _edges(logits, head, row, begin + step, end, LANES)
        logit = _logit(logits, edges)
        new_max = tl.maximum(lane_max, logit)
        lane_max, total = new_max, total * tl.exp(lane_max - new_max) + tl.exp(logit - new_max)
        edge_score_sum += edges.edge_score
        real_loops += edges.is_loop.to(tl.float32)

    has_loop = live & (row < logits.num_loops)
    uses_loop = has_loop & tl.where(logits.loop_rule == MISSING, _row_sum(real_loops) == 0, True)
    loop_score = _loop_score(logits, head, row, has_loop, _share(logits, end - begin, _row_sum(edge_score_sum)))
    loop_logit = tl.where(uses_loop, leaky(loop_score, logits.slope), -INFINITY)
    max_logit = tl.maximum(tl.max(lane_max, 1, keep_dims=True), loop_logit)
    loop_weight = tl.exp(loop_logit - max_logit)
    inverse = 1 / (_row_sum(total * tl.exp(lane_max - max_logit)) + loop_weight)
    loop_weight = _store_weight(p, logits.rows.nnz + row, head, has_loop, loop_weight * inverse)

    loop_share = _share(logits, end - begin, loop_weight)
    for step in range(0, longest, LANES):
        edges = _edges(logits, head, row, begin + step, end, LANES)
        weight = _store_weight(p, edges.edge, head, edges.live, tl.exp(_logit(logits, edges) - max_logit) * inverse)
        store(p.edge_weight, edges.edge, head, edges.live, weight + loop_share)
    tl.debug_barrier()  # Other threads read these weights.


@triton.jit
def _grad_of_weight(p: SoftmaxGrad, edge: tl.tensor, head: tl.tensor, live: tl.tensor, rest: tl.tensor) -> tl.tensor:
    """The explicit FMA gives it the same bits in both loops."""
    grad_scaled = load(p.grad_scaled_weight, edge, head, live) + rest
    return tl.fma(grad_scaled, load_or_one(p.scale, edge, head, live), load(p.grad_weight, edge, head, live))


@triton.jit
def softmax_grad_rows(p: SoftmaxGrad, head: tl.tensor, row: tl.tensor, live: tl.tensor, LANES: tl.constexpr) -> None:
    logits = p.logits
    begin, end = row_range(logits.rows, row, live)
    longest = tl.max(end - begin)

    zeros = tl.full((row.shape[0], LANES), 0.0, tl.float32)
    lane_delta, edge_score_sum, edge_grad_sum = zeros, zeros, zeros
    for step in range(0, longest, LANES):
        edges = _edges(logits, head, row, begin + step, end, LANES)
        edge_grad = load(p.grad_edge_weight, edges.edge, head, edges.live)
        grad = _grad_of_weight(p, edges.edge, head, edges.live, edge_grad)
        lane_delta += load(p.weight, edges.edge, head, edges.live) * grad
        edge_score_sum += edges.edge_score
        edge_grad_sum += edge_grad

    loop, has_loop = logits.rows.nnz + row, live & (row < logits.num_loops)
    loop_weight = load(p.weight, loop, head, has_loop)
    loop_grad = _grad_of_weight(p, loop, head, has_loop, _share(logits, end - begin, _row_sum(edge_grad_sum)))
    delta = _row_sum(lane_delta) + loop_weight * loop_grad
    loop_score = _loop_score(logits, head, row, has_loop, _share(logits, end - begin, _row_sum(edge_score_sum)))
    loop_grad = tl.where(has_loop, loop_weight * (loop_grad - delta) * leaky_rate(loop_score, logits.slope), 0.0)
    store(p.grad_logit, loop, head, has_loop, loop_grad)

    loop_share, total = _share(logits, end - begin, loop_grad), zeros
    for step in range(0, longest, LANES):
        edges = _edges(logits, head, row, begin + step, end, LANES)
        edge_grad = load(p.grad_edge_weight, edges.edge, head, edges.live)
        grad = _grad_of_weight(p, edges.edge, head, edges.live, edge_grad) - delta
        grad *= load(p.weight, edges.edge, head, edges.live) * leaky_rate(edges.score, logits.slope)
        store(p.grad_logit, edges.edge, head, edges.live, grad)
        store(p.grad_edge_score, edges.edge, head, edges.live, grad + loop_share)
        total += tl.where(edges.live, grad, 0.0)
    store(p.grad_row_score, row, head, live, _row_sum(total) + loop_grad)
    tl.debug_barrier()  # Other threads read these gradients.
