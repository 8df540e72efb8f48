"""Aggregation, forward and backward: each is one SpMM."""

from functools import partial

import triton.language as tl
from torch import Tensor

from ..csr import CSR
from ..interface import Backend
from ..passes import Aggregate, AggregateGrad, Reduce
from .hub_sums import prepare_hubs
from .launch import Kernel
from .operands import Layout, task_of
from .policies import LINEAR, MAX, MAX_GRAD, RELU, RELU_GRAD, TIES
from .spmm import SpMM, row_layout, spmm_of, spmm_rows
from .tuning import TUNING


@Kernel
def spmm_kernel(p: SpMM, layout: Layout) -> None:
    row, head = task_of(layout, tl.program_id(0))
    spmm_rows(p, layout, head, row)


def spmm(backend: Backend, p: SpMM, heads: int) -> None:
    layout = row_layout(heads, p)
    spmm_kernel(layout.programs(p.rows.num_rows), TUNING.sum_warps, prepare_hubs(backend, p, layout), layout)


def segment_sum(backend: Backend, rows: CSR, num_loops: int, values: Tensor, out: Tensor | None) -> None:
    """Sums a number per edge and head over each row. The heads serve as channels."""
    if out is not None:
        spmm(backend, spmm_of(rows, num_loops, None, values, None, out), 1)


def aggregate_forward(backend: Backend, p: Aggregate) -> None:
    policy = {Reduce.SUM: LINEAR if p.edge_term is None else RELU, Reduce.MAX: MAX, Reduce.TIES: TIES}[p.reduce]
    walk = spmm_of(p.dst, p.num_loops, p.src.index, p.x, p.weight, p.out, y=p.maxima, z=p.edge_term, policy=policy)
    spmm(backend, walk, p.heads)


def aggregate_backward(backend: Backend, g: AggregateGrad) -> None:
    """One walk by source gives every gradient."""
    p = g.forward
    walk_of = partial(spmm_of, p.src, p.num_loops, p.dst.index, g.grad_out, p.weight, g.grad_x)
    if p.reduce == Reduce.MAX:
        walk = walk_of(y=p.x, z=p.maxima, z_row=p.dst.index, policy=MAX_GRAD)
    elif p.edge_term is not None:
        walk = walk_of(y=p.x, z=p.edge_term, terms=g.grad_edge_term, policy=RELU_GRAD)
    else:
        walk = walk_of(y=None if g.grad_weight is None else p.x, dots=g.grad_weight)
    spmm(backend, walk, p.heads)
