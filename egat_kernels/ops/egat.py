"""``torch.ops.egat.egat_attention``: one or both EGAT blocks as one autograd node, in two passes each way.

The node block's sum of edge features comes from the edge block's pass, which reads those rows anyway. Without an edge
block it is an aggregation of its own.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..backends.csr import CSR
from ..backends.interface import Backend, acc_dtype
from ..backends.passes import (
    Aggregate,
    AggregateGrad,
    LineAttention,
    LineAttentionGrad,
    LoopFill,
    LoopRule,
    NodeAttention,
    NodeAttentionGrad,
    Score,
    dense_rows,
)
from ..graph.adjacency import identity_csr
from ..graph.graph import Graph, from_csrs, per_edge
from ..reference import line_attention, node_attention
from ..registry import Incoming, differentiable_op
from .scores import Scored, reference_scores, scored


class EgatInputs(NamedTuple):
    """A block that is off has no attention vectors. If the vectors are absent, the scores are folded; see scores.py."""

    x: Tensor  # [N, H·C]
    edges: Tensor  # [E or R, H·Ce]
    att_x: Tensor | None  # [K, H, C]: the node block's src and dst, then the edge block's via
    att_edges: Tensor | None  # [K, H, Ce]: the node block's, then the edge block's query and key
    scale: Tensor | None  # [nnz + N, H]: the node block's dropout; it gets no gradient
    src: CSR
    dst: CSR
    edge_rows: CSR | None  # by edge if undirected; by relation if `edges` is a table; else None
    undirected: bool
    heads: int
    node_block: bool
    edge_block: bool
    slope: float
    mean_loop: bool
    mean_via: bool
    merge: bool  # Whether the second result starts with the new nodes.


def node_block(
    src: CSR,
    dst: CSR,
    edge_rows: CSR | None,
    x: Scored,
    edge_score: Tensor,
    weight: Tensor,
    edge_weight: Tensor,
    slope: float,
    mean_loop: bool,
) -> NodeAttention:
    return NodeAttention(
        score=Score.ADDITIVE,
        src=src,
        dst=dst,
        heads=weight.shape[1],
        num_loops=dst.num_rows,
        loop_rule=LoopRule.MISSING,
        loop_fill=LoopFill.MEAN if mean_loop else LoopFill.ZEROS,
        slope=slope,
        edge_rows=edge_rows,
        value=x.features,
        src_score=x.scores[0],
        dst_score=x.scores[1],
        edge_score=edge_score,
        weight=weight,
        edge_weight=edge_weight,
    )


def _zeros(x: Tensor, rows: int, width: int) -> Tensor:
    return x.new_zeros(1, width).expand(rows, width)


def split_grads(
    first: Tensor | None, second: Tensor | None, x: Tensor, width: int, edge_width: int, merge: bool
) -> tuple[Tensor, Tensor]:
    """From the gradients of the node block's two results to those of the new nodes and of the sums of edge features."""
    if merge and second is not None:
        part, second = second.split_with_sizes([width, edge_width], dim=1)
        first = part if first is None else first + part
    first = _zeros(x, x.shape[0], width) if first is None else dense_rows(first)
    return first, _zeros(x, x.shape[0], edge_width) if second is None else dense_rows(second)


class _Passes:
    """The arguments that both directions of the passes share. The saved tensors are new if none are given."""

    def __init__(self, backend: Backend, inputs: EgatInputs, saved: list[Tensor]) -> None:
        self.backend, self.inputs = backend, inputs
        src, dst, heads, node, line = inputs.src, inputs.dst, inputs.heads, inputs.node_block, inputs.edge_block
        self.x = scored(backend, inputs.x, inputs.att_x, 2 * node + line, heads, saved)
        self.edges = scored(backend, inputs.edges, inputs.att_edges, node + 2 * line, heads, saved)
        self.saved = self.x.saved() + self.edges.saved()
        edge_scores = self.edges.scores.unbind()
        nnz, nodes, acc = dst.nnz, dst.num_rows, acc_dtype(inputs.x.dtype)
        self.num_edges = nnz // 2 if inputs.undirected else nnz

        def keep(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
            # No pass touches the rows of an undirected graph's reversed loops.
            self.saved.append(
                saved.pop(0) if saved else (backend.zeros if inputs.undirected else backend.empty)(shape, dtype)
            )
            return self.saved[-1]

        if node:
            weights = keep((nnz + nodes, heads), acc), keep((nnz, heads), acc)
            self.node = node_block(
                src, dst, inputs.edge_rows, self.x, edge_scores[0], *weights, inputs.slope, inputs.mean_loop
            )
            if inputs.scale is not None:
                self.node.scale, self.node.scaled_weight = dense_rows(inputs.scale), keep((nnz + nodes, heads), acc)
        if line:
            self.line = LineAttention(
                src=src,
                dst=dst,
                heads=heads,
                slope=inputs.slope,
                mean_via=inputs.mean_via,
                edge_rows=inputs.edge_rows,
                value=self.edges.features,
                query_score=edge_scores[-2],
                key_score=edge_scores[-1],
                via_score=self.x.scores[-1],
                pool_weight=self.node.edge_weight if node else None,
                softmax=keep((self.num_edges, 3, heads), acc),
                order=keep((2, heads, nnz) if backend.saves_order else (0,), torch.int32),
            )

    def edge_sum(self, out: Tensor | None = None) -> Aggregate:
        dst, rows = self.inputs.dst, self.inputs.edge_rows
        src = identity_csr(dst.nnz, dst.perm.device) if rows is None else rows
        weight, heads = self.node.edge_weight, self.inputs.heads
        return Aggregate(src=src, dst=dst, heads=heads, x=self.edges.features, weight=weight, out=out)


def _backward(backend: Backend, inputs: EgatInputs, incoming: Incoming) -> list[Tensor | None]:
    passes = _Passes(backend, inputs, list(incoming.saved))
    x, edges = passes.x, passes.edges
    width, edge_width = x.features.shape[1], edges.features.shape[1]
    grad_x, grad_edges = x.empty_grad(backend), edges.empty_grad(backend)
    grad_new_x, grad_edge_sum, grad_new_edges = incoming.grads

    # A block whose outputs nobody used is skipped, and the gradients of its scores are zero.
    node = inputs.node_block and (grad_new_x is not None or grad_edge_sum is not None or grad_new_edges is None)
    line = inputs.edge_block and (grad_new_edges is not None or not node)
    if (node, line) != (inputs.node_block, inputs.edge_block):
        grad_x.scores.zero_()
        grad_edges.scores.zero_()
    x_scores, edge_scores = grad_x.scores.unbind(), grad_edges.scores.unbind()
    projections = x.projection_grads(grad_x, node) + edges.projection_grads(grad_edges, True)

    grad_pooled, grad_edge_weight = None, None
    if node:
        grad_new_x, grad_pooled = split_grads(grad_new_x, grad_edge_sum, inputs.x, width, edge_width, inputs.merge)
        grad_edge_weight = backend.empty((inputs.dst.nnz, inputs.heads), x.scores.dtype)
    if line:
        backend.line_attention_backward(
            LineAttentionGrad(
                forward=passes.line,
                grad_out=_zeros(inputs.x, passes.num_edges, edge_width)
                if grad_new_edges is None
                else dense_rows(grad_new_edges),
                grad_pooled=grad_pooled,
                projections=() if node else projections,
                grad_value=grad_edges.features,
                grad_query_score=edge_scores[-2],
                grad_key_score=edge_scores[-1],
                grad_via_score=x_scores[-1],
                grad_pool_weight=grad_edge_weight,
            )
        )
    elif grad_pooled is not None:
        backend.aggregate_backward(
            AggregateGrad(
                forward=passes.edge_sum(),
                grad_out=grad_pooled,
                grad_x=grad_edges.features,
                grad_weight=grad_edge_weight,
            )
        )
    if node:
        backend.node_attention_backward(
            NodeAttentionGrad(
                forward=passes.node,
                grad_out=grad_new_x,
                grad_edge_weight=grad_edge_weight,
                projections=projections,
                grad_scaled_weight=backend.empty(passes.node.weight.shape, x.scores.dtype),
                grad_value=grad_x.features,
                grad_src_score=x_scores[0],
                grad_dst_score=x_scores[1],
                grad_edge_score=edge_scores[0],
            )
        )
    return [grad_x.matrix, grad_edges.matrix, grad_x.att, grad_edges.att, None]


def egat_reference(inputs: EgatInputs, mask: Tensor | None = None, graph: Graph | None = None) -> list[Tensor]:
    """The op in plain PyTorch, with any edge ``mask``. It keeps its line graph on the ``graph``, if given one."""
    node, line, heads, slope = inputs.node_block, inputs.edge_block, inputs.heads, inputs.slope
    graph = graph or from_csrs(
        inputs.undirected, inputs.src, inputs.dst, None if inputs.undirected else inputs.edge_rows
    )
    h, x_scores = reference_scores(inputs.x, inputs.att_x, 2 * node + line, heads)
    e, edge_scores = reference_scores(per_edge(graph, inputs.edges), inputs.att_edges, node + 2 * line, heads)
    results = [h[:0], e[:0], e[:0]]
    if node:
        scores = x_scores[1], x_scores[0], edge_scores[0]
        weights = node_attention.node_weights(graph, scores, slope, inputs.mean_loop, inputs.scale)
        results[:2] = node_attention.node_block(graph, h, e, weights, inputs.mean_loop, mask)
    if line:
        scores = edge_scores[-2], edge_scores[-1], x_scores[-1]
        results[2] = line_attention.line_block(graph, e, scores, slope, inputs.mean_via, mask)
    new_x, edge_sum, new_edges = (result.flatten(1) for result in results)
    return [new_x, torch.cat([new_x, edge_sum], dim=1) if inputs.merge else edge_sum, new_edges]


@differentiable_op(EgatInputs, _backward, egat_reference, outputs=3)
def egat_attention(backend: Backend, inputs: EgatInputs) -> list[Tensor]:
    """The new nodes, the sums of edge features and the new edges. Those of a block that is off have no rows."""
    passes, dtype = _Passes(backend, inputs, []), inputs.x.dtype
    nodes, edges = inputs.dst.num_rows if inputs.node_block else 0, passes.num_edges if inputs.edge_block else 0
    width, edge_width = passes.x.features.shape[1], passes.edges.features.shape[1]
    new_x, second = (
        backend.empty((nodes, width), dtype),
        backend.empty((nodes, width * inputs.merge + edge_width), dtype),
    )
    node_sum, edge_sum = second.split_with_sizes([width, edge_width], dim=1) if inputs.merge else (new_x, second)
    new_edges = backend.empty((edges, edge_width), dtype)

    first = passes.node if inputs.node_block else passes.line
    first.projections = passes.x.projections() + passes.edges.projections()
    if inputs.node_block:
        passes.node.out = node_sum
        backend.node_attention_forward(passes.node)
    if inputs.merge:
        new_x.copy_(node_sum)  # As a view, it would let an activation in place change both results.
    if inputs.edge_block:
        passes.line.out, passes.line.pooled = new_edges, edge_sum if inputs.node_block else None
        backend.line_attention_forward(passes.line)
    else:
        backend.aggregate_forward(passes.edge_sum(edge_sum))
    return [new_x, second, new_edges, *passes.saved]
