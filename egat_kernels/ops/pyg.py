"""The ``pyg`` back end: EGAT in plain PyTorch and PyG ops. It is the specification, and the benchmarks' baseline.

Features are ``[rows, H, C]``, with one row of ``e`` per edge. Scores are reduced before they are gathered, so the only
wide tensors per pair are the messages themselves.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu
from torch_geometric.utils import scatter, softmax

from ..graph import Graph, derive


class Arcs(NamedTuple):
    """Every direction in which an edge carries a message, and the nodes that need a virtual loop."""

    src: Tensor
    dst: Tensor
    edge: Tensor
    loopless: Tensor


class Pairs(NamedTuple):
    """Line-graph edges: edge ``query`` attends to edge ``key`` through the node ``via``. Self terms are left out."""

    query: Tensor
    key: Tensor
    via: Tensor


def arcs_of(graph: Graph) -> Arcs:
    def find() -> Arcs:
        src, dst = graph.edge_index
        edge = torch.arange(graph.num_edges, device=graph.device)
        is_loop = src == dst
        loopless = torch.ones(graph.size[1], dtype=torch.bool, device=graph.device).index_fill(0, src[is_loop], False)
        if graph.undirected:
            src, dst, edge = (torch.cat([a, b[~is_loop]]) for a, b in ((src, dst), (dst, src), (edge, edge)))
        return Arcs(src, dst, edge, loopless.nonzero().flatten())

    return derive(graph, "arcs", find)


def pairs_from(graph: Graph, query: Tensor, via: Tensor) -> Pairs:
    """Pairs each ``query`` edge with every other edge into its ``via`` node."""
    into = graph.plan.dst
    first = into.ptr[via].long()
    count = into.ptr[via + 1] - first
    owner = torch.repeat_interleave(count)
    position = torch.arange(owner.shape[0], device=graph.device) + (first - (count.cumsum(0) - count))[owner]
    key = graph.plan.edge.key[into.arc[position]].long()
    other = key != query[owner]
    return Pairs(query[owner[other]], key[other], via[owner[other]])


def line_graph(graph: Graph) -> Pairs:
    arcs = arcs_of(graph)
    return derive(graph, "line graph", lambda: pairs_from(graph, arcs.edge, arcs.src))


def _score(features: Tensor, att: Tensor) -> Tensor:
    return (features * att).sum(-1)


def _rows(tensor: Tensor, index: Tensor) -> Tensor:
    return tensor.index_select(0, index)  # its backward is faster than that of tensor[index]


def _per_arc(graph: Graph, per_edge: Tensor) -> Tensor:
    return _rows(per_edge, arcs_of(graph).edge) if graph.undirected else per_edge


def node_weights(
    graph: Graph, h: Tensor, e: Tensor, att: tuple[Tensor, ...], slope: float, mean_fill: bool
) -> tuple[Tensor, Tensor]:
    """The weights of the arcs and of the virtual loops. ``att`` is (destination, source, edge)."""
    arcs, nodes = arcs_of(graph), h.shape[0]
    dst_score, src_score, edge_score = _score(h, att[0]), _score(h, att[1]), _per_arc(graph, _score(e, att[2]))
    loop_logit = dst_score + src_score
    if mean_fill:
        loop_logit = loop_logit + scatter(edge_score, arcs.dst, 0, nodes, reduce="mean")
    logit = torch.cat(
        [_rows(dst_score, arcs.dst) + _rows(src_score, arcs.src) + edge_score, _rows(loop_logit, arcs.loopless)]
    )
    weight = softmax(leaky_relu(logit, slope), torch.cat([arcs.dst, arcs.loopless]), num_nodes=nodes)
    count = arcs.dst.shape[0]
    return weight[:count], torch.zeros_like(loop_logit).index_copy(0, arcs.loopless, weight[count:])


def node_block(
    graph: Graph, h: Tensor, e: Tensor, att: tuple[Tensor, ...], slope: float, mean_fill: bool, mask: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The new nodes, and each node's weighted sum of edge features. ``mask`` scales each edge's messages."""
    arcs, nodes = arcs_of(graph), h.shape[0]
    alpha, loop_alpha = node_weights(graph, h, e, att, slope, mean_fill)
    edge_alpha = alpha
    if mean_fill:  # the loop's feature is a mean, so each arc in it takes an equal part of the loop's weight
        degree = graph.plan.dst.ptr.diff().clamp(min=1)
        edge_alpha = alpha + _rows(loop_alpha / degree[:, None], arcs.dst)
    if mask is not None:
        alpha, edge_alpha = (weight * _per_arc(graph, mask)[:, None] for weight in (alpha, edge_alpha))
    new_x = scatter(alpha[..., None] * _rows(h, arcs.src), arcs.dst, 0, nodes) + loop_alpha[..., None] * h
    return new_x, scatter(edge_alpha[..., None] * _per_arc(graph, e), arcs.dst, 0, nodes)


def line_weights(
    graph: Graph, pairs: Pairs, h: Tensor, e: Tensor, att: tuple[Tensor, ...], slope: float, mean_fill: bool
) -> tuple[Tensor, Tensor]:
    """The weights of the pairs and of every edge's self term. ``att`` is (query, key, via)."""
    edges = graph.num_edges
    query_score, key_score, via_score = _score(e, att[0]), _score(e, att[1]), _score(h, att[2])
    self_logit = query_score + key_score
    if mean_fill:
        arcs = arcs_of(graph)
        self_logit = self_logit + (_rows(via_score, arcs.src[:edges]) + _rows(via_score, arcs.dst[:edges])) / 2
    pair_logit = _rows(query_score, pairs.query) + _rows(via_score, pairs.via) + _rows(key_score, pairs.key)
    row = torch.cat([pairs.query, torch.arange(edges, device=graph.device)])
    weight = softmax(leaky_relu(torch.cat([pair_logit, self_logit]), slope), row, num_nodes=edges)
    count = pairs.query.shape[0]
    return weight[:count], weight[count:]


def line_block(
    graph: Graph, h: Tensor, e: Tensor, att: tuple[Tensor, ...], slope: float, mean_fill: bool, mask: Tensor | None
) -> Tensor:
    """The new edges. ``mask`` scales each edge's messages to other edges."""
    pairs = line_graph(graph)
    beta, self_beta = line_weights(graph, pairs, h, e, att, slope, mean_fill)
    if mask is not None:
        beta = beta * _rows(mask, pairs.key)[:, None]
    return scatter(beta[..., None] * _rows(e, pairs.key), pairs.query, 0, graph.num_edges) + self_beta[..., None] * e
