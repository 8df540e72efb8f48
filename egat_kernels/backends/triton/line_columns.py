"""The line block pairs each query of a vertex with each of its keys.

A kernel takes one of the two as its rows, which stay in registers, and the other as its columns, which it reads. This
file says what they are. An ``id`` numbers a direction of an edge, as a CSR does. Ids below ``num_edges`` are side 0,
and their reverses side 1. The sides take turns, so that the two vertices of an undirected edge never write its row at
the same time.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ..passes import LineAttention
from .hubs import DeviceCSR, device_csr
from .maths import LOWEST, SoftmaxState
from .operands import Layout, Matrix, absent, index_of, layout_of, load, load_rows, look_up, matrix, store, store_rows
from .tuning import TUNING

# A hub's top two keys are in no chunk. Every query meets them directly, so what it subtracts is never dominant.
SET_ASIDE = tl.constexpr(2)


class Line(NamedTuple):
    """The pass's arguments. ``softmax`` is [E, 3·H]."""

    src: tl.tensor  # each id's source
    dst: tl.tensor
    edge_row: Matrix
    num_edges: tl.tensor
    sides: tl.tensor
    slope: tl.tensor
    mean_via: tl.tensor
    value: Matrix
    query_score: Matrix
    key_score: Matrix
    via_score: Matrix
    softmax: Matrix


class Carries(NamedTuple):
    """Softmax states of hubs' chunks, in row ``2 · slot + is_high``. The numbers have a column per head and panel."""

    rows: Matrix
    extra: Matrix
    max_logit: Matrix


class Edges(NamedTuple):
    """The keys or the queries of all vertices.

    As a column, a key brings its value, and 1 as its extra number, so that the sum of those is the sum of the weights.
    A query is a column in the backward pass. It brings its gradient, and that panel's part of its delta.
    """

    csr: DeviceCSR
    order: Matrix  # [H, nnz]: `perm` with each hub's edges by ascending score. It is absent if there are no hubs.
    features: Matrix
    delta: Matrix
    carries: Carries
    ARE_KEYS: tl.constexpr


class Columns(NamedTuple):
    """K edges. A pair's weight is ``factor · exp(logit - max_logit)``."""

    edge: tl.tensor
    score: tl.tensor
    max_logit: tl.tensor
    factor: tl.tensor
    extra: tl.tensor
    row: tl.tensor  # of the features, or -1
    rows: tl.tensor  # [K, CHANNELS]


def line_of(p: LineAttention) -> tuple[Line, Edges, Edges]:
    """The arguments, the keys and the queries. Hubs are not sorted yet."""
    num_edges, value = p.softmax.shape[0], matrix(p.value)
    line = Line(
        src=p.src.index,
        dst=p.dst.index,
        edge_row=index_of(None if p.edge_rows is None else p.edge_rows.index),
        num_edges=num_edges,
        sides=2 if p.dst.nnz > num_edges else 1,
        slope=float(p.slope),
        mean_via=int(p.mean_via),
        value=value,
        query_score=matrix(p.query_score),
        key_score=matrix(p.key_score),
        via_score=matrix(p.via_score),
        softmax=matrix(p.softmax),
    )
    rest = index_of(None), value, absent(), Carries(absent(), absent(), absent())
    keys = Edges(device_csr(p.dst, TUNING.sweep_chunk), *rest, tl.constexpr(True))
    return line, keys, Edges(device_csr(p.src, TUNING.sweep_chunk), *rest, tl.constexpr(False))


def tile_layout(p: LineAttention, *features: Matrix) -> Layout:
    width = p.value.shape[1] // p.heads
    return layout_of(p.heads, width, TUNING.tile_rows, TUNING.tile_columns, matrix(p.value), *features)


@triton.jit
def line_logit(score: tl.tensor, slope: tl.tensor) -> tl.tensor:
    """LeakyReLU for a slope from 0 to 1.

    In this form no compiler fuses the product into a later subtraction, so a row's largest logit minus itself is
    exactly zero wherever it is computed.
    """
    return tl.maximum(score, score * slope)


@triton.jit
def edge_of(p: Line, id: tl.tensor) -> tl.tensor:
    return tl.where(id < p.num_edges, id, id - p.num_edges)


@triton.jit
def is_loop(p: Line, id: tl.tensor, live: tl.tensor) -> tl.tensor:
    return tl.load(p.src + id, live, 0) == tl.load(p.dst + id, live, 1)


@triton.jit
def id_at(edges: Edges, head: tl.tensor, position: tl.tensor, live: tl.tensor) -> tl.tensor:
    ids = edges.csr.perm
    if edges.order.stride >= 0:
        ids = edges.order.data + head.to(tl.int64) * edges.order.stride
    return tl.load(ids + position, live, 0)


@triton.jit
def score_of(p: Line, edges: Edges, head: tl.tensor, id: tl.tensor, live: tl.tensor) -> tl.tensor:
    """What a key or a query brings to the logits of its vertex."""
    row = look_up(p.edge_row, edge_of(p, id), live)
    if edges.ARE_KEYS:
        score = load(p.key_score, row, head, live)
    else:
        score = load(p.query_score, row, head, live) + load(p.via_score, tl.load(p.src + id, live, 0), head, live)
    return score


@triton.jit
def self_score(p: Line, head: tl.tensor, edge: tl.tensor, live: tl.tensor) -> tl.tensor:
    """The score with which an edge attends to itself, before LeakyReLU."""
    row, has_via = look_up(p.edge_row, edge, live), tl.where(p.mean_via != 0, live, False)
    via_src = load(p.via_score, tl.load(p.src + edge, live, 0), head, has_via)
    via_dst = load(p.via_score, tl.load(p.dst + edge, live, 0), head, has_via)
    return load(p.query_score, row, head, live) + load(p.key_score, row, head, live) + (via_src + via_dst) * 0.5


@triton.jit
def load_softmax(
    p: Line, layout: Layout, head: tl.tensor, edge: tl.tensor, live: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """An edge's max_logit, total and self_weight."""
    return (
        load(p.softmax, edge, head, live),
        load(p.softmax, edge, layout.heads + head, live),
        load(p.softmax, edge, 2 * layout.heads + head, live),
    )


@triton.jit
def columns_of(
    p: Line, edges: Edges, layout: Layout, head: tl.tensor, panel: tl.tensor, id: tl.tensor, live: tl.tensor
) -> Columns:
    edge, score = edge_of(p, id), score_of(p, edges, head, id, live)
    if edges.ARE_KEYS:
        row, max_logit = look_up(p.edge_row, edge, live), tl.full(id.shape, 0.0, tl.float32)
        factor, extra = max_logit + 1, max_logit + 1
    else:
        max_logit, total, _ = load_softmax(p, layout, head, edge, live)
        row, factor, extra = edge, 1 / total, load(edges.delta, edge, head * layout.panels + panel, live)
    return Columns(
        edge,
        score,
        max_logit,
        factor,
        extra,
        tl.where(live, row, -1),
        load_rows(edges.features, layout, head, panel, row, live),
    )


@triton.jit
def load_carries(
    carries: Carries, layout: Layout, head: tl.tensor, panel: tl.tensor, row: tl.tensor, live: tl.tensor
) -> SoftmaxState:
    part = head * layout.panels + panel
    rows = load_rows(carries.rows, layout, head, panel, row, live)
    max_logit = tl.where(live, load(carries.max_logit, row, part, live), LOWEST)
    return SoftmaxState(rows, load(carries.extra, row, part, live), max_logit)


@triton.jit
def store_carries(
    carries: Carries,
    layout: Layout,
    head: tl.tensor,
    panel: tl.tensor,
    row: tl.tensor,
    live: tl.tensor,
    state: SoftmaxState,
) -> None:
    store_rows(carries.rows, layout, head, panel, row, live, state.rows)
    store(carries.extra, row, head * layout.panels + panel, live, state.extra)
    store(carries.max_logit, row, head * layout.panels + panel, live, state.max_logit)
