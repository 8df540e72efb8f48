"""Attention over a node's edges: EGAT's node block, and QA-GNN's."""

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu
from torch_geometric.utils import scatter, softmax

from ..backends.interface import acc_dtype
from ..graph import Graph
from .aggregate import aggregate, directions, rows, score


def _per_direction(graph: Graph, per_edge: Tensor) -> Tensor:
    return rows(per_edge, directions(graph).edge) if graph.undirected else per_edge


def node_weights(
    graph: Graph, h: Tensor, e: Tensor, att: tuple[Tensor, ...], slope: float, mean_fill: bool
) -> tuple[Tensor, Tensor]:
    """The weights of the edges' directions and of the virtual loops. ``att`` is (destination, source, edge)."""
    (src, dst, _, loopless), nodes = directions(graph), h.shape[0]
    dst_score, src_score, edge_score = score(h, att[0]), score(h, att[1]), _per_direction(graph, score(e, att[2]))
    loop_logit = dst_score + src_score
    if mean_fill:
        loop_logit = loop_logit + scatter(edge_score, dst, 0, nodes, reduce="mean")
    logit = torch.cat([rows(dst_score, dst) + rows(src_score, src) + edge_score, rows(loop_logit, loopless)])
    weight = softmax(leaky_relu(logit, slope), torch.cat([dst, loopless]), num_nodes=nodes)
    count = dst.shape[0]
    return weight[:count], weight.new_zeros(loop_logit.shape).index_copy(0, loopless, weight[count:])


def node_block(
    graph: Graph, h: Tensor, e: Tensor, att: tuple[Tensor, ...], slope: float, mean_fill: bool, mask: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The new nodes, and each node's weighted sum of edge features. ``mask`` scales each edge's messages."""
    (src, dst, _, _), nodes = directions(graph), h.shape[0]
    alpha, loop_alpha = node_weights(graph, h, e, att, slope, mean_fill)
    edge_alpha = alpha
    if mean_fill:  # The loop's feature is a mean, so each edge in it takes an equal part of the loop's weight.
        edge_alpha = alpha + rows(loop_alpha / graph.dst.rowptr.diff().clamp(min=1)[:, None], dst)
    if mask is not None:
        alpha, edge_alpha = (weight * _per_direction(graph, mask)[:, None] for weight in (alpha, edge_alpha))
    new_x = aggregate(rows(h, src), alpha, dst, nodes) + loop_alpha[..., None] * h
    return new_x, aggregate(_per_direction(graph, e), edge_alpha, dst, nodes)


def qagnn_attention(graph: Graph, query: Tensor, key: Tensor, message: Tensor, mask: Tensor | None) -> Tensor:
    """Each operand has a row per edge and virtual loop. The softmax runs over each source's edges."""
    src, dst, nodes = graph.src.index.long(), graph.dst.index.long(), graph.num_nodes[0]
    logit = (query * key).sum(2, dtype=acc_dtype(query.dtype)) * query.shape[2] ** -0.5
    weight = softmax(logit, src, num_nodes=nodes)
    sent = (weight if mask is None else weight * mask).unsqueeze(2) * message
    return sent.new_zeros(nodes, *sent.shape[1:]).index_add(0, dst, sent).to(message.dtype)
