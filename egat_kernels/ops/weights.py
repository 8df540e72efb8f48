"""Attention weights, for looking at. The kernels store none per pair, so they are computed from the definition."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..backends.base import accumulation_dtype
from ..checks import INDEX_DTYPES, check_tensor
from ..graph import Graph, per_edge
from . import pyg
from .attention import LineAttention, NodeAttention


class AttentionWeights(NamedTuple):
    """One EGAT layer's attention.

    Attributes:
        edge: ``[E, H]``, the weight that each edge's destination gives it. For an undirected graph ``[2E, H]``: row
            ``E + p`` is the weight that edge ``p``'s source gives it, or zero if ``p`` is a loop.
        loop: ``[N, H]``, the weight of each node's virtual loop; zero where it has a real one.
        line_query: ``[P]``, the attending edge of each line-graph pair.
        line_key: ``[P]``, the edge attended to. The chosen edges' self terms come last, in ascending order.
        line_via: ``[P]``, the node that the two share, or -1 for a self term.
        line_weight: ``[P, H]``. The weights of one ``line_query`` sum to 1.
    """

    edge: Tensor
    loop: Tensor
    line_query: Tensor
    line_key: Tensor
    line_via: Tensor
    line_weight: Tensor


def attention_weights(
    x: Tensor,
    graph: Graph,
    edge_attr: Tensor,
    node: NodeAttention,
    line: LineAttention | None,
    slope: float,
    edges: Tensor | None,
) -> AttentionWeights:
    """Node attention for all edges, and line-graph attention for the chosen ``edges``, each at the cost of its row."""
    real = accumulation_dtype(x.dtype)
    h, e, arcs = x.to(real), per_edge(graph, edge_attr.to(real)), pyg.arcs_of(graph)
    alpha, loop = pyg.node_weights(graph, h, e, (node.dst, node.src, node.edge), slope, node.fill == "mean")
    if graph.undirected:
        count = graph.num_edges
        reverse = alpha.new_zeros(count, h.shape[1]).index_copy(0, arcs.edge[count:], alpha[count:])
        alpha = torch.cat([alpha[:count], reverse])

    if edges is not None:
        check_tensor("edges", edges, ("Q",), INDEX_DTYPES, graph.device)
        outside = edges[(edges < 0) | (edges >= graph.num_edges)]
        if outside.numel():
            raise IndexError(f"edges holds {int(outside[0])}, which is outside [0, {graph.num_edges})")
    if edges is None or line is None:
        none = arcs.edge[:0]
        return AttentionWeights(alpha, loop, none, none, none, alpha[:0])
    edges = edges.long().unique()
    chosen = torch.isin(arcs.edge, edges)
    pairs = pyg.pairs_from(graph, arcs.edge[chosen], arcs.src[chosen])
    beta, self_beta = pyg.line_weights(graph, pairs, h, e, (line.dst, line.src, line.via), slope, line.fill == "mean")
    query, key, via = (
        torch.cat(parts) for parts in zip(pairs, (edges, edges, torch.full_like(edges, -1)), strict=True)
    )
    return AttentionWeights(alpha, loop, query, key, via, torch.cat([beta, self_beta[edges]]))
