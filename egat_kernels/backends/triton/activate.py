"""An activation and dropout in one pass, forward and backward. A program takes one [ROWS, CHANNELS] tile."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ..passes import Activate, Activation
from .launch import Kernel
from .operands import Layout, Matrix, index_of, layout_of, load_rows, matrix, store_rows, task_of

RELU, GELU = tl.constexpr(Activation.RELU.value), tl.constexpr(Activation.GELU.value)
WARPS, ROWS = 4, 16


class Dropout(NamedTuple):
    seed: Matrix
    threshold: tl.tensor
    scale: tl.tensor


@triton.jit
def _activation(kind: tl.tensor, x: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The activation of x, and its derivative there."""
    value, rate = x, tl.full(x.shape, 1.0, tl.float32)
    if kind == RELU:
        value, rate = tl.where(x <= 0, 0.0, x), tl.where(x <= 0, 0.0, rate)
    if kind == GELU:
        # Abramowitz and Stegun's formula 7.1.26, halved. Its error is below 1e-7.
        bell, t = tl.exp(x * x * -0.5), 1 / (1 + 0.2316419 * tl.abs(x))
        tail = bell * t * (0.127414796 + t * (-0.142248368 + t * (0.710706871 + t * (-0.726576014 + t * 0.530702715))))
        cdf = tl.where(x > 0, 1 - tail, tail)
        value, rate = x * cdf, cdf + x * (bell * 0.3989422804014327)
    return value, rate


@triton.jit
def _mix(bits: tl.tensor) -> tl.tensor:
    """MurmurHash3's finaliser."""
    bits = (bits ^ bits >> 16) * 0x85EBCA6B
    bits = (bits ^ bits >> 13) * 0xC2B2AE35
    return bits ^ bits >> 16


@triton.jit
def _draw(seed: tl.tensor, row: tl.tensor, column: tl.tensor) -> tl.tensor:
    """An element's 24 random bits, from the generator of csrc/common/activate.h."""
    first_key = _mix(row.to(tl.uint32) + tl.load(seed).to(tl.uint32))
    second_key = _mix(row.to(tl.uint32) ^ tl.load(seed + 1).to(tl.uint32))
    return (_mix((column.to(tl.uint32) + first_key) * 0x9E3779B1 ^ second_key) >> 8).to(tl.int32)


@Kernel
def activate_kernel(
    kind: tl.tensor, x: Matrix, grad: Matrix, out: Matrix, dropout: Dropout, num_rows: tl.tensor, layout: Layout
) -> None:
    row, head = task_of(layout, tl.program_id(0) // layout.panels)
    panel = tl.program_id(0) % layout.panels
    grad_out = load_rows(grad, layout, head, panel, row, row < num_rows)
    value, rate = _activation(kind, load_rows(x, layout, head, panel, row, row < num_rows))
    value = tl.where(grad.stride >= 0, rate * grad_out, value)
    if dropout.seed.stride >= 0:
        bits = _draw(dropout.seed.data, row[:, None], panel * layout.CHANNELS + tl.arange(0, layout.CHANNELS)[None, :])
        value *= tl.where(bits >= dropout.threshold, dropout.scale, 0.0)
    store_rows(out, layout, head, panel, row, row < num_rows, value)


def activate(p: Activate, grad_out: Tensor | None, out: Tensor | None) -> None:
    """Given ``grad_out``, it is the backward pass."""
    (rows, width), features = p.x.shape, [matrix(tensor, p.x.dtype) for tensor in (p.x, grad_out, out)]
    layout, dropout = layout_of(1, width, ROWS, ROWS, *features), Dropout(index_of(p.seed), p.threshold, float(p.scale))
    activate_kernel(layout.programs(rows) * layout.panels, WARPS, int(p.kind), *features, dropout, rows, layout)
