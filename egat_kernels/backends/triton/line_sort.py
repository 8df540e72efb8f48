"""Sorts each vertex's keys and queries by position, once per head.

Every pass gives each item a lane, which finds the item's rank and stores it there. The first ranks within short runs by
counting; each later one merges several runs by binary search, so a vertex of degree d costs O(d log² d) comparisons,
all in parallel. A vertex goes to ``order`` in the pass that leaves it one run. Until then its items are kept as
64-bit *tags*, position above item, which are all different and so have one order.
"""

import torch
import triton
import triton.language as tl

from ..base import Kernels
from ..primitives import LineSort
from .launch import cdiv, kernel
from .maths import load_rows, program_heads
from .tuning import TUNING

WARPS, ITEMS = 4, 128
STEP = tl.constexpr(4)  # independent loads in flight per lane


@triton.jit
def _sort_bits(value: tl.tensor) -> tl.tensor:
    """An integer that sorts as the number does. NaNs sort to the ends, and the two zeros are equal."""
    bits = value.to(tl.int32, bitcast=True)
    return tl.where(bits < 0, -(bits & 0x7FFFFFFF), bits)


@triton.jit
def _places(
    src_key: tl.tensor,
    src_ptr: tl.tensor,
    src_arc: tl.tensor,
    dst_key: tl.tensor,
    dst_ptr: tl.tensor,
    dst_arc: tl.tensor,
    vertices: tl.tensor,
    lane: tl.tensor,
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Gives each lane one place of one vertex, whose places are its keys and then its queries.

    Returns the vertex's starts among all keys and all queries, its numbers of keys and of items, and the place.
    A lane past the last item gets an empty vertex.
    """
    all_keys = tl.load(dst_ptr + vertices)
    is_key = lane < all_keys
    k = tl.where(is_key, lane, lane - all_keys)
    is_query = ~is_key & (k < tl.load(src_ptr + vertices))
    live = is_key | is_query
    arc = tl.load(dst_arc + k, is_key, 0) + tl.load(src_arc + k, is_query, 0)
    vertex = tl.load(dst_key + arc, is_key, 0) + tl.load(src_key + arc, is_query, 0)
    key_start, query_start = tl.load(dst_ptr + vertex, live, 0), tl.load(src_ptr + vertex, live, 0)
    keys = tl.load(dst_ptr + vertex + 1, live, 0) - key_start
    size = keys + tl.load(src_ptr + vertex + 1, live, 0) - query_start
    place = tl.where(is_key, k - key_start, tl.where(is_query, keys + k - query_start, 0))
    return key_start, query_start, keys, size, place


@triton.jit
def _unsorted(
    key_arcs: tl.tensor, query_arcs: tl.tensor, keys: tl.tensor, arcs: tl.tensor, place: tl.tensor, mask: tl.tensor
) -> tl.tensor:
    """The item at a place before sorting. Items rise with their places."""
    is_key = place < keys
    return tl.load(tl.where(is_key, key_arcs, query_arcs) + place, mask, 0) + tl.where(is_key, 0, arcs)


@kernel("position")
def _count_ranks(
    src_key: tl.tensor,
    src_ptr: tl.tensor,
    src_arc: tl.tensor,
    dst_key: tl.tensor,
    dst_ptr: tl.tensor,
    dst_arc: tl.tensor,
    position: tl.tensor,
    order: tl.tensor,
    tags: tl.tensor,
    vertices: tl.int32,
    arcs: tl.int32,
    H: tl.constexpr,
    RUN: tl.constexpr,
    ITEMS: tl.constexpr,
    HEADS: tl.constexpr,
) -> None:
    # Tiles are [ITEMS, HEADS].
    program, heads = program_heads(H, HEADS)
    lane, head = program * ITEMS + tl.arange(0, ITEMS)[:, None], heads[None, :]
    key_start, query_start, keys, size, place = _places(
        src_key, src_ptr, src_arc, dst_key, dst_ptr, dst_arc, vertices, lane
    )
    key_arcs, query_arcs = dst_arc + key_start, src_arc + (query_start - keys)
    item, live = _unsorted(key_arcs, query_arcs, keys, arcs, place, size > 0), (size > 0) & (head < H)
    bits = _sort_bits(load_rows(position, item, H, head, live))

    run = place // RUN * RUN
    length = tl.minimum(size - run, RUN)
    rank = tl.full((ITEMS, HEADS), 0, tl.int32)
    for start in range(0, tl.max(length), STEP):
        for k in tl.static_range(STEP):
            taken, other = start + k < length, run + start + k
            rival = _unsorted(key_arcs, query_arcs, keys, arcs, other, taken)
            rival_bits = _sort_bits(load_rows(position, rival, H, head, taken & (head < H)))
            rank += (taken & (rival_bits - (other < place).to(tl.int32) < bits)).to(tl.int32)  # ties go by place

    at = head.to(tl.int64) * 2 * arcs + (key_start + query_start + run + rank)
    tl.store(order + at, item, live & (size <= RUN))
    tl.store(tags + at, bits.to(tl.int64) << 32 | item.to(tl.int64), live & (size > RUN))


@kernel()
def _merge_runs(
    src_key: tl.tensor,
    src_ptr: tl.tensor,
    src_arc: tl.tensor,
    dst_key: tl.tensor,
    dst_ptr: tl.tensor,
    dst_arc: tl.tensor,
    order: tl.tensor,
    tags: tl.tensor,
    merged: tl.tensor,
    vertices: tl.int32,
    arcs: tl.int32,
    run_bits: tl.int32,
    merged_bits: tl.int32,
    H: tl.constexpr,
    ITEMS: tl.constexpr,
) -> None:
    """Turns the runs of ``2 ** run_bits`` in ``tags`` into runs of ``2 ** merged_bits`` in ``merged`` or ``order``."""
    # Tiles are [STEP, ITEMS]: an item is looked for in several runs at once.
    lane = tl.program_id(0) // H * ITEMS + tl.arange(0, ITEMS)[None, :]
    key_start, query_start, _, size, place = _places(
        src_key, src_ptr, src_arc, dst_key, dst_ptr, dst_arc, vertices, lane
    )
    live = size > (1 << run_bits)
    first = place >> merged_bits << merged_bits
    length = tl.where(live, tl.minimum(size - first - 1, 0x7FFFFFFF >> (31 - merged_bits)) + 1, 0)
    longest = tl.max(length)
    if longest > 0:
        base = (tl.program_id(0) % H).to(tl.int64) * 2 * arcs + (key_start + query_start + first)
        tag = tl.load(tags + base + (place - first), live, 0)
        ranks = tl.full((STEP, ITEMS), 0, tl.int32)
        for way in range(0, ((longest - 1) >> run_bits) + 1, STEP):
            run = (way + tl.arange(0, STEP)[:, None]).to(tl.int64) << run_bits
            count = tl.minimum(tl.maximum(length - run, 0), 1 << run_bits).to(tl.int32)
            before = tags + (base + run - 1)
            smaller = tl.full((STEP, ITEMS), 0, tl.int32)
            for level in range(0, run_bits + 1):
                stride = 1 << (run_bits - level)
                inside = stride <= count - smaller
                smaller += tl.where(inside & (tl.load(before + (smaller + stride), inside, 0) < tag), stride, 0)
            ranks += smaller
        at = base + tl.sum(ranks, 0, keep_dims=True)
        tl.store(order + at, tag.to(tl.int32), live & (length == size))
        tl.store(merged + at, tag, live & (length < size))


def line_sort(kernels: Kernels, call: LineSort) -> None:
    src, dst, (items, heads) = call.line.src, call.line.dst, call.position.shape
    longest, run = src.longest + dst.longest, TUNING.sort_run
    head_tile = 1 if heads % 4 else 4  # heads share a lane only where one 16-byte load gets their positions
    shared = {
        "src_key": src.key,
        "src_ptr": src.ptr,
        "src_arc": src.arc,
        "dst_key": dst.key,
        "dst_ptr": dst.ptr,
        "dst_arc": dst.arc,
        "order": call.order,
        "vertices": dst.size,
        "arcs": items // 2,
        "H": heads,
        "ITEMS": ITEMS,
    }

    def room(bits: int) -> torch.Tensor:
        """For the tags of the vertices that runs of ``2 ** bits`` do not finish."""
        return kernels.empty((heads, items if longest > 1 << bits else 0), torch.int64)

    bits, blocks = run.bit_length() - 1, cdiv(items, ITEMS)
    tags = room(bits)
    _count_ranks(
        blocks * cdiv(heads, head_tile), WARPS, position=call.position, tags=tags, RUN=run, HEADS=head_tile, **shared
    )
    while longest > 1 << bits:
        merged_bits = min(bits + TUNING.sort_ways.bit_length() - 1, 31)
        merged = room(merged_bits)
        _merge_runs(blocks * heads, WARPS, tags=tags, merged=merged, run_bits=bits, merged_bits=merged_bits, **shared)
        tags, bits = merged, merged_bits
