"""Attention over a node's edges: EGAT's node block, QA-GNN's, and the step that the drop-ins' ops share."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, pad
from torch_geometric.utils import scatter, softmax

from ..backends.interface import acc_dtype
from ..graph import Graph
from ..graph.adjacency import Adjacency
from .aggregate import aggregate, directions, ends, per_direction, rows


def _from_edges(graph: Graph, per_edge: Tensor) -> Tensor:
    return rows(per_edge, directions(graph).edge) if graph.undirected else per_edge


def node_weights(
    graph: Graph, scores: Sequence[Tensor], slope: float, mean_fill: bool, scale: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The weights of the edges' directions and of the virtual loops, times any ``scale`` of the kernels' messages.

    The scores are (destination, source, edge).
    """
    (src, dst, _, has_loop), nodes = directions(graph), graph.num_nodes[1]
    dst_score, src_score, edge_score = scores[0], scores[1], _from_edges(graph, scores[2])
    loop_logit = dst_score + src_score
    if mean_fill:
        loop_logit = loop_logit + scatter(edge_score, dst, 0, nodes, reduce="mean")
    logit = leaky_relu(rows(dst_score, dst) + rows(src_score, src) + edge_score, slope)
    loop_logit = leaky_relu(loop_logit, slope).masked_fill(has_loop[:, None], -torch.inf)
    row = torch.cat([dst, torch.arange(nodes, device=dst.device)])
    weight, count = softmax(torch.cat([logit, loop_logit]), row, num_nodes=nodes), dst.shape[0]
    if scale is not None:
        weight = weight * torch.cat(per_direction(graph, scale))
    return weight[:count], weight[count:]


def node_block(
    graph: Graph, h: Tensor, e: Tensor, weights: tuple[Tensor, Tensor], mean_fill: bool, mask: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The new nodes, and each node's weighted sum of edge features. ``mask`` scales each edge's messages."""
    (src, dst, _, _), nodes, (alpha, loop_alpha) = directions(graph), h.shape[0], weights
    edge_alpha, rowptr = alpha, graph.dst.rowptr
    if mean_fill:  # The loop's feature is a mean, so each edge in it takes an equal part of the loop's weight.
        edge_alpha = alpha + rows(loop_alpha / (rowptr[1:] - rowptr[:-1]).clamp(min=1)[:, None], dst)
    if mask is not None:
        alpha, edge_alpha = (weight * _from_edges(graph, mask)[:, None] for weight in (alpha, edge_alpha))
    new_x = aggregate(rows(h, src), alpha, dst, nodes) + loop_alpha[..., None] * h
    return new_x, aggregate(_from_edges(graph, e), edge_alpha, dst, nodes)


def softmax_sum(logit: Tensor, messages: Tensor, scale: Tensor | None, adjacency: Adjacency) -> list[Tensor]:
    """``[N, H·C]`` sums under the softmax over each destination's messages, and that softmax."""
    dst, nodes = ends(adjacency)[1], adjacency.dst.num_rows
    if adjacency.add_self_loops:  # The virtual loops replace the real ones.
        logit = logit.masked_fill(pad(adjacency.is_loop(), (0, adjacency.num_loops))[:, None], -torch.inf)
    weight = softmax(logit, dst, num_nodes=nodes)
    return [aggregate(messages, weight if scale is None else weight * scale, dst, nodes).flatten(1), weight]


def qagnn_attention(
    adjacency: Adjacency, query: Tensor, key: Tensor, message: Tensor, mask: Tensor | None
) -> list[Tensor]:
    """As :func:`softmax_sum`, but the softmax runs over each source's edges. Each operand has a row per message."""
    (src, dst), nodes = ends(adjacency), adjacency.dst.num_rows
    weight = softmax((query * key).sum(2, dtype=acc_dtype(query.dtype)), src, num_nodes=nodes)
    out = aggregate(message, weight if mask is None else weight * mask, dst, nodes)
    return [out.flatten(1).to(message.dtype), weight]
