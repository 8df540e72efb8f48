"""The line block's traversal.

A program takes one head of a run of rows, consecutive in their CSR. Their vertices are consecutive too, so their
columns form one run of the other CSR, which it reads a tile at a time and masks by vertex. Many small vertices share a
tile, and a large one spans several.

At a hub, a row reads only the chunk of sorted columns in which LeakyReLU's kink falls. Two carries give the rest.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from .hubs import chunk_range, is_hub, is_used, members, next_position, row_range, slots_of
from .line_columns import (
    SET_ASIDE,
    Columns,
    Edges,
    Line,
    columns_of,
    edge_of,
    id_at,
    is_loop,
    line_logit,
    load_carries,
    score_of,
)
from .maths import LOWEST, any_of, per_row, row_sums
from .operands import Layout

# A key that leads its vertex's third by more than this could dominate rows, so it meets a hub's queries one by one.
DOMINANT_LEAD = tl.constexpr(2.0)
LOW_CARRY, HIGH_CARRY, OWN_EDGE = tl.constexpr(0), tl.constexpr(1), tl.constexpr(2)
NUM_HUB_TERMS = tl.constexpr(3)


class Reach(NamedTuple):
    """[ROWS] rows, and the positions of the columns that they meet. A row that is not live has none."""

    live: tl.tensor
    id: tl.tensor
    edge: tl.tensor
    vertex: tl.tensor
    score: tl.tensor
    begin: tl.tensor
    end: tl.tensor
    slot: tl.tensor  # At a hub, the columns are the chunk in this slot. Elsewhere it is -1.
    aside: tl.tensor  # At a hub of keys, those that are set aside start here. Elsewhere they lie before position 0.
    # The edge that tiles leave out, which is the row's own. It is -1 if a hub's sums hold that, to be taken out again.
    skipped: tl.tensor


class Pairs(NamedTuple):
    """[ROWS, COLUMNS] pairs. A logit is relative to its column's ``max_logit``."""

    member: tl.tensor
    logit: tl.tensor
    is_high: tl.tensor  # whether the pair is on LeakyReLU's high branch


class Term(NamedTuple):
    """What each of [ROWS] rows adds: ``rows`` and ``extra``, times ``factor · exp(logit - the row's max_logit)``."""

    logit: tl.tensor
    is_high: tl.tensor
    factor: tl.tensor
    extra: tl.tensor
    rows: tl.tensor  # [ROWS, CHANNELS]


@triton.jit
def _is_dominant(
    p: Line, keys: Edges, head: tl.tensor, vertex: tl.tensor, score: tl.tensor, live: tl.tensor
) -> tl.tensor:
    """Whether fewer than three keys of the vertex come within DOMINANT_LEAD of this score. Tiles are [ROWS, 8]."""
    begin, end = row_range(keys.csr, vertex, live)
    begin = tl.where(is_hub(keys.csr, begin, end), tl.maximum(begin, end - 3), begin)  # A hub is sorted.
    rivals = tl.full((score.shape[0], 8), 0, tl.int32)
    for step in range(0, tl.max(end - begin), 8):
        position = per_row(begin) + step + tl.arange(0, 8)[None, :]
        exists = position < per_row(end)
        rival = score_of(p, keys, head, id_at(keys, head, position, exists), exists)
        rivals += (exists & ~(per_row(score) > rival + DOMINANT_LEAD)).to(tl.int32)
    return row_sums(rivals) < 3


@triton.jit
def _kink_slot(
    p: Line, columns: Edges, head: tl.tensor, score: tl.tensor, begin: tl.tensor, end: tl.tensor
) -> tl.tensor:
    """The last chunk of a hub that starts on the low branch, or else the first."""
    low, high = slots_of(begin, end, columns.csr.chunk)
    while tl.max(high - low) > 1:
        live, middle = high - low > 1, low + (high - low) // 2
        first, _ = chunk_range(columns.csr, begin, end, middle)
        is_high = score + score_of(p, columns, head, id_at(columns, head, first, live), live) > 0
        low, high = tl.where(live & ~is_high, middle, low), tl.where(live & is_high, middle, high)
    return low


@triton.jit
def reach_of(p: Line, rows: Edges, columns: Edges, head: tl.tensor, position: tl.tensor, side: tl.tensor) -> Reach:
    live = is_used(rows.csr, position)
    id = id_at(rows, head, position, live)
    live &= (id >= p.num_edges).to(tl.int32) == side
    vertex, score = tl.load(rows.csr.index + id, live, 0), score_of(p, rows, head, id, live)
    begin, end = row_range(columns.csr, vertex, live)
    edge = edge_of(p, id)
    slot, aside, skipped = tl.full(id.shape, -1, tl.int32), tl.full(id.shape, -SET_ASIDE, tl.int32), edge

    hub = is_hub(columns.csr, begin, end)
    if any_of(hub):
        if rows.ARE_KEYS:
            hub &= ~_is_dominant(p, rows, head, vertex, score, hub)
        slot = tl.where(hub, _kink_slot(p, columns, head, score, begin, tl.where(hub, end, begin)), slot)
        chunk_begin, chunk_end = chunk_range(columns.csr, begin, end, slot)
        sums_own_edge = hub & tl.where(p.sides == 2, True, is_loop(p, id, hub))
        if columns.ARE_KEYS:
            aside = tl.where(hub, end - SET_ASIDE, aside)
            chunk_end = tl.minimum(chunk_end, aside)
            for k in tl.static_range(SET_ASIDE):
                sums_own_edge &= edge_of(p, id_at(columns, head, aside + k, hub)) != edge
        begin, end = tl.where(hub, chunk_begin, begin), tl.where(hub, chunk_end, end)
        skipped = tl.where(sums_own_edge, -1, edge)
    return Reach(live, id, edge, vertex, score, begin, end, slot, aside, skipped)


@triton.jit
def next_column(reach: Reach, cursor: tl.tensor) -> tl.tensor:
    """The first position from ``cursor`` on that some row meets, or DONE."""
    is_past = tl.maximum(reach.begin, cursor) >= reach.end
    begin = tl.where(is_past, reach.aside, reach.begin)
    return next_position(begin, tl.where(is_past, reach.aside + SET_ASIDE, reach.end), cursor)


@triton.jit
def tile_at(
    p: Line, edges: Edges, layout: Layout, head: tl.tensor, panel: tl.tensor, reach: Reach, cursor: tl.tensor
) -> tuple[Pairs, Columns]:
    position = cursor + tl.arange(0, layout.COLUMNS)
    meets = members(reach.begin, reach.end, position)
    if edges.ARE_KEYS:
        meets |= members(reach.aside, reach.aside + SET_ASIDE, position)
    live = position < tl.max(tl.maximum(reach.end, reach.aside + SET_ASIDE))
    columns = columns_of(p, edges, layout, head, panel, id_at(edges, head, position, live), live)
    member, score = (
        meets & (per_row(reach.skipped) != columns.edge[None, :]),
        per_row(reach.score) + columns.score[None, :],
    )
    return Pairs(member, line_logit(score, p.slope) - columns.max_logit[None, :], score > 0), columns


@triton.jit
def hub_term(
    p: Line, edges: Edges, layout: Layout, head: tl.tensor, panel: tl.tensor, reach: Reach, WHICH: tl.constexpr
) -> Term:
    """One of the terms that complete a hub's rows. Where a row has no such term, it adds zeros."""
    live = reach.slot >= 0
    if WHICH == OWN_EDGE:
        live &= reach.skipped < 0
        reverse = tl.where(reach.id < p.num_edges, reach.id + p.num_edges, reach.edge)
        own = columns_of(p, edges, layout, head, panel, tl.where(is_loop(p, reach.id, live), reach.id, reverse), live)
        score = reach.score + own.score
        logit, is_high = line_logit(score, p.slope) - own.max_logit, score > 0
        factor, extra, rows = -own.factor, own.extra, own.rows
    else:
        begin, end = row_range(edges.csr, reach.vertex, live)
        first_slot, end_slot = slots_of(begin, end, edges.csr.chunk)
        slot = reach.slot + (1 if WHICH == HIGH_CARRY else -1)
        live &= (slot >= first_slot) & (slot < end_slot)
        carry = load_carries(edges.carries, layout, head, panel, 2 * slot + WHICH, live)
        logit = carry.max_logit + (reach.score if WHICH == HIGH_CARRY else reach.score * p.slope)
        is_high = tl.full(live.shape, WHICH == HIGH_CARRY, tl.int1)
        factor, extra, rows = 1.0, carry.extra, carry.rows
    return Term(tl.where(live, logit, LOWEST), is_high, tl.where(live, factor, 0.0), extra, rows)
