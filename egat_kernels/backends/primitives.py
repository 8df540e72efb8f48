"""The primitives that every kernel back end implements, one record per call. Outputs are allocated by the caller.

* An *arc* is an edge in one direction. Arc ``p`` is edge ``p``; in an undirected graph arc ``E + p`` is its reverse.
  With ``A`` arcs, number ``A + i`` stands for node ``i``'s virtual loop.
* *Features* are ``[rows, H, C]`` in any supported dtype, all the same within a call. Only the row stride is free.
* *Scalars* are ``[..., H]``, contiguous, and like attention vectors in the accumulation dtype.
* Indices are contiguous int32. An index of ``None`` means that the arc's own number is the row.
* ``f`` is LeakyReLU with the record's slope, and ``f'(0)`` is the slope.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from torch import Tensor


class Groups(NamedTuple):
    """Arcs grouped by ``key[arc]``: group ``r`` is ``arc[ptr[r]:ptr[r + 1]]``, ascending.

    The reverse of an undirected loop is in no node's group: such *dropped* arcs follow ``arc[ptr[-1] - 1]``. Keys that
    are nodes go on past the arcs, with one entry for each virtual loop.
    """

    key: Tensor
    ptr: Tensor
    arc: Tensor
    facts: Tensor  # longest and has_loops; on the host, so that reading it never waits for the device

    @property
    def size(self) -> int:
        return self.ptr.shape[0] - 1

    @property
    def longest(self) -> int:
        return self.facts.tolist()[0]

    @property
    def has_loops(self) -> bool:
        return bool(self.facts.tolist()[1])


@dataclass(slots=True, kw_only=True)
class HeadDots:
    """``out[k, r, h] = att[k, h] · x[r, h]``, for at most three ``k``."""

    x: Tensor
    att: Tensor
    out: Tensor


@dataclass(slots=True, kw_only=True)
class HeadDotsBackward:
    """The gradients of :class:`HeadDots`. ``accumulate`` adds to ``grad_x``; ``grad_att`` is always overwritten."""

    x: Tensor
    att: Tensor
    grad: Tensor
    grad_x: Tensor
    grad_att: Tensor
    accumulate: bool


@dataclass(slots=True, kw_only=True)
class Gather:
    """For every group ``r`` and its arcs ``a``, with a virtual loop in the first ``loops`` groups::

        out[r] = Σ weight[a] x[index[a]]            dots[a] = y[r] · x[index[a]]

    or if ``gated``, with ``u = x[index[a]] + z[z_index[a]] + y[r]`` and only one of the two outputs::

        out[r] = Σ weight[a] f'(u)                  dots[a] = att[0] · f(u)

    A missing ``weight`` is 1 and a missing ``z`` is 0. ``accumulate`` adds to ``out``, or with no ``out`` to ``dots``.
    """

    rows: Groups
    x: Tensor
    index: Tensor | None = None
    weight: Tensor | None = None
    out: Tensor | None = None
    y: Tensor | None = None
    dots: Tensor | None = None
    loops: int = 0
    accumulate: bool = False
    gated: bool = False
    z: Tensor | None = None
    z_index: Tensor | None = None
    att: Tensor | None = None
    slope: float = 1.0


class LoopRule(IntEnum):
    MISSING = 0  # the virtual loop counts only where the node has no real one
    REPLACE = 1  # it always counts, and real loops get weight zero
    ADD = 2  # it always counts, beside any real ones


class LoopFill(IntEnum):
    """The virtual loop's ``arc_score``."""

    ZEROS = 0
    MEAN = 1  # over the group's arcs
    GIVEN = 2  # looked up like any other arc's


@dataclass(slots=True, kw_only=True)
class Logits:
    """``f(row_score[r] + neighbour_score[neighbour[a]] + arc_score[arc_index[a]])``; a missing score is 0.

    The first ``loops`` groups have a virtual loop. An arc whose neighbour is its group is a real loop.
    """

    rows: Groups
    neighbour: Tensor
    row_score: Tensor | None = None
    neighbour_score: Tensor | None = None
    arc_score: Tensor | None = None
    arc_index: Tensor | None = None
    loops: int = 0
    rule: LoopRule = LoopRule.MISSING
    fill: LoopFill = LoopFill.ZEROS
    slope: float = 1.0


@dataclass(slots=True, kw_only=True)
class Softmax:
    """``weight[A + loops, H]``: the softmax of each group's logits. Dropped arcs are not written.

    ``edge_weight[A, H]`` adds to each arc its share of the virtual loop's weight under ``LoopFill.MEAN``.
    """

    logits: Logits
    weight: Tensor
    edge_weight: Tensor | None = None


@dataclass(slots=True, kw_only=True)
class SoftmaxBackward:
    """``grad_logit[A + loops, H]`` is taken before ``f``, and ``grad_row_score`` is its sum over each group.

    ``grad_arc_score[A, H]`` adds to each arc its share of the virtual loop's gradient under ``LoopFill.MEAN``.
    """

    logits: Logits
    weight: Tensor
    grad_weight: Tensor
    grad_logit: Tensor
    grad_edge_weight: Tensor | None = None
    grad_row_score: Tensor | None = None
    grad_arc_score: Tensor | None = None


@dataclass(slots=True, kw_only=True)
class Line:
    """The line graph, by vertex: arcs into a vertex are its keys, and arcs out of it its queries.

    *Item* ``a`` is arc ``a`` as a key, and item ``A + a`` is the same arc as a query. ``feature[a]`` is the arc's row
    in the values and in the query and key scores. docs/algorithm.md explains the steps below.
    """

    src: Groups
    dst: Groups
    feature: Tensor
    edges: int
    slope: float


@dataclass(slots=True, kw_only=True)
class TopKeys:
    """``top[2, N, H]``: each vertex's largest and second largest key score, or -inf. NaNs are passed over."""

    line: Line
    key_score: Tensor
    top: Tensor


@dataclass(slots=True, kw_only=True)
class LineFactors:
    """Splits ``exp f(a + c)`` into a query's and a key's factor, on LeakyReLU's high and on its low branch.

    Outputs: ``position[2A, H]``, ``c`` for a key and ``-a`` for a query; ``factor[rounds, 2, 2A, H]``; and per arc
    ``[A, H]`` the logit ``peak`` that its query's factors are relative to, the weight ``own`` of the query's own key
    where that must be subtracted, and ``own_rate``, that weight times ``f'``.
    """

    line: Line
    query_score: Tensor
    key_score: Tensor
    via_score: Tensor
    top: Tensor
    position: Tensor
    factor: Tensor
    peak: Tensor
    own: Tensor
    own_rate: Tensor


@dataclass(slots=True, kw_only=True)
class LineSort:
    """``order[H, 2A]``: the items, vertex by vertex, by rising position; among equals by item, so keys come first.

    Vertex ``w`` starts at ``dst.ptr[w] + src.ptr[w]``. Entries past the last vertex are not written.
    """

    line: Line
    position: Tensor
    order: Tensor


@dataclass(slots=True, kw_only=True)
class LineMerge:
    """Normalises each edge's row over its one or two arcs and its self term.

    Scales the queries' ``factor``, ``mass[2, A, H]`` and ``own_rate`` in place. Writes ``keep[E, H]``, the net weight
    of the edge's own value, and ``self_rate``, the self term's weight times ``f'``.
    """

    line: Line
    query_score: Tensor
    key_score: Tensor
    via_score: Tensor
    mean_via: bool
    peak: Tensor
    own: Tensor
    factor: Tensor
    mass: Tensor
    own_rate: Tensor
    keep: Tensor
    self_rate: Tensor


@dataclass(slots=True, kw_only=True)
class LineMergeBackward:
    """From a probe sweep's results: ``delta[E, H]``, the output's dot product with its gradient, and score gradients.

    ``grad_query[E, H]`` is complete; a transposed sweep completes ``grad_key``. A vertex's gradient is the sum of
    ``grad_via_src[A, H]`` over arcs out of it and, under the mean fill, of ``grad_via_dst`` over arcs into it.
    """

    line: Line
    probe: Tensor
    self_dot: Tensor
    mass: Tensor
    own_rate: Tensor
    keep: Tensor
    self_rate: Tensor
    delta: Tensor
    grad_query: Tensor
    grad_key: Tensor
    grad_via_src: Tensor
    grad_via_dst: Tensor | None


class SweepMode(IntEnum):
    MASS = 0
    FORWARD = 1
    PROBE = 2
    TRANSPOSED = 3


@dataclass(slots=True, kw_only=True)
class Sweep:
    """Pairs the queries and keys of each vertex and head, with one round's ``factor[2, 2A, H]``.

    A pair's weight is the product of their factors: the high ones (0) if the key follows the query in ``order``,
    else the low ones (1). With ``S[b]`` the weighted sum over the pairs of branch ``b``, ``p`` the item's edge,
    ``v = values[feature[arc]]`` and ``g = grad[p]``::

        MASS        each query:  pair[b, arc] = S[b](1)
        FORWARD     each query:  out[p] = keep[p] v + S[0](v) + S[1](v)
        PROBE       each query:  pair[b, arc] = g · S[b](v),   and where arc < E, self_dot[p] = g · v
        TRANSPOSED  each key:    out[p] = keep[p] g + S[0](g) + S[1](g)
                                 grad_key[p] += v · S[0](g) - S[0](delta) + slope (v · S[1](g) - S[1](delta))

    Results are taken only for arcs below ``E`` if ``side`` is 0, for the rest if 1, and for all if -1, so that no two
    write one row. ``accumulate`` adds the sums to ``out`` and ``pair``, and leaves out ``keep`` and ``self_dot``.
    """

    line: Line
    mode: SweepMode
    order: Tensor
    factor: Tensor
    side: int
    accumulate: bool
    values: Tensor | None = None
    grad: Tensor | None = None
    keep: Tensor | None = None
    delta: Tensor | None = None
    out: Tensor | None = None
    pair: Tensor | None = None
    self_dot: Tensor | None = None
    grad_key: Tensor | None = None
