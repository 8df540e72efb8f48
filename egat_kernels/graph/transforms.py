"""Changes to a graph that EGAT's variants need."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..checks import INDEX_DTYPES, check_tensor
from .graph import Graph, as_graph, match_edge_rows, per_edge


class UniqueEdges(NamedTuple):
    """``edge_index[:, kept]`` of the input, where input column ``i`` became edge ``inverse[i]``."""

    edge_index: Tensor
    kept: Tensor
    inverse: Tensor


def unique_edges(edge_index: Tensor) -> UniqueEdges:
    """Turns PyG's both-directions storage into the form that ``undirected=True`` takes: each edge listed once.

    The k-th column ``u → v`` is paired with the k-th column ``v → u``, and the earlier of the two is kept, so parallel
    edges stay parallel. Loops, and columns with no opposite, are kept as they are. Use ``edge_attr[kept]`` as the
    layer's input, and ``edge_out[inverse]`` to give every original column a row again.
    """
    check_tensor("edge_index", edge_index, (2, "E"), INDEX_DTYPES)
    if edge_index.numel() and edge_index.min() < 0:
        raise IndexError(f"edge_index holds {int(edge_index.min())}, which is negative")
    nodes, (src, dst) = edge_index.unique(return_inverse=True)
    column = torch.arange(src.shape[0], device=src.device)
    code, opposite = src * nodes.shape[0] + dst, dst * nodes.shape[0] + src
    ordered, order = code.sort(stable=True)
    occurrence = order.argsort() - torch.searchsorted(ordered, code)
    slot = torch.searchsorted(ordered, opposite) + occurrence
    paired = slot < torch.searchsorted(ordered, opposite, right=True)
    first = torch.minimum(column, order[slot * paired]).where(paired, column)
    is_kept = first == column
    return UniqueEdges(edge_index[:, is_kept], column[is_kept], (is_kept.cumsum(0) - 1)[first])


class Lifted(NamedTuple):
    """A lifted graph. The original nodes and edges come first, unchanged."""

    x: Tensor
    edge_index: Tensor
    edge_attr: Tensor
    edge_type: Tensor | None
    batch: Tensor | None


def lift_edges(
    x: Tensor,
    edge_index: Tensor | Graph,
    edge_attr: Tensor,
    *,
    edge_type: Tensor | None = None,
    batch: Tensor | None = None,
) -> Lifted:
    """The thesis's graph transformation (its "EGATv2"), which lets a node-only layer see edge features.

    For edge ``p = u → v``, node ``N + p`` gets the feature ``x[u] - edge_attr[p]``, and edge ``E + p`` leads from it to
    ``u`` with ``p``'s feature or type. The first ``N`` rows of a layer's output belong to the original nodes.

    Args:
        x: ``[N, D]``.
        edge_index: ``[2, E]``, or a :class:`Graph`.
        edge_attr: ``[E, D]``; with relation types, a table ``[R, D]``, which is returned as it is.
        edge_type: ``[E]``, each edge's row of the table.
        batch: ``[N]``, each node's graph. A new node joins the graph of its edge, so the result is not sorted.
    """
    check_tensor("x", x, ("N", "D"))
    check_tensor("edge_attr", edge_attr, ("E", x.shape[1]), device=x.device)
    nodes = x.shape[0]
    undirected = isinstance(edge_index, Graph) and edge_index.undirected
    graph = match_edge_rows(as_graph(edge_index, (nodes, nodes), x.device, undirected), edge_attr.shape[0], edge_type)
    edges = graph.edge_index
    types = None if graph.edge_type is None else graph.edge_type.long()
    if batch is not None:
        check_tensor("batch", batch, (nodes,), INDEX_DTYPES, x.device)
    new_x = x.index_select(0, edges[0]) - per_edge(graph, edge_attr)
    new_edges = torch.stack([torch.arange(nodes, nodes + graph.num_edges, device=x.device), edges[0]])
    return Lifted(
        torch.cat([x, new_x]),
        torch.cat([edges, new_edges], dim=1),
        edge_attr.repeat(2, 1) if types is None else edge_attr,
        None if types is None else types.repeat(2),
        None if batch is None else torch.cat([batch, batch[edges[0]]]),
    )
