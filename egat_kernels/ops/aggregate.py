"""The ops of the ``aggregate`` pass: a weighted sum of each destination's sources, GINE's sum, and a maximum."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..backends.csr import CSR
from ..backends.interface import Backend
from ..backends.passes import Aggregate, AggregateGrad, Reduce, dense_rows
from ..graph.adjacency import Adjacency
from ..reference import aggregate as reference
from ..registry import Incoming, differentiable_op


class AggregateInputs(NamedTuple):
    x: Tensor  # [sources, C]
    weight: Tensor | None  # [edges + virtual loops, 1]; None for ones
    src: CSR
    dst: CSR
    add_self_loops: bool = False


def _params(inputs: AggregateInputs, **policy: Any) -> Aggregate:
    x, weight, src, dst, add_self_loops = inputs
    num_loops = Adjacency(src, dst, add_self_loops).num_loops
    return Aggregate(src=src, dst=dst, num_loops=num_loops, x=dense_rows(x), weight=weight, **policy)


def run_forward(backend: Backend, inputs: AggregateInputs, **policy: Any) -> Tensor:
    """The forward pass, outside autograd. ``policy`` holds any further fields of :class:`Aggregate`."""
    params = _params(inputs, **policy)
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


def _reference(inputs: AggregateInputs) -> list[Tensor]:
    return [reference.spmm(inputs.x, inputs.weight, Adjacency(*inputs[2:]))]


@differentiable_op(AggregateInputs, _backward, _reference)
def aggregate(backend: Backend, inputs: AggregateInputs) -> list[Tensor]:
    return [run_forward(backend, inputs)]


class ReluInputs(NamedTuple):
    x: Tensor
    edge_term: Tensor  # [edges, C]
    weight: Tensor | None  # [edges, 1]; it gets no gradient
    src: CSR
    dst: CSR


def _relu_backward(backend: Backend, inputs: ReluInputs, incoming: Incoming) -> list[Tensor | None]:
    x, edge_term = inputs[:2]
    grad_x = backend.empty(x.shape, x.dtype)
    grad_edge_term = backend.empty(edge_term.shape, x.dtype) if incoming.wanted[1] else None
    params = _params(AggregateInputs(x, *inputs[2:]), edge_term=dense_rows(edge_term))
    backend.aggregate_backward(
        AggregateGrad(
            forward=params, grad_out=dense_rows(incoming.grads[0]), grad_x=grad_x, grad_edge_term=grad_edge_term
        )
    )
    return [grad_x, grad_edge_term, None]


def _relu_reference(inputs: ReluInputs) -> list[Tensor]:
    return [reference.spmm(inputs.x, inputs.weight, Adjacency(inputs.src, inputs.dst), inputs.edge_term)]


@differentiable_op(ReluInputs, _relu_backward, _relu_reference)
def relu_aggregate(backend: Backend, inputs: ReluInputs) -> list[Tensor]:
    """The messages are ``ReLU(x + edge_term)``. They are never stored."""
    return [run_forward(backend, AggregateInputs(inputs.x, *inputs[2:]), edge_term=dense_rows(inputs.edge_term))]


class MaxInputs(NamedTuple):
    x: Tensor
    src: CSR
    dst: CSR
    zero_ties: bool  # Whether a maximum of 0 counts one more tie, as it does in PyG's scatter.


def _max_backward(backend: Backend, inputs: MaxInputs, incoming: Incoming) -> list[Tensor | None]:
    """Messages that tie for a maximum share its gradient evenly."""
    (maxima,), edges = incoming.saved, AggregateInputs(inputs.x, None, inputs.src, inputs.dst)
    ties = run_forward(backend, edges, reduce=Reduce.TIES, maxima=maxima)
    shares = torch.div(incoming.grads[0], ties.add_(maxima == 0) if inputs.zero_ties else ties, out=ties)
    params, grad_x = _params(edges, reduce=Reduce.MAX, maxima=maxima), backend.empty(inputs.x.shape, inputs.x.dtype)
    backend.aggregate_backward(AggregateGrad(forward=params, grad_out=shares, grad_x=grad_x))
    return [grad_x]


def _max_reference(inputs: MaxInputs) -> list[Tensor]:
    return [reference.maximum(inputs.x, Adjacency(inputs.src, inputs.dst), inputs.zero_ties)]


@differentiable_op(MaxInputs, _max_backward, _max_reference, saves_output=True)
def max_aggregate(backend: Backend, inputs: MaxInputs) -> list[Tensor]:
    """A destination with no edges gets zeros."""
    return [run_forward(backend, AggregateInputs(inputs.x, None, inputs.src, inputs.dst), reduce=Reduce.MAX)]
