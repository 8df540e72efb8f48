"""A CSR as kernels see it, its hubs, and the walk along a run of its rows.

A hub is a row long enough to be cut into chunks that are worked on separately. A hub of degree d has d // chunk chunks,
and the last takes the remainder. Its chunk k owns the slot rowptr[row] // chunk + k. Slots of different hubs never
meet, and each can find its own chunk, so no list is needed.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ..csr import CSR
from .maths import per_row
from .tuning import TUNING

DONE = tl.constexpr(2**31 - 1)  # It lies beyond every position.


class DeviceCSR(NamedTuple):
    index: tl.tensor
    rowptr: tl.tensor
    perm: tl.tensor
    num_rows: tl.tensor
    nnz: tl.tensor
    max_degree: tl.tensor
    hub_degree: tl.tensor
    chunk: tl.tensor  # It is no longer than the least degree of a hub.

    def num_slots(self, chunk: int) -> int:
        return self.nnz // chunk if self.max_degree >= self.hub_degree else 0


def device_csr(csr: CSR, chunk: int) -> DeviceCSR:
    nnz, hub_degree = csr.nnz, TUNING.hub_degree
    return DeviceCSR(*csr[:3], csr.num_rows, nnz, min(csr.max_degree, nnz), hub_degree, min(chunk, hub_degree))


@triton.jit
def row_range(csr: DeviceCSR, row: tl.tensor, live: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """A row's positions in ``perm``. One that is not live has none."""
    return tl.load(csr.rowptr + row, live, 0), tl.load(csr.rowptr + row + 1, live, 0)


@triton.jit
def is_used(csr: DeviceCSR, position: tl.tensor) -> tl.tensor:
    """The last positions hold an undirected graph's reversed loops, which are in no row."""
    return position < tl.load(csr.rowptr + csr.num_rows)


@triton.jit
def is_hub(csr: DeviceCSR, begin: tl.tensor, end: tl.tensor) -> tl.tensor:
    """The ordinary path is right at any degree, so a row that the CSR's hint does not foresee takes that."""
    return (end - begin >= csr.hub_degree) & (end - begin <= csr.max_degree)


@triton.jit
def slots_of(begin: tl.tensor, end: tl.tensor, chunk: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    return begin // chunk, begin // chunk + (end - begin) // chunk


@triton.jit
def chunk_range(csr: DeviceCSR, begin: tl.tensor, end: tl.tensor, slot: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The positions of a hub's chunk."""
    first = begin % csr.chunk + slot * csr.chunk
    return first, tl.where(end - first < 2 * csr.chunk, end, first + csr.chunk)


@triton.jit
def owner(csr: DeviceCSR, slot: tl.tensor, chunk: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Whether a hub has a chunk in this slot, and then its row and that row's positions."""
    position = slot * chunk + chunk - 1
    live = is_used(csr, position)
    row = tl.load(csr.index + tl.load(csr.perm + position, live, 0), live, 0)
    begin, end = row_range(csr, row, live)
    _, end_slot = slots_of(begin, end, chunk)
    return is_hub(csr, begin, end) & (slot < end_slot), row, begin, end


@triton.jit
def hub_starting_at(csr: DeviceCSR, slot: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """The same for chunks of ``hub_degree``, and only for a hub's first. It finds each hub once."""
    found, row, begin, end = owner(csr, slot, csr.hub_degree)
    return found & (begin // csr.hub_degree == slot), row, begin, end


@triton.jit
def next_position(begin: tl.tensor, end: tl.tensor, cursor: tl.tensor) -> tl.tensor:
    """The least position from ``cursor`` on that lies in one of the ranges, or DONE. So a walk skips gaps."""
    position = tl.maximum(begin, cursor)
    return tl.min(tl.where(position < end, position, DONE))


@triton.jit
def members(begin: tl.tensor, end: tl.tensor, position: tl.tensor) -> tl.tensor:
    """[ranges, positions]: which position lies in which range."""
    return (position[None, :] >= per_row(begin)) & (position[None, :] < per_row(end))
