"""``torch.ops.egat.degree_weights``: the weights that turn a sum into a mean, or into GCN's normalised sum."""

import torch
from torch import Tensor

from ..backends import cpu_backend
from ..backends.cpu_only import DegreeWeights
from ..internals import is_traced
from ..registry import register
from .adjacency import Adjacency
from .planning import flatten, unflatten


def _with_torch(adjacency: Adjacency, symmetric: bool, dtype: torch.dtype) -> Tensor:
    (src, dst, add_self_loops), count = adjacency, adjacency.num_messages
    degree, is_loop = dst.rowptr.diff(), adjacency.is_loop() if adjacency.replaces_loops else None
    if is_loop is not None:
        degree.index_add_(0, dst.index[: dst.nnz], is_loop.int(), alpha=-1)
    factor = degree.to(dtype).add_(add_self_loops).pow_(-0.5 if symmetric else -1).nan_to_num_(posinf=0.0)
    weight = factor.index_select(0, dst.index[:count])
    if symmetric:
        weight *= factor.index_select(0, src.index[:count])
    if is_loop is not None:
        weight[: dst.nnz].masked_fill_(is_loop, 0)
    return weight.view(-1, 1)


def _compute(adjacency: Adjacency, symmetric: bool, dtype: torch.dtype) -> Tensor:
    src, dst, add_self_loops = adjacency
    if not (backend := cpu_backend(dst.rowptr.device)):
        return _with_torch(adjacency, symmetric, dtype)
    out = backend.empty((adjacency.num_messages, 1), dtype)
    backend.degree_weights(
        DegreeWeights(
            src=src, dst=dst, add_self_loops=add_self_loops, has_loops=dst.has_loops, symmetric=symmetric, out=out
        )
    )
    return out


def _adjacency(csrs: list[Tensor], add_self_loops: bool) -> Adjacency:
    src, dst = unflatten(csrs)
    return Adjacency(src, dst, add_self_loops)


_op = register(
    "degree_weights(Tensor[] csrs, bool add_self_loops, bool symmetric, ScalarType dtype) -> Tensor",
    lambda csrs, loops, symmetric, dtype: _compute(_adjacency(csrs, loops), symmetric, dtype),
    lambda csrs, loops, symmetric, dtype: csrs[0].new_empty((_adjacency(csrs, loops).num_messages, 1), dtype=dtype),
)


def degree_weights(adjacency: Adjacency, symmetric: bool, dtype: torch.dtype) -> Tensor:
    """``[messages, 1]``: one over the destination's in-degree, or if ``symmetric`` over the root of both ends'.

    Virtual loops replace the real ones, which get 0. So does an edge from a node of in-degree 0, if ``symmetric``.
    """
    if is_traced(adjacency.dst.rowptr):
        return _op(flatten([adjacency.src, adjacency.dst]), adjacency.add_self_loops, symmetric, dtype)
    return _compute(adjacency, symmetric, dtype)
