"""The ops that validate indices and group arcs. Their output sizes depend on input sizes alone, so they compile.

They are the only place where the host waits for the device: once per call, for the range check and the longest groups.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .backends import cpu_kernels
from .backends.base import DryRun, Kernels
from .backends.cpu_only import Group, GroupEdges
from .backends.primitives import Groups
from .registry import define

# Arcs, their twins in the line graph and virtual loops are all numbered in int32.
MAX_EDGES = 500_000_000
MAX_NODES = 1_000_000_000


def facts(longest: int, has_loops: int = 0) -> Tensor:
    return torch.tensor([longest, has_loops], dtype=torch.int32, device="cpu")


def new_groups(kernels: Kernels, keys: int, size: int, arcs: int) -> Groups:
    """Room for ``size`` groups of ``arcs`` arcs."""
    empty, kind = kernels.empty, torch.int32
    host = torch.empty(2, dtype=kind, device="cpu")
    return Groups(empty((keys,), kind), empty((size + 1,), kind), empty((arcs,), kind), host)


class _Keys(NamedTuple):
    """One grouping. An arc is a loop if ``index`` equals ``other``; loops from arc ``droppable`` on are dropped."""

    index: Tensor  # type: ignore[assignment]
    size: int
    droppable: int
    other: Tensor | None = None
    loops: int = 0


def _sort(keys: _Keys) -> tuple[list[Tensor], list[Tensor]]:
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


def _group_with_torch(groupings: list[_Keys], name: str, unit: str) -> list[Tensor]:
    """The fields of one Groups for each grouping. An index out of range is blamed on the argument ``name``."""
    results = [_sort(keys) for keys in groupings]
    figures = [figure for _, found in results for figure in found]
    values = torch.stack(figures).view(-1, 4).tolist() if figures else [[0, -1, 0, 0]] * len(groupings)
    fields = []
    for keys, (indices, _), (least, largest, longest, has_loops) in zip(groupings, results, values, strict=True):
        if least < 0 or largest >= keys.size:
            value = least if least < 0 else largest
            raise IndexError(f"{name} holds {value}, which is outside [0, {keys.size}) for {keys.size} {unit}")
        fields += [*indices, facts(longest, has_loops)]
    return fields


def _new_plan(kernels: Kernels, edges: int, num_src: int, num_dst: int, undirected: bool) -> list[Groups]:
    arcs = edges * (1 + undirected)
    keys = arcs + (torch.sym_min if kernels.dry else min)(num_src, num_dst)
    return [
        new_groups(kernels, length, size, arcs) for length, size in ((keys, num_src), (keys, num_dst), (arcs, edges))
    ]


def _plan(edge_index: Tensor, num_src: int, num_dst: int, undirected: bool) -> list[Tensor]:
    edges, device, edge_index = edge_index.shape[1], edge_index.device, edge_index.contiguous()
    if kernels := cpu_kernels(device):
        src, dst, edge = _new_plan(kernels, edges, num_src, num_dst, undirected)
        kernels.run(GroupEdges(edge_index=edge_index, src=src, dst=dst, edge=edge))
        if src.longest >= 0 and dst.longest >= 0:  # otherwise the code below finds the culprit
            return [*src, *dst, *edge]

    sides, loops = 1 + (undirected and edges > 0), min(num_src, num_dst)
    first, second = torch.cat([edge_index, edge_index.flip(0)], dim=1) if undirected else edge_index
    groupings = [_Keys(first, num_src, edges, second, loops), _Keys(second, num_dst, edges, first, loops)]
    by_node = _group_with_torch(groupings, "edge_index", "nodes")
    ptr = torch.arange(0, sides * edges + 1, sides, dtype=torch.int32, device=device)
    arcs = torch.arange(sides * edges, dtype=torch.int32, device=device)
    if sides == 2:
        return [*by_node, arcs[:edges].repeat(2), ptr, arcs.view(2, edges).t().flatten(), facts(sides)]
    return [*by_node, arcs, ptr, arcs.clone(), facts(sides)]


def _fake_plan(edge_index: Tensor, num_src: int, num_dst: int, undirected: bool) -> list[Tensor]:
    made = _new_plan(DryRun(edge_index.device), edge_index.shape[1], num_src, num_dst, undirected)
    return [field for groups in made for field in groups]


def _group(key: Tensor, size: int, name: str) -> list[Tensor]:
    arcs, key = key.shape[0], key.contiguous()
    if kernels := cpu_kernels(key.device):
        out = new_groups(kernels, arcs, size, arcs)
        kernels.run(Group(index=key, out=out))
        if out.longest >= 0:
            return list(out)
    return _group_with_torch([_Keys(key, size, arcs)], name, "types")


def _fake_group(key: Tensor, size: int, name: str) -> list[Tensor]:
    return list(new_groups(DryRun(key.device), key.shape[0], size, key.shape[0]))


# The fields of three Groups: by source, by destination and by edge.
plan = define("plan(Tensor edge_index, SymInt num_src, SymInt num_dst, bool undirected) -> Tensor[]", _plan, _fake_plan)
# The fields of one Groups, for a key per arc. `name` is the argument that an error blames.
group = define("group(Tensor key, SymInt size, str name) -> Tensor[]", _group, _fake_group)
