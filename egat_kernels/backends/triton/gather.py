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
Step = tuple[tl.tensor, ...]  # a tile for each arc of a step


@triton.jit
def _split(begin: tl.tensor, end: tl.tensor, bits: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The first of the blocks of ``2 ** bits`` positions that lie wholly in [begin, end), and their number."""
    first = (begin + (1 << bits) - 1) >> bits
    return first, tl.maximum((end >> bits) - first, 0)


@triton.jit
def _skip(position: tl.tensor, first: tl.tensor, count: tl.tensor, bits: tl.tensor) -> tl.tensor:
    """Steps over the blocks that :func:`_split` found."""
    return tl.where(position >> bits < first, position, position + (count << bits))


@kernel("x", "out", "y", "z", "att", "partial", registers=168)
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
    # Tiles are [UNITS, HEADS, CHANNELS]. The STEP arcs of a step are unrolled, so that one thread holds them all.
    program, heads = program_heads(H, HEADS)
    unit, head = program * UNITS + tl.arange(0, UNITS)[:, None, None], heads[None, :, None]
    # Masks tell the kinds of unit apart: with branches here, Triton 3.6 fails to compile some shapes.
    is_group, is_block = (unit < units) & flag(unit_bits == 0), (unit < units) & flag(unit_bits > 0)
    block_begin = unit << unit_bits
    block_end = block_begin + (1 << unit_bits)
    is_block &= block_end <= tl.load(ptr + groups, unit_bits > 0, 0)
    row = tl.where(is_group, unit, tl.load(key + tl.load(members + block_begin, is_block, 0), is_block, 0))
    begin, end = tl.load(ptr + row, is_group, 0), tl.load(ptr + row + 1, is_group | is_block, 0)
    is_block &= block_end <= end
    begin, end = tl.where(is_block, block_begin, begin), tl.where(is_block, block_end, tl.where(is_group, end, 0))

    first_tile, tiles = _split(begin, end, tile_bits)
    first_bundle, bundles = _split(first_tile, first_tile + tiles, bundle_bits)
    loose_tiles, real_arcs = tiles - (bundles << bundle_bits), end - begin - (tiles << tile_bits)
    all_arcs = real_arcs + (is_group & (row < loops)).to(tl.int32)
    most_arcs, most_parts = tl.max(all_arcs), tl.max(loose_tiles + bundles)

    for panel in range(0, C, CHANNELS):
        channel = panel + tl.arange(0, CHANNELS)[None, None, :]
        column, inside = head * C + channel, (head < H) & (channel < C)
        total = load_rows(out if ACCUMULATE else None, row, OUT_STRIDE, column, is_group & inside)
        own = load_rows(y, row, Y_STRIDE, column, (all_arcs > 0) & inside)
        against = tl.load(att + column, inside, 0.0) if GATED and dots is not None else own

        for start in range(0, most_arcs, STEP):
            # Each link of the chain from position to arc to row is loaded for the whole step before the next is.
            step, sources, values, weights = (), (), (), ()  # type: Step, Step, Step, Step
            for k in tl.static_range(STEP):
                is_real = start + k < real_arcs
                arc = tl.load(members + _skip(begin + start + k, first_tile, tiles, tile_bits), is_real, 0)
                step += (tl.where(is_real, arc, arcs + row),)
            for k in tl.static_range(STEP):
                sources += (look_up(index, step[k], start + k < all_arcs),)
            for k in tl.static_range(STEP):
                taken = start + k < all_arcs
                value = load_rows(x, sources[k], X_STRIDE, column, taken & inside)
                if GATED:
                    value += load_rows(z, look_up(z_index, step[k], taken), Z_STRIDE, column, taken & inside)
                values += (value,)
                weights += (taken if weight is None else load_rows(weight, step[k], H, head, taken & (head < H)),)

            for k in tl.static_range(STEP):
                if out is not None:
                    message = leaky_rate(values[k] + own, slope) if GATED else values[k]
                    total += message * weights[k].to(tl.float32)
                if dots is not None:
                    dot = tl.sum((leaky(values[k] + own, slope) if GATED else values[k]) * against, 2, keep_dims=True)
                    scored = (start + k < all_arcs) & (head < H)
                    if ACCUMULATE and out is None:
                        dot += load_rows(dots, step[k], H, head, scored)
                    elif C > CHANNELS:
                        dot += load_rows(dots, step[k], H, head, scored & flag(panel > 0))
                    store_rows(dots, step[k], H, head, scored, dot)

        if out is not None:
            for start in range(0, most_parts, STEP):
                for k in tl.static_range(STEP):
                    part = start + k
                    tile = _skip(first_tile + part, first_bundle, bundles, bundle_bits)
                    slot = tl.where(part < loose_tiles, tile, (arcs >> tile_bits) + first_bundle + part - loose_tiles)
                    total += load_rows(partial, slot, H * C, column, (part < loose_tiles + bundles) & inside)
            store_rows(out, row, OUT_STRIDE, column, is_group & inside, total)
            store_rows(partial, first_slot + unit, H * C, column, is_block & inside, total)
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
    share *= 1 + width % 2  # odd widths are loaded one channel at a time, which takes more registers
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
