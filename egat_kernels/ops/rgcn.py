"""``torch.ops.egat.rgcn``: each receiver's sum of ``weight[arc] · x[sender] @ matrices[relation]``.

Rows are summed per (relation, receiver) *pair* that occurs, multiplied relation by relation, and summed per receiver.
The number of pairs depends on the data, so the plan is padded to the number of arcs and no op's output has a row per
pair: that is what lets it compile.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from .. import planning
from ..backends.base import Kernels
from ..backends.primitives import Gather, Groups
from ..registry import define
from .arcs import Arcs, by_head
from .rule import differentiable_op


class Pairs(NamedTuple):
    """The padded plan. Pairs are numbered by relation, then by receiver."""

    arcs: Groups  # the arcs, by pair
    receivers: Groups  # the pairs, by receiver
    offsets: Tensor  # on the host: relation r has the pairs from offsets[r] up to offsets[r + 1]

    @staticmethod
    def trimmed(tensors: list[Tensor]) -> "Pairs":
        arcs, receivers, count = Groups(*tensors[:4]), Groups(*tensors[4:8]), tensors[8].tolist()[-1]
        return Pairs(
            Groups(arcs.key, arcs.ptr[: count + 1], arcs.arc, arcs.facts),
            Groups(receivers.key[:count], receivers.ptr, receivers.arc[:count], receivers.facts),
            tensors[8],
        )

    def spans(self) -> Iterator[tuple[int, slice]]:
        """Each relation that occurs, with its pairs."""
        return ((r, slice(*ends)) for r, ends in enumerate(pairwise(self.offsets.tolist())) if ends[0] < ends[1])


def _plan(receivers: list[Tensor], relations: list[Tensor]) -> list[Tensor]:
    by_node, by_type = Groups(*receivers), Groups(*relations)
    edges = by_node.arc.shape[0]
    types = by_type.key.index_select(0, by_node.arc)
    order = by_node.arc.index_select(0, planning.group(types, by_type.size, "edge_type")[2])
    node, relation = by_node.key.index_select(0, order), by_type.key.index_select(0, order)
    is_first = torch.ones_like(order, dtype=torch.bool)
    torch.logical_or(node[1:] != node[:-1], relation[1:] != relation[:-1], out=is_first[1:])
    first = is_first.nonzero().view(-1).int()
    spare = edges - first.shape[0]

    pair = torch.empty_like(order).scatter_(0, order.long(), is_first.cumsum(0, dtype=torch.int32) - 1)
    ptr = pad(first, (0, spare + 1), value=edges)
    facts = torch.tensor([int(ptr.diff().max()) if edges else 0, 0], device="cpu")
    rows = Groups(*planning.group(node.index_select(0, first), by_node.size, "edge_index"))
    padded = [pad(rows.key, (0, spare)), rows.ptr, pad(rows.arc, (0, spare)), rows.facts]
    return [pair, ptr, order, facts, *padded, torch.searchsorted(first, by_type.ptr).cpu()]


def _fake_plan(receivers: list[Tensor], relations: list[Tensor]) -> list[Tensor]:
    _, ptr, arc, facts = receivers
    likes = (arc, arc.new_empty(arc.shape[0] + 1), arc, facts, arc, ptr, arc, facts)
    return [*map(torch.empty_like, likes), facts.new_empty(relations[1].shape)]


# The fields of Pairs, from the arcs grouped by receiver and by relation. Like all planning, it waits for the device.
plan_pairs = define("plan_pairs(Tensor[] receivers, Tensor[] relations) -> Tensor[]", _plan, _fake_plan)


def mean_weights(pairs: list[Tensor], dtype: torch.dtype) -> Tensor:
    """``[arcs, 1]``: one over the number of arcs in each arc's pair."""
    return pairs[1].diff().index_select(0, pairs[0]).to(dtype).reciprocal_().unsqueeze(1)


def _multiply(rows: Tensor, blocks: Tensor, out: Tensor) -> None:
    """``out = rows @ block_diag(*blocks)``."""
    if blocks.shape[0] == 1:
        torch.mm(rows, blocks[0], out=out)
    else:
        product = torch.bmm(by_head(rows, blocks.shape[0]).transpose(0, 1), blocks)
        by_head(out, blocks.shape[0]).copy_(product.transpose(0, 1))


def _forward(
    kernels: Kernels, x: Tensor, matrices: Tensor, weight: Tensor | None, senders: list[Tensor], plan: list[Tensor]
) -> list[Tensor]:
    width = matrices.shape[1] * matrices.shape[3]
    if kernels.dry:
        return [kernels.empty((plan[5].shape[0] - 1, width), x.dtype)]
    pairs, weight = Pairs.trimmed(plan), None if weight is None else weight.contiguous()
    sums = Arcs(Groups(*senders), pairs.arcs).sum(kernels, by_head(x, 1), weight)
    products = kernels.empty((sums.shape[0], width), x.dtype)
    for relation, span in pairs.spans():
        _multiply(sums[span], matrices[relation], products[span])
    out = kernels.empty((pairs.receivers.size, width), x.dtype)
    kernels.run(Gather(rows=pairs.receivers, x=by_head(products, 1), out=by_head(out, 1)))
    return [out]


def _backward(
    kernels: Kernels,
    x: Tensor,
    matrices: Tensor,
    weight: Tensor | None,
    senders: list[Tensor],
    plan: list[Tensor],
    wanted: list[bool],
    kept: list[Tensor],
    grad: Tensor,
) -> list[Tensor | None]:
    if kernels.dry:
        return [None if like is None else kernels.empty(like.shape, like.dtype) for like in (x, matrices, weight)]
    pairs, weight = Pairs.trimmed(plan), None if weight is None else weight.contiguous()
    arcs, rows, blocks = Arcs(Groups(*senders), pairs.arcs), by_head(x, 1), matrices.shape[1]
    sums, grad_matrices = arcs.sum(kernels, rows, weight), kernels.zeros(matrices.shape, matrices.dtype)
    grad = grad.contiguous()
    for relation, span in pairs.spans():
        grad_products = grad.index_select(0, pairs.receivers.key[span])
        inputs, outputs = by_head(sums[span], blocks).permute(1, 2, 0), by_head(grad_products, blocks).transpose(0, 1)
        torch.bmm(inputs, outputs, out=grad_matrices[relation])
        _multiply(grad_products, matrices[relation].mT, sums[span])  # from here on, the sums' gradient
    grad_weight = arcs.scalars(kernels, rows) if wanted[2] else None
    grad_x = arcs.reverse.sum(kernels, by_head(sums, 1), weight, y=rows if wanted[2] else None, dots=grad_weight)
    return [grad_x, grad_matrices, grad_weight]


# matrices is [relations, blocks, in / blocks, out / blocks], and weight [arcs, 1].
rgcn = differentiable_op(
    "rgcn", "Tensor x, Tensor matrices, Tensor? weight", "Tensor[] senders, Tensor[] pairs", _forward, _backward
)
