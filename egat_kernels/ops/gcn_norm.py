"""``torch.ops.egat.gcn_norm``: edge weights over the square roots of the weighted in-degrees of the edges' two ends."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from ..backends.csr import CSR
from ..backends.interface import Backend
from ..graph.adjacency import Adjacency, identity_csr
from ..reference.aggregate import ends, rows
from ..registry import Incoming, differentiable_op
from .aggregate import AggregateInputs, run_forward


class GcnNormInputs(NamedTuple):
    weight: Tensor  # [edges + virtual loops, 1]
    src: CSR
    dst: CSR


def _row_sums(backend: Backend, csr: CSR, values: Tensor) -> Tensor:
    each_message = identity_csr(values.shape[0], values.device)
    return run_forward(backend, AggregateInputs(values, None, each_message, csr, values.shape[0] > csr.nnz))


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


def _reference(inputs: GcnNormInputs) -> list[Tensor]:
    weight = inputs.weight
    src, dst = ends(Adjacency(inputs.src, inputs.dst, weight.shape[0] > inputs.dst.nnz))
    degree = scatter(weight, dst, 0, inputs.dst.num_rows)
    root = degree.masked_fill(degree == 0, torch.inf).rsqrt()
    return [rows(root, src) * weight * rows(root, dst)]


@differentiable_op(GcnNormInputs, _backward, _reference)
def gcn_norm(backend: Backend, inputs: GcnNormInputs) -> list[Tensor]:
    return [_factors(backend, inputs)[1].mul_(inputs.weight)]
