"""``torch.ops.egat.unsorted_gcn``: GCN's normalised sum and bias on a small CPU graph, with no plan."""

from typing import NamedTuple

from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import scatter

from ..backends.cpu_only import UnsortedGcn
from ..backends.interface import Backend
from ..backends.native import CpuBackend
from ..registry import Incoming, differentiable_op


class UnsortedGcnInputs(NamedTuple):
    x: Tensor
    bias: Tensor | None
    edge_index: Tensor  # The backward pass reads it again.
    add_self_loops: bool
    reversed: bool


def _sum(backend: Backend, inputs: UnsortedGcnInputs, x: Tensor, bias: Tensor | None, transposed: bool) -> Tensor:
    out = backend.empty(x.shape, x.dtype)
    if isinstance(backend, CpuBackend):
        backend.unsorted_gcn(
            UnsortedGcn(
                edge_index=inputs.edge_index.contiguous(),
                x=x.contiguous(),
                bias=None if bias is None else bias.contiguous(),
                out=out,
                add_self_loops=inputs.add_self_loops,
                reversed=inputs.reversed,
                transposed=transposed,
            )
        )
    elif not backend.is_fake:
        raise ValueError("unsorted_gcn runs on the cpu back end only")
    return out


def _backward(backend: Backend, inputs: UnsortedGcnInputs, incoming: Incoming) -> list[Tensor | None]:
    (grad,) = incoming.grads
    return [_sum(backend, inputs, grad, None, True), grad.sum(0) if incoming.wanted[1] else None, None]


def _reference(inputs: UnsortedGcnInputs) -> list[Tensor]:
    x, bias, edge_index, add_self_loops, is_reversed = inputs
    edges = (edge_index.flip(0) if is_reversed else edge_index).long()
    (src, dst), weight = gcn_norm(edges, None, x.shape[0], add_self_loops=add_self_loops, dtype=x.dtype)
    out = scatter(x.index_select(0, src) * weight[:, None], dst, 0, x.shape[0])
    return [out if bias is None else out + bias]


@differentiable_op(UnsortedGcnInputs, _backward, _reference)
def unsorted_gcn(backend: Backend, inputs: UnsortedGcnInputs) -> list[Tensor]:
    return [_sum(backend, inputs, inputs.x, inputs.bias, False)]
