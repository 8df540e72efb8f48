"""The traversal under every node block: per group, a weighted sum over its arcs and a dot product for each.

Long groups are split on a fixed grid. A first launch sums each *tile* of arcs that lies wholly inside a group, a second
each such *bundle* of tiles, and the last adds up each group's bundles, remaining tiles and remaining arcs. One kernel
serves all three: its *units* are tiles, bundles or groups.
"""

import torch
import triton
import triton.language as tl

from ..base import Kernels
from ..primitives import Gather, Groups
from .launch import cdiv, kernel, row_stride
from .maths import flag, leaky, leaky_rate, load_rows, look_up, program_heads, store_rows
from .tuning import TUNING

UNSPLIT = 30  # no group holds 2 ** 30 arcs
MOST_UNITS = 32  # a program waits for its longest unit


@triton.jit
def _split(begin: tl.tensor, end: tl.tensor, bits: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The first of the blocks of ``2 ** bits`` positions that lie wholly in [begin, end), and their number."""
    first = (begin + (1 << bits) - 1) >> bits
    return first, tl.maximum((end >> bits) - first, 0)


@triton.jit
def _skip(position: tl.tensor, first: tl.tensor, count: tl.tensor, bits: tl.tensor) -> tl.tensor:
    """Steps over the blocks that :func:`_split` found."""
    return tl.where(position >> bits < first, position, position + (count << bits))


@kernel("x", "out", "y", "z", "att", "partial")
def _gather(
    key: tl.tensor,
    ptr: tl.tensor,
    members: tl.tensor,
    x: tl.tensor,
    index: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    y: tl.tensor,
    dots: tl.tensor,
    z: tl.tensor,
    z_index: tl.tensor,
    att: tl.tensor,
    partial: tl.tensor,
    groups: tl.int32,
    arcs: tl.int32,
    loops: tl.int32,
    units: tl.int32,
    unit_bits: tl.int32,
    tile_bits: tl.int32,
    bundle_bits: tl.int32,
    first_slot: tl.int32,
    slope: tl.float32,
    H: tl.constexpr,
    C: tl.constexpr,
    X_STRIDE: tl.constexpr,
    OUT_STRIDE: tl.constexpr,
    Y_STRIDE: tl.constexpr,
    Z_STRIDE: tl.constexpr,
    GATED: tl.constexpr,
    ACCUMULATE: tl.constexpr,
    STEP: tl.constexpr,
    UNITS: tl.constexpr,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """Units are blocks of ``2 ** unit_bits`` arcs, summed into ``partial`` from ``first_slot`` on; or if 0, groups."""
    # Tiles are [STEP, UNITS, HEADS, CHANNELS]. The arcs of a step come first, so that one thread holds them all.
    program, heads = program_heads(H, HEADS)
    lane = tl.arange(0, STEP)[:, None, None, None]
    unit = program * UNITS + tl.arange(0, UNITS)[None, :, None, None]
    head = heads[None, None, :, None]
    live = unit < units
    if unit_bits == 0:
        row = unit
        begin, end = tl.load(ptr + row, live, 0), tl.load(ptr + row + 1, live, 0)
    else:
        begin = tl.where(live, unit, 0) << unit_bits
        end = begin + (1 << unit_bits)
        live &= end <= tl.load(ptr + groups)
        row = tl.load(key + tl.load(members + begin, live, 0), live, 0)
        live &= end <= tl.load(ptr + row + 1, live, 0)
        end = tl.where(live, end, begin)
    first_tile, tiles = _split(begin, end, tile_bits)
    real_arcs = end - begin - (tiles << tile_bits)
    all_arcs = real_arcs + (live & (row < loops) & flag(unit_bits == 0)).to(tl.int32)
    most_arcs = tl.max(all_arcs)

    for panel in range(0, C, CHANNELS):
        channel = panel + tl.arange(0, CHANNELS)[None, None, None, :]
        column, inside = head * C + channel, (head < H) & (channel < C)
        total = tl.full((1, UNITS, HEADS, CHANNELS), 0.0, tl.float32)
        own = load_rows(y, row, Y_STRIDE, column, live & inside)
        if ACCUMULATE and out is not None:
            total += load_rows(out, row, OUT_STRIDE, column, live & inside & flag(unit_bits == 0))
        against = own
        if GATED and dots is not None:
            against = tl.load(att + column, inside, 0.0)

        for start in range(0, most_arcs, STEP):
            k = start + lane
            taken = k < all_arcs
            arc = tl.load(members + _skip(begin + k, first_tile, tiles, tile_bits), k < real_arcs, 0)
            arc = tl.where(k < real_arcs, arc, arcs + row)
            scored = taken & (head < H)
            value = load_rows(x, look_up(index, arc, taken), X_STRIDE, column, taken & inside)
            if GATED:
                value = value + load_rows(z, look_up(z_index, arc, taken), Z_STRIDE, column, taken & inside) + own
            if out is not None:
                message = value
                if GATED:
                    message = tl.where(taken, leaky_rate(value, slope), 0.0)
                if weight is not None:
                    message *= load_rows(weight, arc, H, head, scored)
                total += tl.sum(message, 0, keep_dims=True)
            if dots is not None:
                if GATED:
                    value = leaky(value, slope)
                dot = tl.sum(value * against, 3, keep_dims=True)
                if ACCUMULATE and out is None:
                    dot += load_rows(dots, arc, H, head, scored)
                elif C > CHANNELS:
                    dot += load_rows(dots, arc, H, head, scored & flag(panel > 0))
                store_rows(dots, arc, H, head, scored, dot)

        if out is not None:
            first_bundle, bundles = _split(first_tile, first_tile + tiles, bundle_bits)
            loose = tiles - (bundles << bundle_bits)
            for start in range(0, tl.max(loose + bundles), STEP):
                k = start + lane
                tile = _skip(first_tile + k, first_bundle, bundles, bundle_bits)
                slot = tl.where(k < loose, tile, (arcs >> tile_bits) + first_bundle + k - loose)
                parts = load_rows(partial, slot, H * C, column, (k < loose + bundles) & inside)
                total += tl.sum(parts, 0, keep_dims=True)
            if unit_bits == 0:
                store_rows(out, row, OUT_STRIDE, column, live & inside, total)
            else:
                store_rows(partial, first_slot + unit, H * C, column, live & inside, total)
        if dots is not None and C > CHANNELS:
            tl.debug_barrier()  # the next panel adds to these dots, perhaps from another thread


def _is_by_edge(rows: Groups, longest: int) -> bool:
    """Whether every group holds just one edge's arcs. Keys that are nodes outnumber the arcs."""
    return longest <= 2 and rows.key.shape[0] == rows.arc.shape[0] == rows.size * longest


def gather(kernels: Kernels, call: Gather) -> None:
    rows, (_, heads, width) = call.rows, call.x.shape
    groups, arcs, longest = rows.size, rows.arc.shape[0], rows.longest
    head_tile, channels, head_tiles = TUNING.row_shape(heads, width)
    # With one arc to a group, loads in flight come from more groups; but each group costs a sum and a `y` as well.
    step, share = (1, 2) if _is_by_edge(rows, longest) else (TUNING.gather_step, TUNING.gather_step)
    unit_tile = max(min(TUNING.gather_tile // (share * head_tile * channels), MOST_UNITS), 1)
    warps = max(min(TUNING.gather_warps, unit_tile * head_tile * channels // 128), 1)

    bits = TUNING.gather_split.bit_length() - 1
    tiles = arcs >> bits if longest >> bits > 1 and not TUNING.is_small(arcs, longest) else 0
    bundles = tiles >> bits if longest >> 2 * bits > 1 and call.out is not None else 0
    partial = None if call.out is None else kernels.empty((tiles + bundles, heads, width), torch.float32)
    tile_bits, bundle_bits = bits if tiles else UNSPLIT, bits if bundles else UNSPLIT

    arguments = {
        "key": rows.key,
        "ptr": rows.ptr,
        "members": rows.arc,
        "x": call.x,
        "index": call.index,
        "weight": call.weight,
        "out": call.out,
        "y": call.y,
        "dots": call.dots,
        "z": call.z,
        "z_index": call.z_index,
        "att": call.att,
        "partial": partial,
        "groups": groups,
        "arcs": arcs,
        "loops": call.loops,
        "slope": call.slope,
        "H": heads,
        "C": width,
        "X_STRIDE": row_stride(call.x),
        "OUT_STRIDE": row_stride(call.out),
        "Y_STRIDE": row_stride(call.y),
        "Z_STRIDE": row_stride(call.z),
        "GATED": call.gated,
        "ACCUMULATE": call.accumulate,
        "STEP": step,
        "UNITS": unit_tile,
        "HEADS": head_tile,
        "CHANNELS": channels,
    }
    for units, unit_bits, uses_tiles, uses_bundles, first_slot in (
        (tiles, bits, UNSPLIT, UNSPLIT, 0),
        (bundles, 2 * bits, tile_bits, UNSPLIT, tiles),
        (groups, 0, tile_bits, bundle_bits, 0),
    ):
        if units:
            _gather(
                cdiv(units, unit_tile) * head_tiles,
                warps,
                units=units,
                unit_bits=unit_bits,
                tile_bits=uses_tiles,
                bundle_bits=uses_bundles,
                first_slot=first_slot,
                **arguments,
            )
