"""Planning's two launches, which have PyTorch's sort between them. See ../sorted_plan.py."""

import triton
import triton.language as tl

from ..sorted_plan import PlanSort
from .hubs import DeviceCSR, device_csr
from .launch import Kernel
from .maths import lower_bound

WARPS, ITEMS = 8, tl.constexpr(1024)  # Tiles are [ITEMS].


@triton.jit
def _write_keys(
    csr: DeviceCSR, keys: tl.tensor, base: tl.tensor, edge: tl.tensor, row: tl.tensor, is_dropped: tl.tensor
) -> tl.tensor:
    """Returns which rows are out of range."""
    live, is_valid = edge < csr.nnz, (row >= 0) & (row < csr.num_rows)
    tl.store(csr.index + edge, row.to(tl.int32), live)
    tl.store(keys + edge, base + tl.where(is_valid & ~is_dropped, row.to(tl.int32), csr.num_rows), live)
    return live & ~is_valid


@Kernel
def plan_keys_kernel(
    index: tl.tensor,
    first: DeviceCSR,
    second: DeviceCSR,
    count: tl.tensor,
    num_edges: tl.tensor,
    num_loops: tl.tensor,
    keys: tl.tensor,
    stats: tl.tensor,
) -> None:
    start, stride = tl.program_id(0) * ITEMS, tl.num_programs(0) * ITEMS
    out_of_range, has_loops = tl.full((ITEMS,), False, tl.int1), tl.full((ITEMS,), False, tl.int1)
    for offset in range(start, first.nnz, stride):
        # In the flat [2, E] array, an edge's source is at its number, reversed or not.
        edge = offset + tl.arange(0, ITEMS)
        live, is_reversed = edge < first.nnz, edge >= num_edges
        src, is_loop = tl.load(index + edge, live, 0), tl.full((ITEMS,), False, tl.int1)
        if count == 2:
            dst = tl.load(index + tl.where(is_reversed, edge - num_edges, edge + num_edges), live, 0)
            is_loop = live & (src == dst)
            out_of_range |= _write_keys(second, keys + first.nnz, first.num_rows + 1, edge, dst, is_reversed & is_loop)
        out_of_range |= _write_keys(first, keys, 0, edge, src, is_reversed & is_loop)
        has_loops |= is_loop
    for offset in range(start, num_loops, stride):
        node = offset + tl.arange(0, ITEMS)
        tl.store(first.index + first.nnz + node, node, node < num_loops)
        tl.store(second.index + first.nnz + node, node, node < num_loops)
    tl.store(stats + 4 * tl.program_id(0), tl.max(out_of_range.to(tl.int32)))
    tl.store(stats + 4 * tl.program_id(0) + 1, tl.max(has_loops.to(tl.int32)))


@triton.jit
def _fill_csr(
    csr: DeviceCSR, keys: tl.tensor, order: tl.tensor, offset: tl.tensor, base: tl.tensor, bits: tl.tensor
) -> tl.tensor:
    """Fills a CSR from its sorted keys, and returns the largest degree that this program saw."""
    start, stride = tl.program_id(0) * ITEMS, tl.num_programs(0) * ITEMS
    for first in range(start, csr.nnz, stride):
        position = first + tl.arange(0, ITEMS)
        edge = tl.load(order + offset + position, position < csr.nnz, 0) - offset
        tl.store(csr.perm + position, edge.to(tl.int32), position < csr.nnz)
    max_degree = tl.full((ITEMS,), 0, tl.int32)
    for first in range(start, csr.num_rows + 1, stride):
        row = first + tl.arange(0, ITEMS)
        begin = lower_bound(keys + offset, tl.where(row <= csr.num_rows, csr.nnz, 0), bits, base + row)
        end = lower_bound(keys + offset, tl.where(row < csr.num_rows, csr.nnz, 0), bits, base + row + 1)
        tl.store(csr.rowptr + row, begin, row <= csr.num_rows)
        max_degree = tl.maximum(max_degree, end - begin)
    return tl.max(max_degree)


@Kernel
def plan_rows_kernel(
    first: DeviceCSR,
    second: DeviceCSR,
    count: tl.tensor,
    bits: tl.tensor,
    keys: tl.tensor,
    order: tl.tensor,
    stats: tl.tensor,
) -> None:
    max_degree = _fill_csr(first, keys, order, 0, 0, bits)
    tl.store(stats + 4 * tl.program_id(0) + 2, max_degree)
    if count == 2:
        max_degree = _fill_csr(second, keys, order, first.nnz, first.num_rows + 1, bits)
    tl.store(stats + 4 * tl.program_id(0) + 3, max_degree)


def _csrs(sort: PlanSort) -> tuple[DeviceCSR, DeviceCSR, int]:
    """With a single row of indices, the second CSR repeats the first and is not written."""
    csrs = sort.plan.csrs
    return device_csr(csrs[0], 1), device_csr(csrs[-1], 1), len(csrs)


def plan_keys(sort: PlanSort) -> None:
    index, num_loops = sort.plan.index, sort.plan.num_loops
    plan_keys_kernel(len(sort.stats), WARPS, index, *_csrs(sort), index.shape[1], num_loops, sort.keys, sort.stats)


def plan_rows(sort: PlanSort) -> None:
    bits = sort.plan.csrs[0].nnz.bit_length()
    plan_rows_kernel(len(sort.stats), WARPS, *_csrs(sort), bits, sort.keys, sort.order, sort.stats)
