"""Additive attention's scores, ``att[k, h] · features[row, h]``, and the two ways in which an op gets them.

Either the pass computes them from ``att``, or they are *folded* into the projection that made the features. They are
then the matrix's last columns, and get their gradient there. That saves a GPU four passes over the features.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

from ..backends.interface import Backend, means_cpu
from ..backends.passes import Projection, ProjectionGrad, dense_rows
from ..reference.aggregate import by_head, score
from .modules import is_plain_linear
from .products import autocast_dtype

# In channels of nodes and edges together. Below this, the launches that fold the weights cost more than they save.
MIN_FOLDED = 1 << 22


def _num_columns(count: int, heads: int) -> int:
    """Folded scores are padded, so that the features' rows stay aligned to 16 bytes."""
    return -(-count * heads // 4) * 4


def folds_on(backend: str, device: torch.device) -> bool:
    """On a CPU the wider product costs more than the scores. A compiled program must serve every size in one way."""
    return not (backend == "pyg" or means_cpu(backend, device) or torch.compiler.is_compiling())


def can_fold(module: Any, x: Tensor, width: int, channels: int) -> bool:
    """Whether :func:`fold` pays, and starts with ``module(x)``. In half precision it would round the scores."""
    if channels < MIN_FOLDED or not is_plain_linear(module) or type(x) is not Tensor or x.layout != torch.strided:
        return False
    is_float32 = x.dtype == module.weight.dtype == torch.float32 and autocast_dtype(x) is None
    return is_float32 and module.weight.shape == (width, x.shape[1])


def fold(module: Any, x: Tensor, att: Tensor) -> Tensor:
    """``module(x)``, followed by its scores for ``att``, which is ``[K, H, C]``."""
    (count, heads, width), weight = att.shape, module.weight
    rows = torch.einsum("khc,hcd->khd", att, weight.unflatten(0, (heads, width))).flatten(0, 1)
    if padding := _num_columns(count, heads) - count * heads:
        rows = pad(rows, (0, 0, 0, padding))
    return linear(x, torch.cat([weight, rows]))


def _unfold(matrix: Tensor, count: int, heads: int) -> tuple[Tensor, Tensor]:
    width = matrix.shape[1] - _num_columns(count, heads)
    return matrix[:, :width], matrix[:, width : width + count * heads].unflatten(1, (count, heads)).transpose(0, 1)


def reference_scores(matrix: Tensor, att: Tensor | None, count: int, heads: int) -> tuple[Tensor, list[Tensor]]:
    """The ``[rows, H, C]`` features and their ``count`` scores, ``[rows, H]`` each, in plain PyTorch."""
    if att is None:
        features, scores = _unfold(matrix, count, heads)
        return by_head(features, heads), list(scores.unbind())
    features = by_head(matrix, heads)
    return features, [score(features, att[k]) for k in range(count)]


class Scored(NamedTuple):
    """An op's input, or that input's gradient, as a pass takes it."""

    matrix: Tensor
    features: Tensor  # [rows, H·C]
    scores: Tensor  # [K, rows, H]
    att: Tensor | None  # [K, H, C]; None if the scores are folded

    def projections(self) -> tuple[Projection, ...]:
        return () if self.att is None else (Projection(self.features, self.att, self.scores),)

    def saved(self) -> list[Tensor]:
        return [] if self.att is None else [self.scores]

    def empty_grad(self, backend: Backend) -> "Scored":
        matrix = backend.empty(self.matrix.shape, self.matrix.dtype)
        if self.att is not None:
            scores, att = (
                backend.empty(self.scores.shape, self.att.dtype),
                backend.empty(self.att.shape, self.att.dtype),
            )
            return Scored(matrix, matrix, scores, att)
        count, _, heads = self.scores.shape
        if padding := _num_columns(count, heads) - count * heads:
            matrix[:, -padding:] = 0
        return Scored(matrix, *_unfold(matrix, count, heads), None)

    def projection_grads(self, grad: "Scored", has_grad: bool) -> tuple[ProjectionGrad, ...]:
        """The way from the scores' gradient to the rest. Unless ``has_grad``, no pass writes the features' gradient."""
        if self.att is not None and grad.att is not None:
            return (ProjectionGrad(self.features, self.att, grad.scores, grad.features, grad.att, has_grad),)
        if not has_grad:
            grad.features.zero_()
        return ()


def scored(backend: Backend, matrix: Tensor, att: Tensor | None, count: int, heads: int, saved: list[Tensor]) -> Scored:
    """Finds ``count`` scores per head: in the matrix if there is no ``att``, else next in ``saved``, else new room."""
    matrix = dense_rows(matrix)
    if att is None:
        return Scored(matrix, *_unfold(matrix, count, heads), None)
    scores = saved.pop(0) if saved else backend.empty((count, matrix.shape[0], heads), att.dtype)
    return Scored(matrix, matrix, scores, att.contiguous())
