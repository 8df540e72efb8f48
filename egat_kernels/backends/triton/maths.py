"""Maths on scores and on tiles that several kernels share."""

from typing import NamedTuple

import triton
import triton.language as tl

INFINITY = tl.constexpr(float("inf"))
# A running maximum starts here. Minus infinity would give a NaN when it is subtracted from itself.
LOWEST = tl.constexpr(-3.4e38)


@triton.jit
def leaky(u: tl.tensor, slope: tl.tensor) -> tl.tensor:
    return tl.where(u > 0, u, u * slope)


@triton.jit
def leaky_rate(u: tl.tensor, slope: tl.tensor) -> tl.tensor:
    return tl.where(u > 0, 1.0, slope)


@triton.jit
def once(value: tl.tensor) -> tl.tensor:
    """The identity, which fixes a layout with the last axis across the threads.

    Without it, each thread repeats the loads behind a vector for every row of a tile that it holds.
    """
    AXIS: tl.constexpr = len(value.shape) - 1
    return tl.gather(value, tl.full(value.shape, 0, tl.int32) + tl.arange(0, value.shape[AXIS]), AXIS)


@triton.jit
def per_row(vector: tl.tensor) -> tl.tensor:
    """[R] as [R, 1]. Up to here, each thread holds one entry of the vector."""
    return once(vector)[:, None]


@triton.jit
def row_sums(tile: tl.tensor) -> tl.tensor:
    """[R, K] to [R]. From here on, each thread holds one entry of the vector."""
    return once(tl.sum(tile, 1))


@triton.jit
def any_of(mask: tl.tensor) -> tl.tensor:
    return tl.max(mask.to(tl.int32)) > 0


@triton.jit
def lower_bound(keys: tl.tensor, size: tl.tensor, bits: tl.tensor, key: tl.tensor) -> tl.tensor:
    """How many of the ``size`` sorted ``keys`` are below ``key``. The size is less than ``2 ** bits``."""
    below = size * 0
    for level in range(bits):
        stride = 1 << (bits - 1 - level)
        live = stride <= size - below
        below += tl.where(live & (tl.load(keys + (below + stride - 1), live, 0) < key), stride, 0)
    return below


@triton.jit
def add_rows(sums: tl.tensor, member: tl.tensor, weight: tl.tensor, rows: tl.tensor) -> tl.tensor:
    """Adds to ``sums`` [R, C] the ``rows`` [K, C] that ``member`` [R, K] gives each, times their ``weight``.

    A weight of zero would not hide a NaN or an infinity. So those stay out of the product, and become a NaN in the same
    channel of the sums that they belong to.

    Loops end with this call. A barrier after the product would keep all of its operands in registers at once.
    """
    is_finite = tl.abs(rows) < INFINITY
    if any_of(~is_finite):
        bit = 1 << tl.arange(0, rows.shape[0])  # K is at most 32.
        added = row_sums(once(tl.where(member, bit[None, :], 0)))
        spoiled = tl.sum(tl.where(is_finite, 0, bit[:, None]), 0)
        sums = tl.where(added[:, None] & spoiled[None, :] != 0, float("nan"), sums)
        rows = tl.where(is_finite, rows, 0.0)
    return tl.dot(tl.where(member, weight, 0.0), rows, sums, input_precision="ieee")


class SoftmaxState(NamedTuple):
    """R running softmaxes: sums of rows and of an extra number, weighted relative to the largest logit so far."""

    rows: tl.tensor  # [R, C]
    extra: tl.tensor  # [R]
    max_logit: tl.tensor  # [R]


@triton.jit
def add_columns(
    state: SoftmaxState, member: tl.tensor, logit: tl.tensor, factor: tl.tensor, extra: tl.tensor, rows: tl.tensor
) -> SoftmaxState:
    """Adds ``rows`` [K, C] and ``extra`` [K] with the weights ``factor`` [K] · exp(``logit`` [R, K])."""
    max_logit = tl.maximum(state.max_logit, tl.max(tl.where(member, logit, LOWEST), 1))
    rescale, weight = tl.exp(state.max_logit - max_logit), factor[None, :] * tl.exp(logit - max_logit[:, None])
    total = state.extra * rescale + tl.sum(tl.where(member, weight * extra[None, :], 0.0), 1)
    return SoftmaxState(add_rows(state.rows * rescale[:, None], member, weight, rows), total, max_logit)
