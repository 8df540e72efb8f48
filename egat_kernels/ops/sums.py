"""``torch.ops.egat.weighted_sum``, and ``torch.ops.egat.gcn_weights``, which normalises its weights by degree."""

import torch
from torch import Tensor

from ..backends.base import Kernels
from ..backends.primitives import Groups
from .arcs import ARCS, Arcs, by_head
from .rule import differentiable_op
from .steps import sum_scalars


def _sum(kernels: Kernels, x: Tensor, weight: Tensor | None, groups: list[Tensor], looped: bool) -> list[Tensor]:
    weight = None if weight is None else weight.contiguous()
    return [Arcs.unflatten(groups, looped).sum(kernels, by_head(x, 1), weight)]


def _sum_backward(
    kernels: Kernels,
    x: Tensor,
    weight: Tensor | None,
    groups: list[Tensor],
    looped: bool,
    wanted: list[bool],
    kept: list[Tensor],
    grad: Tensor,
) -> tuple[Tensor, Tensor | None]:
    back, rows = Arcs.unflatten(groups, looped).reverse, by_head(grad, 1)
    weight = None if weight is None else weight.contiguous()
    if not wanted[1]:
        return back.sum(kernels, rows, weight), None
    grad_weight = back.scalars(kernels, rows)
    return back.sum(kernels, rows, weight, y=by_head(x, 1), dots=grad_weight), grad_weight


# Each receiver's sum of its senders' rows of x, times weight[arcs + loops, 1] if given.
weighted_sum = differentiable_op("weighted_sum", "Tensor x, Tensor? weight", ARCS, _sum, _sum_backward)


def _totals(kernels: Kernels, rows: Groups, values: Tensor, loops: int) -> Tensor:
    out = kernels.empty((rows.size, 1), values.dtype)
    sum_scalars(kernels, rows, values, out, loops=loops)
    return out.view(-1)


def _scaling(kernels: Kernels, arcs: Arcs, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Each node's degree to the power -1/2, or 0 for degree 0, and its product over each arc's ends."""
    root = _totals(kernels, arcs.receivers, weight, arcs.loops).rsqrt_()
    root = root.nan_to_num_(nan=torch.nan, posinf=0.0)
    ends = [root.index_select(0, side.key[: arcs.count]) for side in (arcs.senders, arcs.receivers)]
    return root, ends[0].mul_(ends[1]).unsqueeze(1)


def _normalise(kernels: Kernels, weight: Tensor, groups: list[Tensor], looped: bool) -> list[Tensor]:
    return [weight.contiguous() * _scaling(kernels, Arcs.unflatten(groups, looped), weight.contiguous())[1]]


def _normalise_backward(
    kernels: Kernels,
    weight: Tensor,
    groups: list[Tensor],
    looped: bool,
    wanted: list[bool],
    kept: list[Tensor],
    grad: Tensor,
) -> list[Tensor]:
    arcs, weight = Arcs.unflatten(groups, looped), weight.contiguous()
    root, factor = _scaling(kernels, arcs, weight)
    direct = grad.contiguous() * factor
    # A node's root is a factor of every arc that touches it, and d log(root) / d degree = -root² / 2.
    through = direct * weight
    touching = _totals(kernels, arcs.senders, through, arcs.loops) + _totals(
        kernels, arcs.receivers, through, arcs.loops
    )
    grad_degree = touching * root.square() * -0.5
    return [direct + grad_degree.index_select(0, arcs.receivers.key[: arcs.count]).unsqueeze(1)]


# weight[arcs + loops, 1] over the square roots of the weighted in-degrees of the arc's two ends.
gcn_weights = differentiable_op("gcn_weights", "Tensor weight", ARCS, _normalise, _normalise_backward)
