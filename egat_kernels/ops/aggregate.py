"""``torch.ops.egat.aggregate``: each destination's weighted sum of its sources' rows."""

from typing import NamedTuple

from torch import Tensor

from ..backends.csr import CSR
from ..backends.interface import Backend
from ..backends.passes import Aggregate, AggregateGrad, dense_rows
from ..graph.adjacency import Adjacency
from ..registry import Incoming, differentiable_op


class AggregateInputs(NamedTuple):
    x: Tensor  # [sources, C]
    weight: Tensor | None  # [edges + virtual loops, 1]; None for ones
    src: CSR
    dst: CSR
    add_self_loops: bool = False


def _params(inputs: AggregateInputs) -> Aggregate:
    x, weight, src, dst, add_self_loops = inputs
    num_loops = Adjacency(src, dst, add_self_loops).num_loops
    return Aggregate(src=src, dst=dst, num_loops=num_loops, x=dense_rows(x), weight=weight)


def run_forward(backend: Backend, inputs: AggregateInputs) -> Tensor:
    """The forward pass, outside autograd."""
    params = _params(inputs)
    params.out = backend.empty((inputs.dst.num_rows, inputs.x.shape[1]), inputs.x.dtype)
    backend.aggregate_forward(params)
    return params.out


def run_backward(backend: Backend, inputs: AggregateInputs, grad: Tensor, for_weight: bool) -> list[Tensor | None]:
    """The backward pass, outside autograd: the gradient of ``x``, and if asked for that of ``weight``."""
    x, weight = inputs.x, inputs.weight
    grad_x = backend.empty(x.shape, x.dtype)
    grad_weight = backend.empty(weight.shape, weight.dtype) if for_weight and weight is not None else None
    backend.aggregate_backward(
        AggregateGrad(forward=_params(inputs), grad_out=dense_rows(grad), grad_x=grad_x, grad_weight=grad_weight)
    )
    return [grad_x, grad_weight]


def _backward(backend: Backend, inputs: AggregateInputs, incoming: Incoming) -> list[Tensor | None]:
    return run_backward(backend, inputs, incoming.grads[0], incoming.wanted[1])


@differentiable_op(AggregateInputs, _backward)
def aggregate(backend: Backend, inputs: AggregateInputs) -> list[Tensor]:
    return [run_forward(backend, inputs)]
