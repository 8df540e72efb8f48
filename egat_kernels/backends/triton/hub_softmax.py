"""The softmax, or its gradient, at hubs: a whole program takes each head."""

import triton
import triton.language as tl

from .hubs import DeviceCSR, hub_starting_at, is_hub, row_range
from .launch import Kernel
from .maths import any_of
from .softmax import Softmax, SoftmaxGrad, softmax_grad_rows, softmax_rows

WARPS, HUB_LANES = 8, tl.constexpr(512)


@triton.jit
def is_ordinary(csr: DeviceCSR, row: tl.tensor) -> tl.tensor:
    """Whether a row exists and is left to the pass's own kernel."""
    begin, end = row_range(csr, row, row < csr.num_rows)
    return (row < csr.num_rows) & ~is_hub(csr, begin, end)


@Kernel
def hub_softmax_kernel(p: Softmax | SoftmaxGrad, heads: tl.tensor, IS_GRAD: tl.constexpr) -> None:
    slot, head = tl.program_id(0) // heads, tl.program_id(0) % heads
    found, row, _, _ = hub_starting_at(p.logits.rows, tl.full((1, 1), slot, tl.int32))
    if any_of(found):
        if IS_GRAD:
            softmax_grad_rows(p, head, row, found, HUB_LANES)
        else:
            softmax_rows(p, head, row, found, HUB_LANES)


def softmax_hubs(p: Softmax | SoftmaxGrad, heads: int) -> None:
    rows = p.logits.rows
    hub_softmax_kernel(rows.num_slots(rows.hub_degree) * heads, WARPS, p, heads, tl.constexpr(type(p) is SoftmaxGrad))
