"""``torch.ops.egat.gatv2``: attention with the logit ``att·f(u)``, where ``u = x[sender] + y[receiver] + z[arc]``.

``u`` is never stored. With ``G`` the sum of ``grad_logit · f'(u)`` over the arcs that use a row of ``x``, ``y`` or
``z``, that row's gradient is ``att · G``; and since ``f(u) = f'(u) · u``, that of ``att`` is the sum of ``row · G``.
"""

import functools

import torch
from torch import Tensor

from ..backends.base import Kernels
from .arcs import ARCS, Arcs, by_head, singletons
from .neighbours import Neighbours, logits_over
from .rule import differentiable_op


def _forward(
    kernels: Kernels,
    x: Tensor,
    y: Tensor,
    z: Tensor | None,
    att: Tensor,
    scale: Tensor | None,
    groups: list[Tensor],
    looped: bool,
    slope: float,
) -> list[Tensor]:
    arcs, heads = Arcs.unflatten(groups, looped), att.shape[1]
    x, y, z = by_head(x, heads), by_head(y, heads), None if z is None else by_head(z, heads)
    score = arcs.scalars(kernels, x)
    arcs.gather(kernels, x, y=y, z=z, att=att.contiguous(), dots=score, gated=True, slope=slope)
    return Neighbours(kernels, arcs, x, scale).attend(logits_over(arcs, score))


def _backward(
    kernels: Kernels,
    x: Tensor,
    y: Tensor,
    z: Tensor | None,
    att: Tensor,
    scale: Tensor | None,
    groups: list[Tensor],
    looped: bool,
    slope: float,
    wanted: list[bool],
    kept: list[Tensor],
    grad: Tensor,
    grad_weight: Tensor | None,
) -> tuple[Tensor | None, ...]:
    arcs, heads, (weight,) = Arcs.unflatten(groups, looped), att.shape[1], kept
    x, y, z = by_head(x, heads), by_head(y, heads), None if z is None else by_head(z, heads)
    step = Neighbours(kernels, arcs, x, scale)
    grad_x, dots = step.sum_backward(weight, grad)
    grad_logit = step.softmax_backward(logits_over(arcs, None), weight, dots, grad_weight)

    gated = functools.partial(Arcs.sum, weight=grad_logit, gated=True, slope=slope)
    vector, grad_z = att.reshape(-1), None
    by_sender, grad_y = gated(arcs.reverse, kernels, y, y=x, z=z), gated(arcs, kernels, x, y=y, z=z)
    grad_x.addcmul_(by_sender, vector)
    grad_att = by_sender.mul_(x.flatten(1)).sum(0, dtype=att.dtype)
    spare = by_sender[: y.shape[0]] if not kernels.dry and x.shape[0] >= y.shape[0] else None
    grad_att += torch.mul(grad_y, y.flatten(1), out=spare).sum(0, dtype=att.dtype)
    grad_y *= vector
    if z is not None:
        each = Arcs(arcs.senders, singletons(arcs.count, x.device))
        grad_z = gated(each, kernels, x, y=z, z=y, z_index=arcs.receivers.key)
        grad_att += (grad_z * z.flatten(1)).sum(0, dtype=att.dtype)
        grad_z *= vector
    return grad_x, grad_y, grad_z, grad_att.view(att.shape), dots * weight if wanted[4] else None


gatv2 = differentiable_op(
    "gatv2",
    "Tensor x, Tensor y, Tensor? z, Tensor att, Tensor? scale",
    f"{ARCS}, float slope",
    _forward,
    _backward,
    weights=True,
)
