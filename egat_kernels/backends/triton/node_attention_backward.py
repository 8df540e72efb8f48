"""Node attention's backward pass.

A walk by source gives the gradients of the values and the weights. A program then takes one head of a run of vertices
back through their softmax and on to their queries. What belongs to other vertices is last.
"""

import torch
import triton.language as tl
from torch import Tensor

from ..interface import Backend
from ..passes import LoopFill, NodeAttentionGrad, ProjectionGrad, Score
from .aggregate import segment_sum, spmm
from .hub_softmax import is_ordinary, softmax_hubs
from .hub_sums import prepare_hubs
from .launch import Kernel
from .node_attention import applied_weight, edge_row, gatv2_slope, logits_of, over_keys, query_and_key_rows
from .operands import Layout, layout_of, matrix, task_of
from .scores import scores_backward
from .softmax import ROW_LANES, SoftmaxGrad, softmax_grad_rows
from .spmm import SpMM, row_layout, spmm_of, spmm_rows
from .tuning import TUNING


@Kernel
def node_backward_kernel(softmax: SoftmaxGrad, query_sum: SpMM | None, layout: Layout) -> None:
    row, head = task_of(layout, tl.program_id(0))
    softmax_grad_rows(softmax, head, row[:, None], is_ordinary(softmax.logits.rows, row[:, None]), ROW_LANES)
    if query_sum is not None:
        spmm_rows(query_sum, layout, head, row)


def _values(backend: Backend, g: NodeAttentionGrad) -> None:
    """The gradients of the values and of the scaled weights. A walk by an operand's rows gives its part of both."""
    p, dots = g.forward, g.grad_scaled_weight
    messages = p.dst.index, g.grad_out, applied_weight(p)
    spmm(backend, spmm_of(p.src, p.num_loops, *messages, g.grad_value, y=p.value, dots=dots), p.heads)
    if p.edge_rows is not None and p.edge_value is not None:
        walk = spmm_of(p.edge_rows, 0, *messages, g.grad_edge_value, y=p.edge_value, dots=dots, accumulate_dots=True)
        spmm(backend, walk, p.heads)


def _softmax(backend: Backend, g: NodeAttentionGrad, grad_logit: Tensor, grad_edge_score: Tensor | None) -> None:
    p = g.forward
    inputs = p.scale, p.weight, g.grad_scaled_weight, g.grad_weight, g.grad_edge_weight
    softmax = SoftmaxGrad(logits_of(p), *map(matrix, (*inputs, grad_logit, g.grad_dst_score, grad_edge_score)))
    softmax_hubs(softmax, p.heads)
    if p.score == Score.ADDITIVE:  # It reads no features, so one compiled kernel serves every width.
        query_sum, layout = None, layout_of(p.heads, 0, TUNING.sum_rows, TUNING.sum_columns)
    else:
        query_sum = over_keys(p, grad_logit, g.grad_query, None)
        layout = row_layout(p.heads, query_sum)
        query_sum = prepare_hubs(backend, query_sum, layout)
    node_backward_kernel(layout.programs(softmax.logits.rows.num_rows), TUNING.sum_warps, softmax, query_sum, layout)


def _additive(backend: Backend, g: NodeAttentionGrad) -> None:
    p = g.forward
    if p.loop_fill == LoopFill.GIVEN and g.grad_edge_score is not None:
        grad_logit, per_edge = g.grad_edge_score, None
    else:
        grad_logit = backend.empty(p.weight.shape, torch.float32)
        per_edge = g.grad_edge_score if p.edge_rows is None else backend.empty((p.dst.nnz, p.heads), torch.float32)
    _softmax(backend, g, grad_logit, per_edge)
    segment_sum(backend, p.src, p.num_loops, grad_logit, g.grad_src_score)
    if p.edge_rows is not None and per_edge is not None:
        segment_sum(backend, p.edge_rows, 0, per_edge, g.grad_edge_score)


def _with_keys(backend: Backend, g: NodeAttentionGrad) -> None:
    """GATv2 and the dot product.

    In GATv2, let u = key + query + edge_key, and G the sum of grad_logit · f'(u) over the edges that use a row of one
    of them. That row's gradient is att · G. Since f(u) = f'(u) · u, the gradient of att is the sum of row · G.
    """
    p, grad_logit = g.forward, backend.empty(g.forward.weight.shape, torch.float32)
    assert p.key is not None and p.query is not None
    _softmax(backend, g, grad_logit, None)

    (queries, keys), slope = query_and_key_rows(p), gatv2_slope(p)
    key, edge_key = (None, None) if slope is None else (p.key, p.edge_key)
    key_sums = g.grad_key if slope is None else backend.empty(p.key.shape, p.key.dtype)
    messages = queries.index, p.query, grad_logit
    walk = spmm_of(keys, p.num_loops, *messages, key_sums, y=key, z=edge_key, z_row=edge_row(p), gatv2_slope=slope)
    spmm(backend, walk, p.heads)
    if p.edge_rows is not None:
        walk = spmm_of(
            p.edge_rows, 0, *messages, g.grad_edge_key, y=edge_key, z=key, z_row=keys.index, gatv2_slope=slope
        )
        spmm(backend, walk, p.heads)
    if p.att is None or g.grad_att is None:
        return

    parts = (
        (p.key, key_sums, g.grad_value),
        (p.query, g.grad_query, g.grad_query),
        (p.edge_key, g.grad_edge_key, g.grad_edge_key),
    )
    projections = [
        ProjectionGrad(features, p.att, sums, grad, g.grad_att[k : k + 1], sums is not grad)
        for k, (features, sums, grad) in enumerate(parts)
        if features is not None and sums is not None and grad is not None
    ]
    scores_backward(backend, projections, per_channel=True)


def node_attention_backward(backend: Backend, g: NodeAttentionGrad) -> None:
    _values(backend, g)
    (_additive if g.forward.score == Score.ADDITIVE else _with_keys)(backend, g)
