"""An SpMM at hubs. Each chunk is summed as if it were a row, and the hub's own program later adds up those sums."""

import torch
import triton.language as tl

from ..interface import Backend
from .hubs import chunk_range, owner
from .launch import Kernel
from .operands import Layout, matrix, store_rows, task_of
from .spmm import SpMM, walk_edges
from .tuning import TUNING


@Kernel
def hub_sums_kernel(p: SpMM, layout: Layout) -> None:
    slot, head = task_of(layout, tl.program_id(0))
    live, row, hub_begin, hub_end = owner(p.rows, slot, p.rows.chunk)
    begin, end = chunk_range(p.rows, hub_begin, hub_end, slot)
    for panel in tl.range(layout.panels, disable_licm=True):
        sums = walk_edges(p, layout, head, panel, row, begin, tl.where(live, end, begin), live & (end == hub_end), live)
        store_rows(p.chunk_sums, layout, head, panel, slot, live, sums)


def prepare_hubs(backend: Backend, p: SpMM, layout: Layout) -> SpMM:
    """Launches the hubs' chunks, if there may be any."""
    slots = p.rows.num_slots(p.rows.chunk)
    if slots and p.out.stride >= 0:
        p = p._replace(chunk_sums=matrix(backend.empty((slots, layout.heads * layout.width), torch.float32)))
    hub_sums_kernel(layout.programs(slots), TUNING.sum_warps, p, layout)
    return p
