"""``torch.ops.egat.attention``: one or both EGAT blocks as a single autograd node.

``att_x`` stacks the node block's two attention vectors for nodes, then the edge block's one; ``att_edges`` the node
block's one for edges, then the edge block's two. A block that is off has no vectors and no outputs.
"""

from typing import Any

import torch
from torch import Tensor

from ..backends.base import Kernels
from ..graph import Plan
from ..registry import kernel_op, run_op
from .block import Gradients
from .line_block import LineBlock
from .node_block import NodeBlock
from .steps import dense_rows, head_dots, head_dots_backward

INPUTS = (
    "Tensor x, Tensor edges, Tensor att_x, Tensor att_edges, Tensor[] plan, float slope, bool mean_loop, bool mean_via"
)


def blocks_of(att_x: Tensor) -> tuple[bool, bool]:
    """Whether the node block and the edge block are on."""
    return bool(att_x.shape[0] >= 2), bool(att_x.shape[0] != 2)


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, op: Any, backend: str, *inputs: Any) -> tuple[Tensor, ...]:
        results = run_op(op, backend, *inputs)
        ctx.blocks = node, line = blocks_of(inputs[2])
        saved = results[2 * node + line :]
        ctx.backend, ctx.options = backend, inputs[4:]
        ctx.save_for_backward(*inputs[:4], *saved)
        ctx.mark_non_differentiable(*saved)
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        tensors, (node, line) = ctx.saved_tensors, ctx.blocks
        output_grads = (*(grads[:2] if node else (None, None)), grads[2 * node] if line else None)
        results = attention_backward(ctx.backend, *tensors[:4], *ctx.options, list(tensors[4:]), *output_grads)
        return None, None, *results, None, None, None, None


@kernel_op("attention", INPUTS, Attention)
def attention(
    kernels: Kernels,
    x: Tensor,
    edges: Tensor,
    att_x: Tensor,
    att_edges: Tensor,
    plan: list[Tensor],
    slope: float,
    mean_loop: bool,
    mean_via: bool,
) -> list[Tensor]:
    """The new nodes, the sums of edge features and the new edges; then the tensors saved for the backward op."""
    x, edges = dense_rows(x), dense_rows(edges)
    saved = [head_dots(kernels, x, att_x.contiguous()), head_dots(kernels, edges, att_edges.contiguous())]
    shared = (kernels, Plan.unflatten(plan), x, edges, saved[0], saved[1], slope)
    outputs = []
    for is_on, block in zip(
        blocks_of(att_x), (NodeBlock(*shared, mean_loop), LineBlock(*shared, mean_via)), strict=True
    ):
        if is_on:
            new, kept = block.forward()  # type: ignore[attr-defined]
            outputs += new
            saved += kept
    return outputs + saved


@kernel_op(
    "attention_backward", f"{INPUTS}, Tensor[] saved, Tensor? grad_new_x, Tensor? grad_edge_sum, Tensor? grad_new_edges"
)
def attention_backward(
    kernels: Kernels,
    x: Tensor,
    edges: Tensor,
    att_x: Tensor,
    att_edges: Tensor,
    plan: list[Tensor],
    slope: float,
    mean_loop: bool,
    mean_via: bool,
    saved: list[Tensor],
    grad_new_x: Tensor | None,
    grad_edge_sum: Tensor | None,
    grad_new_edges: Tensor | None,
) -> list[Tensor]:
    x, edges = dense_rows(x), dense_rows(edges)
    shared = (kernels, Plan.unflatten(plan), x, edges, saved[0], saved[1], slope)
    # A block whose outputs nobody used is skipped, and its scores' gradients stay zero.
    node, line = used = grad_new_x is not None or grad_edge_sum is not None, grad_new_edges is not None
    new_scores = kernels.empty if used == blocks_of(att_x) else kernels.zeros
    grads = Gradients(
        kernels.empty(x.shape, x.dtype),
        kernels.empty(edges.shape, edges.dtype),
        new_scores(saved[0].shape, saved[0].dtype),
        new_scores(saved[1].shape, saved[1].dtype),
    )
    if grad_new_edges is not None:
        LineBlock(*shared, mean_via).backward(saved[-6:], dense_rows(grad_new_edges), grads)
    if node:
        node_grads = [
            dense_rows(like.new_zeros(1, *like.shape[1:]).expand(x.shape[0], -1, -1) if grad is None else grad)
            for grad, like in ((grad_new_x, x), (grad_edge_sum, edges))
        ]
        NodeBlock(*shared, mean_loop).backward(saved[2:4], node_grads[0], node_grads[1], grads, add_to_edges=line)
    grad_att_edges = head_dots_backward(
        kernels, edges, att_edges.contiguous(), grads.edge_scores, grads.edges, node or line
    )
    grad_att_x = head_dots_backward(kernels, x, att_x.contiguous(), grads.node_scores, grads.x, node)
    return [grads.x, grads.edges, grad_att_x, grad_att_edges]
