"""``torch.ops.egat.qagnn``: dot-product attention with a table row per kind of arc, normalised over each sender.

``queries`` is ``[N, H·C]`` and ``nodes`` ``[N, 2·H·C]``: keys, then values. ``table`` is ``[kinds, 2·H·C]``: what an
arc adds to its receiver's key and to its sender's value. ``kinds`` groups the arcs and virtual loops by table row.
"""

from torch import Tensor

from ..backends.base import Kernels
from ..backends.primitives import Groups
from .arcs import ARCS, Arcs, by_head
from .neighbours import Neighbours, logits_over
from .rule import differentiable_op


def _halves(matrix: Tensor, heads: int) -> tuple[Tensor, ...]:
    return by_head(matrix, 2 * heads).chunk(2, dim=1)


def _from_table(kernels: Kernels, arcs: Arcs, kinds: list[Tensor], rows: Tensor, **operands: object) -> None:
    """Adds the table's share to a gather over ``arcs``."""
    Arcs(Groups(*kinds), arcs.receivers, arcs.looped).gather(kernels, rows, accumulate=True, **operands)


def _forward(
    kernels: Kernels,
    queries: Tensor,
    nodes: Tensor,
    table: Tensor,
    scale: Tensor | None,
    groups: list[Tensor],
    looped: bool,
    kinds: list[Tensor],
    heads: int,
) -> list[Tensor]:
    arcs = Arcs.unflatten(groups, looped)
    query, (key, value), (arc_key, arc_value) = by_head(queries, heads), _halves(nodes, heads), _halves(table, heads)
    step, score = Neighbours(kernels, arcs, value, scale), arcs.scalars(kernels, value)
    arcs.reverse.gather(kernels, key, y=query, dots=score)
    _from_table(kernels, arcs.reverse, kinds, arc_key, y=query, dots=score)
    out, weight = step.attend(logits_over(arcs.reverse, score, replace_loops=False))
    _from_table(kernels, arcs, kinds, arc_value, weight=step.scaled(weight), out=by_head(out, heads))
    return [out, weight]


def _backward(
    kernels: Kernels,
    queries: Tensor,
    nodes: Tensor,
    table: Tensor,
    scale: Tensor | None,
    groups: list[Tensor],
    looped: bool,
    kinds: list[Tensor],
    heads: int,
    wanted: list[bool],
    kept: list[Tensor],
    grad: Tensor,
    grad_weight: Tensor | None,
) -> tuple[Tensor | None, ...]:
    arcs, by_kind, (weight,), grad = Arcs.unflatten(groups, looped), Groups(*kinds), kept, by_head(grad, heads)
    query, (key, value), (arc_key, arc_value) = by_head(queries, heads), _halves(nodes, heads), _halves(table, heads)
    grad_nodes, grad_table = kernels.empty(nodes.shape, nodes.dtype), kernels.empty(table.shape, table.dtype)
    (grad_key, grad_value), (grad_arc_key, grad_arc_value) = _halves(grad_nodes, heads), _halves(grad_table, heads)

    step = Neighbours(kernels, arcs, value, scale)
    scaled, dots, arc_dots = step.scaled(weight), arcs.scalars(kernels, value), arcs.scalars(kernels, value)
    arcs.reverse.gather(kernels, grad, weight=scaled, out=grad_value, y=value, dots=dots)
    Arcs(arcs.receivers, by_kind).gather(kernels, grad, weight=scaled, out=grad_arc_value, y=arc_value, dots=arc_dots)
    dots += arc_dots
    grad_score = step.softmax_backward(logits_over(arcs.reverse, None, replace_loops=False), weight, dots, grad_weight)

    grad_queries = arcs.reverse.sum(kernels, key, grad_score)
    _from_table(kernels, arcs.reverse, kinds, arc_key, weight=grad_score, out=by_head(grad_queries, heads))
    arcs.gather(kernels, query, weight=grad_score, out=grad_key)
    Arcs(arcs.senders, by_kind).gather(kernels, query, weight=grad_score, out=grad_arc_key)
    return grad_queries, grad_nodes, grad_table, dots * weight if wanted[3] else None


qagnn = differentiable_op(
    "qagnn",
    "Tensor queries, Tensor nodes, Tensor table, Tensor? scale",
    f"{ARCS}, Tensor[] kinds, int heads",
    _forward,
    _backward,
    weights=True,
)
