"""``torch.ops.egat.plan_pairs``: groups the arcs by the (relation, receiver) *pairs* that occur.

The number of pairs depends on the data, so the plan is padded to the number of arcs: that is what lets it compile.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from .. import planning
from ..backends import cpu_kernels
from ..backends.base import DryRun, Kernels
from ..backends.cpu_only import GroupPairs
from ..backends.primitives import Groups
from ..registry import define


class Pairs(NamedTuple):
    """Pairs are numbered by relation, then by receiver."""

    arcs: Groups  # the arcs, by pair
    receivers: Groups  # the pairs, by receiver
    offsets: Tensor  # on the host: relation r has the pairs from offsets[r] up to offsets[r + 1]

    def flatten(self) -> list[Tensor]:
        return [*self.arcs, *self.receivers, self.offsets]

    @staticmethod
    def unflatten(tensors: Sequence[Tensor]) -> "Pairs":
        return Pairs(Groups(*tensors[:4]), Groups(*tensors[4:8]), tensors[8])

    def trimmed(self) -> "Pairs":
        """Without the padding."""
        arcs, receivers, count = self.arcs, self.receivers, self.offsets.tolist()[-1]
        return Pairs(
            Groups(arcs.key, arcs.ptr[: count + 1], arcs.arc, arcs.facts),
            Groups(receivers.key[:count], receivers.ptr, receivers.arc[:count], receivers.facts),
            self.offsets,
        )

    def counts(self) -> list[int]:
        """The number of pairs of each relation."""
        return [end - begin for begin, end in pairwise(self.offsets.tolist())]


def _new_pairs(kernels: Kernels, by_node: Groups, by_type: Groups) -> Pairs:
    arcs = by_node.arc.shape[0]
    groups = [planning.new_groups(kernels, arcs, size, arcs) for size in (arcs, by_node.size)]
    return Pairs(groups[0], groups[1], by_node.facts.new_empty(by_type.ptr.shape))


def _with_torch(by_node: Groups, by_type: Groups) -> Pairs:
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
    rows = Groups(*planning.group(node.index_select(0, first), by_node.size, "edge_index"))
    return Pairs(
        Groups(pair, ptr, order, planning.facts(int(ptr.diff().max()) if edges else 0)),
        Groups(pad(rows.key, (0, spare)), rows.ptr, pad(rows.arc, (0, spare)), rows.facts),
        torch.searchsorted(first, by_type.ptr, out_int32=True).cpu(),
    )


def _plan(receivers: list[Tensor], relations: list[Tensor]) -> list[Tensor]:
    by_node, by_type = Groups(*receivers), Groups(*relations)
    if not (kernels := cpu_kernels(by_node.ptr.device)):
        return _with_torch(by_node, by_type).flatten()
    by_pair, by_receiver, offsets = pairs = _new_pairs(kernels, by_node, by_type)
    kernels.run(
        GroupPairs(receivers=by_node, relations=by_type, by_pair=by_pair, by_receiver=by_receiver, offsets=offsets)
    )
    return pairs.flatten()


def _fake_plan(receivers: list[Tensor], relations: list[Tensor]) -> list[Tensor]:
    return _new_pairs(DryRun(receivers[0].device), Groups(*receivers), Groups(*relations)).flatten()


_op = define("plan_pairs(Tensor[] receivers, Tensor[] relations) -> Tensor[]", _plan, _fake_plan)


def plan_pairs(receivers: Groups, relations: Groups) -> Pairs:
    """The padded plan. Like all planning, it waits for the device."""
    return Pairs.unflatten(_op(list(receivers), list(relations)))
