"""The public attention ops."""

from torch import Tensor

from ..backends import resolve
from ..checks import check_tensor, known
from ..graph.graph import Graph, as_graph, match_edge_rows
from ..reference.aggregate import by_head
from .blocks import Blocks, attend


def run_blocks(
    x: Tensor,
    edge_index: Tensor | Graph,
    edge_attr: Tensor,
    edge_type: Tensor | None,
    undirected: bool | None,
    blocks: Blocks,
    backend: str,
) -> list[Tensor]:
    """:func:`~.blocks.attend` for unchecked ``[rows, H, C]`` features."""
    check_tensor("x", x, ("N", "H", "C"))
    check_tensor("edge_attr", edge_attr, ("E", x.shape[1], "Ce"), device=x.device)
    for name, features in (("x", x), ("edge_attr", edge_attr)):
        if 0 in map(known, features.shape[1:]):
            raise ValueError(f"{name} must have at least one head and one channel; got {list(features.shape)}")
    (nodes, heads, width), edge_width = x.shape, edge_attr.shape[2]
    if undirected is None:
        undirected = isinstance(edge_index, Graph) and edge_index.undirected
    graph = match_edge_rows(as_graph(edge_index, (nodes, nodes), x.device, undirected), edge_attr.shape[0], edge_type)
    blocks.check(heads, width, edge_width, x.device)
    results = attend(x.flatten(1), graph, edge_attr.flatten(1), heads, blocks, resolve(backend, x.device, x.dtype))
    return [by_head(result, heads) for result in results]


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
    blocks = Blocks((att_dst, att_src, att_edge), None, negative_slope, loop_fill=loop_fill)
    new_x, edge_sum, _ = run_blocks(x, edge_index, edge_attr, edge_type, undirected, blocks, backend)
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
    blocks = Blocks(None, (att_dst, att_src, att_via), negative_slope, via_fill=via_fill)
    return run_blocks(x, edge_index, edge_attr, edge_type, undirected, blocks, backend)[2]
