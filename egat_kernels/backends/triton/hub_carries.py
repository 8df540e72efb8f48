"""The sweep over a hub's sorted columns.

One launch sums each chunk on both of LeakyReLU's branches, and a second turns those into running sums: a segmented
scan, upwards for the low branch and downwards for the high one.
"""

import torch
import triton.language as tl

from ..interface import Backend
from .hubs import DONE, DeviceCSR, chunk_range, hub_starting_at, members, next_position, owner, slots_of
from .launch import Kernel
from .line_columns import SET_ASIDE, Carries, Edges, Line, columns_of, id_at, load_carries, store_carries
from .maths import LOWEST, SoftmaxState, add_columns
from .operands import Layout, matrix, task_of
from .tuning import TUNING

SCAN_WARPS = 8


@Kernel
def hub_chunks_kernel(p: Line, edges: Edges, sums: Carries, layout: Layout) -> None:
    """A row of the tile is one branch of one slot."""
    row, head = task_of(layout, tl.program_id(0))
    live, _, hub_begin, hub_end = owner(edges.csr, row // 2, edges.csr.chunk)
    begin, end = chunk_range(edges.csr, hub_begin, hub_end, row // 2)
    end = tl.where(live, tl.minimum(end, hub_end - (SET_ASIDE if edges.ARE_KEYS else 0)), 0)
    rate, last, zeros = tl.where(row % 2 == 1, 1.0, p.slope), tl.max(end), tl.full((layout.ROWS,), 0.0, tl.float32)
    for panel in tl.range(layout.panels, disable_licm=True):
        state = SoftmaxState(tl.full((layout.ROWS, layout.CHANNELS), 0.0, tl.float32), zeros, zeros + LOWEST)
        cursor = next_position(begin, end, 0)
        while cursor < DONE:
            position = cursor + tl.arange(0, layout.COLUMNS)
            cursor = next_position(begin, end, cursor + layout.COLUMNS)
            id = id_at(edges, head, position, position < last)
            columns = columns_of(p, edges, layout, head, panel, id, position < last)
            logit = rate[:, None] * columns.score[None, :] - columns.max_logit[None, :]  # [ROWS, COLUMNS]
            member = members(begin, end, position)
            state = add_columns(state, member, logit, columns.factor, columns.extra, columns.rows)
        store_carries(sums, layout, head, panel, row, live, state)


@Kernel
def hub_scan_kernel(csr: DeviceCSR, sums: Carries, carries: Carries, layout: Layout) -> None:
    """A program takes one branch of one head of a hub. A triangular product scans ROWS of its chunks at a time."""
    task, head = tl.program_id(0) // layout.heads, tl.program_id(0) % layout.heads
    found, _, begin, end = hub_starting_at(csr, task // 2)
    if found:
        first_slot, end_slot = slots_of(begin, end, csr.chunk)
        is_high, lane = task % 2, tl.arange(0, layout.ROWS)
        # These are the row of the first chunk in the order of the scan, and the step to the next.
        origin, stride = tl.where(is_high == 1, 2 * end_slot - 1, 2 * first_slot), 2 - 4 * is_high
        for panel in tl.range(layout.panels, disable_licm=True):
            for done in tl.range(0, end_slot - first_slot, layout.ROWS, disable_licm=True):
                row, live = origin + (done + lane) * stride, done + lane < end_slot - first_slot
                previous = tl.full((layout.ROWS,), origin + (done - 1) * stride, tl.int32)
                state = load_carries(carries, layout, head, panel, previous, tl.where(done > 0, live, False))
                chunks = load_carries(sums, layout, head, panel, row, live)
                member, ones = lane[None, :] <= lane[:, None], tl.full((layout.ROWS,), 1.0, tl.float32)
                state = add_columns(state, member, chunks.max_logit[None, :], ones, chunks.extra, chunks.rows)
                store_carries(carries, layout, head, panel, row, live, state)
                tl.debug_barrier()  # The next step starts from the last of these.


def with_carries(backend: Backend, p: Line, edges: Edges, layout: Layout) -> Edges:
    """Gives sorted columns their carries, if they may have hubs.

    For each chunk, those are the sum over it and all before it on the low branch, and over it and all after it on the
    high branch.
    """
    csr, heads = edges.csr, layout.heads
    rows = 2 * csr.num_slots(csr.chunk)
    if not rows:
        return edges
    widths = heads * layout.width, heads * layout.panels, heads * layout.panels
    sums, carries = (
        Carries(*(matrix(backend.empty((rows, width), torch.float32)) for width in widths)) for _ in range(2)
    )
    hub_chunks_kernel(layout.programs(rows), TUNING.tile_warps, p, edges, sums, layout)
    hub_scan_kernel(2 * csr.num_slots(csr.hub_degree) * heads, SCAN_WARPS, csr, sums, carries, layout)
    return edges._replace(carries=carries)
