"""The ops that validate indices and group arcs. Their output sizes depend on input sizes alone, so they compile.

They are the only place where the host waits for the device: once per call, for the range check and the longest groups.
"""

import contextlib
from typing import NamedTuple

import torch
from torch import Tensor

from .backends import kernels_for
from .backends.base import BackendUnavailable, Kernels
from .backends.primitives import Group
from .registry import define

# Arcs, their twins in the line graph and virtual loops are all numbered in int32.
MAX_EDGES = 500_000_000
MAX_NODES = 1_000_000_000


class _Keys(NamedTuple):
    """One grouping to be made. The fields are those of :class:`Group`."""

    index: Tensor  # type: ignore[assignment]
    size: int
    droppable: int
    other: Tensor | None = None
    loops: int = 0


def _facts(longest: int, has_loops: int = 0) -> Tensor:
    return torch.tensor([longest, has_loops], device="cpu")


def _outputs(like: Tensor, keys: int, size: int, arcs: int) -> list[Tensor]:
    indices = [like.new_empty(length, dtype=torch.int32) for length in (keys, size + 1, arcs)]
    return [*indices, like.new_empty(2, dtype=torch.int64, device="cpu")]


def _group_natively(kernels: Kernels, keys: _Keys) -> list[Tensor]:
    arcs = keys.index.shape[0]
    key, ptr, arc, facts = fields = _outputs(keys.index, arcs + keys.loops, keys.size, arcs)
    kernels.run(
        Group(index=keys.index, other=keys.other, droppable=keys.droppable, key=key, ptr=ptr, arc=arc, facts=facts)
    )
    return fields


def _group_with_torch(keys: _Keys) -> tuple[list[Tensor], list[Tensor]]:
    """The index fields; and, still on the device, the least and the largest index, the longest group and has_loops."""
    index = keys.index
    numbers = torch.arange(keys.size + 1, dtype=torch.int32, device=index.device)
    key = torch.cat([index.int(), numbers[: keys.loops]])
    if not index.numel():
        return [key, torch.zeros_like(numbers), key.new_empty(0)], []
    kept, has_loops = key[: index.shape[0]], numbers[0]
    if keys.other is not None:
        is_loop = index == keys.other
        has_loops = is_loop.any()
        if keys.droppable < index.shape[0]:
            is_loop[: keys.droppable] = False
            kept = kept.masked_fill(is_loop, keys.size)
    ordered, arc = kept.sort(stable=True)  # an index out of range does no harm to a sort
    ptr = torch.searchsorted(ordered, numbers, out_int32=True)
    return [key, ptr, arc.int()], [*index.aminmax(), ptr.diff().max() if keys.size else numbers[0], has_loops]


def _group_all(groupings: list[_Keys], name: str, unit: str) -> list[Tensor]:
    """The fields of one Groups for each grouping. An index out of range is blamed on the argument ``name``."""
    if groupings[0].index.is_cpu:
        with contextlib.suppress(BackendUnavailable):
            kernels = kernels_for("cpu", groupings[0].index.device)
            groups = [_group_natively(kernels, keys) for keys in groupings]
            if all(fields[3].tolist()[0] >= 0 for fields in groups):  # otherwise the code below finds the culprit
                return [field for fields in groups for field in fields]

    results = [_group_with_torch(keys) for keys in groupings]
    figures = [figure for _, found in results for figure in found]
    values = torch.stack(figures).view(-1, 4).tolist() if figures else [[0, -1, 0, 0]] * len(groupings)
    fields = []
    for keys, (indices, _), (least, largest, longest, has_loops) in zip(groupings, results, values, strict=True):
        if least < 0 or largest >= keys.size:
            value = least if least < 0 else largest
            raise IndexError(f"{name} holds {value}, which is outside [0, {keys.size}) for {keys.size} {unit}")
        fields += [*indices, _facts(longest, has_loops)]
    return fields


def _plan(edge_index: Tensor, num_src: int, num_dst: int, undirected: bool) -> list[Tensor]:
    edges, sides, loops = edge_index.shape[1], 1 + undirected, min(num_src, num_dst)
    src, dst = (torch.cat([edge_index, edge_index.flip(0)], dim=1) if undirected else edge_index).contiguous().unbind()
    groupings = [_Keys(src, num_src, edges, dst, loops), _Keys(dst, num_dst, edges, src, loops)]
    by_node = _group_all(groupings, "edge_index", "nodes")

    ptr = torch.arange(0, sides * edges + 1, sides, dtype=torch.int32, device=edge_index.device)
    arcs = torch.arange(sides * edges, dtype=torch.int32, device=edge_index.device)
    if undirected:
        return [*by_node, arcs[:edges].repeat(2), ptr, arcs.view(2, edges).t().flatten(), _facts(sides)]
    return [*by_node, arcs, ptr, arcs.clone(), _facts(sides)]


def _fake_plan(edge_index: Tensor, num_src: int, num_dst: int, undirected: bool) -> list[Tensor]:
    edges = edge_index.shape[1]
    arcs = edges * (1 + undirected)
    keys = arcs + torch.sym_min(num_src, num_dst)
    return [
        *_outputs(edge_index, keys, num_src, arcs),
        *_outputs(edge_index, keys, num_dst, arcs),
        *_outputs(edge_index, arcs, edges, arcs),
    ]


# The fields of three Groups: by source, by destination and by edge.
plan = define("plan(Tensor edge_index, SymInt num_src, SymInt num_dst, bool undirected) -> Tensor[]", _plan, _fake_plan)
# The fields of one Groups, for a key per arc. `name` is the argument that an error blames.
group = define(
    "group(Tensor key, SymInt size, str name) -> Tensor[]",
    lambda key, size, name: _group_all([_Keys(key.contiguous(), size, key.shape[0])], name, "types"),
    lambda key, size, name: _outputs(key, key.shape[0], size, key.shape[0]),
)
