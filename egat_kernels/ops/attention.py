"""The public attention ops: check the arguments, then run the chosen back end."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..backends import resolve
from ..backends.base import accumulation_dtype
from ..checks import check_choice, check_tensor
from ..graph import Graph, as_graph, match_edge_rows, per_edge
from . import pyg
from .egat import attention
from .products import autocast

FILLS = ("mean", "zeros")


class NodeAttention(NamedTuple):
    """The node block's parameters."""

    dst: Tensor
    src: Tensor
    edge: Tensor
    fill: str


class LineAttention(NamedTuple):
    """The edge block's parameters."""

    dst: Tensor
    src: Tensor
    via: Tensor
    fill: str


def check_slope(negative_slope: float) -> float:
    if not 0 <= negative_slope <= 1:
        raise ValueError(f"negative_slope must lie in [0, 1]; got {negative_slope}")
    return float(negative_slope)


def prepare(
    x: Tensor, edge_index: Tensor | Graph, edge_attr: Tensor, edge_type: Tensor | None, undirected: bool | None
) -> tuple[Tensor, Graph, Tensor]:
    """Checked features in their compute dtype, and a graph that is typed exactly if ``edge_attr`` is a table."""
    check_tensor("x", x, ("N", "H", "C"))
    check_tensor("edge_attr", edge_attr, ("E", x.shape[1], "Ce"), device=x.device)
    x, edge_attr = autocast(x), autocast(edge_attr)
    if edge_attr.dtype != x.dtype:
        raise TypeError(f"edge_attr must have the dtype of x, {x.dtype}; got {edge_attr.dtype}")
    for name, features in (("x", x), ("edge_attr", edge_attr)):
        if features.shape[1] == 0 or features.shape[2] == 0:
            raise ValueError(f"{name} must have at least one head and one channel; got {list(features.shape)}")
    if undirected is None:
        undirected = isinstance(edge_index, Graph) and edge_index.undirected
    graph = as_graph(edge_index, (x.shape[0], x.shape[0]), x.device, undirected)
    return x, match_edge_rows(graph, edge_attr.shape[0], edge_type), edge_attr


def attend(
    x: Tensor,
    graph: Graph,
    edge_attr: Tensor,
    node: NodeAttention | None,
    line: LineAttention | None,
    negative_slope: float,
    backend: str,
    mask: Tensor | None = None,
) -> list[Tensor]:
    """Runs one block or both on the results of :func:`prepare`. Only ``pyg`` can apply an edge ``mask``."""
    slope, real = check_slope(negative_slope), accumulation_dtype(x.dtype)
    for_x, for_edges = [], []
    if node is not None:
        for_x += [("att_dst", node.dst), ("att_src", node.src)]
        for_edges += [("att_edge", node.edge)]
    if line is not None:
        for_x += [("att_via", line.via)]
        for_edges += [("att_dst", line.dst), ("att_src", line.src)]
    for vectors, features in ((for_x, x), (for_edges, edge_attr)):
        for name, vector in vectors:
            check_tensor(name, vector, features.shape[1:], device=x.device)
    mean_loop = node is not None and check_choice("loop_fill", node.fill, FILLS) == "mean"
    mean_via = line is not None and check_choice("via_fill", line.fill, FILLS) == "mean"

    backend = resolve(backend, x.device, x.dtype)
    if backend != "pyg":
        att_x, att_edges = (torch.stack([vector for _, vector in named]).to(real) for named in (for_x, for_edges))
        results = attention(backend, x, edge_attr, att_x, att_edges, graph.plan.flatten(), slope, mean_loop, mean_via)
        new_x, edge_sum, new_edges, *_ = results
        return ([] if node is None else [new_x, edge_sum]) + ([] if line is None else [new_edges])

    # Sums of half-precision numbers stall after a few hundred terms, so this too accumulates in float32.
    h, e = x.to(real), per_edge(graph, edge_attr.to(real))
    outputs: list[Tensor] = []
    if node is not None:
        outputs += pyg.node_block(graph, h, e, (node.dst, node.src, node.edge), slope, mean_loop, mask)
    if line is not None:
        outputs += [pyg.line_block(graph, h, e, (line.dst, line.src, line.via), slope, mean_via, mask)]
    return [output.to(x.dtype) for output in outputs]


def graph_attention(
    x: Tensor,
    edge_index: Tensor | Graph,
    edge_attr: Tensor,
    att_dst: Tensor,
    att_src: Tensor,
    att_edge: Tensor,
    *,
    edge_type: Tensor | None = None,
    negative_slope: float = 0.2,
    loop_fill: str = "mean",
    undirected: bool | None = None,
    backend: str = "fused",
) -> tuple[Tensor, Tensor]:
    """EGAT's node block: every node attends over the edges into it, and over a virtual loop if it has no real one.

    Args:
        x: Projected node features, ``[N, H, C]``.
        edge_index: ``[2, E]``, or a :class:`Graph`.
        edge_attr: Projected edge features, ``[E, H, Ce]``; with relation types, a table ``[R, H, Ce]``.
        att_dst: ``[H, C]``, applied to the receiving node.
        att_src: ``[H, C]``, applied to the sending node.
        att_edge: ``[H, Ce]``.
        edge_type: ``[E]``, each edge's row of the table.
        negative_slope: LeakyReLU's slope, from 0 to 1.
        loop_fill: The virtual loop's edge feature: the ``"mean"`` over the node's edges, or ``"zeros"``.
        undirected: Each edge is listed once and reaches both ends. By default a Graph's own setting, else false.
        backend: ``"fused"``, ``"cpu"``, ``"cuda"``, ``"triton"`` or ``"pyg"``.

    Returns:
        The weighted sums of the neighbours' features, ``[N, H, C]``, and of the edges' features, ``[N, H, Ce]``.
    """
    inputs = prepare(x, edge_index, edge_attr, edge_type, undirected)
    new_x, edge_sum = attend(
        *inputs, NodeAttention(att_dst, att_src, att_edge, loop_fill), None, negative_slope, backend
    )
    return new_x, edge_sum


def line_attention(
    x: Tensor,
    edge_index: Tensor | Graph,
    edge_attr: Tensor,
    att_dst: Tensor,
    att_src: Tensor,
    att_via: Tensor,
    *,
    edge_type: Tensor | None = None,
    negative_slope: float = 0.2,
    via_fill: str = "mean",
    undirected: bool | None = None,
    backend: str = "fused",
) -> Tensor:
    """EGAT's edge block: edge ``u → v`` attends over the other edges into ``u``, and over itself.

    The kernels never build the line graph. Arguments not listed are those of :func:`graph_attention`.

    Args:
        att_dst: ``[H, Ce]``, applied to the attending edge.
        att_src: ``[H, Ce]``, applied to the edge attended to.
        att_via: ``[H, C]``, applied to the node that they share.
        via_fill: The node through which an edge attends to itself: the ``"mean"`` of its ends, or ``"zeros"``.

    Returns:
        The new edge features, ``[E, H, Ce]``, in the order of ``edge_index``.
    """
    inputs = prepare(x, edge_index, edge_attr, edge_type, undirected)
    return attend(*inputs, None, LineAttention(att_dst, att_src, att_via, via_fill), negative_slope, backend)[0]
