"""Pieces that several kernels share."""

import triton
import triton.language as tl

from .launch import INTERPRETED

INFINITY = tl.constexpr(float("inf"))
CASTS_TRUNCATE = tl.constexpr(INTERPRETED)


@triton.jit
def larger(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Keeps ``a`` when ``b`` is NaN. A NaN score still reaches the result, through its own exponential."""
    return tl.where(b > a, b, a)


@triton.jit
def leaky(u: tl.tensor, slope: tl.tensor) -> tl.tensor:
    return tl.where(u > 0, u, u * slope)


@triton.jit
def leaky_rate(u: tl.tensor, slope: tl.tensor) -> tl.tensor:
    return tl.where(u > 0, 1.0, slope)


@triton.jit
def flag(comparison: tl.tensor) -> tl.tensor:
    """A comparison of scalars, fit to join a mask. The interpreter would broadcast it in the operands' type."""
    return tl.where(comparison, True, False)


@triton.jit
def program_heads(H: tl.constexpr, HEADS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The program's number among those with its heads, and those heads. Programs that share rows are neighbours."""
    BLOCKS: tl.constexpr = (H + HEADS - 1) // HEADS
    return tl.program_id(0) // BLOCKS, tl.program_id(0) % BLOCKS * HEADS + tl.arange(0, HEADS)


@triton.jit
def look_up(index: tl.tensor, arc: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """The arc's row. With no index, the arc is its own row."""
    if index is not None:
        arc = tl.load(index + arc, mask, 0)
    return arc


@triton.jit
def load_rows(data: tl.tensor, row: tl.tensor, STRIDE: tl.constexpr, column: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """As float32. Masked entries are zero, and so is an absent operand."""
    if data is None:
        value = tl.full(mask.shape, 0.0, tl.float32)
    else:
        value = tl.load(data + row.to(tl.int64) * STRIDE + column, mask, 0.0).to(tl.float32)
    return value


@triton.jit
def store_rows(
    data: tl.tensor, row: tl.tensor, STRIDE: tl.constexpr, column: tl.tensor, mask: tl.tensor, value: tl.tensor
) -> None:
    """Rounds to the nearest stored value. An absent output is skipped."""
    if data is not None:
        if CASTS_TRUNCATE and data.dtype.element_ty == tl.bfloat16:  # a card rounds, but the interpreter does not
            bits = value.to(tl.uint32, bitcast=True)
            rounded = (bits + 0x7FFF + (bits >> 16 & 1)).to(tl.float32, bitcast=True)
            value = tl.where(value == value, rounded, value)
        tl.store(data + row.to(tl.int64) * STRIDE + column, value.to(data.dtype.element_ty), mask)
