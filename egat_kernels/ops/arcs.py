"""Arcs seen from both ends, and the walks over them that the PyG-style layers' ops share.

Those ops take features as ``[rows, H·C]`` matrices, and weights as ``[arcs + loops, H]`` in the edges' own order.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..backends.base import Kernels, accumulation_dtype
from ..backends.primitives import Gather, Groups
from ..planning import facts
from .steps import dense_rows


def by_head(features: Tensor, heads: int) -> Tensor:
    """``[rows, H·C]`` as the kernels' ``[rows, H, C]``: a view of any matrix that an op has allocated."""
    return dense_rows(features.view(features.shape[0], heads, features.shape[1] // heads))


def singletons(count: int, device: torch.device) -> Groups:
    """Every arc in a group of its own."""
    ptr = torch.arange(count + 1, dtype=torch.int32, device=device)
    return Groups(ptr[:-1], ptr, ptr[:-1], facts(1))


class Arcs(NamedTuple):
    """Messages go from ``senders`` to ``receivers``. With ``looped``, nodes on both sides also have a virtual loop."""

    senders: Groups
    receivers: Groups
    looped: bool = False

    @property
    def edges(self) -> int:
        return self.receivers.arc.shape[0]

    @property
    def count(self) -> int:  # type: ignore[override]
        """The rows of a weight tensor."""
        return self.receivers.key.shape[0] if self.looped else self.edges

    @property
    def loops(self) -> int:
        return self.count - self.edges

    @property
    def reverse(self) -> "Arcs":
        return Arcs(self.receivers, self.senders, self.looped)

    @property
    def replaces_loops(self) -> bool:
        """Whether there may be real loops beside the virtual ones. A compiler cannot look."""
        return self.looped and (torch.compiler.is_compiling() or self.receivers.has_loops)

    def is_loop(self) -> Tensor:
        """Which edges are real loops."""
        return self.senders.key[: self.edges] == self.receivers.key[: self.edges]

    def flatten(self) -> tuple[list[Tensor], bool]:
        """The arguments that :data:`ARCS` declares."""
        return [*self.senders, *self.receivers], self.looped

    @staticmethod
    def unflatten(tensors: Sequence[Tensor], looped: bool) -> "Arcs":
        return Arcs(Groups(*tensors[:4]), Groups(*tensors[4:8]), looped)

    def scalars(self, kernels: Kernels, features: Tensor) -> Tensor:
        """Room for a number per arc and head of ``[rows, H, C]`` features."""
        return kernels.empty((self.count, features.shape[1]), accumulation_dtype(features.dtype))

    def gather(self, kernels: Kernels, x: Tensor, **operands: object) -> None:
        """A :class:`Gather` of the senders' ``x`` for every receiver."""
        kernels.run(Gather(rows=self.receivers, index=self.senders.key, loops=self.loops, x=x, **operands))  # type: ignore[arg-type]

    def sum(self, kernels: Kernels, x: Tensor, weight: Tensor | None, **operands: object) -> Tensor:
        """A new ``[receivers, H·C]`` matrix of the weighted sums of ``x``."""
        _, heads, width = x.shape
        out = kernels.empty((self.receivers.size, heads * width), x.dtype)
        self.gather(kernels, x, weight=weight, out=out.view(-1, heads, width), **operands)
        return out


ARCS = "Tensor[] arcs, bool looped"
