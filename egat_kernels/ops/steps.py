"""Small steps that several ops share."""

from torch import Tensor

from ..backends.base import Kernels, accumulation_dtype
from ..backends.primitives import Gather, Groups, HeadDots, HeadDotsBackward


def dense_rows(features: Tensor) -> Tensor:
    """``[rows, H, C]`` as the kernels read it: each row in one piece."""
    _, heads, width = features.shape
    packed = features.stride(2) == 1 and (heads == 1 or features.stride(1) == width)
    return features if packed else features.contiguous()


def head_dots(kernels: Kernels, x: Tensor, att: Tensor) -> Tensor:
    """``[K, rows, H]`` scores from ``[rows, H, C]`` features and ``[K, H, C]`` attention vectors."""
    out = kernels.empty((att.shape[0], *x.shape[:2]), accumulation_dtype(x.dtype))
    kernels.run(HeadDots(x=x, att=att, out=out))
    return out


def head_dots_backward(
    kernels: Kernels, x: Tensor, att: Tensor, grad: Tensor, grad_x: Tensor, accumulate: bool
) -> Tensor:
    """Writes or adds to ``grad_x``, and returns the gradient of ``att``."""
    grad_att = kernels.empty(att.shape, att.dtype)
    kernels.run(HeadDotsBackward(x=x, att=att, grad=grad, grad_x=grad_x, grad_att=grad_att, accumulate=accumulate))
    return grad_att


def sum_scalars(
    kernels: Kernels,
    rows: Groups,
    values: Tensor,
    out: Tensor,
    *,
    index: Tensor | None = None,
    loops: int = 0,
    accumulate: bool = False,
) -> None:
    """Sums ``[arcs, H]`` values over each group: a gather in which the heads are the channels."""
    call = Gather(
        rows=rows, x=values.unsqueeze(1), index=index, out=out.unsqueeze(1), loops=loops, accumulate=accumulate
    )
    kernels.run(call)
