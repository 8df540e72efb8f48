"""The line block's traversal. *Writers* add their rows to a vertex's running sums, and *readers* take from them.

Each head's order is cut into equal chunks, whatever the vertices' sizes: a chunk holds several small vertices or a part
of a hub. Inside a chunk the sweep is a masked [TILE, TILE] matrix of pair weights times the [TILE, CHANNELS] rows.
The tile's first and last rows hold no items but *carries*: the weighted sum of the first vertex's writers in earlier
chunks, and of the last vertex's in later ones. They act as two more writers, of factor 1.

The carries come from ``partial[chunks, 2, H, PITCH]``: what each chunk passes *up* to later chunks and *down* to
earlier ones. A chunk adds up a few of these itself; those of longer vertices are first scanned in place. After a head's
channels comes one scalar, in the modes that sum one: the mass, or delta.
"""

import torch
import triton
import triton.language as tl

from ..base import Kernels
from ..primitives import Sweep, SweepMode
from .launch import cdiv, kernel, power_of_two, row_stride
from .maths import INFINITY, flag, load_rows, store_rows
from .tuning import TUNING

MASS, FORWARD, PROBE, TRANSPOSED = (tl.constexpr(mode.value) for mode in SweepMode)
SCAN_WARPS, SCAN_CHUNKS, SCAN_COLUMNS = 4, 32, 64
UNSCANNED = 1 << 30


@triton.jit
def _vertex_of(src_key: tl.tensor, dst_key: tl.tensor, arcs: tl.tensor, item: tl.tensor, live: tl.tensor) -> tl.tensor:
    return tl.load(dst_key + item, live & (item < arcs), 0) + tl.load(src_key + (item - arcs), live & (item >= arcs), 0)


@triton.jit
def _vertex_at(
    src_key: tl.tensor,
    src_ptr: tl.tensor,
    dst_key: tl.tensor,
    dst_ptr: tl.tensor,
    order: tl.tensor,
    arcs: tl.tensor,
    slot: tl.tensor,
    CHUNK: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The vertex at one slot of the order, and its first and last chunk."""
    vertex = _vertex_of(src_key, dst_key, arcs, tl.load(order + slot), flag(slot >= 0))
    begin = tl.load(src_ptr + vertex) + tl.load(dst_ptr + vertex)
    end = tl.load(src_ptr + vertex + 1) + tl.load(dst_ptr + vertex + 1)
    return vertex, begin // CHUNK, (end - 1) // CHUNK


@triton.jit
def _once(value: tl.tensor) -> tl.tensor:
    """The identity. Without it, each thread repeats the loads behind ``value`` for every row that it holds."""
    return tl.gather(value, tl.arange(0, value.shape[0]), 0)


@triton.jit
def _rows_of(row: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """A column of row numbers, with -1 for none."""
    return _once(tl.where(mask, row, -1))[:, None]


@triton.jit
def _spread(value: tl.tensor, AXIS: tl.constexpr) -> tl.tensor:
    return tl.expand_dims(_once(value), AXIS)


@triton.jit
def _items(
    src_key: tl.tensor,
    dst_key: tl.tensor,
    feature: tl.tensor,
    order: tl.tensor,
    factor: tl.tensor,
    arcs: tl.tensor,
    edges: tl.tensor,
    accumulate: tl.tensor,
    slot: tl.tensor,
    live: tl.tensor,
    head: tl.tensor,
    H: tl.constexpr,
    MODE: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Per item: its vertex, arc and edge, its summed and its partner row, its factors up and down, and its role."""
    item = tl.load(order + slot, live, 0)
    arc = tl.where(item < arcs, item, item - arcs)
    edge, row = tl.where(arc < edges, arc, arc - edges), tl.load(feature + arc, live, 0)
    vertex = _vertex_of(src_key, dst_key, arcs, item, live)
    high, low = (
        load_rows(factor, item, H, head, live),
        load_rows(factor, item.to(tl.int64) + arcs + arcs, H, head, live),
    )
    # In a later pass most factors are zero, and such items' rows need not be touched.
    live &= (high != 0) | (low != 0) | flag(accumulate == 0)
    is_key, is_query = live & (item < arcs), live & (item >= arcs)
    if MODE == TRANSPOSED:
        summed_row, partner_row, up, down, writes, reads = edge, row, high, low, is_query, is_key
    else:
        summed_row, partner_row, up, down, writes, reads = row, edge, low, high, is_key, is_query
    return vertex, arc, edge, summed_row, partner_row, up, down, writes, reads


@kernel("summed", "partial")
def _sum_chunks(
    src_key: tl.tensor,
    src_ptr: tl.tensor,
    dst_key: tl.tensor,
    dst_ptr: tl.tensor,
    feature: tl.tensor,
    order: tl.tensor,
    factor: tl.tensor,
    summed: tl.tensor,
    delta: tl.tensor,
    partial: tl.tensor,
    vertices: tl.int32,
    arcs: tl.int32,
    edges: tl.int32,
    accumulate: tl.int32,
    H: tl.constexpr,
    C: tl.constexpr,
    PITCH: tl.constexpr,
    SUMMED_STRIDE: tl.constexpr,
    MODE: tl.constexpr,
    TILE: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    CHUNK: tl.constexpr = TILE - 2
    chunk, head = tl.program_id(0) // H, tl.program_id(0) % H
    order += head.to(tl.int64) * 2 * arcs
    begin = chunk * CHUNK
    end = tl.minimum(begin + CHUNK, tl.load(src_ptr + vertices) + tl.load(dst_ptr + vertices))
    if begin < end:
        slot = begin + tl.arange(0, TILE)
        vertex, _, edge, summed_row, _, up, down, writes, _ = _items(
            src_key, dst_key, feature, order, factor, arcs, edges, accumulate, slot, slot < end, head, H, MODE
        )
        first, first_from, _ = _vertex_at(src_key, src_ptr, dst_key, dst_ptr, order, arcs, begin, CHUNK)
        last, _, last_to = _vertex_at(src_key, src_ptr, dst_key, dst_ptr, order, arcs, end - 1, CHUNK)
        rises, falls = (
            writes & (vertex == last) & flag(last_to > chunk),
            writes & (vertex == first) & flag(first_from < chunk),
        )
        partial += (chunk.to(tl.int64) * 2 * H + head) * PITCH

        if MODE != MASS:
            source = _rows_of(summed_row, rises | falls)
            # Factors are never negative, so -1 can stand for no part in a sum, and keep a NaN row out of it.
            up_by, down_by = _spread(tl.where(rises, up, -1.0), 1), _spread(tl.where(falls, down, -1.0), 1)
            for panel in range(0, C, CHANNELS):
                channel = panel + tl.arange(0, CHANNELS)
                mask = (source >= 0) & (channel < C)[None, :]
                rows = load_rows(summed, source, SUMMED_STRIDE, (head * C + channel)[None, :], mask)
                up_sum = tl.sum(tl.where(up_by < 0, 0.0, up_by * rows), 0)
                down_sum = tl.sum(tl.where(down_by < 0, 0.0, down_by * rows), 0)
                tl.store(partial + channel, up_sum, (channel < C) & flag(last_to > chunk))
                tl.store(partial + H * PITCH + channel, down_sum, (channel < C) & flag(first_from < chunk))
        if PITCH > C:
            scalar = 1.0 if MODE == MASS else load_rows(delta, edge, H, head, rises | falls)
            tl.store(partial + C, tl.sum(tl.where(rises, up * scalar, 0.0)))
            tl.store(partial + H * PITCH + C, tl.sum(tl.where(falls, down * scalar, 0.0)))


@kernel("partial")
def _scan_chunks(
    src_key: tl.tensor,
    src_ptr: tl.tensor,
    dst_key: tl.tensor,
    dst_ptr: tl.tensor,
    order: tl.tensor,
    partial: tl.tensor,
    vertices: tl.int32,
    arcs: tl.int32,
    reach: tl.int32,
    SIZE: tl.constexpr,
    CHUNK: tl.constexpr,
    CHUNKS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Every ``reach``-th chunk border is watched, and a long vertex's first watcher scans its partial sums."""
    BLOCKS: tl.constexpr = (SIZE + COLUMNS - 1) // COLUMNS
    program = tl.program_id(0)
    border, falling = (program // (2 * BLOCKS) + 1) * reach, program // BLOCKS % 2
    column = program % BLOCKS * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    if border * CHUNK < tl.load(src_ptr + vertices) + tl.load(dst_ptr + vertices):
        _, first, last = _vertex_at(src_key, src_ptr, dst_key, dst_ptr, order, arcs, border * CHUNK, CHUNK)
        if (last - first >= reach) & (first < border) & (first >= border - reach):
            carry = tl.full((1, COLUMNS), 0.0, tl.float32)
            for start in range(0, last - first, CHUNKS):
                k = start + tl.arange(0, CHUNKS)[:, None]
                row, mask = (
                    tl.where(falling == 1, last - k, first + k) * 2 + falling,
                    (k < last - first) & (column < SIZE),
                )
                parts = load_rows(partial, row, SIZE, column, mask)
                sums = carry + tl.cumsum(parts, 0)
                carry += tl.sum(parts, 0, keep_dims=True)
                tl.debug_barrier()  # every thread has read before any overwrites
                store_rows(partial, row, SIZE, column, mask, sums)


@triton.jit
def _with_carries(
    inner: tl.tensor,
    lane: tl.tensor,
    partial: tl.tensor,
    earliest: tl.tensor,
    chunk: tl.tensor,
    latest: tl.tensor,
    SIZE: tl.constexpr,
    column: tl.tensor,
    mask: tl.tensor,
) -> tl.tensor:
    """Puts first what the chunks from ``earliest`` on pass up, and last what those to ``latest`` pass down."""
    rising = tl.full(mask.shape, 0.0, tl.float32)
    falling = rising
    for k in range(1, tl.maximum(chunk - earliest, latest - chunk) + 1):
        rising += load_rows(partial, 2 * (chunk - k), SIZE, column, mask & flag(chunk - k >= earliest))
        falling += load_rows(partial, 2 * (chunk + k) + 1, SIZE, column, mask & flag(chunk + k <= latest))
    return tl.where(lane == 0, rising, tl.where(lane == lane.shape[0] - 1, falling, inner))


@triton.jit
def _masked_product(weight: tl.tensor, paired: tl.tensor, rows: tl.tensor) -> tl.tensor:
    """``weight @ rows``, where a value that is not finite spoils only the rows paired with it: 0 · NaN is NaN too."""
    finite = tl.abs(rows) < INFINITY
    product = tl.dot(weight, tl.where(finite, rows, 0.0), input_precision="tf32x3")
    if tl.min(finite.to(tl.int32)) == 0:
        spoilers = tl.dot(tl.where(paired, 1.0, 0.0).to(tl.float16), tl.where(finite, 0.0, 1.0).to(tl.float16))
        product = tl.where(spoilers > 0, float("nan"), product)
    return product


@kernel("summed", "partial", "partner", "out")
def _sweep(
    src_key: tl.tensor,
    src_ptr: tl.tensor,
    dst_key: tl.tensor,
    dst_ptr: tl.tensor,
    feature: tl.tensor,
    order: tl.tensor,
    factor: tl.tensor,
    summed: tl.tensor,
    delta: tl.tensor,
    partial: tl.tensor,
    partner: tl.tensor,
    keep: tl.tensor,
    out: tl.tensor,
    pair: tl.tensor,
    self_dot: tl.tensor,
    grad_key: tl.tensor,
    vertices: tl.int32,
    arcs: tl.int32,
    edges: tl.int32,
    accumulate: tl.int32,
    side: tl.int32,
    reach: tl.int32,
    slope: tl.float32,
    H: tl.constexpr,
    C: tl.constexpr,
    PITCH: tl.constexpr,
    SUMMED_STRIDE: tl.constexpr,
    PARTNER_STRIDE: tl.constexpr,
    OUT_STRIDE: tl.constexpr,
    MODE: tl.constexpr,
    TILE: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    CHUNK: tl.constexpr = TILE - 2
    chunk, head = tl.program_id(0) // H, tl.program_id(0) % H
    order += head.to(tl.int64) * 2 * arcs
    begin = chunk * CHUNK
    end = tl.minimum(begin + CHUNK, tl.load(src_ptr + vertices) + tl.load(dst_ptr + vertices))
    lane = tl.arange(0, TILE)
    slot = begin + lane - 1
    vertex, arc, edge, summed_row, partner_row, up, down, writes, reads = _items(
        src_key,
        dst_key,
        feature,
        order,
        factor,
        arcs,
        edges,
        accumulate,
        slot,
        (lane > 0) & (slot < end),
        head,
        H,
        MODE,
    )
    reads &= side != tl.where(arc < edges, 1, 0)
    # Before the branch, so that these loads overlap the items'. A chunk past the last item looks at that one.
    first, first_from, first_to = _vertex_at(
        src_key, src_ptr, dst_key, dst_ptr, order, arcs, tl.minimum(begin, end - 1), CHUNK
    )
    last, last_from, last_to = _vertex_at(src_key, src_ptr, dst_key, dst_ptr, order, arcs, end - 1, CHUNK)
    if tl.max(reads.to(tl.int32)) > 0:
        earliest = tl.where(first_to - first_from >= reach, tl.maximum(first_from, chunk - 1), first_from)
        latest = tl.where(last_to - last_from >= reach, tl.minimum(last_to, chunk + 1), last_to)
        partial += head * PITCH
        is_carry, adds, keeps = (
            (lane == 0) | (lane == TILE - 1),
            reads & flag(accumulate != 0),
            reads & flag(accumulate == 0),
        )
        up, down = tl.where(is_carry, 1.0, up), tl.where(is_carry, 1.0, down)
        writer = tl.where(lane == 0, first, tl.where(lane == TILE - 1, last, tl.where(writes, vertex, -1)))

        # [TILE, TILE]: readers by writers. A reader's own row, for `keep` and `self_dot`, lies on the diagonal.
        # With no matrix product to serve, writers by readers is faster: each sum then stays within a thread.
        WRITERS: tl.constexpr = 0 if MODE == MASS else 1
        READERS: tl.constexpr = 1 - WRITERS
        paired = _spread(tl.where(reads, vertex, -2), WRITERS) == _spread(writer, READERS)
        writer_lane, reader_lane = tl.expand_dims(lane, READERS), tl.expand_dims(lane, WRITERS)
        rising, diagonal = writer_lane < reader_lane, writer_lane == reader_lane
        rising_weight = _spread(up, WRITERS) * _spread(up, READERS)
        weight = tl.where(paired, tl.where(rising, rising_weight, _spread(down, WRITERS) * _spread(down, READERS)), 0.0)
        if out is not None:
            weight = tl.where(diagonal, _spread(load_rows(keep, edge, H, head, keeps), READERS), weight)
        terms = tl.full((TILE, TILE), 0.0, tl.float32)  # what each pair's weight multiplies in the scalar results
        if PITCH > C:
            scalar = 1.0 if MODE == MASS else load_rows(delta, edge, H, head, writes)
            scalar = _with_carries(scalar, lane, partial, earliest, chunk, latest, H * PITCH, C, flag(chunk >= 0))
            terms += _spread(scalar if MODE == MASS else -scalar, READERS)

        if MODE != MASS:
            source, target = _rows_of(summed_row, writes | keeps), _rows_of(edge, reads)
            other = _rows_of(partner_row, reads)
            for panel in range(0, C, CHANNELS):
                channel = panel + tl.arange(0, CHANNELS)[None, :]  # rows are [TILE, CHANNELS]
                column, inside = head * C + channel, channel < C
                rows = load_rows(summed, source, SUMMED_STRIDE, column, (source >= 0) & inside)
                partners = load_rows(partner, other, PARTNER_STRIDE, column, (other >= 0) & inside)
                rows = _with_carries(rows, lane[:, None], partial, earliest, chunk, latest, H * PITCH, channel, inside)
                if partner is not None:
                    terms += tl.dot(partners, tl.trans(rows), input_precision="tf32x3")
                if out is not None:
                    result = _masked_product(weight, paired | diagonal, rows)
                    if accumulate != 0:
                        result += load_rows(out, target, OUT_STRIDE, column, (target >= 0) & inside)
                    store_rows(out, target, OUT_STRIDE, column, (target >= 0) & inside, result)

        weighted = tl.where(paired, weight * terms, 0.0)
        if MODE == TRANSPOSED:
            total = tl.sum(tl.where(rising, weighted, weighted * slope), WRITERS)
            store_rows(grad_key, edge, H, head, reads, load_rows(grad_key, edge, H, head, reads) + _once(total))
        elif MODE != FORWARD:
            high = _once(tl.sum(tl.where(rising, 0.0, weighted), WRITERS)) + load_rows(pair, arc, H, head, adds)
            low = _once(tl.sum(tl.where(rising, weighted, 0.0), WRITERS)) + load_rows(pair, arcs + arc, H, head, adds)
            store_rows(pair, arc, H, head, reads, high)
            store_rows(pair, arcs + arc, H, head, reads, low)
            if MODE == PROBE:
                own_dot = _once(tl.sum(tl.where(diagonal, terms, 0.0), WRITERS))
                store_rows(self_dot, edge, H, head, keeps & (arc < edges), own_dot)


def sweep(kernels: Kernels, call: Sweep) -> None:
    line, mode, (heads, items) = call.line, call.mode, call.order.shape
    summed, partner = (call.grad, call.values) if mode == SweepMode.TRANSPOSED else (call.values, call.grad)
    width = 0 if summed is None else summed.shape[2]
    pitch = width + (mode in (SweepMode.MASS, SweepMode.TRANSPOSED))
    tile, channels = TUNING.sweep_tile, max(min(power_of_two(width), TUNING.sweep_channels), 16)  # tl.dot's least
    warps = 1 if mode == SweepMode.MASS else TUNING.sweep_warps * cdiv(channels, 64)
    chunks, longest = cdiv(items, tile - 2), line.src.longest + line.dst.longest
    scans = cdiv(longest - 1, tile - 2) >= TUNING.sweep_reach and not TUNING.is_small(items // 2, longest // 2)
    reach = TUNING.sweep_reach if scans else UNSCANNED

    layout = {
        "src_key": line.src.key,
        "src_ptr": line.src.ptr,
        "dst_key": line.dst.key,
        "dst_ptr": line.dst.ptr,
        "order": call.order,
        "partial": kernels.empty((chunks, 2, heads, pitch), torch.float32),
        "vertices": line.dst.size,
        "arcs": items // 2,
    }
    sums = {
        "feature": line.feature,
        "factor": call.factor,
        "summed": summed,
        "delta": call.delta,
        "edges": line.edges,
        "accumulate": int(call.accumulate),
        "H": heads,
        "C": width,
        "PITCH": pitch,
        "SUMMED_STRIDE": row_stride(summed),
        "MODE": int(mode),
        "TILE": tile,
        "CHANNELS": channels,
    }
    if chunks > 1:
        _sum_chunks(chunks * heads, warps, **layout, **sums)
    if scans:
        size = heads * pitch
        columns = min(power_of_two(size), SCAN_COLUMNS)
        _scan_chunks(
            (chunks - 1) // reach * 2 * cdiv(size, columns),
            SCAN_WARPS,
            reach=reach,
            SIZE=size,
            CHUNK=tile - 2,
            CHUNKS=SCAN_CHUNKS,
            COLUMNS=columns,
            **layout,
        )
    _sweep(
        chunks * heads,
        warps * (2 if mode == SweepMode.TRANSPOSED else 1),  # its two products would spill on sm_80
        partner=partner,
        keep=call.keep,
        out=call.out,
        pair=call.pair,
        self_dot=call.self_dot,
        grad_key=call.grad_key,
        side=call.side,
        reach=reach,
        slope=line.slope,
        PARTNER_STRIDE=row_stride(partner),
        OUT_STRIDE=row_stride(call.out),
        **layout,
        **sums,
    )
