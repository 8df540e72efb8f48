"""What EGAT's two blocks have in common."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from ..backends.base import Kernels
from ..graph import Plan


class Gradients(NamedTuple):
    """Buffers that both blocks write into, so that each input has a single gradient tensor."""

    x: Tensor
    edges: Tensor
    node_scores: Tensor
    edge_scores: Tensor


@dataclass
class Block:
    kernels: Kernels
    plan: Plan
    x: Tensor  # [N, H, C]
    edges: Tensor  # [E or R, H, Ce]
    node_scores: Tensor  # [K, N, H]
    edge_scores: Tensor  # [K, E or R, H]
    slope: float
    mean_fill: bool

    def scalars(self, *shape: int) -> Tensor:
        return self.kernels.empty((*shape, self.x.shape[1]), self.node_scores.dtype)

    def per_arc(self, *leading: int, loops: int = 0) -> Tensor:
        """Kernels that walk nodes skip an undirected graph's dropped arcs, which must read as zero."""
        out = self.scalars(*leading, self.plan.arcs + loops)
        return out if self.plan.sides == 1 else out.zero_()
