"""Weighted sums of messages, and the edges that carry them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from ..graph.graph import Graph, derive


class Directions(NamedTuple):
    """Every direction in which an edge carries a message, and the nodes that have no real loop."""

    src: Tensor
    dst: Tensor
    edge: Tensor
    loopless: Tensor


def directions(graph: Graph) -> Directions:
    def find() -> Directions:
        src, dst = graph.edge_index
        edge = torch.arange(graph.num_edges, device=graph.device)
        is_loop = src == dst
        loopless = torch.ones(graph.num_nodes[1], dtype=torch.bool, device=graph.device).index_fill(
            0, src[is_loop], False
        )
        if graph.undirected:
            src, dst, edge = (torch.cat([a, b[~is_loop]]) for a, b in ((src, dst), (dst, src), (edge, edge)))
        return Directions(src, dst, edge, loopless.nonzero().flatten())

    return derive(graph, "directions", find)


def score(features: Tensor, att: Tensor) -> Tensor:
    return (features * att).sum(-1)


def rows(tensor: Tensor, index: Tensor) -> Tensor:
    return tensor.index_select(0, index)  # Its backward pass is faster than that of tensor[index].


def aggregate(messages: Tensor, weight: Tensor, dst: Tensor, num_dst: int) -> Tensor:
    """Each destination's sum of ``[messages, H, C]`` rows, under ``[messages, H]`` weights."""
    return scatter(weight[..., None] * messages, dst, 0, num_dst)
