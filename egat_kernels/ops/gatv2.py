"""``torch.ops.egat.gatv2``: attention with the logit ``att·f(u)``, where ``u = x[sender] + y[receiver] + z[arc]``.

``u`` is never stored. With ``G`` the sum of ``grad_logit · f'(u)`` over the arcs that use a row of ``x``, ``y`` or
``z``, that row's gradient is ``att · G``; and since ``f(u) = f'(u) · u``, that of ``att`` is the sum of ``row · G``.
"""

import functools

from torch import Tensor

from ..backends.base import Kernels
from .arcs import ARCS, Arcs, by_head, singletons
from .neighbours import Neighbours, logits_over
from .rule import differentiable_op

# Elements in a slab. On the CPU it should stay in cache; on a GPU launches should be few.
CPU_SLAB, GPU_SLAB = 1 << 17, 1 << 23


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


def _new_slab(kernels: Kernels, inputs: list[Tensor], att: Tensor) -> Tensor:
    """Zeros whose columns will sum to the gradient of ``att``."""
    elements = CPU_SLAB if att.is_cpu else GPU_SLAB
    height = 1 if kernels.dry else min(elements // att.numel(), max(map(len, inputs))) + 1
    return kernels.zeros((height, att.numel()), att.dtype)


def _add_products(kernels: Kernels, slab: Tensor, sums: Tensor, rows: Tensor) -> None:
    """Adds ``sums * rows`` into ``slab``, part by part, so that the product is never held whole."""
    if not kernels.dry:
        for left, right in zip(sums.split(len(slab)), rows.flatten(1).split(len(slab)), strict=True):
            slab[: len(left)].addcmul_(left, right)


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
    sums = gated(arcs.reverse, kernels, y, y=x, z=z)
    slab = _new_slab(kernels, [rows for rows in (x, y, z) if rows is not None], att)
    _add_products(kernels, slab, sums, x)
    grad_x.addcmul_(sums, vector)
    del sums
    grad_y = gated(arcs, kernels, x, y=y, z=z)
    _add_products(kernels, slab, grad_y, y)
    grad_y *= vector
    if z is not None:
        each = Arcs(arcs.senders, singletons(arcs.count, x.device))
        grad_z = gated(each, kernels, x, y=z, z=y, z_index=arcs.receivers.key)
        _add_products(kernels, slab, grad_z, z)
        grad_z *= vector
    return grad_x, grad_y, grad_z, slab.sum(0).view(att.shape), dots * weight if wanted[4] else None


gatv2 = differentiable_op(
    "gatv2",
    "Tensor x, Tensor y, Tensor? z, Tensor att, Tensor? scale",
    f"{ARCS}, float slope",
    _forward,
    _backward,
    weights=True,
)
