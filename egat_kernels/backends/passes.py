"""The arguments of the passes. csrc/common/params.h mirrors them.

Features are ``[rows, H·C]`` matrices of one dtype, in which only the row stride is free. Scores and weights are
``[rows, H]`` in the accumulation dtype, likewise. ``M = nnz + num_loops`` counts the edges and the virtual loops; see
:class:`.CSR`. The caller has checked and allocated every tensor, and a pass overwrites those listed as its outputs.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from torch import Tensor

from .csr import CSR


class Score(IntEnum):
    """How node attention scores an edge. ``f`` is LeakyReLU."""

    ADDITIVE = 0  # f(src_score + dst_score + edge_score)
    GATV2 = 1  # att · f(key + edge_key + query), where the key is the value
    DOT = 2  # query · (key + edge_key)


class LoopRule(IntEnum):
    """Which of the first ``num_loops`` nodes attend to their virtual loop."""

    MISSING = 0  # those with no real loop
    REPLACE = 1  # all, and real loops get weight 0
    ADD = 2  # all


class LoopFill(IntEnum):
    """A virtual loop's additive ``edge_score``."""

    ZEROS = 0
    MEAN = 1  # over the node's edges
    GIVEN = 2  # edge_score has M rows


class Reduce(IntEnum):
    """What aggregation makes of a row's messages, channel by channel."""

    SUM = 0
    MAX = 1  # 0 if there are none
    TIES = 2  # how many equal the row of `maxima`


class Activation(IntEnum):
    IDENTITY = 0
    RELU = 1
    GELU = 2


class Projection(NamedTuple):
    """``scores[k, row, h] = att[k, h] · features[row, h]``. A forward pass computes its projections first."""

    features: Tensor
    att: Tensor  # [K, H, C], contiguous, K at most 3
    scores: Tensor  # output: [K, rows, H], contiguous


class ProjectionGrad(NamedTuple):
    """The gradients through a :class:`Projection`. A backward pass computes these last."""

    features: Tensor
    att: Tensor
    grad_scores: Tensor
    grad_features: Tensor  # output, added to if `accumulate`
    grad_att: Tensor  # output
    accumulate: bool


@dataclass(slots=True, kw_only=True)
class NodeAttention:
    """``out[i] = Σ scale · softmax(logit) · (value[j] + edge_value)`` over the edges ``j → i``.

    The softmax runs over each destination's edges. The query is then the destination's and the key the source's. With
    ``normalize_by_src`` it runs over each source's edges, and the two change places. An absent score counts as zero.
    """

    score: Score
    src: CSR
    dst: CSR
    heads: int
    num_loops: int
    loop_rule: LoopRule
    loop_fill: LoopFill = LoopFill.ZEROS
    slope: float = 1.0
    normalize_by_src: bool = False  # DOT only
    # The edges by their row in the edge operands. Without it, `edge_score` has a row per edge number. For GATV2 and
    # DOT, it lists the virtual loops as edges too.
    edge_rows: CSR | None = None

    value: Tensor
    key: Tensor | None = None
    query: Tensor | None = None
    edge_key: Tensor | None = None
    edge_value: Tensor | None = None  # DOT only
    att: Tensor | None = None  # GATV2: [1, H, C]
    src_score: Tensor | None = None
    dst_score: Tensor | None = None
    edge_score: Tensor | None = None
    scale: Tensor | None = None  # [M, H]: dropout and edge masks
    projections: tuple[Projection, ...] = ()

    # Outputs. The backward pass reads the weights, and neither `out` nor `edge_weight`.
    out: Tensor | None = None
    weight: Tensor  # [M, H]: the softmax
    scaled_weight: Tensor | None = None  # [M, H]: weight · scale, needed with `scale`
    edge_weight: Tensor | None = None  # [nnz, H]: weight · scale, plus with MEAN an equal share of the virtual loop's


@dataclass(slots=True, kw_only=True)
class NodeAttentionGrad:
    """The gradient of each input that ``forward`` has."""

    forward: NodeAttention
    grad_out: Tensor
    grad_weight: Tensor | None = None
    grad_edge_weight: Tensor | None = None
    projections: tuple[ProjectionGrad, ...] = ()

    # Outputs.
    grad_scaled_weight: Tensor  # [M, H], also where there is no `scale`
    grad_value: Tensor  # with GATV2, the key's gradient is added in
    grad_key: Tensor | None = None
    grad_query: Tensor | None = None
    grad_edge_key: Tensor | None = None
    grad_edge_value: Tensor | None = None
    grad_att: Tensor | None = None  # [2 or 3, H, C]: the parts that come through the key, the query and any edge_key
    grad_src_score: Tensor | None = None
    grad_dst_score: Tensor | None = None
    grad_edge_score: Tensor | None = None


@dataclass(slots=True, kw_only=True)
class LineAttention:
    """EGAT's edge block. The edges into a vertex are its *keys*, and those out of it its *queries*.

    Query ``p`` gives each key ``q ≠ p`` of its vertex ``w`` the logit ``f((query_score[p] + via_score[w]) +
    key_score[q])``. It gives itself ``f(query_score[p] + key_score[p] + v)``, where ``v`` is the mean of its ends'
    ``via_score`` if ``mean_via``, and else 0. ``out[p]`` is the sum of ``value`` under the softmax of these logits. An
    undirected edge, known by ``nnz = 2E``, is a query of both its ends, with one softmax over all.

    The pass has each vertex's keys at hand, so it can also form the node block's sum of them:
    ``pooled[w] = Σ pool_weight[q] · value[q]``.
    """

    src: CSR
    dst: CSR
    heads: int
    slope: float  # from 0 to 1
    mean_via: bool
    # As in NodeAttention. An undirected graph has it, with a row per edge. In a directed one it means a relation table.
    edge_rows: CSR | None

    value: Tensor
    query_score: Tensor
    key_score: Tensor
    via_score: Tensor
    pool_weight: Tensor | None = None  # [nnz, H]
    projections: tuple[Projection, ...] = ()

    # Outputs. The backward pass reads the last two.
    out: Tensor | None = None  # [E, H·C]
    pooled: Tensor | None = None  # [N, H·C]
    softmax: Tensor  # [E, 3, H], contiguous: max_logit, the sum of exp(logit - max_logit), and self_weight
    order: Tensor  # int32 [2, H, nnz] if the back end `saves_order`, else empty: keys by score, and queries' places


@dataclass(slots=True, kw_only=True)
class LineAttentionGrad:
    forward: LineAttention
    grad_out: Tensor
    grad_pooled: Tensor | None = None
    projections: tuple[ProjectionGrad, ...] = ()

    # Outputs.
    grad_value: Tensor
    grad_query_score: Tensor
    grad_key_score: Tensor
    grad_via_score: Tensor
    grad_pool_weight: Tensor | None = None  # needed with `grad_pooled`


@dataclass(slots=True, kw_only=True)
class Aggregate:
    """``out[i] = Σ weight · x[j]`` over the edges ``j → i``, virtual loops included.

    With an ``edge_term``, ``ReLU(x[j] + edge_term)`` takes the place of ``x[j]``, and ``weight`` gets no gradient.
    Only a sum has a weight, an edge term or virtual loops.
    """

    src: CSR
    dst: CSR
    heads: int = 1
    num_loops: int = 0
    reduce: Reduce = Reduce.SUM
    x: Tensor
    weight: Tensor | None  # [M, H]; None for ones
    edge_term: Tensor | None = None  # [M, H·C]
    maxima: Tensor | None = None  # the result of MAX, which TIES and MAX's backward pass read
    out: Tensor | None = None  # output


@dataclass(slots=True, kw_only=True)
class AggregateGrad:
    """With MAX, every message that equals its row's maximum gets the whole of ``grad_out``."""

    forward: Aggregate
    grad_out: Tensor
    grad_x: Tensor  # output
    grad_weight: Tensor | None = None  # output
    grad_edge_term: Tensor | None = None  # output


@dataclass(slots=True, kw_only=True)
class Activate:
    """``out = activation(x)``. With a ``seed``, that is zeroed where an element's 24 random bits are below
    ``threshold``, and multiplied by ``scale`` elsewhere. The bits depend on the seed, the row and the column alone.
    """

    kind: int  # an Activation
    x: Tensor
    seed: Tensor | None  # int32 [2]
    threshold: int
    scale: float
    out: Tensor | None = None  # output


@dataclass(slots=True, kw_only=True)
class ActivateGrad:
    forward: Activate
    grad_out: Tensor
    grad_x: Tensor  # output


def dropout_threshold(p: float) -> int:
    return round(p * 2**24)


def dropout_scale(p: float) -> float:
    return 1 / (1 - p) if p < 1 else 0.0


@dataclass(slots=True, kw_only=True)
class Plan:
    """Fills a CSR from each row of ``index``: the sources and the destinations of edges, or a single row of types."""

    index: Tensor  # [1 or 2, E], contiguous, int32 or int64, unchecked
    undirected: bool
    num_loops: int  # how many virtual loops each `index` lists
    sorted_row: int = -1  # a row of a directed graph's `index` that is known to ascend, and so is not sorted
    csrs: list[CSR]  # outputs


class PlanStats(NamedTuple):
    """What the host learns from a plan."""

    valid: bool  # If an index is out of range, nothing else holds.
    has_loops: bool
    max_degrees: list[int]


def dense_rows(matrix: Tensor) -> Tensor:
    """The matrix as the passes read it, with each row in one piece."""
    return matrix if matrix.stride(1) == 1 else matrix.contiguous()
