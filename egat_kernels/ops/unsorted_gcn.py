"""``torch.ops.egat.unsorted_gcn``: GCN's normalised sum and bias on a small CPU graph, with no plan."""

from torch import Tensor

from ..backends.base import Kernels
from ..backends.cpu_only import UnsortedGcn
from .rule import differentiable_op


def _sum(
    kernels: Kernels,
    x: Tensor,
    bias: Tensor | None,
    edge_index: Tensor,
    looped: bool,
    reversed: bool,
    transposed: bool = False,
) -> list[Tensor]:
    out = kernels.empty(x.shape, x.dtype)
    kernels.run(
        UnsortedGcn(
            edge_index=edge_index.contiguous(), x=x.contiguous(), bias=None if bias is None else bias.contiguous(),
            out=out, looped=looped, reversed=reversed, transposed=transposed,
        )
    )  # fmt: skip
    return [out]


def _backward(
    kernels: Kernels,
    x: Tensor,
    bias: Tensor | None,
    edge_index: Tensor,
    looped: bool,
    reversed: bool,
    wanted: list[bool],
    kept: list[Tensor],
    grad: Tensor,
) -> list[Tensor | None]:
    return [*_sum(kernels, grad, None, edge_index, looped, reversed, True), grad.sum(0) if wanted[1] else None]


# The backward pass reads edge_index again, so it must not change in between.
unsorted_gcn = differentiable_op(
    "unsorted_gcn", "Tensor x, Tensor? bias", "Tensor edge_index, bool looped, bool reversed", _sum, _backward
)
