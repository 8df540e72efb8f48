"""EGAT's definition as a literal loop. It shares no code with the library."""

import torch
from torch.nn.functional import leaky_relu


def _attend(terms, slope):
    """Softmax-weighted sums for one row. Each term is (score [H], value, value, ...)."""
    scores, *values = (torch.stack(column) for column in zip(*terms, strict=True))
    weight = leaky_relu(scores, slope).softmax(0)
    return weight, *((weight[..., None] * value).sum(0) for value in values)


def _dot(att, feature):
    return (att * feature).sum(-1)


def arriving(edges, node, undirected):
    """The (edge, other end) of everything that `node` receives."""
    forward = [(p, u) for p, (u, v) in enumerate(edges) if v == node]
    return forward + [(p, v) for p, (u, v) in enumerate(edges) if undirected and u == node and v != node]


def node_row(i, h, edges, e, att_dst, att_src, att_edge, slope, fill, undirected):
    """Node i's weights, new feature and sum of edge features."""
    incoming = [(h[j], e[p]) for p, j in arriving(edges, i, undirected)]
    if (i, i) not in edges:
        mean = fill == "mean" and incoming
        incoming.append(
            (h[i], torch.stack([edge for _, edge in incoming]).mean(0) if mean else e.new_zeros(e.shape[1:]))
        )
    return _attend([(_dot(att_dst, h[i]) + _dot(att_src, j) + _dot(att_edge, p), j, p) for j, p in incoming], slope)


def line_keys(p, edges, undirected):
    """The (edge, shared node) of everything that edge p attends to, itself aside."""
    ends = dict.fromkeys(edges[p] if undirected else edges[p][:1])
    return [(q, w) for w in ends for q, _ in arriving(edges, w, undirected) if q != p]


def line_row(p, h, edges, e, att_dst, att_src, att_via, slope, fill, undirected):
    """Edge p's weights and new feature."""
    u, v = edges[p]
    keys = [(e[q], h[w]) for q, w in line_keys(p, edges, undirected)]
    keys.append((e[p], (h[u] + h[v]) / 2 * (fill == "mean")))
    return _attend([(_dot(att_dst, e[p]) + _dot(att_via, via) + _dot(att_src, key), key) for key, via in keys], slope)


def _stack(rows, like):
    return torch.stack(rows) if rows else like[:0]


def egat(h, edge_index, e, att, slope, loop_fill, via_fill, undirected):
    """New nodes, sums of edge features and new edges. `att` is the node block's vectors, then the edge block's."""
    edges = [tuple(edge) for edge in edge_index.t().tolist()]
    nodes = [node_row(i, h, edges, e, *att[:3], slope, loop_fill, undirected) for i in range(len(h))]
    lines = [line_row(p, h, edges, e, *att[3:], slope, via_fill, undirected) for p in range(len(edges))]
    return (
        _stack([row[1] for row in nodes], h),
        _stack([row[2] for row in nodes], e),
        _stack([row[1] for row in lines], e),
    )
