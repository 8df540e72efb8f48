"""The line block's backward pass.

With weights B, each pair's dot product D = the query's gradient · the key's row, and delta = the sum of B · D over a
query's pairs, a pair's logit has the gradient B · (D - delta). All of this is linear in D, so it is done per panel.

The first kernel takes queries as rows, and finds delta and the gradients of their scores. The second takes keys as
rows, and writes each edge's whole feature gradient once. Both compute D with the same bits, so a query that gives one
key all its weight yields exact zeros, however large the scores are.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..interface import Backend
from ..passes import LineAttentionGrad
from .aggregate import segment_sum, spmm
from .hub_carries import with_carries
from .hub_sort import sort_hubs
from .hubs import DONE, DeviceCSR, row_range
from .launch import Kernel
from .line_columns import Edges, Line, is_loop, line_of, load_softmax, self_score, tile_layout
from .line_tile import NUM_HUB_TERMS, Reach, hub_term, next_column, reach_of, tile_at
from .maths import add_rows, any_of, leaky_rate, once, per_row, row_sums
from .operands import Layout, Matrix, load, load_channels, load_rows, look_up, matrix, store, store_rows, task_of
from .spmm import spmm_of
from .tuning import TUNING

BLOCK = tl.constexpr(16)  # channels per product


class EdgeGrads(NamedTuple):
    """What the pass holds per edge. With a relation table the last three are scratch; else they are its outputs."""

    pair: Matrix  # [nnz, H]: of the score that a query brings to its vertex
    self_score: Matrix
    query_score: Matrix
    key_score: Matrix
    value: Matrix


class Pooling(NamedTuple):
    weight: Matrix
    grad_out: Matrix
    grad_weight: Matrix


class BranchSums(NamedTuple):
    """A query's sums over the keys of one vertex, on LeakyReLU's high and low branch: of B, and of B · D."""

    high_mass: tl.tensor
    low_mass: tl.tensor
    high_dot: tl.tensor
    low_dot: tl.tensor


@triton.jit
def _add(sums: BranchSums, member: tl.tensor, is_high: tl.tensor, mass: tl.tensor, dot: tl.tensor) -> BranchSums:
    high, low = member & is_high, member & ~is_high
    return BranchSums(
        sums.high_mass + tl.where(high, mass, 0.0),
        sums.low_mass + tl.where(low, mass, 0.0),
        sums.high_dot + tl.where(high, dot, 0.0),
        sums.low_dot + tl.where(low, dot, 0.0),
    )


@triton.jit
def _grad_of_score(sums: BranchSums, delta: tl.tensor, slope: tl.tensor) -> tl.tensor:
    """If one key has all the weight, each difference is exactly zero."""
    return (sums.high_dot - delta * sums.high_mass) + slope * (sums.low_dot - delta * sums.low_mass)


@triton.jit
def _pair_dots(
    rows: Edges, columns: Edges, layout: Layout, head: tl.tensor, panel: tl.tensor, row: tl.tensor, column: tl.tensor
) -> tl.tensor:
    """D, [ROWS, COLUMNS]. Each entry is one chain of FMAs in the channels' order, whichever operand is the key.

    A float32 product holds its operands in registers, so the channels go in blocks, each in a branch of its own. The
    layout that `once` gives a transposed block lets the threads read it from shared memory without bank conflicts.
    """
    first = panel * layout.CHANNELS
    blocks: tl.tuple = ()
    for k in tl.static_range(0, layout.CHANNELS, BLOCK):
        blocks += (load_channels(columns.features, layout, head, first + k, column, BLOCK),)
    dots = tl.full((layout.ROWS, layout.COLUMNS), 0.0, tl.float32)
    for k in tl.static_range(0, layout.CHANNELS, BLOCK):
        if first + k < layout.width:
            block = load_channels(rows.features, layout, head, first + k, row, BLOCK)
            dots = tl.dot(block, once(tl.trans(blocks[k // BLOCK])), dots, input_precision="ieee")
    return dots


@triton.jit
def _branch_sums(
    p: Line, keys: Edges, queries: Edges, layout: Layout, head: tl.tensor, panel: tl.tensor, reach: Reach
) -> BranchSums:
    max_logit, total, _ = load_softmax(p, layout, head, reach.edge, reach.live)
    zeros = tl.full((layout.ROWS, layout.COLUMNS), 0.0, tl.float32)
    tiles = BranchSums(zeros, zeros, zeros, zeros)
    cursor = next_column(reach, 0)
    while cursor < DONE:
        pairs, columns = tile_at(p, keys, layout, head, panel, reach, cursor)
        cursor = next_column(reach, cursor + layout.COLUMNS)
        dots = _pair_dots(queries, keys, layout, head, panel, tl.where(reach.live, reach.edge, -1), columns.row)
        weights = tl.exp(pairs.logit - per_row(max_logit)) * per_row(1 / total)
        tiles = _add(tiles, pairs.member, pairs.is_high, weights, weights * dots)
    sums = BranchSums(row_sums(tiles[0]), row_sums(tiles[1]), row_sums(tiles[2]), row_sums(tiles[3]))
    if any_of(reach.slot >= 0):
        grad = load_rows(queries.features, layout, head, panel, reach.edge, reach.live)  # [ROWS, CHANNELS]
        for which in tl.static_range(NUM_HUB_TERMS):
            term = hub_term(p, keys, layout, head, panel, reach, which)
            weight = term.factor * tl.exp(term.logit - max_logit) * (1 / total)
            sums = _add(sums, reach.live, term.is_high, weight * term.extra, weight * row_sums(grad * term.rows))
    return sums


@Kernel
def line_queries_kernel(
    p: Line, keys: Edges, queries: Edges, grads: EdgeGrads, first_side: Matrix, layout: Layout, side: tl.tensor
) -> None:
    """``first_side`` is [E, H · panels · 4]. It holds the BranchSums of side 0 until side 1 has its own."""
    position, head = task_of(layout, tl.program_id(0))
    grad_pair = tl.full((layout.ROWS,), 0.0, tl.float32)
    grad_first_pair, grad_self = grad_pair, grad_pair
    for panel in tl.range(layout.panels, disable_licm=True):
        reach = reach_of(p, queries, keys, head, position, side)
        sums = _branch_sums(p, keys, queries, layout, head, panel, reach)
        live, edge, part = reach.live, reach.edge, head * layout.panels + panel
        finishes, resumes = (
            live & tl.where(side + 1 == p.sides, True, is_loop(p, reach.id, live)),
            tl.where(side == 1, live, False),
        )
        for k in tl.static_range(4):
            store(first_side, edge, 4 * part + k, live & ~finishes, sums[k])
        first = BranchSums(
            load(first_side, edge, 4 * part, resumes),
            load(first_side, edge, 4 * part + 1, resumes),
            load(first_side, edge, 4 * part + 2, resumes),
            load(first_side, edge, 4 * part + 3, resumes),
        )

        _, _, self_weight = load_softmax(p, layout, head, edge, finishes)
        value = load_rows(p.value, layout, head, panel, look_up(p.edge_row, edge, finishes), finishes)
        self_dot = row_sums(load_rows(queries.features, layout, head, panel, edge, finishes) * value)
        delta = self_weight * self_dot + (sums.high_dot + sums.low_dot) + (first.high_dot + first.low_dot)
        store(queries.delta, edge, part, finishes, delta)
        grad_pair += _grad_of_score(sums, delta, p.slope)
        grad_first_pair += _grad_of_score(first, delta, p.slope)
        grad_self += self_weight * (self_dot - delta) * leaky_rate(self_score(p, head, edge, finishes), p.slope)
        if panel + 1 == layout.panels:
            store(grads.pair, reach.id, head, finishes, grad_pair)
            store(grads.pair, edge, head, resumes, grad_first_pair)
            store(grads.self_score, edge, head, finishes, grad_self)
            store(grads.query_score, edge, head, finishes, grad_pair + grad_first_pair + grad_self)


@triton.jit
def _key_sums(
    p: Line,
    keys: Edges,
    queries: Edges,
    layout: Layout,
    head: tl.tensor,
    panel: tl.tensor,
    reach: Reach,
    row: tl.tensor,
) -> tuple[tl.tensor, tl.tensor]:
    """What a vertex's queries add to the gradients of its keys' rows, [ROWS, CHANNELS], and of their scores."""
    sums = tl.full((layout.ROWS, layout.CHANNELS), 0.0, tl.float32)
    grad_scores = tl.full((layout.ROWS, layout.COLUMNS), 0.0, tl.float32)
    cursor = next_column(reach, 0)
    while cursor < DONE:
        pairs, columns = tile_at(p, queries, layout, head, panel, reach, cursor)
        cursor = next_column(reach, cursor + layout.COLUMNS)
        dots = _pair_dots(keys, queries, layout, head, panel, tl.where(reach.live, row, -1), columns.row)
        weights = columns.factor[None, :] * tl.exp(pairs.logit)
        grad_logits = weights * (dots - columns.extra[None, :])
        grad_scores += tl.where(pairs.member, tl.where(pairs.is_high, 1.0, p.slope) * grad_logits, 0.0)
        sums = add_rows(sums, pairs.member, weights, columns.rows)
    grad_score = row_sums(grad_scores)
    if any_of(reach.slot >= 0):
        key = load_rows(p.value, layout, head, panel, row, reach.live)
        for which in tl.static_range(NUM_HUB_TERMS):
            term = hub_term(p, queries, layout, head, panel, reach, which)
            weight = term.factor * tl.exp(term.logit)
            sums += term.rows * per_row(weight)
            grad_score += tl.where(term.is_high, 1.0, p.slope) * weight * (row_sums(key * term.rows) - term.extra)
    return sums, grad_score


@triton.jit
def _keys(
    p: Line, keys: Edges, queries: Edges, grads: EdgeGrads, pooling: Pooling, layout: Layout, side: tl.tensor
) -> None:
    position, head = task_of(layout, tl.program_id(0))
    grad_score = tl.full((layout.ROWS,), 0.0, tl.float32)
    grad_pool_weight = grad_score
    for panel in tl.range(layout.panels, disable_licm=True):
        reach = reach_of(p, keys, queries, head, position, side)
        live, edge, row = reach.live, reach.edge, look_up(p.edge_row, reach.edge, reach.live)
        sums, from_pairs = _key_sums(p, keys, queries, layout, head, panel, reach, row)
        grad_score += from_pairs
        if pooling.grad_out.stride >= 0:
            grad_pooled = load_rows(pooling.grad_out, layout, head, panel, reach.vertex, live)
            sums += grad_pooled * per_row(load(pooling.weight, reach.id, head, live))
            grad_pool_weight += row_sums(load_rows(p.value, layout, head, panel, row, live) * grad_pooled)

        # The rest is the self term, or on side 1 what side 0 wrote.
        rest, rest_of_score, factor = grads.value, grads.key_score, tl.full((layout.ROWS,), 1.0, tl.float32)
        if side == 0:
            rest, rest_of_score = queries.features, grads.self_score
            _, _, factor = load_softmax(p, layout, head, edge, live)
        sums += load_rows(rest, layout, head, panel, edge, live) * per_row(factor)
        total = grad_score + load(rest_of_score, edge, head, live)
        tl.debug_barrier()  # Every thread has read what side 0 wrote.
        store_rows(grads.value, layout, head, panel, edge, live, sums)
        if panel + 1 == layout.panels:
            store(grads.key_score, edge, head, live, total)
            store(pooling.grad_weight, reach.id, head, live, grad_pool_weight)


@triton.jit
def _via_sums(
    p: Line, csr: DeviceCSR, grads: EdgeGrads, layout: Layout, head: tl.tensor, vertex: tl.tensor, PAIRS: tl.constexpr
) -> tl.tensor:
    """A vertex's score is part of its queries' scores, and half of it part of the self score of each of its edges."""
    begin, end = row_range(csr, vertex, vertex < csr.num_rows)
    sums = tl.full((layout.ROWS, layout.COLUMNS), 0.0, tl.float32)
    for step in range(0, tl.max(end - begin), layout.COLUMNS):
        position = begin[:, None] + step + tl.arange(0, layout.COLUMNS)[None, :]
        live = position < end[:, None]
        id = tl.load(csr.perm + position, live, 0)
        sums += 0.5 * load(grads.self_score, id, head, tl.where(p.mean_via != 0, live & (id < p.num_edges), False))
        if PAIRS:
            sums += load(grads.pair, id, head, live)
    return tl.sum(sums, 1)


@Kernel
def line_keys_kernel(
    p: Line,
    keys: Edges,
    queries: Edges,
    grads: EdgeGrads,
    pooling: Pooling,
    grad_via_score: Matrix,
    layout: Layout,
    side: tl.tensor,
    split: tl.tensor,
) -> None:
    """The programs from ``split`` on sum the vertices' score gradients instead."""
    if tl.program_id(0) < split:
        _keys(p, keys, queries, grads, pooling, layout, side)
    else:
        vertex, head = task_of(layout, tl.program_id(0) - split)
        grad = _via_sums(p, queries.csr, grads, layout, head, vertex, True)
        grad += _via_sums(p, keys.csr, grads, layout, head, vertex, False)
        store(grad_via_score, vertex, head, vertex < keys.csr.num_rows, grad)


def line_attention_backward(backend: Backend, g: LineAttentionGrad) -> None:
    p = g.forward
    line, keys, queries = line_of(p)

    def scalars(per_head: int = 1, rows: int = line.num_edges) -> Tensor:
        return backend.empty((rows, p.heads * per_head), torch.float32)

    relations = p.edge_rows if line.sides == 1 else None
    per_edge = g.grad_query_score, g.grad_key_score, g.grad_value
    if relations is not None:
        per_edge = scalars(), scalars(), backend.empty((line.num_edges, p.value.shape[1]), p.value.dtype)
    grads = EdgeGrads(*map(matrix, (scalars(rows=p.dst.nnz), scalars(), *per_edge)))
    grad_pool_weight = None if g.grad_pooled is None else g.grad_pool_weight
    pooling = Pooling(matrix(p.pool_weight), matrix(g.grad_pooled, p.value.dtype), matrix(grad_pool_weight))
    layout = tile_layout(p, matrix(g.grad_out), pooling.grad_out, grads.value)
    first_side = matrix(scalars(4 * layout.panels) if line.sides == 2 else None)
    queries = queries._replace(features=matrix(g.grad_out), delta=matrix(scalars(layout.panels)))

    keys, queries = sort_hubs(backend, line, keys, queries, p.heads)
    keys, tiles, warps = with_carries(backend, line, keys, layout), layout.programs(p.dst.nnz), TUNING.tile_warps
    for side in range(line.sides):
        line_queries_kernel(tiles, warps, line, keys, queries, grads, first_side, layout, side)
    queries, grad_via_score = with_carries(backend, line, queries, layout), matrix(g.grad_via_score)
    for side in range(line.sides):
        programs = tiles if side else tiles + layout.programs(p.dst.num_rows)
        line_keys_kernel(programs, warps, line, keys, queries, grads, pooling, grad_via_score, layout, side, tiles)

    if relations is not None:
        segment_sum(backend, relations, 0, per_edge[0], g.grad_query_score)
        segment_sum(backend, relations, 0, per_edge[1], g.grad_key_score)
        spmm(backend, spmm_of(relations, 0, None, per_edge[2], None, g.grad_value), p.heads)
