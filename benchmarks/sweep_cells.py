"""The sweep's cells: for every layer a base case and changes to one factor of it, then some held-out cells."""

import dataclasses
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from egat_kernels import graph_attention, line_attention

from . import graphs
from .egat_cases import egat
from .layer_cases import COSTS, layer
from .measure import Arguments, Workload

CPU = torch.device("cpu")
LAYERS = ("egat", *COSTS)
TRAINED_BY_THE_COMMAND = ("egat", "gat", "gatv2", "gcn", "rgcn", "qagnn")
TITLES = {
    "egat": "EGAT",
    "gat": "GAT",
    "gatv2": "GATv2",
    "transformer": "Transformer",
    "gcn": "GCN",
    "rgcn": "RGCN",
    "sage": "SAGE",
    "gin": "GIN",
    "gine": "GINE",
    "qagnn": "QA-GNN",
}
STACK_DEPTH = 3
POWER_LAWS = {10**power: f"power law, {10**power:,} edges" for power in (4, 2, 3, 5, 6, 7)}
GRAPHS: dict[str, Callable[[], graphs.Edges]] = {
    **{name: partial(graphs.power_law, edges) for edges, name in POWER_LAWS.items()},
    "32 molecules": partial(graphs.molecules, 32),
    "1,024 molecules": partial(graphs.molecules, 1024),
    "mesh, 100 × 100": partial(graphs.mesh, 100),
    "Cora": graphs.cora,
    "16 complete graphs of 32": partial(graphs.dense, 16, 32),
}
# No tuning has looked at these graphs or at the widths that go with them.
HELD_OUT_GRAPHS: dict[str, Callable[[], graphs.Edges]] = {
    "uniform, 30,000 edges": partial(graphs.uniform, 5000, 30_000),
    "small world, 48,000 edges": partial(graphs.small_world, 8000, 3),
    "tree of 3,000 nodes": partial(graphs.tree, 3000, 5),
    "8 point clouds of 256": partial(graphs.nearest_neighbours, 8, 256, 12),
    "4 other questions": partial(graphs.medqa, 4, skip=500),
}
HELD_OUT_HEADS = [(2, 40), (6, 12), (3, 48), (1, 96)]


@dataclasses.dataclass(frozen=True)
class Cell:
    layer: str
    graph: str = next(iter(GRAPHS))
    interface: str = "edge_index"
    heads: int = 4
    head_width: int = 16
    dtype: str = "float32"
    mode: str = "training"
    threads: int = 2

    @property
    def is_held_out(self) -> bool:
        return self.graph in HELD_OUT_GRAPHS

    @property
    def change(self) -> str:
        """How it differs from the base case."""
        if self.is_held_out:
            return f"held out: {self.graph}; {self.heads} × {self.head_width}"
        base, names = Cell(self.layer), [field.name for field in dataclasses.fields(self)]
        changed = [name for name in names if getattr(self, name) != getattr(base, name)]
        return f"{changed[0].replace('_', ' ')}: {getattr(self, changed[0])}" if changed else "base"

    def __str__(self) -> str:
        return f"{self.layer} {self.change}"

    def workload(self) -> Workload:
        options = {"heads": self.heads, "head_width": self.head_width, "planned": self.interface in ("Graph", "op")}
        arguments = ((GRAPHS | HELD_OUT_GRAPHS)[self.graph], CPU, getattr(torch, self.dtype))
        if self.layer == "egat":
            found = egat(*arguments, layers=STACK_DEPTH * (self.interface == "stack"), **options)
            return _wrapped(found, lambda build: Ops(build())) if self.interface == "op" else found
        found = layer(self.layer, *arguments, **options)
        return _wrapped(found, Stack) if self.interface == "stack" else found


class Stack(nn.Module):
    def __init__(self, build: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.convs = nn.ModuleList(build() for _ in range(STACK_DEPTH))

    def forward(self, x: Tensor, *rest: Any) -> Tensor:
        for conv in self.convs:
            x = conv(x, *rest).tanh()
        return x


class Ops(nn.Module):
    """The two public ops with an EGAT layer's attention vectors, and no projections."""

    def __init__(self, conv: Any) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, x: Tensor, graph: Any, edge_attr: Tensor) -> list[Tensor]:
        conv = self.conv
        inputs = x.unflatten(1, (conv.heads, -1)), graph, edge_attr.unflatten(1, (conv.heads, -1))
        return [
            *graph_attention(*inputs, conv.att_dst, conv.att_src, conv.att_edge, backend=conv.backend),
            line_attention(*inputs, conv.line_att_dst, conv.line_att_src, conv.line_att_via, backend=conv.backend),
        ]


def _wrapped(workload: Workload, wrap: Callable[[Callable[[], nn.Module]], nn.Module]) -> Workload:
    def peer(make: Callable[[], tuple[nn.Module, Arguments]]) -> tuple[nn.Module, Arguments]:
        return wrap(lambda: make()[0]), make()[1]

    peers = {name: partial(peer, make) for name, make in workload.peers.items()}
    return dataclasses.replace(
        workload, module=lambda backend: wrap(partial(workload.module, backend)), peers=peers, floor=None
    )


def cells_of(name: str) -> list[Cell]:
    """Cells that differ only in the graph are neighbours, so that PyG is compiled once for them."""
    return [
        *(Cell(name, graph=graph) for graph in GRAPHS),
        *(Cell(name, interface=interface) for interface in ("Graph", "stack", *["op"] * (name == "egat"))),
        *(Cell(name, head_width=width) for width in (8, 25, 64, 101, 256)),
        *(Cell(name, heads=heads) for heads in (1, 8)),
        Cell(name, dtype="bfloat16"),
        Cell(name, mode="inference"),
        Cell(name, threads=1),
        *[Cell(name, interface="CLI")] * (name in TRAINED_BY_THE_COMMAND),
    ]


CELLS = [cell for name in LAYERS for cell in cells_of(name)] + [
    Cell(names[number % len(names)], graph, heads=heads, head_width=width)
    for names, step in (
        (TRAINED_BY_THE_COMMAND, 1),
        ([name for name in LAYERS if name not in TRAINED_BY_THE_COMMAND], 3),
    )
    for number, (graph, (heads, width)) in enumerate(list(itertools.product(HELD_OUT_GRAPHS, HELD_OUT_HEADS))[::step])
]

# These have width 200, and ours is given a Graph.
HEADLINES: dict[str, Callable[..., Workload]] = {
    "EGAT, 8 questions": partial(egat, partial(graphs.medqa, 8)),
    "EGAT, 2 questions": partial(egat, partial(graphs.medqa, 2)),
    "EGAT, 32 questions, common neighbours": partial(egat, partial(graphs.medqa, 32, common_neighbours=True)),
    "5 EGAT layers with dropout 0.2, 8 questions": partial(egat, partial(graphs.medqa, 8), layers=5, dropout=0.2),
    "EGAT, knowledge graph": partial(egat, graphs.knowledge_graph),
    "EGAT, star of 30,000 leaves": partial(egat, partial(graphs.star, 30_000)),
    "EGAT, star of 300,000 leaves": partial(egat, partial(graphs.star, 300_000)),
    **{f"{TITLES[name]}, knowledge graph": partial(layer, name, graphs.knowledge_graph) for name in COSTS},
}
