"""``torch.ops.egat.attention``: one or both EGAT blocks as a single autograd node.

``att_x`` stacks the node block's two attention vectors for nodes, then the edge block's one; ``att_edges`` the node
block's one for edges, then the edge block's two. A block that is off has no vectors, and its outputs are empty.
"""

from torch import Tensor

from ..backends.base import Kernels
from ..graph import Plan
from .block import Gradients
from .line_block import LineBlock
from .node_block import NodeBlock
from .rule import differentiable_op
from .steps import dense_rows, head_dots, head_dots_backward


def blocks_of(att_x: Tensor) -> tuple[bool, bool]:
    """Whether the node block and the edge block are on."""
    return bool(att_x.shape[0] >= 2), bool(att_x.shape[0] != 2)


def _forward(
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
    node, line = blocks_of(att_x)
    new_nodes, node_kept = NodeBlock(*shared, mean_loop).forward() if node else ([x.new_empty(0), x.new_empty(0)], [])
    new_edges, line_kept = LineBlock(*shared, mean_via).forward() if line else ([x.new_empty(0)], [])
    return new_nodes + new_edges + saved + node_kept + line_kept


def _backward(
    kernels: Kernels,
    x: Tensor,
    edges: Tensor,
    att_x: Tensor,
    att_edges: Tensor,
    plan: list[Tensor],
    slope: float,
    mean_loop: bool,
    mean_via: bool,
    wanted: list[bool],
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


attention = differentiable_op(
    "attention",
    "Tensor x, Tensor edges, Tensor att_x, Tensor att_edges",
    "Tensor[] plan, float slope, bool mean_loop, bool mean_via",
    _forward,
    _backward,
    outputs=3,
)
