"""The ops of the ``node_attention`` pass, one per score policy. Each returns the weighted sums and the weights.

``M`` counts the edges and the virtual loops. ``scale`` is ``[M, H]``, and multiplies the weights after the softmax.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn.functional import leaky_relu

from ..backends.csr import CSR
from ..backends.interface import Backend, acc_dtype
from ..backends.passes import LoopFill, LoopRule, NodeAttention, NodeAttentionGrad, Score, dense_rows
from ..graph.adjacency import Adjacency, identity_csr
from ..reference import node_attention as reference
from ..reference.aggregate import by_head, ends, rows, score
from ..registry import Incoming, differentiable_op
from .scores import Scored, reference_scores, scored


def _dense(matrix: Tensor | None) -> Tensor | None:
    return None if matrix is None else dense_rows(matrix)


def _empty_like(backend: Backend, tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else backend.empty(tensor.shape, tensor.dtype)


def _params(
    backend: Backend, adjacency: Adjacency, heads: int, value: Tensor, scale: Tensor | None, saved: Sequence[Tensor]
) -> dict[str, Any]:
    """The arguments that every policy has. The weights are the first of ``saved``, or new if that is empty."""
    src, dst, _ = adjacency
    weight = saved[0] if saved else backend.empty((adjacency.num_messages, heads), acc_dtype(value.dtype))
    params = {
        "src": src,
        "dst": dst,
        "heads": heads,
        "num_loops": adjacency.num_loops,
        "value": value,
        "weight": weight,
    }
    if scale is not None:
        params |= {"scale": dense_rows(scale), "scaled_weight": saved[1] if saved else _empty_like(backend, weight)}
    return params


def _forward(backend: Backend, params: NodeAttention) -> list[Tensor]:
    params.out = backend.empty((params.dst.num_rows, params.value.shape[1]), params.value.dtype)
    backend.node_attention_forward(params)
    return [params.out, params.weight] + ([] if params.scaled_weight is None else [params.scaled_weight])


def _backward(backend: Backend, params: NodeAttention, incoming: Incoming, **outputs: Any) -> Tensor | None:
    """Runs the pass, and returns the gradient of ``scale``, which is every op's last tensor."""
    (grad_out, grad_weight), grad_scaled = incoming.grads, backend.empty(params.weight.shape, params.weight.dtype)
    backend.node_attention_backward(
        NodeAttentionGrad(
            forward=params,
            grad_out=dense_rows(grad_out),
            grad_weight=_dense(grad_weight),
            grad_scaled_weight=grad_scaled,
            **outputs,
        )
    )
    return grad_scaled * params.weight if incoming.wanted[-1] else None


class AdditiveInputs(NamedTuple):
    """GAT. An absent attention vector means that the scores are folded into the features; see scores.py."""

    x_src: Tensor  # [sources, H·C]
    x_dst: Tensor | None  # None if the destinations have no score, or if `shared`
    att_src: Tensor | None  # [1, H, C], or if `shared` both ends' vectors
    att_dst: Tensor | None  # [1, H, C]
    edge_score: Tensor | None  # [M, H]
    scale: Tensor | None
    src: CSR
    dst: CSR
    add_self_loops: bool
    heads: int
    shared: bool  # Whether x_src serves the destinations too.
    slope: float


def _additive(backend: Backend, inputs: AdditiveInputs, saved: Sequence[Tensor]) -> tuple[NodeAttention, list[Scored]]:
    saved_scores = list(saved[1 + (inputs.scale is not None) :])
    sides = [scored(backend, inputs.x_src, inputs.att_src, 1 + inputs.shared, inputs.heads, saved_scores)]
    if inputs.x_dst is not None:
        sides.append(scored(backend, inputs.x_dst, inputs.att_dst, 1, inputs.heads, saved_scores))
    src_score, dst_score = _ends(sides)
    adjacency = Adjacency(inputs.src, inputs.dst, inputs.add_self_loops)
    params = NodeAttention(
        score=Score.ADDITIVE,
        loop_rule=LoopRule.REPLACE if inputs.add_self_loops else LoopRule.ADD,
        loop_fill=LoopFill.ZEROS if inputs.edge_score is None else LoopFill.GIVEN,
        slope=inputs.slope,
        src_score=src_score,
        dst_score=dst_score,
        edge_score=_dense(inputs.edge_score),
        **_params(backend, adjacency, inputs.heads, sides[0].features, inputs.scale, saved),
    )
    return params, sides


def _ends(sides: list[Scored]) -> tuple[Tensor, Tensor | None]:
    """The sources' and the destinations' scores."""
    scores = [score for side in sides for score in side.scores.unbind()]
    return scores[0], scores[1] if len(scores) > 1 else None


def _additive_backward(backend: Backend, inputs: AdditiveInputs, incoming: Incoming) -> list[Tensor | None]:
    params, sides = _additive(backend, inputs, incoming.saved)
    grads, grad_edge_score = [side.empty_grad(backend) for side in sides], _empty_like(backend, inputs.edge_score)
    projections = sides[0].projection_grads(grads[0], True)
    grad_x_dst, grad_att_dst = None, None
    if inputs.x_dst is not None:
        projections += sides[1].projection_grads(grads[1], False)
        grad_x_dst, grad_att_dst = grads[1].matrix, grads[1].att
    grad_src_score, grad_dst_score = _ends(grads)
    grad_scale = _backward(
        backend,
        params,
        incoming,
        projections=projections,
        grad_value=grads[0].features,
        grad_src_score=grad_src_score,
        grad_dst_score=grad_dst_score,
        grad_edge_score=grad_edge_score,
    )
    return [grads[0].matrix, grad_x_dst, grads[0].att, grad_att_dst, grad_edge_score, grad_scale]


def _additive_reference(inputs: AdditiveInputs) -> list[Tensor]:
    adjacency = Adjacency(inputs.src, inputs.dst, inputs.add_self_loops)
    value, scores = reference_scores(inputs.x_src, inputs.att_src, 1 + inputs.shared, inputs.heads)
    if inputs.x_dst is not None:
        scores += reference_scores(inputs.x_dst, inputs.att_dst, 1, inputs.heads)[1]
    src, dst = ends(adjacency)
    logit = rows(scores[0], src)
    if inputs.edge_score is not None:
        logit = logit + inputs.edge_score
    if len(scores) > 1:
        logit = logit + rows(scores[1], dst)
    return reference.softmax_sum(leaky_relu(logit, inputs.slope), rows(value, src), inputs.scale, adjacency)


@differentiable_op(AdditiveInputs, _additive_backward, _additive_reference, returns_weights=True)
def additive_attention(backend: Backend, inputs: AdditiveInputs) -> list[Tensor]:
    """The logit is ``f(att_src · x_src + att_dst · x_dst + edge_score)``."""
    params, sides = _additive(backend, inputs, ())
    params.projections = tuple([projection for side in sides for projection in side.projections()])
    return _forward(backend, params) + [projection.scores for projection in params.projections]


class Gatv2Inputs(NamedTuple):
    x_src: Tensor  # [sources, H·C]
    x_dst: Tensor
    edges: Tensor | None  # [M, H·C]
    att: Tensor  # [1, H, C]
    scale: Tensor | None
    src: CSR
    dst: CSR
    add_self_loops: bool
    slope: float


def _gatv2(backend: Backend, inputs: Gatv2Inputs, saved: Sequence[Tensor]) -> NodeAttention:
    adjacency, x_src = Adjacency(inputs.src, inputs.dst, inputs.add_self_loops), dense_rows(inputs.x_src)
    return NodeAttention(
        score=Score.GATV2,
        loop_rule=LoopRule.REPLACE if inputs.add_self_loops else LoopRule.ADD,
        slope=inputs.slope,
        key=x_src,
        query=dense_rows(inputs.x_dst),
        edge_key=_dense(inputs.edges),
        edge_rows=None if inputs.edges is None else identity_csr(adjacency.num_messages, x_src.device),
        att=inputs.att.contiguous(),
        **_params(backend, adjacency, inputs.att.shape[1], x_src, inputs.scale, saved),
    )


def _gatv2_backward(backend: Backend, inputs: Gatv2Inputs, incoming: Incoming) -> list[Tensor | None]:
    grad_src, grad_dst, grad_edges = (_empty_like(backend, features) for features in inputs[:3])
    grad_att = backend.empty((2 + (grad_edges is not None), *inputs.att.shape[1:]), inputs.att.dtype)
    grad_scale = _backward(
        backend,
        _gatv2(backend, inputs, incoming.saved),
        incoming,
        grad_value=grad_src,
        grad_query=grad_dst,
        grad_edge_key=grad_edges,
        grad_att=grad_att,
    )
    return [grad_src, grad_dst, grad_edges, grad_att.sum(0, keepdim=True), grad_scale]


def _gatv2_reference(inputs: Gatv2Inputs) -> list[Tensor]:
    adjacency, heads = Adjacency(inputs.src, inputs.dst, inputs.add_self_loops), inputs.att.shape[1]
    sent, query = (rows(x, index) for x, index in zip(inputs[:2], ends(adjacency), strict=True))
    hidden = leaky_relu(sent + query if inputs.edges is None else sent + query + inputs.edges, inputs.slope)
    return reference.softmax_sum(
        score(by_head(hidden, heads), inputs.att), by_head(sent, heads), inputs.scale, adjacency
    )


@differentiable_op(Gatv2Inputs, _gatv2_backward, _gatv2_reference, returns_weights=True)
def gatv2_attention(backend: Backend, inputs: Gatv2Inputs) -> list[Tensor]:
    """The logit is ``att · f(x_src + x_dst + edges)``. That sum is never stored."""
    return _forward(backend, _gatv2(backend, inputs, ()))


class DotInputs(NamedTuple):
    query: Tensor  # [destinations, H·C]
    key: Tensor  # [sources, H·C]
    value: Tensor
    edges: Tensor | None  # [E, H·C]: what an edge adds to its key and to its value
    scale: Tensor | None
    src: CSR
    dst: CSR
    heads: int


def _dot(backend: Backend, inputs: DotInputs, saved: Sequence[Tensor]) -> NodeAttention:
    adjacency, edges = Adjacency(inputs.src, inputs.dst), _dense(inputs.edges)
    return NodeAttention(
        score=Score.DOT,
        loop_rule=LoopRule.ADD,
        key=dense_rows(inputs.key),
        query=dense_rows(inputs.query),
        edge_key=edges,
        edge_value=edges,
        edge_rows=None if edges is None else identity_csr(adjacency.num_messages, edges.device),
        **_params(backend, adjacency, inputs.heads, dense_rows(inputs.value), inputs.scale, saved),
    )


def _dot_backward(backend: Backend, inputs: DotInputs, incoming: Incoming) -> list[Tensor | None]:
    grad_query, grad_key, grad_value, grad_edges = (_empty_like(backend, features) for features in inputs[:4])
    grad_edge_value = _empty_like(backend, inputs.edges)
    grad_scale = _backward(
        backend,
        _dot(backend, inputs, incoming.saved),
        incoming,
        grad_value=grad_value,
        grad_key=grad_key,
        grad_query=grad_query,
        grad_edge_key=grad_edges,
        grad_edge_value=grad_edge_value,
    )
    if grad_edges is not None and grad_edge_value is not None:
        grad_edges += grad_edge_value
    return [grad_query, grad_key, grad_value, grad_edges, grad_scale]


def _dot_reference(inputs: DotInputs) -> list[Tensor]:
    adjacency, edges = Adjacency(inputs.src, inputs.dst), 0 if inputs.edges is None else inputs.edges
    src, dst = ends(adjacency)
    key, value = (by_head(rows(x, src) + edges, inputs.heads) for x in (inputs.key, inputs.value))
    return reference.softmax_sum(
        score(key, by_head(rows(inputs.query, dst), inputs.heads)), value, inputs.scale, adjacency
    )


@differentiable_op(DotInputs, _dot_backward, _dot_reference, returns_weights=True)
def dot_attention(backend: Backend, inputs: DotInputs) -> list[Tensor]:
    """The logit is the destination's query dotted with the edge's key."""
    return _forward(backend, _dot(backend, inputs, ()))


class QagnnInputs(NamedTuple):
    """Every node has a virtual loop, beside any real ones."""

    queries: Tensor  # [N, H·C]
    nodes: Tensor  # [N, 2·H·C]: keys, then values
    table: Tensor  # [rows, 2·H·C]: what an edge adds to its destination's key and to its source's value
    scale: Tensor | None
    src: CSR
    dst: CSR
    table_rows: CSR  # the edges and virtual loops, by row of the table
    heads: int


def _qagnn(backend: Backend, inputs: QagnnInputs, saved: Sequence[Tensor]) -> NodeAttention:
    (key, value), (edge_key, edge_value) = dense_rows(inputs.nodes).chunk(2, 1), dense_rows(inputs.table).chunk(2, 1)
    return NodeAttention(
        score=Score.DOT,
        loop_rule=LoopRule.ADD,
        normalize_by_src=True,
        key=key,
        query=dense_rows(inputs.queries),
        edge_key=edge_key,
        edge_value=edge_value,
        edge_rows=inputs.table_rows,
        **_params(backend, Adjacency(inputs.src, inputs.dst, True), inputs.heads, value, inputs.scale, saved),
    )


def _qagnn_backward(backend: Backend, inputs: QagnnInputs, incoming: Incoming) -> list[Tensor | None]:
    grad_queries, grad_nodes, grad_table = (backend.empty(matrix.shape, matrix.dtype) for matrix in inputs[:3])
    (grad_key, grad_value), (grad_edge_key, grad_edge_value) = grad_nodes.chunk(2, 1), grad_table.chunk(2, 1)
    grad_scale = _backward(
        backend,
        _qagnn(backend, inputs, incoming.saved),
        incoming,
        grad_value=grad_value,
        grad_key=grad_key,
        grad_query=grad_queries,
        grad_edge_key=grad_edge_key,
        grad_edge_value=grad_edge_value,
    )
    return [grad_queries, grad_nodes, grad_table, grad_scale]


def _qagnn_reference(inputs: QagnnInputs) -> list[Tensor]:
    adjacency = Adjacency(inputs.src, inputs.dst, True)
    (src, dst), (key, value) = ends(adjacency), inputs.nodes.chunk(2, 1)
    edge_key, edge_value = rows(inputs.table, inputs.table_rows.index.long()).chunk(2, 1)
    operands = rows(inputs.queries, src), rows(key, dst) + edge_key, rows(value, src) + edge_value
    query, key, message = (by_head(matrix, inputs.heads) for matrix in operands)
    return reference.qagnn_attention(adjacency, query, key, message, inputs.scale)


@differentiable_op(QagnnInputs, _qagnn_backward, _qagnn_reference, returns_weights=True)
def qagnn_attention(backend: Backend, inputs: QagnnInputs) -> list[Tensor]:
    """The logit is the source's query dotted with the edge's key, and is normalised over the source's edges."""
    return _forward(backend, _qagnn(backend, inputs, ()))
