"""What both directions of node attention make of its arguments, for each score policy."""

from torch import Tensor

from ..csr import CSR
from ..passes import LoopFill, NodeAttention, Score
from .hubs import device_csr
from .operands import index_of, matrix
from .softmax import Logits
from .spmm import SpMM, spmm_of
from .tuning import TUNING


def query_and_key_rows(p: NodeAttention) -> tuple[CSR, CSR]:
    """The CSR that the softmax runs over, which owns the queries, and the other end's, which owns the keys."""
    return (p.src, p.dst) if p.normalize_by_src else (p.dst, p.src)


def edge_row(p: NodeAttention) -> Tensor | None:
    return None if p.edge_rows is None else p.edge_rows.index


def gatv2_slope(p: NodeAttention) -> float | None:
    return p.slope if p.score == Score.GATV2 else None


def applied_weight(p: NodeAttention) -> Tensor | None:
    return p.weight if p.scale is None else p.scaled_weight


def logits_of(p: NodeAttention, dots: Tensor | None = None) -> Logits:
    """Unless the scores are additive, the logits are ``dots``. The backward pass does not need those."""
    (queries, keys), is_additive = query_and_key_rows(p), p.score == Score.ADDITIVE
    return Logits(
        rows=device_csr(queries, TUNING.sum_chunk),
        col=keys.index,
        edge_row=index_of(edge_row(p) if is_additive else None),
        row_score=matrix(p.dst_score),
        col_score=matrix(p.src_score),
        edge_score=matrix(p.edge_score if is_additive else dots),
        num_loops=p.num_loops,
        loop_rule=int(p.loop_rule),
        loop_fill=int(p.loop_fill if is_additive else LoopFill.GIVEN),
        slope=float(p.slope if is_additive else 1),
    )


def over_keys(p: NodeAttention, weight: Tensor | None, out: Tensor | None, dots: Tensor | None) -> SpMM:
    """A walk over the queries' rows that meets each edge's key."""
    assert p.key is not None
    queries, keys = query_and_key_rows(p)
    return spmm_of(
        queries,
        p.num_loops,
        keys.index,
        p.key,
        weight,
        out,
        y=p.query if dots is not None or p.score == Score.GATV2 else None,
        z=p.edge_key,
        z_row=edge_row(p),
        att=p.att,
        dots=dots,
        gatv2_slope=gatv2_slope(p),
    )
