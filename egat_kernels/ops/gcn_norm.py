"""``torch.ops.egat.gcn_norm``: edge weights over the square roots of the weighted in-degrees of the edges' two ends."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..backends.csr import CSR
from ..backends.interface import Backend
from ..backends.passes import Aggregate
from ..graph.adjacency import identity_csr
from ..registry import Incoming, differentiable_op


class GcnNormInputs(NamedTuple):
    weight: Tensor  # [edges + virtual loops, 1]
    src: CSR
    dst: CSR


def _row_sums(backend: Backend, rows: CSR, values: Tensor) -> Tensor:
    count, out = values.shape[0], backend.empty((rows.num_rows, 1), values.dtype)
    src = identity_csr(count, values.device)
    backend.aggregate_forward(Aggregate(src=src, dst=rows, num_loops=count - rows.nnz, x=values, weight=None, out=out))
    return out


def _factors(backend: Backend, inputs: GcnNormInputs) -> tuple[Tensor, Tensor]:
    """Each node's degree to the power -1/2, or 0 for degree 0, and the product of that over each edge's ends."""
    weight, src, dst = inputs
    root = _row_sums(backend, dst, weight).rsqrt_().nan_to_num_(nan=torch.nan, posinf=0.0)
    at_src, at_dst = (root.index_select(0, side.index[: weight.shape[0]]) for side in (src, dst))
    return root, at_src.mul_(at_dst)


def _backward(backend: Backend, inputs: GcnNormInputs, incoming: Incoming) -> list[Tensor]:
    (weight, src, dst), (root, factor) = inputs, _factors(backend, inputs)
    direct = factor.mul_(incoming.grads[0])
    # A node's root is a factor of every edge that touches it, and d log(root) / d degree = -root² / 2.
    through = direct * weight
    grad_degree = (_row_sums(backend, src, through) + _row_sums(backend, dst, through)) * root.square() * -0.5
    return [direct.add_(grad_degree.index_select(0, dst.index[: weight.shape[0]]))]


@differentiable_op(GcnNormInputs, _backward)
def gcn_norm(backend: Backend, inputs: GcnNormInputs) -> list[Tensor]:
    return [_factors(backend, inputs)[1].mul_(inputs.weight)]
