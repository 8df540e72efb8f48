"""EGAT's two blocks on any back end."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..backends.csr import CSR
from ..backends.interface import acc_dtype
from ..checks import check_choice, check_fraction, check_tensor
from ..graph.adjacency import Adjacency, csr_by_edge, identity_csr
from ..graph.graph import Graph, derive
from .aggregate import AggregateInputs, aggregate
from .egat import EgatInputs, egat_attention, egat_reference
from .egat_nodes import NodeBlockInputs, edges_by_head, egat_node_block
from .products import autocast

FILLS = ("mean", "zeros")


class Blocks(NamedTuple):
    """The blocks' parameters. A block that is off has no attention vectors."""

    node: tuple[Tensor, Tensor, Tensor] | None  # att_dst, att_src, att_edge
    line: tuple[Tensor, Tensor, Tensor] | None  # att_dst, att_src, att_via
    slope: float
    loop_fill: str = "mean"
    via_fill: str = "mean"
    scale: Tensor | None = None  # [nnz + N, H]: dropout's factors for the node block's weights

    def check(self, heads: int, width: int, edge_width: int, device: torch.device) -> None:
        check_fraction("negative_slope", self.slope)
        check_choice("loop_fill", self.loop_fill, FILLS)
        check_choice("via_fill", self.via_fill, FILLS)
        for vectors, last, ends, middle in (
            (self.node, "att_edge", width, edge_width),
            (self.line, "att_via", edge_width, width),
        ):
            if vectors is not None:
                check_tensor("att_dst", vectors[0], (heads, ends), device=device)
                check_tensor("att_src", vectors[1], (heads, ends), device=device)
                check_tensor(last, vectors[2], (heads, middle), device=device)

    def stacked(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The vectors that score nodes and those that score edges, in the order of :class:`EgatInputs`."""
        for_x, for_edges = ([], []) if self.node is None else ([self.node[1], self.node[0]], [self.node[2]])
        if self.line is not None:
            for_x, for_edges = [*for_x, self.line[2]], [*for_edges, self.line[0], self.line[1]]
        return torch.stack(for_x).to(dtype), torch.stack(for_edges).to(dtype)


def op_inputs(
    x: Tensor,
    edges: Tensor,
    att: tuple[Tensor | None, Tensor | None],
    graph: Graph,
    edge_rows: CSR | None,
    heads: int,
    blocks: Blocks,
    merge: bool,
) -> EgatInputs:
    return EgatInputs(
        x=x,
        edges=edges,
        att_x=att[0],
        att_edges=att[1],
        scale=blocks.scale,
        src=graph.src,
        dst=graph.dst,
        edge_rows=edge_rows,
        undirected=graph.undirected,
        heads=heads,
        node_block=blocks.node is not None,
        edge_block=blocks.line is not None,
        slope=float(blocks.slope),
        mean_loop=blocks.loop_fill == "mean",
        mean_via=blocks.via_fill == "mean",
        merge=merge,
    )


def attend(
    x: Tensor,
    graph: Graph,
    edges: Tensor,
    heads: int,
    blocks: Blocks,
    backend: str,
    mask: Tensor | None = None,
    folded: bool = False,
    merge: bool = False,
) -> list[Tensor]:
    """The new nodes, the sums of edge features and the new edges. Those of a block that is off have no rows.

    The caller has checked the shapes and resolved the back end. Features are ``[rows, H·C]``, followed by their scores
    if ``folded``. The graph is typed exactly if ``edges`` is a relation table. Only ``pyg`` can apply an edge ``mask``.
    With ``merge``, the second result is the first two side by side.
    """
    x, edges = autocast(x), autocast(edges)
    if edges.dtype != x.dtype:
        raise TypeError(f"edge_attr must have the dtype of x, {x.dtype}; got {edges.dtype}")
    acc, edge_rows = acc_dtype(x.dtype), graph.relation
    att = (None, None) if folded else blocks.stacked(acc)
    if backend == "pyg":
        # Sums of half-precision numbers stall after a few hundred terms, so this too accumulates in float32.
        inputs = op_inputs(x.to(acc), edges.to(acc), att, graph, edge_rows, heads, blocks, merge)
        return [result.to(x.dtype) for result in egat_reference(inputs, mask, graph)]

    if graph.undirected:
        if edge_rows is not None:  # Unlike an index_select's, this gather's gradient repeats to the bit on a GPU.
            each_edge = identity_csr(graph.num_edges, x.device)
            (edges,) = aggregate(backend, AggregateInputs(edges, None, edge_rows, each_edge))
        edge_rows = derive(graph, "by edge", lambda: csr_by_edge(Adjacency(graph.src, graph.dst)))
    return list(egat_attention(backend, op_inputs(x, edges, att, graph, edge_rows, heads, blocks, merge)))


def attend_unprojected(
    x: Tensor, graph: Graph, edge_attr: Tensor, weight: Tensor, blocks: Blocks, backend: str
) -> list[Tensor]:
    """The new nodes and ``merged`` of a node block on ``edge_attr @ weight.T``, which is never formed."""
    assert blocks.node is not None
    att_dst, att_src, att_edge = blocks.node
    weight = weight.unflatten(0, att_edge.shape)
    att_x, att_edges = torch.stack([att_src, att_dst]), (att_edge.unsqueeze(2) * weight).sum(1)
    csrs = graph.src, graph.dst, *edges_by_head(graph, att_edge.shape[0])
    inputs = NodeBlockInputs(
        x, edge_attr, att_x, att_edges, weight, *csrs, float(blocks.slope), blocks.loop_fill == "mean"
    )
    return list(egat_node_block(backend, inputs))
