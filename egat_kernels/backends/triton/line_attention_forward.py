"""The line block's forward pass: queries are the rows, and keys the columns.

The node block's sum of a vertex's keys is an SpMM, whose programs follow the others in the same launch.
"""

import triton
import triton.language as tl

from ..interface import Backend
from ..passes import LineAttention
from .hub_carries import with_carries
from .hub_sort import sort_hubs
from .hub_sums import prepare_hubs
from .hubs import DONE
from .launch import Kernel
from .line_columns import Edges, Line, line_logit, line_of, load_softmax, self_score, tile_layout
from .line_tile import NUM_HUB_TERMS, Term, hub_term, next_column, reach_of, tile_at
from .maths import SoftmaxState, add_columns, any_of, per_row
from .operands import Layout, Matrix, load_rows, look_up, matrix, store, store_rows, task_of
from .spmm import SpMM, spmm_of, spmm_rows
from .tuning import TUNING


@triton.jit
def _add_term(state: SoftmaxState, term: Term) -> SoftmaxState:
    max_logit = tl.maximum(state.max_logit, term.logit)
    rescale, weight = tl.exp(state.max_logit - max_logit), term.factor * tl.exp(term.logit - max_logit)
    rows = state.rows * per_row(rescale) + term.rows * per_row(weight)
    return SoftmaxState(rows, state.extra * rescale + term.extra * weight, max_logit)


@triton.jit
def _attend(
    p: Line, keys: Edges, queries: Edges, out: Matrix, layout: Layout, side: tl.tensor, panel: tl.tensor
) -> None:
    position, head = task_of(layout, tl.program_id(0))
    reach = reach_of(p, queries, keys, head, position, side)
    live, edge = reach.live, reach.edge

    # A query starts from its self term, or on side 1 from what side 0 left.
    self_logit = line_logit(self_score(p, head, edge, live), p.slope)
    max_logit, total, _ = load_softmax(p, layout, head, edge, tl.where(side == 1, live, False))
    start, start_row = out, edge
    if side == 0:
        start, start_row = p.value, look_up(p.edge_row, edge, live)
        max_logit, total = self_logit, tl.exp(self_logit - self_logit)  # The total is 1 unless the logit is not finite.
    state = SoftmaxState(load_rows(start, layout, head, panel, start_row, live) * per_row(total), total, max_logit)

    cursor = next_column(reach, 0)
    while cursor < DONE:
        pairs, columns = tile_at(p, keys, layout, head, panel, reach, cursor)
        cursor = next_column(reach, cursor + layout.COLUMNS)
        state = add_columns(state, pairs.member, pairs.logit, columns.factor, columns.extra, columns.rows)
    if any_of(reach.slot >= 0):
        for which in tl.static_range(NUM_HUB_TERMS):
            state = _add_term(state, hub_term(p, keys, layout, head, panel, reach, which))

    tl.debug_barrier()  # Every thread has read what side 0 left.
    store_rows(out, layout, head, panel, edge, live, state.rows * per_row(1 / state.extra))
    if panel + 1 == layout.panels:
        store(p.softmax, edge, head, live, state.max_logit)
        store(p.softmax, edge, layout.heads + head, live, state.extra)
        store(p.softmax, edge, 2 * layout.heads + head, live, tl.exp(self_logit - state.max_logit) / state.extra)


@Kernel
def line_forward_kernel(
    p: Line, keys: Edges, queries: Edges, out: Matrix, pooling: SpMM, layout: Layout, side: tl.tensor, split: tl.tensor
) -> None:
    if tl.program_id(0) < split:
        for panel in tl.range(layout.panels, disable_licm=True):
            _attend(p, keys, queries, out, layout, side, panel)
    else:
        vertex, head = task_of(layout, tl.program_id(0) - split)
        spmm_rows(pooling, layout, head, vertex)


def line_attention_forward(backend: Backend, p: LineAttention) -> None:
    (line, keys, queries), out = line_of(p), matrix(p.out)
    pooling = spmm_of(p.dst, 0, None if p.edge_rows is None else p.edge_rows.index, p.value, p.pool_weight, p.pooled)
    layout = tile_layout(p, out, pooling.out)
    keys, queries = sort_hubs(backend, line, keys, queries, p.heads)
    keys = with_carries(backend, line, keys, layout)
    tiles, pools = layout.programs(p.src.nnz), 0
    if p.pooled is not None:
        pooling, pools = prepare_hubs(backend, pooling, layout), layout.programs(p.dst.num_rows)
    for side in range(line.sides):
        programs = tiles if side else tiles + pools
        line_forward_kernel(programs, TUNING.tile_warps, line, keys, queries, out, pooling, layout, side, tiles)
