"""Benchmarks of PyG's own models, whole, before and after ``fuse``."""

from collections.abc import Callable
from functools import partial

import torch
import torch_geometric.nn as pyg
from torch import Tensor, nn

from egat_kernels import fuse

from . import graphs
from .egat_cases import features
from .layer_cases import mlp
from .measure import Arguments, Workload

WIDTH, DEPTH, HEADS, EDGE_DIM = 64, 3, 4, 10


class GPS(nn.Module):
    """GINE beside attention over all the nodes of a graph, as in PyG's example."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lin_edge = nn.Linear(EDGE_DIM, width)
        self.convs = nn.ModuleList(pyg.GPSConv(width, pyg.GINEConv(mlp(width)), HEADS) for _ in range(DEPTH))

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor, batch: Tensor) -> Tensor:
        edge_attr = self.lin_edge(edge_attr)
        for conv in self.convs:
            x = conv(x, edge_index, batch, edge_attr=edge_attr)
        return x


MODELS: dict[str, Callable[[int], nn.Module]] = {
    "GraphSAGE": lambda width: pyg.GraphSAGE(width, width, DEPTH),
    "GIN": lambda width: pyg.GIN(width, width, DEPTH),
    "GAT": lambda width: pyg.GAT(width, width, DEPTH, heads=HEADS),
    "AttentiveFP": lambda width: pyg.AttentiveFP(width, width, 1, EDGE_DIM, DEPTH, num_timesteps=2),
    "GPS": GPS,
}
# Each makes the edges, and each node's graph.
BATCHES = {
    "32 molecules": partial(graphs.molecule_batch, 32),
    "256 molecules": partial(graphs.molecule_batch, 256),
    "256 sampled neighbourhoods": partial(graphs.sampled_batch, 256, (10, 5)),
}


def model(name: str, batches: str, device: torch.device, dtype: torch.dtype) -> Workload:
    edges, batch = BATCHES[batches]()
    edge_index, count = edges.edge_index.to(device), edges.edge_index.shape[1]
    arguments: Arguments = (features(edges.nodes, WIDTH, device, dtype).detach(), edge_index)
    if name in ("AttentiveFP", "GPS"):
        arguments += (features(count, EDGE_DIM, device, dtype).detach(), batch.to(device))
    return Workload(
        lambda backend: fuse(MODELS[name](WIDTH), backend),
        arguments,
        peers={"pyg": lambda: (MODELS[name](WIDTH), arguments)},
        has_batch_norm=name == "GPS",
        note=f"{edges.nodes:,} nodes, {count:,} edges",
    )


CASES = {f"{name}, {batches}": partial(model, name, batches) for name in MODELS for batches in BATCHES}
