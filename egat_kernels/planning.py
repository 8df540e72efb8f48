"""The ops that validate indices and group arcs. Their output sizes depend on input sizes alone, so they compile.

They are the only place where the host waits for the device: once per call, for the range check and the longest groups.
"""

import contextlib

import torch
from torch import Tensor

from .backends import kernels_for
from .backends.base import BackendUnavailable
from .backends.primitives import Group
from .registry import define

# Arcs, their twins in the line graph and virtual loops are all numbered in int32.
MAX_EDGES = 500_000_000
MAX_NODES = 1_000_000_000


def _sort_arcs(key: Tensor, size: int) -> tuple[Tensor, Tensor]:
    if key.device.type == "cpu":
        with contextlib.suppress(BackendUnavailable):
            call = Group(key=key, ptr=key.new_empty(size + 1), arc=torch.empty_like(key))
            kernels_for("cpu", key.device).run(call)
            return call.ptr, call.arc
    ordered, arc = key.sort(stable=True)
    groups = torch.arange(size + 1, dtype=torch.int32, device=key.device)
    return torch.searchsorted(ordered, groups, out_int32=True), arc.int()


class _RangeCheck:
    """Checks that each row of an index tensor lies in ``[0, size)``, in the same wait as other figures are read."""

    def __init__(self, name: str, index: Tensor, sizes: list[int], unit: str) -> None:
        self.name, self.sizes, self.unit = name, sizes, unit
        self.bounds = [bound for row in index for bound in row.aminmax()] if index.numel() else []
        if index.device.type == "cpu":  # the counting sort must never see a bad key; a device's sort can
            self.finish([])
            self.bounds = []

    def finish(self, figures: list[Tensor]) -> list[int]:
        wanted = self.bounds + figures
        values = torch.stack(wanted).tolist() if wanted else []
        for position, value in enumerate(values[: len(self.bounds)]):
            size = self.sizes[position // 2]
            if not 0 <= value < size:
                raise IndexError(f"{self.name} holds {value}, which is outside [0, {size}) for {size} {self.unit}")
        return values[len(self.bounds) :]


def _longest(ptr: Tensor) -> Tensor:
    return ptr.diff().max() if ptr.numel() > 1 else ptr[0]


def _facts(longest: int, has_loops: int = 0) -> Tensor:
    return torch.tensor([longest, has_loops], device="cpu")


def _plan(edge_index: Tensor, num_src: int, num_dst: int, undirected: bool) -> list[Tensor]:
    check = _RangeCheck("edge_index", edge_index, [num_src, num_dst], "nodes")
    edges, sides = edge_index.shape[1], 1 + undirected
    ends = edge_index.int().unbind()
    is_loop = ends[0] == ends[1]
    loops = torch.arange(min(num_src, num_dst), dtype=torch.int32, device=edge_index.device)

    nodes = []
    for end, size in enumerate((num_src, num_dst)):
        key = torch.cat([ends[end], ends[1 - end], loops] if undirected else [ends[end], loops])
        kept = torch.cat([ends[end], ends[1 - end].masked_fill(is_loop, size)]) if undirected else key[:edges]
        nodes.append([key, *_sort_arcs(kept, size)])
    *longest, has_loops = check.finish([_longest(nodes[0][1]), _longest(nodes[1][1]), is_loop.any().int()])

    ptr = torch.arange(0, sides * edges + 1, sides, dtype=torch.int32, device=edge_index.device)
    arcs = torch.arange(sides * edges, dtype=torch.int32, device=edge_index.device)
    by_edge = (
        [arcs[:edges].repeat(2), ptr, arcs.view(2, edges).t().flatten()] if undirected else [arcs, ptr, arcs.clone()]
    )
    return [*nodes[0], _facts(longest[0], has_loops), *nodes[1], _facts(longest[1], has_loops), *by_edge, _facts(sides)]


def _group(key: Tensor, size: int, name: str) -> list[Tensor]:
    check = _RangeCheck(name, key[None], [size], "types")
    key = key.to(torch.int32, copy=True, memory_format=torch.contiguous_format)
    ptr, arc = _sort_arcs(key, size)
    return [key, ptr, arc, _facts(*check.finish([_longest(ptr)]))]


def _fake_groups(like: Tensor, keys: int, size: int, arcs: int) -> list[Tensor]:
    indices = [like.new_empty(length, dtype=torch.int32) for length in (keys, size + 1, arcs)]
    return [*indices, like.new_empty(2, dtype=torch.int64, device="cpu")]


def _fake_plan(edge_index: Tensor, num_src: int, num_dst: int, undirected: bool) -> list[Tensor]:
    edges = edge_index.shape[1]
    arcs = edges * (1 + undirected)
    keys = arcs + torch.sym_min(num_src, num_dst)
    return [
        *_fake_groups(edge_index, keys, num_src, arcs),
        *_fake_groups(edge_index, keys, num_dst, arcs),
        *_fake_groups(edge_index, arcs, edges, arcs),
    ]


# The fields of three Groups: by source, by destination and by edge.
plan = define("plan(Tensor edge_index, SymInt num_src, SymInt num_dst, bool undirected) -> Tensor[]", _plan, _fake_plan)
# The fields of one Groups, for a key per arc. `name` is the argument that an error blames.
group = define(
    "group(Tensor key, SymInt size, str name) -> Tensor[]",
    _group,
    lambda key, size, name: _fake_groups(key, key.shape[0], size, key.shape[0]),
)
