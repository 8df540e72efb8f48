"""``torch.ops.egat.degree_weights``: the weights that turn a sum into a mean, or into GCN's normalised sum."""

import torch
from torch import Tensor

from ..backends import cpu_kernels
from ..backends.cpu_only import DegreeWeights
from ..registry import define
from .arcs import ARCS, Arcs


def _with_torch(arcs: Arcs, symmetric: bool, dtype: torch.dtype) -> Tensor:
    degree, receivers = arcs.receivers.ptr.diff(), arcs.receivers.key[: arcs.count]
    is_loop = arcs.is_loop() if arcs.replaces_loops else None
    if is_loop is not None:
        degree.index_add_(0, receivers[: arcs.edges], is_loop.int(), alpha=-1)
    factor = degree.to(dtype).add_(arcs.looped).pow_(-0.5 if symmetric else -1).nan_to_num_(posinf=0.0)
    weight = factor.index_select(0, receivers)
    if symmetric:
        weight *= factor.index_select(0, arcs.senders.key[: arcs.count])
    if is_loop is not None:
        weight[: arcs.edges].masked_fill_(is_loop, 0)
    return weight.view(-1, 1)


def _weigh(groups: list[Tensor], looped: bool, symmetric: bool, dtype: torch.dtype) -> list[Tensor]:
    senders, receivers, _ = arcs = Arcs.unflatten(groups, looped)
    if not (kernels := cpu_kernels(receivers.ptr.device)):
        return [_with_torch(arcs, symmetric, dtype)]
    out, has_loops = kernels.empty((arcs.count, 1), dtype), receivers.has_loops
    kernels.run(
        DegreeWeights(
            senders=senders, receivers=receivers, looped=looped, has_loops=has_loops, symmetric=symmetric, out=out
        )
    )
    return [out]


def _fake(groups: list[Tensor], looped: bool, symmetric: bool, dtype: torch.dtype) -> list[Tensor]:
    return [groups[0].new_empty((Arcs.unflatten(groups, looped).count, 1), dtype=dtype)]


_op = define(f"degree_weights({ARCS}, bool symmetric, ScalarType dtype) -> Tensor[]", _weigh, _fake)


def degree_weights(arcs: Arcs, symmetric: bool, dtype: torch.dtype) -> Tensor:
    """``[arcs + loops, 1]``: one over the receiver's in-degree, or if ``symmetric`` over the root of both ends'.

    Virtual loops replace the real ones, which get 0. So does an arc from a node of in-degree 0, if ``symmetric``.
    """
    return _op(*arcs.flatten(), symmetric, dtype)[0]
