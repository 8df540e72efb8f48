"""``torch.ops.egat.egat_node_block``: EGAT's node block on edges that have not been projected.

Projecting is linear, so with no edge block it can wait: each node sums its edges' inputs, once per head, and only those
sums are projected. The edges' scores come from ``att_edge · weight``.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..backends.csr import CSR
from ..backends.interface import Backend
from ..backends.passes import NodeAttention, NodeAttentionGrad, dense_rows
from ..graph.graph import Graph, derive, from_csrs
from ..graph.planning import group_by
from ..reference import node_attention as reference
from ..reference.aggregate import by_head
from ..registry import Incoming, differentiable_op
from .aggregate import AggregateInputs, run_backward, run_forward
from .egat import node_block, split_grads
from .products import multiply
from .scores import Scored, reference_scores, scored


def edges_by_head(graph: Graph, heads: int) -> tuple[CSR, CSR]:
    """Directed edges once per head, numbered ``edge · H + head``: by edge, and by ``head · N + destination``."""

    def plan() -> tuple[CSR, CSR]:
        (_, nodes), edges, device = graph.num_nodes, graph.num_edges, graph.device
        numbers = torch.arange((edges + 1) * heads, dtype=torch.int32, device=device)
        edge, rowptr, perm = numbers[:edges].repeat_interleave(heads), numbers[::heads].contiguous(), numbers[:-heads]
        rows = graph.dst.index[:edges, None].add(numbers[:heads], alpha=nodes).view(-1)
        return CSR(edge, rowptr, perm, heads), group_by(rows, heads * nodes, "edge_index")

    return derive(graph, f"by head {heads}", plan)


class NodeBlockInputs(NamedTuple):
    x: Tensor  # [N, H·C], projected
    edge_attr: Tensor  # [E, D]
    att_x: Tensor  # [2, H, C]: src, then dst
    att_edges: Tensor  # [H, D]: att_edge · weight
    weight: Tensor  # [H, Ce, D]
    src: CSR
    dst: CSR
    by_edge: CSR  # This and the next are from edges_by_head.
    by_head: CSR
    slope: float
    mean_loop: bool


def _passes(inputs: NodeBlockInputs, x: Scored, saved: list[Tensor]) -> tuple[NodeAttention, AggregateInputs]:
    edge_score, weight, edge_weight = saved
    node = node_block(inputs.src, inputs.dst, None, x, edge_score, weight, edge_weight, inputs.slope, inputs.mean_loop)
    return node, AggregateInputs(inputs.edge_attr, edge_weight.view(-1, 1), inputs.by_edge, inputs.by_head)


def _backward(backend: Backend, inputs: NodeBlockInputs, incoming: Incoming) -> list[Tensor | None]:
    (heads, width, _), nodes, edge_attr = inputs.weight.shape, inputs.dst.num_rows, inputs.edge_attr
    scores, *saved, sums = incoming.saved
    x = scored(backend, inputs.x, inputs.att_x, 2, heads, [scores])
    node, per_head = _passes(inputs, x, saved)
    grad_new_x, grad_merged = incoming.grads
    grad_new_x, grad_edge_sum = split_grads(grad_new_x, grad_merged, inputs.x, x.features.shape[1], heads * width, True)

    grad_sums, grad_weight = backend.empty(sums.shape, sums.dtype), backend.empty(inputs.weight.shape, sums.dtype)
    for head, grad in enumerate(grad_edge_sum.split(width, dim=1)):
        rows, grad = slice(head * nodes, (head + 1) * nodes), grad.contiguous()
        multiply(grad, inputs.weight[head], grad_sums[rows])
        multiply(grad.t(), sums[rows], grad_weight[head])
    grad_edge_attr, grad_edge_weight = run_backward(backend, per_head, grad_sums, True)
    assert grad_edge_attr is not None and grad_edge_weight is not None

    grad_x, grad_edge_score = x.empty_grad(backend), backend.empty(saved[0].shape, sums.dtype)
    backend.node_attention_backward(
        NodeAttentionGrad(
            forward=node,
            grad_out=grad_new_x,
            grad_edge_weight=grad_edge_weight.view(-1, heads),
            projections=x.projection_grads(grad_x, True),
            grad_scaled_weight=backend.empty(node.weight.shape, sums.dtype),
            grad_value=grad_x.features,
            grad_src_score=grad_x.scores[0],
            grad_dst_score=grad_x.scores[1],
            grad_edge_score=grad_edge_score,
        )
    )
    grad_att_edges = multiply(grad_edge_score.t(), edge_attr, backend.empty(inputs.att_edges.shape, sums.dtype))
    return [
        grad_x.matrix,
        grad_edge_attr.addmm_(grad_edge_score, inputs.att_edges),
        grad_x.att,
        grad_att_edges,
        grad_weight,
    ]


def _reference(inputs: NodeBlockInputs) -> list[Tensor]:
    graph, edge_attr, heads = from_csrs(False, inputs.src, inputs.dst), inputs.edge_attr, inputs.weight.shape[0]
    h, (src_score, dst_score) = reference_scores(inputs.x, inputs.att_x, 2, heads)
    scores, e = (dst_score, src_score, edge_attr @ inputs.att_edges.t()), edge_attr @ inputs.weight.flatten(0, 1).t()
    weights = reference.node_weights(graph, scores, inputs.slope, inputs.mean_loop)
    new_x, edge_sum = reference.node_block(graph, h, by_head(e, heads), weights, inputs.mean_loop, None)
    return [new_x.flatten(1), torch.cat([new_x.flatten(1), edge_sum.flatten(1)], dim=1)]


@differentiable_op(NodeBlockInputs, _backward, _reference, outputs=2)
def egat_node_block(backend: Backend, inputs: NodeBlockInputs) -> list[Tensor]:
    """The new nodes, and ``merged``. The dtype is float32 or float64."""
    (heads, edge_width, _), dtype = inputs.weight.shape, inputs.x.dtype
    nodes, edges = inputs.dst.num_rows, inputs.dst.nnz
    x = scored(backend, inputs.x, inputs.att_x, 2, heads, [])
    saved = [backend.empty((rows, heads), dtype) for rows in (edges, edges + nodes, edges)]
    multiply(dense_rows(inputs.edge_attr), inputs.att_edges.t(), saved[0])
    node, per_head = _passes(inputs, x, saved)

    width = x.features.shape[1]
    merged = backend.empty((nodes, width + heads * edge_width), dtype)
    node.projections, node.out = x.projections(), merged[:, :width]
    backend.node_attention_forward(node)
    sums = run_forward(backend, per_head)
    for head, out in enumerate(merged[:, width:].split(edge_width, dim=1)):
        rows = sums[head * nodes : (head + 1) * nodes]
        out.copy_(multiply(rows, inputs.weight[head].t(), backend.empty(out.shape, dtype)))
    return [backend.empty(node.out.shape, dtype).copy_(node.out), merged, x.scores, *saved, sums]
