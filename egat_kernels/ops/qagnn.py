"""``torch.ops.egat.qagnn``: dot-product attention with a table row per kind of arc, normalised over each sender.

``nodes`` is ``[N, 3·H·C]``: queries, keys, values. ``table`` is ``[kinds, 2·H·C]``: what an arc adds to its receiver's
key and to its sender's value. ``kinds`` groups the arcs and the virtual loops by their row of the table.
"""

from torch import Tensor

from ..backends.base import Kernels
from ..backends.primitives import Gather, Groups
from .arcs import ARCS, Arcs, by_head
from .neighbours import Neighbours, logits_over
from .rule import differentiable_op


def _parts(matrix: Tensor, parts: int, heads: int) -> tuple[Tensor, ...]:
    return by_head(matrix, parts * heads).split(heads, dim=1)


def _from_table(kernels: Kernels, arcs: Arcs, kinds: list[Tensor], rows: Tensor, **operands: object) -> None:
    """Adds the table's share to a gather over ``arcs``."""
    Arcs(Groups(*kinds), arcs.receivers, arcs.looped).gather(kernels, rows, accumulate=True, **operands)


def _forward(
    kernels: Kernels,
    nodes: Tensor,
    table: Tensor,
    scale: Tensor | None,
    groups: list[Tensor],
    looped: bool,
    kinds: list[Tensor],
    heads: int,
) -> list[Tensor]:
    arcs = Arcs.unflatten(groups, looped)
    (query, key, value), (arc_key, arc_value) = _parts(nodes, 3, heads), _parts(table, 2, heads)
    step, score = Neighbours(kernels, arcs, value, scale), arcs.scalars(kernels, value)
    arcs.reverse.gather(kernels, key, y=query, dots=score)
    _from_table(kernels, arcs.reverse, kinds, arc_key, y=query, dots=score)
    out, weight = step.attend(logits_over(arcs.reverse, score, replace_loops=False))
    _from_table(kernels, arcs, kinds, arc_value, weight=step.scaled(weight), out=by_head(out, heads))
    return [out, weight]


def _backward(
    kernels: Kernels,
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
    (query, key, value), (arc_key, arc_value) = _parts(nodes, 3, heads), _parts(table, 2, heads)
    grad_nodes, grad_table = kernels.empty(nodes.shape, nodes.dtype), kernels.empty(table.shape, table.dtype)
    grad_query, grad_key, grad_value = _parts(grad_nodes, 3, heads)
    grad_arc_key, grad_arc_value = _parts(grad_table, 2, heads)

    step = Neighbours(kernels, arcs, value, scale)
    scaled, dots, arc_dots = step.scaled(weight), arcs.scalars(kernels, value), arcs.scalars(kernels, value)
    arcs.reverse.gather(kernels, grad, weight=scaled, out=grad_value, y=value, dots=dots)
    kernels.run(
        Gather(
            rows=by_kind,
            x=grad,
            index=arcs.receivers.key,
            weight=scaled,
            out=grad_arc_value,
            y=arc_value,
            dots=arc_dots,
        )
    )
    dots += arc_dots
    grad_score = step.softmax_backward(logits_over(arcs.reverse, None, replace_loops=False), weight, dots, grad_weight)

    arcs.reverse.gather(kernels, key, weight=grad_score, out=grad_query)
    _from_table(kernels, arcs.reverse, kinds, arc_key, weight=grad_score, out=grad_query)
    arcs.gather(kernels, query, weight=grad_score, out=grad_key)
    kernels.run(Gather(rows=by_kind, x=query, index=arcs.senders.key, weight=grad_score, out=grad_arc_key))
    return grad_nodes, grad_table, dots * weight if wanted[2] else None


qagnn = differentiable_op(
    "qagnn",
    "Tensor nodes, Tensor table, Tensor? scale",
    f"{ARCS}, Tensor[] kinds, int heads",
    _forward,
    _backward,
    weights=True,
)
