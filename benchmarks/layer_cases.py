"""Benchmarks of the drop-ins for PyG's layers, and of QA-GNN's layer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor, nn
from torch_geometric.index import index2ptr
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import sort_edge_index, to_torch_csr_tensor

from egat_kernels import Graph, fuse
from egat_kernels.nn import QAGNNConv
from egat_kernels.ops.products import linear

from . import graphs
from .egat_cases import features
from .measure import Arguments, Workload

NODE_TYPES = 4
# Per layer: the [N, width] x [width, width] products that it cannot do without, and about how many [E, width] tensors
# PyG holds at its peak.
COSTS = {
    "gat": (1, 5),
    "gatv2": (2, 7),
    "transformer": (4, 9),
    "gcn": (1, 4),
    "rgcn": (2, 2),
    "sage": (2, 3),
    "gin": (2, 3),
    "gine": (2, 5),
    "qagnn": (5, 16),
}


def mlp(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))


def layer(
    name: str,
    make_graph: Callable[[], graphs.Edges],
    device: torch.device,
    dtype: torch.dtype,
    *,
    heads: int = 4,
    head_width: int = 50,
    planned: bool = False,
) -> Workload:
    """One layer with PyG's defaults. Unless ``planned``, ours plans on every call."""
    edges, width = make_graph().to(device), heads * head_width
    x, nodes, count = features(edges.nodes, width, device, dtype), edges.nodes, edges.edge_index.shape[1]
    original = {
        "gat": partial(pyg.GATConv, width, head_width, heads),
        "gatv2": partial(pyg.GATv2Conv, width, head_width, heads),
        "transformer": partial(pyg.TransformerConv, width, head_width, heads),
        "sage": partial(pyg.SAGEConv, width, width),
        "gin": lambda: pyg.GINConv(mlp(width)),
        "gine": lambda: pyg.GINEConv(mlp(width)),
        "gcn": partial(pyg.GCNConv, width, width),
        "rgcn": partial(pyg.RGCNConv, width, width, edges.relations),
        "qagnn": partial(QAGNNConv, width, NODE_TYPES, edges.relations, heads, backend="pyg"),
    }[name]

    plain: Arguments = (x, edges.edge_index, edges.edge_type) if name == "rgcn" else (x, edges.edge_index)
    ready: Arguments = (x, Graph(edges.edge_index, nodes, edge_type=edges.edge_type, num_relations=edges.relations))
    if name == "gine":
        edge_attr = features(count, width, device, dtype)
        plain, ready = (*plain, edge_attr), (*ready, edge_attr)
    if name == "qagnn":
        node_type = torch.randint(NODE_TYPES, (nodes,), generator=torch.Generator().manual_seed(0)).to(device)
        score = features(nodes, 1, device, dtype).detach()
        plain = (x, edges.edge_index, edges.edge_type, node_type, score)
        ready = (x, original().plan(*plain[1:4]), None, None, score)

    # QA-GNN's per-edge form is ours too, and is spared the planning that PyG code would not do.
    peers = {"pyg": lambda: (original(), ready if name == "qagnn" else plain)}
    if name == "gcn" and dtype == torch.float32:
        peers["pyg-sparse"] = lambda: (pyg.GCNConv(width, width, normalize=False), (x, _adjacency(edges)))
    if name in ("sage", "gin") and dtype == torch.float32:
        peers["pyg-sparse"] = lambda: (original(), (x, pattern(edges)))

    products, tensors = COSTS[name]
    matrix = features(width, width, device, dtype).detach()

    def projections(conv: Any) -> list[Tensor]:
        weight = matrix + next(conv.parameters()).flatten()[0]  # so that it gets a gradient, as the layer's do
        return [linear(x, weight) for _ in range(products)]

    rows = tensors * (count + nodes) + (edges.relations * nodes if name == "rgcn" else 0)
    return Workload(
        lambda backend: fuse(original(), backend),
        ready if planned else plain,
        peers=peers,
        floor=projections,
        peer_bytes=rows * width * 4,
        note=f"{nodes:,} nodes, {count:,} edges",
    )


def pattern(edges: graphs.Edges) -> Tensor:
    """A CSR matrix of ones. A repeated edge stays repeated, so that a mean counts it as ``edge_index`` does."""
    src, dst = sort_edge_index(edges.edge_index, num_nodes=edges.nodes, sort_by_row=False)
    ones, size = torch.ones(src.shape, device=src.device), (edges.nodes, edges.nodes)
    return torch.sparse_csr_tensor(index2ptr(dst, edges.nodes), src, ones, size, check_invariants=False)


def _adjacency(edges: graphs.Edges) -> Tensor:
    """GCN's normalised matrix in CSR form, built ahead of the timed call."""
    edge_index, weight = gcn_norm(edges.edge_index, None, edges.nodes)
    return to_torch_csr_tensor(edge_index.flip(0), weight, edges.nodes)


CASES = {
    f"{name}-{graph}": partial(layer, name, make_graph, **options)
    for graph, make_graph, options in (
        ("kg", graphs.knowledge_graph, {}),
        ("cora", graphs.cora, {"heads": 8, "head_width": 8}),
        ("molecules-32", partial(graphs.molecules, 32), {"head_width": 16}),
    )
    for name in COSTS
}
