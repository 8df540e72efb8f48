"""Weighted sums of messages, and the edges that carry them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from ..graph.adjacency import Adjacency
from ..graph.graph import Graph, derive


class Directions(NamedTuple):
    """Every direction in which an edge carries a message, and whether each node has a real loop."""

    src: Tensor
    dst: Tensor
    edge: Tensor
    has_loop: Tensor


def directions(graph: Graph) -> Directions:
    def find() -> Directions:
        src, dst = graph.edge_index.unbind()
        edge = torch.arange(graph.num_edges, device=graph.device)
        is_loop = src == dst
        has_loop = scatter(is_loop.long(), dst, 0, graph.num_nodes[1]) > 0
        if graph.undirected:
            src, dst, edge = (torch.cat([a, b[~is_loop]]) for a, b in ((src, dst), (dst, src), (edge, edge)))
        return Directions(src, dst, edge, has_loop)

    return derive(graph, "directions", find)


def per_direction(graph: Graph, per_message: Tensor) -> tuple[Tensor, Tensor]:
    """From a row for each of the kernels' messages to those of the directions, and those of the virtual loops."""
    edge, edges, nnz = directions(graph).edge, graph.num_edges, graph.dst.nnz
    return torch.cat([per_message[:edges], rows(per_message, edge[edges:] + edges)]), per_message[nnz:]


def ends(adjacency: Adjacency) -> tuple[Tensor, Tensor]:
    """Each message's source and destination."""
    return adjacency.src.index[: adjacency.num_messages].long(), adjacency.dst.index[: adjacency.num_messages].long()


def by_head(matrix: Tensor, heads: int) -> Tensor:
    return matrix.reshape(matrix.shape[0], heads, matrix.shape[1] // heads)


def score(features: Tensor, att: Tensor) -> Tensor:
    return (features * att).sum(-1)


def rows(tensor: Tensor, index: Tensor) -> Tensor:
    return tensor.index_select(0, index)  # Its backward pass is faster than that of tensor[index].


def aggregate(messages: Tensor, weight: Tensor, dst: Tensor, num_dst: int) -> Tensor:
    """Each destination's sum of ``[messages, H, C]`` rows, under ``[messages, H]`` weights."""
    return scatter(weight[..., None] * messages, dst, 0, num_dst)


def spmm(x: Tensor, weight: Tensor | None, adjacency: Adjacency, edge_term: Tensor | None = None) -> Tensor:
    """Each destination's weighted sum of its sources' ``[C]`` rows, or of ``ReLU(row + edge_term)``."""
    src, dst = ends(adjacency)
    messages = rows(x, src) if edge_term is None else (rows(x, src) + edge_term).relu()
    return scatter(messages if weight is None else messages * weight, dst, 0, adjacency.dst.num_rows)


def maximum(x: Tensor, adjacency: Adjacency, zero_ties: bool) -> Tensor:
    """PyTorch lets the starting value tie with a maximum, even where that value is left out."""
    src, dst = ends(adjacency)
    start = x.new_full((adjacency.dst.num_rows, x.shape[1]), 0 if zero_ties else -torch.inf)
    found = start.scatter_reduce(0, dst[:, None].expand(-1, x.shape[1]), rows(x, src), "amax", include_self=False)
    return found.masked_fill(adjacency.dst.rowptr.diff()[:, None] == 0, 0)
