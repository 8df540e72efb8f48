"""How kernels see tensors. Sizes, strides and options are run-time values, so that few kernels are compiled."""

import functools
import math
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launch import cdiv
from .maths import once


class Matrix(NamedTuple):
    """Features, scores or an index. An absent operand has a stride of -1: it reads as zeros and ignores stores."""

    data: tl.tensor
    stride: tl.tensor


@functools.cache
def absent(dtype: torch.dtype = torch.float32) -> Matrix:
    return Matrix(torch.empty(0, dtype=dtype, device="cpu"), -1)


def matrix(tensor: Tensor | None, dtype: torch.dtype = torch.float32) -> Matrix:
    """``dtype`` is what the tensor would have if it is None."""
    if tensor is None:
        return absent(dtype)
    return Matrix(tensor, tensor.stride(0) if tensor.shape[0] > 1 else 0)  # A lone row's stride is arbitrary.


def index_of(tensor: Tensor | None) -> Matrix:
    return matrix(tensor, torch.int32)


class Layout(NamedTuple):
    """A program takes one head of ROWS rows. It meets COLUMNS other rows at a time, in *panels* of CHANNELS.

    Loops over panels run once or twice. They set ``disable_licm``, since hoisted addresses would fill the registers.
    """

    heads: tl.tensor
    width: tl.tensor
    panels: tl.tensor
    ROWS: tl.constexpr
    COLUMNS: tl.constexpr
    CHANNELS: tl.constexpr
    VECTOR: tl.constexpr  # This many channels are loaded at once.

    def programs(self, rows: int) -> int:
        return cdiv(rows, self.ROWS.value) * self.heads


def layout_of(heads: int, width: int, rows: int, columns: int, *features: Matrix, also_divides: int = 0) -> Layout:
    """The layout with the longest vectors that all of ``features`` allow. Narrow heads get few choices of them."""
    channels = 16 if width <= 16 else 32 if width <= 32 else 64
    starts = [math.gcd(data.data_ptr() // data.itemsize, stride) for data, stride in features if stride >= 0]
    vector = math.gcd(channels // 16, width, also_divides, *starts)
    return Layout(heads, width, cdiv(width, channels), *map(tl.constexpr, (rows, columns, channels, vector)))


@triton.jit
def task_of(layout: Layout, program: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """A program's [ROWS] row numbers and its head. A run's heads are neighbours in the grid: they share cache lines."""
    return program // layout.heads * layout.ROWS + tl.arange(0, layout.ROWS), program % layout.heads


@triton.jit
def look_up(index: Matrix, edge: tl.tensor, live: tl.tensor) -> tl.tensor:
    """An edge's row of some operand. If the index is absent, the edge's number is the row."""
    return tl.load(index.data + edge, tl.where(index.stride >= 0, live, False), edge)


@triton.jit
def load(scalars: Matrix, row: tl.tensor, column: tl.tensor, live: tl.tensor) -> tl.tensor:
    return tl.load(
        scalars.data + column + row.to(tl.int64) * scalars.stride, tl.where(scalars.stride >= 0, live, False), 0
    )


@triton.jit
def load_or_one(scalars: Matrix, row: tl.tensor, column: tl.tensor, live: tl.tensor) -> tl.tensor:
    return tl.where(scalars.stride >= 0, load(scalars, row, column, live), 1.0)


@triton.jit
def store(scalars: Matrix, row: tl.tensor, column: tl.tensor, live: tl.tensor, value: tl.tensor) -> None:
    tl.store(
        scalars.data + column + row.to(tl.int64) * scalars.stride, value, tl.where(scalars.stride >= 0, live, False)
    )


@triton.jit
def _place(
    features: Matrix, layout: Layout, head: tl.tensor, first: tl.tensor, row: tl.tensor, SIZE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The addresses and the mask of SIZE channels from ``first`` on, both [rows, SIZE]. Row -1 is none."""
    row, channel = once(row), tl.arange(0, SIZE)[None, :]
    start = features.data + (row.to(tl.int64) * features.stride + (head * layout.width + first))
    start = tl.multiple_of(start, layout.VECTOR * features.data.dtype.element_ty.primitive_bitwidth // 8)
    # The rounding changes nothing, but tells the compiler that no vector is masked in part.
    exists = channel < (layout.width - first) // layout.VECTOR * layout.VECTOR
    return start[:, None] + channel, tl.where(features.stride >= 0, row >= 0, False)[:, None] & exists


@triton.jit
def load_channels(
    features: Matrix, layout: Layout, head: tl.tensor, first: tl.tensor, row: tl.tensor, SIZE: tl.constexpr
) -> tl.tensor:
    """[rows, SIZE] in float32, with zeros where nothing is loaded."""
    address, mask = _place(features, layout, head, first, row, SIZE)
    return tl.load(address, mask, 0.0).to(tl.float32)


@triton.jit
def load_rows(
    features: Matrix, layout: Layout, head: tl.tensor, panel: tl.tensor, row: tl.tensor, live: tl.tensor
) -> tl.tensor:
    """A whole panel, [rows, CHANNELS]."""
    return load_channels(features, layout, head, panel * layout.CHANNELS, tl.where(live, row, -1), layout.CHANNELS)


@triton.jit
def load_row(features: Matrix, layout: Layout, head: tl.tensor, panel: tl.tensor, row: tl.tensor) -> tl.tensor:
    """[1, CHANNELS]."""
    return load_rows(features, layout, head, panel, tl.full((1,), row, tl.int32), tl.full((1,), True, tl.int1))


@triton.jit
def store_rows(
    features: Matrix,
    layout: Layout,
    head: tl.tensor,
    panel: tl.tensor,
    row: tl.tensor,
    live: tl.tensor,
    value: tl.tensor,
) -> None:
    address, mask = _place(features, layout, head, panel * layout.CHANNELS, tl.where(live, row, -1), layout.CHANNELS)
    tl.store(address, value.to(features.data.dtype.element_ty), mask)
