"""Reduces features to scores, one per attention vector and head, and back. Tiles are [ROWS, HEADS, CHANNELS]."""

import torch
import triton
import triton.language as tl

from ..base import Kernels
from ..primitives import HeadDots, HeadDotsBackward
from .launch import cdiv, kernel, row_stride
from .maths import load_rows, program_heads, store_rows
from .tuning import TUNING

WARPS = 4
SUM_PARTS, SUM_COLUMNS = 256, 8


@triton.jit
def _vector(
    att: tl.tensor, k: tl.constexpr, K: tl.constexpr, SIZE: tl.constexpr, column: tl.tensor, mask: tl.tensor
) -> tl.tensor:
    """Attention vector ``k``, or zero if there are fewer."""
    return tl.load(att + k * SIZE + column, mask, 0.0) if k < K else 0.0


@kernel("x", "att")
def _head_dots(
    x: tl.tensor,
    att: tl.tensor,
    out: tl.tensor,
    rows: tl.int32,
    K: tl.constexpr,
    H: tl.constexpr,
    C: tl.constexpr,
    X_STRIDE: tl.constexpr,
    ATT_STRIDE: tl.constexpr,
    ROWS: tl.constexpr,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    program, heads = program_heads(H, HEADS)
    row = (program.to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None, None]
    head = heads[None, :, None]
    first = tl.full((ROWS, HEADS, CHANNELS), 0.0, tl.float32)
    second, third = first, first
    for panel in tl.range(0, C, CHANNELS, loop_unroll_factor=4):
        channel = panel + tl.arange(0, CHANNELS)[None, None, :]
        column, inside = head * C + channel, (head < H) & (channel < C)
        value = load_rows(x, row, X_STRIDE, column, (row < rows) & inside)
        first += value * _vector(att, 0, K, ATT_STRIDE, column, inside)
        second += value * _vector(att, 1, K, ATT_STRIDE, column, inside)
        third += value * _vector(att, 2, K, ATT_STRIDE, column, inside)
    sums = (first, second, third)
    for k in tl.static_range(K):
        score = tl.sum(sums[k], 2, keep_dims=True)
        store_rows(out, row + k * rows.to(tl.int64), H, head, (row < rows) & (head < H), score)


@kernel("x", "att", "grad_x")
def _head_dots_backward(
    x: tl.tensor,
    att: tl.tensor,
    grad: tl.tensor,
    grad_x: tl.tensor,
    partial: tl.tensor,
    rows: tl.int32,
    parts: tl.int32,
    K: tl.constexpr,
    H: tl.constexpr,
    C: tl.constexpr,
    X_STRIDE: tl.constexpr,
    ATT_STRIDE: tl.constexpr,
    GRAD_X_STRIDE: tl.constexpr,
    ACCUMULATE: tl.constexpr,
    ROWS: tl.constexpr,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """Writes ``grad_x``, and each part's share of the vectors' gradient to ``partial[parts, K, H, C]``."""
    PANELS: tl.constexpr = (C + CHANNELS - 1) // CHANNELS
    program, heads = program_heads(H, HEADS)
    part, head = program // PANELS, heads[None, :, None]
    channel = program % PANELS * CHANNELS + tl.arange(0, CHANNELS)[None, None, :]
    column, inside = head * C + channel, (head < H) & (channel < C)
    first_att = _vector(att, 0, K, ATT_STRIDE, column, inside)
    second_att = _vector(att, 1, K, ATT_STRIDE, column, inside)
    third_att = _vector(att, 2, K, ATT_STRIDE, column, inside)

    first = tl.full((ROWS, HEADS, CHANNELS), 0.0, tl.float32)
    second, third = first, first
    for start in range(part * ROWS, rows, parts * ROWS):
        row = (start + tl.arange(0, ROWS)).to(tl.int64)[:, None, None]
        live, scored = (row < rows) & inside, (row < rows) & (head < H)
        value = load_rows(x, row, X_STRIDE, column, live)
        score_grad = load_rows(grad, row, H, head, scored)
        first += value * score_grad
        result = score_grad * first_att
        if K > 1:
            score_grad = load_rows(grad, row + rows, H, head, scored)
            second += value * score_grad
            result += score_grad * second_att
        if K > 2:
            score_grad = load_rows(grad, row + rows + rows, H, head, scored)
            third += value * score_grad
            result += score_grad * third_att
        if ACCUMULATE:
            result += load_rows(grad_x, row, GRAD_X_STRIDE, column, live)
        store_rows(grad_x, row, GRAD_X_STRIDE, column, live, result)
    sums = (first, second, third)
    for k in tl.static_range(K):
        store_rows(partial, part * K + k, H * C, column, inside, tl.sum(sums[k], 0, keep_dims=True))


@kernel()
def _sum_parts(
    partial: tl.tensor, out: tl.tensor, parts: tl.int32, SIZE: tl.constexpr, PARTS: tl.constexpr, COLUMNS: tl.constexpr
) -> None:
    column = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    total = tl.full((PARTS, COLUMNS), 0.0, tl.float32)
    for start in range(0, parts, PARTS):
        part = start + tl.arange(0, PARTS)[:, None]
        total += load_rows(partial, part, SIZE, column[None, :], (part < parts) & (column < SIZE)[None, :])
    tl.store(out + column, tl.sum(total, 0), column < SIZE)


def head_dots(kernels: Kernels, call: HeadDots) -> None:
    rows, heads, width = call.x.shape
    head_tile, channels, head_tiles = TUNING.row_shape(heads, min(width, TUNING.dots_channels))
    row_tile = max(TUNING.dots_tile // (head_tile * max(channels, 8)), 1)
    _head_dots(
        cdiv(rows, row_tile) * head_tiles,
        WARPS,
        x=call.x,
        att=call.att,
        out=call.out,
        rows=rows,
        K=call.att.shape[0],
        H=heads,
        C=width,
        X_STRIDE=row_stride(call.x),
        ATT_STRIDE=row_stride(call.att),
        ROWS=row_tile,
        HEADS=head_tile,
        CHANNELS=channels,
    )


def head_dots_backward(kernels: Kernels, call: HeadDotsBackward) -> None:
    rows, heads, width = call.x.shape
    head_tile, channels, head_tiles = TUNING.row_shape(heads, width)
    row_tile = max(TUNING.dots_tile // (2 * head_tile * max(channels, 8)), 1)
    tiles = head_tiles * cdiv(width, channels)
    parts = max(min(cdiv(rows, 8 * row_tile), TUNING.dots_parts // tiles), 1)
    partial = call.grad_att if parts == 1 else kernels.empty((parts, *call.att.shape), torch.float32)
    _head_dots_backward(
        parts * tiles,
        WARPS,
        x=call.x,
        att=call.att,
        grad=call.grad,
        grad_x=call.grad_x,
        partial=partial,
        rows=rows,
        parts=parts,
        K=call.att.shape[0],
        H=heads,
        C=width,
        X_STRIDE=row_stride(call.x),
        ATT_STRIDE=row_stride(call.att),
        GRAD_X_STRIDE=row_stride(call.grad_x),
        ACCUMULATE=call.accumulate,
        ROWS=row_tile,
        HEADS=head_tile,
        CHANNELS=channels,
    )
    if parts > 1:
        size = call.att.numel()
        _sum_parts(
            cdiv(size, SUM_COLUMNS),
            WARPS,
            partial=partial,
            out=call.grad_att,
            parts=parts,
            SIZE=size,
            PARTS=SUM_PARTS,
            COLUMNS=SUM_COLUMNS,
        )
