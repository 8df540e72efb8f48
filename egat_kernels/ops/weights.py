"""Attention weights, for looking at. The kernels store none per pair, so they are computed from the definition."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..backends.interface import acc_dtype
from ..checks import INDEX_DTYPES, check_tensor
from ..graph.graph import Graph, per_edge
from ..reference.aggregate import by_head, directions, score
from ..reference.line_attention import line_weights, pairs_from
from ..reference.node_attention import node_weights
from .blocks import Blocks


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


def _features(x: Tensor, graph: Graph, edge_attr: Tensor, heads: int) -> list[Tensor]:
    return [by_head(rows.to(acc_dtype(x.dtype)), heads) for rows in (x, per_edge(graph, edge_attr))]


def _node_weights(h: Tensor, graph: Graph, e: Tensor, blocks: Blocks) -> tuple[Tensor, Tensor]:
    assert blocks.node is not None
    scores = [score(features, att) for features, att in zip((h, h, e), blocks.node, strict=True)]
    return node_weights(graph, scores, blocks.slope, blocks.loop_fill == "mean", blocks.scale)


def listed_weights(x: Tensor, graph: Graph, edge_attr: Tensor, heads: int, blocks: Blocks) -> tuple[Tensor, Tensor]:
    """Node attention as PyG returns it: the edges and then the virtual loops, and a row of weights for each."""
    h, e = _features(x, graph, edge_attr, heads)
    (src, dst, _, has_loop), (alpha, loop) = directions(graph), _node_weights(h, graph, e, blocks)
    nodes = (~has_loop).nonzero().view(-1)
    edge_index = torch.stack([torch.cat([src, nodes]), torch.cat([dst, nodes])])
    return edge_index, torch.cat([alpha, loop.index_select(0, nodes)]).to(x.dtype)


def attention_weights(
    x: Tensor, graph: Graph, edge_attr: Tensor, heads: int, blocks: Blocks, edges: Tensor | None
) -> AttentionWeights:
    """Node attention for all edges, and line-graph attention for the chosen ``edges``, each at the cost of its row."""
    (h, e), line, (src, _, edge, _) = _features(x, graph, edge_attr, heads), blocks.line, directions(graph)
    alpha, loop = _node_weights(h, graph, e, blocks)
    if graph.undirected:
        count = graph.num_edges
        reverse = alpha.new_zeros(count, h.shape[1]).index_copy(0, edge[count:], alpha[count:])
        alpha = torch.cat([alpha[:count], reverse])

    if edges is not None:
        check_tensor("edges", edges, ("Q",), INDEX_DTYPES, graph.device)
        outside = edges[(edges < 0) | (edges >= graph.num_edges)]
        if outside.numel():
            raise IndexError(f"edges holds {int(outside[0])}, which is outside [0, {graph.num_edges})")
    if edges is None or line is None:
        none = edge[:0]
        return AttentionWeights(alpha, loop, none, none, none, alpha[:0])
    edges = edges.long().unique()
    chosen = torch.isin(edge, edges)
    pairs = pairs_from(graph, edge[chosen], src[chosen])
    scores = [score(features, att) for features, att in zip((e, e, h), line, strict=True)]
    beta, self_beta = line_weights(graph, pairs, scores, blocks.slope, blocks.via_fill == "mean")
    query, key, via = (
        torch.cat(parts) for parts in zip(pairs, (edges, edges, torch.full_like(edges, -1)), strict=True)
    )
    return AttentionWeights(alpha, loop, query, key, via, torch.cat([beta, self_beta[edges]]))
