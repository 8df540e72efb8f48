"""``torch.ops.egat.gat``: attention with the logit ``f(att[0]·x[sender] + att[1]·y[receiver] + arc_score)``.

With two attention vectors and no ``y``, the receivers' features are ``x`` too. With one, receivers have no score.
"""

import torch
from torch import Tensor

from ..backends.base import Kernels
from ..backends.primitives import Logits
from .arcs import ARCS, Arcs, by_head
from .neighbours import Neighbours, logits_over
from .rule import differentiable_op
from .steps import head_dots, head_dots_backward, sum_scalars


def _logits(arcs: Arcs, scores: list[Tensor], arc_score: Tensor | None, slope: float) -> Logits:
    logits = logits_over(arcs, None if arc_score is None else arc_score.contiguous())
    logits.neighbour_score, logits.slope = scores[0][0], slope
    if len(scores) + scores[0].shape[0] > 2:
        logits.row_score = scores[-1][-1]
    return logits


def _scored(x: Tensor, y: Tensor | None, att: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Each feature matrix with its attention vectors."""
    heads, att = att.shape[1], att.contiguous()
    return [(by_head(x, heads), att)] if y is None else [(by_head(x, heads), att[:1]), (by_head(y, heads), att[1:])]


def _forward(
    kernels: Kernels,
    x: Tensor,
    y: Tensor | None,
    att: Tensor,
    arc_score: Tensor | None,
    scale: Tensor | None,
    groups: list[Tensor],
    looped: bool,
    slope: float,
) -> list[Tensor]:
    arcs, scored = Arcs.unflatten(groups, looped), _scored(x, y, att)
    scores = [head_dots(kernels, *pair) for pair in scored]
    return Neighbours(kernels, arcs, scored[0][0], scale).attend(_logits(arcs, scores, arc_score, slope)) + scores


def _backward(
    kernels: Kernels,
    x: Tensor,
    y: Tensor | None,
    att: Tensor,
    arc_score: Tensor | None,
    scale: Tensor | None,
    groups: list[Tensor],
    looped: bool,
    slope: float,
    wanted: list[bool],
    kept: list[Tensor],
    grad: Tensor,
    grad_weight: Tensor | None,
) -> tuple[Tensor | None, ...]:
    arcs, scored, (weight, *scores) = Arcs.unflatten(groups, looped), _scored(x, y, att), kept
    step, logits = Neighbours(kernels, arcs, scored[0][0], scale), _logits(arcs, scores, arc_score, slope)
    grad_x, dots = step.sum_backward(weight, grad)
    grad_scores = [kernels.empty(score.shape, score.dtype) for score in scores]
    grad_row = None if logits.row_score is None else grad_scores[-1][-1]
    grad_logit = step.softmax_backward(logits, weight, dots, grad_weight, grad_row)
    sum_scalars(kernels, arcs.senders, grad_logit, grad_scores[0][0], loops=arcs.loops)

    heads, grad_y = att.shape[1], None
    grad_att = head_dots_backward(kernels, *scored[0], grad_scores[0], by_head(grad_x, heads), True)
    if y is not None:
        grad_y = kernels.empty(y.shape, y.dtype)
        grad_att = torch.cat(
            [grad_att, head_dots_backward(kernels, *scored[1], grad_scores[1], by_head(grad_y, heads), False)]
        )
    return grad_x, grad_y, grad_att, grad_logit, dots * weight if wanted[4] else None


gat = differentiable_op(
    "gat",
    "Tensor x, Tensor? y, Tensor att, Tensor? arc_score, Tensor? scale",
    f"{ARCS}, float slope",
    _forward,
    _backward,
    weights=True,
)
