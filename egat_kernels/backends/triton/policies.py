"""What an edge contributes to an SpMM, beyond the linear and GATv2 messages. csrc/common/policies.h describes each."""

import triton
import triton.language as tl

from .maths import INFINITY, add_rows

LINEAR, RELU, RELU_GRAD, MAX, TIES, MAX_GRAD = (tl.constexpr(number) for number in range(6))


@triton.jit
def message_of(POLICY: tl.constexpr, x: tl.tensor, y: tl.tensor, z: tl.tensor) -> tl.tensor:
    if POLICY == RELU:
        x = tl.where(x + z < 0, 0.0, x + z)
    elif POLICY == RELU_GRAD:
        x = tl.where(y + z <= 0, 0.0, x)
    elif POLICY == TIES:
        x = tl.where(x == y, 1.0, 0.0)
    elif POLICY == MAX_GRAD:
        x = tl.where(y == z, x, 0.0)
    return x


@triton.jit
def start_of(POLICY: tl.constexpr, has_edges: tl.tensor, CHANNELS: tl.constexpr) -> tl.tensor:
    """[R, CHANNELS]: the totals of rows before their first message."""
    totals = tl.full((has_edges.shape[0], CHANNELS), 0.0, tl.float32)
    if POLICY == MAX:
        totals = tl.where(has_edges[:, None], -INFINITY, totals)
    return totals


@triton.jit
def _larger(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.where((b > a) | (b != b), b, a)


@triton.jit
def _pick(rows: tl.tensor, index: tl.tensor) -> tl.tensor:
    return tl.gather(rows, tl.broadcast_to(index[:, None], (index.shape[0], rows.shape[1])), 0)


@triton.jit
def _max_rows(maxima: tl.tensor, member: tl.tensor, rows: tl.tensor) -> tl.tensor:
    """A row's members are neighbours, so a segmented scan leaves their maximum in the last of them."""
    column = tl.arange(0, rows.shape[0])
    first = tl.min(tl.where(member, column[None, :], rows.shape[0]), 1)  # [R]
    start = tl.max(tl.where(member, first[:, None], 0), 0)  # [K]
    for level in tl.static_range(5):
        if 1 << level < rows.shape[0]:
            rows = _larger(rows, _pick(rows, tl.maximum(column - (1 << level), start)))
    last = tl.max(tl.where(member, column[None, :], -1), 1)
    return tl.where((last >= 0)[:, None], _larger(maxima, _pick(rows, tl.maximum(last, 0))), maxima)


@triton.jit
def combine(
    POLICY: tl.constexpr, totals: tl.tensor, member: tl.tensor, weight: tl.tensor, rows: tl.tensor
) -> tl.tensor:
    """As :func:`add_rows`, or for MAX the maxima."""
    return _max_rows(totals, member, rows) if POLICY == MAX else add_rows(totals, member, weight, rows)
