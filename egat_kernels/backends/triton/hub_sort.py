"""Sorts each hub's keys, and its queries, by score, with a lane per edge and head.

Each pass merges neighbouring sorted runs: an edge's new place is the number of smaller edges in them. The first pass's
runs are single edges. What is sorted are *tags*, the score's bits above the edge's id. All are distinct, so the result
is stable and free of races. Each launch has the keys' programs first, and the queries' from ``split`` on.
"""

import torch
import triton
import triton.language as tl

from ..interface import Backend
from .hubs import is_hub, is_used, row_range
from .launch import Kernel, cdiv
from .line_columns import Edges, Line, score_of
from .maths import any_of, lower_bound
from .operands import Matrix, absent
from .tuning import TUNING

WARPS, ITEMS = 4, tl.constexpr(64)


@triton.jit
def _sort_bits(value: tl.tensor) -> tl.tensor:
    """An integer that sorts as the number does. NaNs sort to the ends, and the two zeros are equal."""
    bits = value.to(tl.int32, bitcast=True)
    return tl.where(bits < 0, -(bits & 0x7FFFFFFF), bits)


@triton.jit
def _task(edges: Edges, heads: tl.tensor, program: tl.tensor) -> tuple[tl.tensor, ...]:
    """A head and [ITEMS] positions, whether they are used, their ids, and their rows' positions if those are hubs."""
    position = program // heads * ITEMS + tl.arange(0, ITEMS)
    live = is_used(edges.csr, position)
    id = tl.load(edges.csr.perm + position, live, 0)
    begin, end = row_range(edges.csr, tl.load(edges.csr.index + id, live, 0), live)
    return program % heads, position, live, id, begin, tl.where(is_hub(edges.csr, begin, end), end, begin)


@triton.jit
def _start(p: Line, edges: Edges, heads: tl.tensor, tags: tl.tensor, program: tl.tensor) -> None:
    head, position, live, id, begin, end = _task(edges, heads, program)
    at, hub = head.to(tl.int64) * edges.csr.nnz + position, end > begin
    tl.store(tags + at, _sort_bits(score_of(p, edges, head, id, hub)).to(tl.int64) << 32 | id.to(tl.int64), hub)
    tl.store(edges.order.data + at, id, live)


@triton.jit
def _merge(
    edges: Edges,
    heads: tl.tensor,
    tags: tl.tensor,
    merged: tl.tensor,
    run_bits: tl.tensor,
    FAN: tl.constexpr,
    program: tl.tensor,
) -> None:
    """Turns runs of ``2 ** run_bits`` into runs FAN times as long. Tiles are [FAN, ITEMS]."""
    head, position, _, _, begin, end = _task(edges, heads, program)
    live = end - begin > 1 << run_bits  # The others are no hubs, or an earlier pass has finished them.
    if any_of(live):
        base, run = head.to(tl.int64) * edges.csr.nnz, tl.full((), 1, tl.int64) << run_bits
        tag = tl.load(tags + base + position, live, 0)
        first = begin + (((position - begin) >> run_bits) // FAN * FAN << run_bits)
        start = first[None, :] + tl.arange(0, FAN)[:, None] * run
        size = tl.where(live[None, :], tl.minimum(tl.maximum(end[None, :] - start, 0), run), 0).to(tl.int32)
        at = base + first + tl.sum(lower_bound(tags + base + start, size, run_bits + 1, tag[None, :]), 0)
        is_finished = end - begin <= run * FAN
        tl.store(edges.order.data + at, tag.to(tl.int32), live & is_finished)
        tl.store(merged + at, tag, live & ~is_finished)


@Kernel
def sort_start_kernel(p: Line, keys: Edges, queries: Edges, heads: tl.tensor, tags: Matrix, split: tl.tensor) -> None:
    if tl.program_id(0) < split:
        _start(p, keys, heads, tags.data, tl.program_id(0))
    else:
        _start(p, queries, heads, tags.data + tags.stride, tl.program_id(0) - split)


@Kernel
def sort_merge_kernel(
    keys: Edges,
    queries: Edges,
    heads: tl.tensor,
    tags: Matrix,
    merged: tl.tensor,
    run_bits: tl.tensor,
    FAN: tl.constexpr,
    split: tl.tensor,
) -> None:
    if tl.program_id(0) < split:
        _merge(keys, heads, tags.data, merged, run_bits, FAN, tl.program_id(0))
    else:
        _merge(queries, heads, tags.data + tags.stride, merged + tags.stride, run_bits, FAN, tl.program_id(0) - split)


def sort_hubs(backend: Backend, p: Line, keys: Edges, queries: Edges, heads: int) -> tuple[Edges, Edges]:
    """The keys and the queries with their ``order``, where they may have hubs."""
    nnz, sorts = keys.csr.nnz, [edges.csr.num_slots(1) > 0 for edges in (keys, queries)]
    if not any(sorts):
        return keys, queries
    keys, queries = (
        edges._replace(order=Matrix(backend.empty((heads, nnz), torch.int32), nnz)) if has_hubs else edges
        for edges, has_hubs in zip((keys, queries), sorts, strict=True)
    )
    # The sort reads no features, so one compiled kernel serves every dtype.
    line, sides = p._replace(value=absent()), [edges._replace(features=absent()) for edges in (keys, queries)]
    # The queries' tags follow the keys', if those have any.
    tags, merged = (backend.empty((sum(sorts), heads, nnz), torch.int64) for _ in range(2))
    each, offset, fan = cdiv(nnz, ITEMS.value) * heads, sorts[0] * heads * nnz, TUNING.sort_fan
    programs, split = sum(sorts) * each, sorts[0] * each

    sort_start_kernel(programs, WARPS, line, *sides, heads, Matrix(tags, offset), split)
    max_degree = max(keys.csr.max_degree, queries.csr.max_degree)
    for bits in range(0, (max_degree - 1).bit_length(), fan.bit_length() - 1):
        sort_merge_kernel(programs, WARPS, *sides, heads, Matrix(tags, offset), merged, bits, tl.constexpr(fan), split)
        tags, merged = merged, tags
    return keys, queries
