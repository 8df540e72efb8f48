"""Node attention's forward pass.

A program takes one head of a run of vertices through their logits, the softmax and the weighted sum. Hubs go through
the same steps in earlier launches.
"""

import torch
import triton.language as tl

from ..interface import Backend
from ..passes import NodeAttention, Score
from .aggregate import spmm
from .hub_softmax import is_ordinary, softmax_hubs
from .hub_sums import prepare_hubs
from .launch import Kernel
from .node_attention import applied_weight, edge_row, logits_of, over_keys
from .operands import Layout, matrix, task_of
from .softmax import ROW_LANES, Softmax, softmax_rows
from .spmm import SpMM, row_layout, spmm_of, spmm_rows
from .tuning import TUNING


@Kernel
def node_forward_kernel(logits: SpMM | None, softmax: Softmax, values: SpMM | None, layout: Layout) -> None:
    row, head = task_of(layout, tl.program_id(0))
    if logits is not None:
        spmm_rows(logits, layout, head, row)
    softmax_rows(softmax, head, row[:, None], is_ordinary(softmax.logits.rows, row[:, None]), ROW_LANES)
    if values is not None:
        spmm_rows(values, layout, head, row)


def node_attention_forward(backend: Backend, p: NodeAttention) -> None:
    values = spmm_of(
        p.dst, p.num_loops, p.src.index, p.value, applied_weight(p), p.out, z=p.edge_value, z_row=edge_row(p)
    )
    if p.score == Score.ADDITIVE:
        dots, logits, layout = None, None, row_layout(p.heads, values)
    else:
        dots = backend.empty(p.weight.shape, torch.float32)
        logits = over_keys(p, None, None, dots)
        layout = row_layout(p.heads, values, logits)
        logits = prepare_hubs(backend, logits, layout)
    softmax = Softmax(logits_of(p, dots), *map(matrix, (p.scale, p.weight, p.scaled_weight, p.edge_weight)))
    softmax_hubs(softmax, p.heads)

    programs = layout.programs(softmax.logits.rows.num_rows)
    if p.normalize_by_src:  # The sum's rows are not the softmax's.
        node_forward_kernel(programs, TUNING.sum_warps, logits, softmax, None, layout)
        spmm(backend, values, p.heads)
    else:
        node_forward_kernel(programs, TUNING.sum_warps, logits, softmax, prepare_hubs(backend, values, layout), layout)
