"""EGAT's edge block, on the line graph."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, pad
from torch_geometric.utils import softmax

from ..graph.graph import Graph, derive
from .aggregate import aggregate, directions, rows


class Pairs(NamedTuple):
    """Line-graph edges: edge ``query`` attends to edge ``key`` through the node ``via``. Self terms are left out."""

    query: Tensor
    key: Tensor
    via: Tensor


def pairs_from(graph: Graph, query: Tensor, via: Tensor) -> Pairs:
    """Pairs each ``query`` edge with every other edge into its ``via`` node."""
    first = graph.dst.rowptr[via].long()
    count = graph.dst.rowptr[via + 1] - first
    # This is `repeat_interleave(count)`, which ONNX lacks.
    ends, pair = count.cumsum(0), torch.arange(cast(int, count.sum()), device=graph.device)
    owner = pad(torch.zeros_like(pair), (0, 1)).scatter_add(0, ends, torch.ones_like(ends)).cumsum(0)[:-1]
    position = pair + (first - (ends - count))[owner]
    key = graph.dst.perm[position].long()
    key = torch.where(key < graph.num_edges, key, key - graph.num_edges)
    other = key != query[owner]
    return Pairs(query[owner[other]], key[other], via[owner[other]])


def line_graph(graph: Graph) -> Pairs:
    src, _, edge, _ = directions(graph)
    return derive(graph, "line graph", lambda: pairs_from(graph, edge, src))


def line_weights(
    graph: Graph, pairs: Pairs, scores: Sequence[Tensor], slope: float, mean_fill: bool
) -> tuple[Tensor, Tensor]:
    """The weights of the pairs and of every edge's self term. The scores are (query, key, via)."""
    edges = graph.num_edges
    query_score, key_score, via_score = scores
    self_logit = query_score + key_score
    if mean_fill:
        src, dst, _, _ = directions(graph)
        self_logit = self_logit + (rows(via_score, src[:edges]) + rows(via_score, dst[:edges])) / 2
    pair_logit = rows(query_score, pairs.query) + rows(via_score, pairs.via) + rows(key_score, pairs.key)
    row = torch.cat([pairs.query, torch.arange(edges, device=graph.device)])
    weight = softmax(leaky_relu(torch.cat([pair_logit, self_logit]), slope), row, num_nodes=edges)
    count = pairs.query.shape[0]
    return weight[:count], weight[count:]


def line_block(
    graph: Graph, e: Tensor, scores: Sequence[Tensor], slope: float, mean_fill: bool, mask: Tensor | None
) -> Tensor:
    """The new edges. ``mask`` scales each edge's messages to other edges."""
    pairs = line_graph(graph)
    beta, self_beta = line_weights(graph, pairs, scores, slope, mean_fill)
    if mask is not None:
        beta = beta * rows(mask, pairs.key)[:, None]
    return aggregate(rows(e, pairs.key), beta, pairs.query, graph.num_edges) + self_beta[..., None] * e
