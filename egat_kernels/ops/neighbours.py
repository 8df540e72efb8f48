"""What every attention over neighbours does once it has its logits: softmax, scale, sum, and the way back."""

from typing import NamedTuple

from torch import Tensor

from ..backends.base import Kernels
from ..backends.primitives import Logits, LoopFill, LoopRule, Softmax, SoftmaxBackward
from .arcs import Arcs, by_head


def logits_over(arcs: Arcs, arc_score: Tensor | None, replace_loops: bool = True) -> Logits:
    """Logits to be normalised over each receiver's arcs. ``arc_score`` has rows for the virtual loops too."""
    return Logits(
        rows=arcs.receivers,
        neighbour=arcs.senders.key,
        arc_score=arc_score,
        loops=arcs.loops,
        rule=LoopRule.REPLACE if arcs.looped and replace_loops else LoopRule.ADD,
        fill=LoopFill.ZEROS if arc_score is None else LoopFill.GIVEN,
    )


class Neighbours(NamedTuple):
    """``scale[arcs + loops, H]`` multiplies the weights after the softmax: it carries dropout and edge masks."""

    kernels: Kernels
    arcs: Arcs
    values: Tensor  # [senders, H, C]
    scale: Tensor | None

    def softmax(self, logits: Logits) -> Tensor:
        weight = self.arcs.scalars(self.kernels, self.values)
        self.kernels.run(Softmax(logits=logits, weight=weight))
        return weight

    def scaled(self, weight: Tensor) -> Tensor:
        return weight if self.scale is None else (weight * self.scale).contiguous()

    def attend(self, logits: Logits) -> list[Tensor]:
        """The weighted sums, and the weights before scaling."""
        weight = self.softmax(logits)
        return [self.arcs.sum(self.kernels, self.values, self.scaled(weight)), weight]

    def sum_backward(self, weight: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients of the values and of the scaled weights, from one walk by sender."""
        dots, rows = self.arcs.scalars(self.kernels, self.values), by_head(grad, self.values.shape[1])
        return self.arcs.reverse.sum(self.kernels, rows, self.scaled(weight), y=self.values, dots=dots), dots

    def softmax_backward(
        self, logits: Logits, weight: Tensor, dots: Tensor, grad_weight: Tensor | None, grad_row: Tensor | None = None
    ) -> Tensor:
        """The logits' gradient, from ``dots``, that of the scaled weights, and that of the weights as an output."""
        total = self.scaled(dots) if grad_weight is None else (self.scaled(dots) + grad_weight).contiguous()
        grad_logit = self.arcs.scalars(self.kernels, self.values)
        self.kernels.run(
            SoftmaxBackward(
                logits=logits, weight=weight, grad_weight=total, grad_logit=grad_logit, grad_row_score=grad_row
            )
        )
        return grad_logit
