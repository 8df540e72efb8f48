"""Reduces features to scores, one per attention vector and head, and back. One launch serves two matrices."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import triton
import triton.language as tl

from ..interface import Backend
from ..passes import Projection, ProjectionGrad
from .launch import Kernel, cdiv
from .operands import Layout, Matrix, layout_of, load, load_row, load_rows, matrix, store, store_rows, task_of
from .tuning import TUNING

WARPS, ROWS = 4, 16
SUM_PARTS, SUM_ENTRIES = tl.constexpr(64), tl.constexpr(32)


class ForwardJob(NamedTuple):
    features: Matrix
    att: Matrix
    scores: Matrix  # [vectors · rows, H]
    rows: tl.tensor
    vectors: tl.tensor
    layout: Layout


class BackwardJob(NamedTuple):
    """GATv2 has one vector, and a gradient for each channel's product with it in place of ``grad_scores``."""

    features: Matrix
    att: Matrix
    grad_scores: Matrix  # [vectors · rows, H]
    grad_products: Matrix
    grad_features: Matrix
    partial: Matrix  # [parts · vectors, H·C]: sums for the gradient of att
    rows: tl.tensor
    vectors: tl.tensor
    parts: tl.tensor
    accumulate: tl.tensor
    layout: Layout


class SumJob(NamedTuple):
    partial: tl.tensor  # [parts, entries]
    grad_att: tl.tensor
    parts: tl.tensor
    entries: tl.tensor


@triton.jit
def _scores(job: ForwardJob, program: tl.tensor) -> None:
    row, head = task_of(job.layout, program)
    live, vector = row < job.rows, tl.arange(0, 4)[None, :]
    scores = tl.full((job.layout.ROWS, 4), 0.0, tl.float32)
    for panel in range(job.layout.panels):
        x = load_rows(job.features, job.layout, head, panel, row, live)  # [ROWS, CHANNELS]
        for k in range(job.vectors):
            score = tl.sum(x * load_row(job.att, job.layout, head, panel, k), 1)
            scores += tl.where(vector == k, score[:, None], 0.0)
    store(
        job.scores, vector.to(tl.int64) * job.rows + row[:, None], head, live[:, None] & (vector < job.vectors), scores
    )


@triton.jit
def _through_vector(
    job: BackwardJob, head: tl.tensor, panel: tl.tensor, row: tl.tensor, products: tl.tensor, K: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The gradient of the channels' products with vector K, and what it adds to the features' gradient."""
    live = tl.where(job.vectors > K, row < job.rows, False)
    grad = load(job.grad_scores, job.rows.to(tl.int64) * K + row, head, live)[:, None] + products
    att = load_row(job.att, job.layout, head, panel, tl.minimum(job.vectors - 1, K))
    return grad, tl.where(job.vectors > K, grad * att, 0.0)


@triton.jit
def _store_partial(
    job: BackwardJob, head: tl.tensor, panel: tl.tensor, part: tl.tensor, sums: tl.tensor, K: tl.constexpr
) -> None:
    k = tl.full((1,), K, tl.int32)
    total = tl.sum(sums, 0, keep_dims=True)
    store_rows(job.partial, job.layout, head, panel, part * job.vectors + k, k < job.vectors, total)


@triton.jit
def _scores_backward(job: BackwardJob, program: tl.tensor) -> None:
    """Takes one head through one part of the rows. Tiles are [ROWS, CHANNELS]."""
    part, head = program // job.layout.heads, program % job.layout.heads
    for panel in tl.range(job.layout.panels, disable_licm=True):
        sums0 = tl.full((job.layout.ROWS, job.layout.CHANNELS), 0.0, tl.float32)
        sums1, sums2 = sums0, sums0
        for first in range(part * job.layout.ROWS, job.rows, job.parts * job.layout.ROWS):
            row = first + tl.arange(0, job.layout.ROWS)
            live = row < job.rows
            x = load_rows(job.features, job.layout, head, panel, row, live)
            has_grad = tl.where(job.accumulate != 0, live, False)
            grad_x = load_rows(job.grad_features, job.layout, head, panel, row, has_grad)
            products = load_rows(job.grad_products, job.layout, head, panel, row, live)
            grad0, through0 = _through_vector(job, head, panel, row, products, 0)
            grad1, through1 = _through_vector(job, head, panel, row, 0.0, 1)
            grad2, through2 = _through_vector(job, head, panel, row, 0.0, 2)
            sums0, sums1, sums2 = sums0 + grad0 * x, sums1 + grad1 * x, sums2 + grad2 * x
            store_rows(job.grad_features, job.layout, head, panel, row, live, grad_x + through0 + through1 + through2)
        _store_partial(job, head, panel, part, sums0, 0)
        _store_partial(job, head, panel, part, sums1, 1)
        _store_partial(job, head, panel, part, sums2, 2)


@triton.jit
def _sum_parts(job: SumJob, program: tl.tensor) -> None:
    entry = program * SUM_ENTRIES + tl.arange(0, SUM_ENTRIES)
    sums = tl.full((SUM_PARTS, SUM_ENTRIES), 0.0, tl.float32)
    for first in range(0, job.parts, SUM_PARTS):
        part = first + tl.arange(0, SUM_PARTS)[:, None]
        live = (part < job.parts) & (entry[None, :] < job.entries)
        sums += tl.load(job.partial + part.to(tl.int64) * job.entries + entry[None, :], live, 0.0)
    tl.store(job.grad_att + entry, tl.sum(sums, 0), entry < job.entries)


# In each kernel, the programs from `split` on take the second job.
@Kernel
def scores_kernel(first: ForwardJob, second: ForwardJob, split: tl.tensor) -> None:
    if tl.program_id(0) < split:
        _scores(first, tl.program_id(0))
    else:
        _scores(second, tl.program_id(0) - split)


@Kernel
def scores_backward_kernel(first: BackwardJob, second: BackwardJob, split: tl.tensor) -> None:
    if tl.program_id(0) < split:
        _scores_backward(first, tl.program_id(0))
    else:
        _scores_backward(second, tl.program_id(0) - split)


@Kernel
def grad_att_kernel(first: SumJob, second: SumJob, split: tl.tensor) -> None:
    if tl.program_id(0) < split:
        _sum_parts(first, tl.program_id(0))
    else:
        _sum_parts(second, tl.program_id(0) - split)


def _launch_in_pairs(kernel: Kernel, jobs: Sequence[tuple[object, ...]], programs: list[int]) -> None:
    for k in range(0, len(jobs), 2):
        pair = jobs[k : k + 2]
        kernel(sum(programs[k : k + 2]), WARPS, pair[0], pair[-1], programs[k])


def _layouts(projections: Sequence[Projection | ProjectionGrad]) -> list[Layout]:
    """They share their constants, so that there is no compiled kernel for each pair of widths.

    Gradients are fresh buffers of their features' shape, so they allow any vector that the features do.
    """
    heads, widths = projections[0].att.shape[1], [p.att.shape[2] for p in projections]
    operands = [matrix(tensor) for p in projections for tensor in (p.features, p.att)]
    shared = layout_of(heads, max(widths), ROWS, ROWS, *operands, also_divides=math.gcd(*widths))
    return [shared._replace(width=width, panels=cdiv(width, shared.CHANNELS.value)) for width in widths]


def scores_forward(projections: Sequence[Projection]) -> None:
    if not projections:
        return
    jobs = [
        ForwardJob(
            matrix(p.features), matrix(p.att), Matrix(p.scores, layout.heads), len(p.features), len(p.att), layout
        )
        for p, layout in zip(projections, _layouts(projections), strict=True)
    ]
    _launch_in_pairs(scores_kernel, jobs, [job.layout.programs(job.rows) for job in jobs])


def scores_backward(backend: Backend, projections: Sequence[ProjectionGrad], per_channel: bool = False) -> None:
    """With ``per_channel``, each ``grad_scores`` is shaped like its features, and holds the products' gradients."""
    if not projections:
        return
    jobs, sums = [], []
    for p, layout in zip(projections, _layouts(projections), strict=True):
        rows, vectors = p.features.shape[0], p.att.shape[0]
        parts = min(cdiv(rows, ROWS), TUNING.score_parts)
        partial = backend.empty((parts * vectors, p.features.shape[1]), torch.float32)
        job = BackwardJob(
            features=matrix(p.features),
            att=matrix(p.att),
            grad_scores=matrix(None) if per_channel else Matrix(p.grad_scores, layout.heads),
            grad_products=matrix(p.grad_scores if per_channel else None, p.features.dtype),
            grad_features=matrix(p.grad_features),
            partial=matrix(partial),
            rows=rows,
            vectors=vectors,
            parts=parts,
            accumulate=int(p.accumulate),
            layout=layout,
        )
        jobs.append(job)
        sums.append(SumJob(partial, p.grad_att, parts, p.att.numel()))
    _launch_in_pairs(scores_backward_kernel, jobs, [job.parts * job.layout.heads for job in jobs])
    _launch_in_pairs(grad_att_kernel, sums, [cdiv(job.entries, SUM_ENTRIES.value) for job in sums])
