"""The walk along a CSR's rows that passes are built from: a sparse-dense product, dot products on the edges, or both.

A program takes one head of a run of rows. Their edges are one run of ``perm``, which it loads a tile at a time, however
they divide among the rows. A product with the tile's weights, masked by row, then sums them.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ..csr import CSR
from .hubs import DONE, DeviceCSR, device_csr, is_hub, members, next_position, row_range, slots_of
from .maths import leaky, leaky_rate
from .operands import (
    Layout,
    Matrix,
    absent,
    index_of,
    layout_of,
    load,
    load_or_one,
    load_row,
    load_rows,
    look_up,
    matrix,
    store,
    store_rows,
)
from .policies import LINEAR, combine, message_of, start_of
from .tuning import TUNING


class SpMM(NamedTuple):
    """With ``m = x[col[edge]] + z[z_row[edge]]``, over each row's edges and its virtual loop::

        out[row] = Σ weight[edge] · m        dots[edge] = m · y[row]

    With ``gatv2`` and LeakyReLU ``f``, ``out`` sums ``f'(m + y[row])``, and ``dots`` is ``att · f(m + y[row])``.
    Another ``POLICY`` has a message of its own and no dots, and writes each edge's term to any ``terms``.
    """

    rows: DeviceCSR
    num_loops: tl.tensor
    col: Matrix
    z_row: Matrix
    x: Matrix
    y: Matrix
    z: Matrix
    att: Matrix
    out: Matrix
    terms: Matrix
    weight: Matrix
    dots: Matrix
    accumulate_dots: tl.tensor
    gatv2: tl.tensor
    slope: tl.tensor
    chunk_sums: Matrix  # [slots, H·C] in float32; see hub_sums.py
    POLICY: tl.constexpr

    def features(self) -> tuple[Matrix, ...]:
        return self.x, self.y, self.z, self.att, self.out, self.terms


def spmm_of(
    rows: CSR,
    num_loops: int,
    col: Tensor | None,
    x: Tensor,
    weight: Tensor | None,
    out: Tensor | None,
    *,
    y: Tensor | None = None,
    z: Tensor | None = None,
    z_row: Tensor | None = None,
    att: Tensor | None = None,
    dots: Tensor | None = None,
    accumulate_dots: bool = False,
    gatv2_slope: float | None = None,
    policy: tl.constexpr = LINEAR,
    terms: Tensor | None = None,
) -> SpMM:
    return SpMM(
        rows=device_csr(rows, TUNING.sum_chunk),
        num_loops=num_loops,
        col=index_of(col),
        z_row=index_of(z_row),
        x=matrix(x),
        y=matrix(y, x.dtype),
        z=matrix(z, x.dtype),
        att=matrix(att),
        out=matrix(out, x.dtype),
        terms=matrix(terms, x.dtype),
        weight=matrix(weight),
        dots=matrix(dots),
        accumulate_dots=int(accumulate_dots),
        gatv2=int(gatv2_slope is not None),
        slope=float(gatv2_slope or 0),
        chunk_sums=absent(),
        POLICY=policy,
    )


def row_layout(heads: int, *steps: SpMM) -> Layout:
    features = [operand for step in steps for operand in step.features()]
    return layout_of(heads, steps[0].x.data.shape[1] // heads, TUNING.sum_rows, TUNING.sum_columns, *features)


@triton.jit
def _with_dots(
    p: SpMM, layout: Layout, head: tl.tensor, panel: tl.tensor, edge: tl.tensor, edge_row: tl.tensor, message: tl.tensor
) -> tl.tensor:
    """Stores the edges' dots, and returns their linear or GATv2 messages."""
    live = edge_row >= 0
    if p.z.stride >= 0:
        message += load_rows(p.z, layout, head, panel, look_up(p.z_row, edge, live), live)
    if p.y.stride >= 0:
        y = load_rows(p.y, layout, head, panel, edge_row, live)
        if p.gatv2 != 0:
            products = leaky(message + y, p.slope) * load_row(p.att, layout, head, panel, 0)
            message = leaky_rate(message + y, p.slope)
        else:
            products = message * y
        earlier = load(p.dots, edge, head, tl.where(panel + p.accumulate_dots > 0, live, False))
        store(p.dots, edge, head, live, earlier + tl.sum(products, 1))
    return message


@triton.jit
def walk_edges(
    p: SpMM,
    layout: Layout,
    head: tl.tensor,
    panel: tl.tensor,
    row: tl.tensor,
    begin: tl.tensor,
    end: tl.tensor,
    with_loop: tl.tensor,
    has_edges: tl.tensor,
) -> tl.tensor:
    """Walks the given positions of [ROWS] rows, and their virtual loops if ``with_loop``.

    It stores the dots, and returns the sums, [ROWS, CHANNELS].
    """
    # Positions are shifted here, to make room for each virtual loop after its row's edges.
    shift = tl.minimum(row, p.num_loops)
    begin, end = begin + shift, end + shift + (with_loop & (row < p.num_loops)).to(tl.int32)
    sums = start_of(p.POLICY, has_edges, layout.CHANNELS)
    cursor = next_position(begin, end, 0)
    while cursor < DONE:
        shifted = cursor + tl.arange(0, layout.COLUMNS)
        cursor = next_position(begin, end, cursor + layout.COLUMNS)
        member = members(begin, end, shifted)  # [ROWS, COLUMNS]
        edge_row = tl.max(tl.where(member, row[:, None], -1), 0)  # [COLUMNS]
        live, position = edge_row >= 0, shifted - tl.minimum(edge_row, p.num_loops)
        edge = tl.load(p.rows.perm + position, live & (position < p.rows.nnz), 0)
        edge = tl.where(position == tl.load(p.rows.rowptr + edge_row + 1, live, 0), p.rows.nnz + edge_row, edge)

        weight = load_or_one(p.weight, edge, head, live)
        message = load_rows(p.x, layout, head, panel, look_up(p.col, edge, live), live)  # [COLUMNS, CHANNELS]
        if p.POLICY == LINEAR:
            message = _with_dots(p, layout, head, panel, edge, edge_row, message)
        else:
            y = load_rows(p.y, layout, head, panel, edge_row, live)
            z = load_rows(p.z, layout, head, panel, look_up(p.z_row, edge, live), live)
            message = message_of(p.POLICY, message, y, z)
            store_rows(p.terms, layout, head, panel, edge, live, weight[:, None] * message)
        if p.out.stride >= 0:
            sums = combine(p.POLICY, sums, member, weight[None, :], message)
    tl.debug_barrier()  # Other threads read these dots.
    return sums


@triton.jit
def spmm_rows(p: SpMM, layout: Layout, head: tl.tensor, row: tl.tensor) -> None:
    """Finishes [ROWS] rows. Of a hub, it only adds up the chunks' sums, in order."""
    live = row < p.rows.num_rows
    for panel in tl.range(layout.panels, disable_licm=True):
        begin, end = row_range(p.rows, row, live)
        hub = is_hub(p.rows, begin, end)
        sums = walk_edges(p, layout, head, panel, row, begin, tl.where(hub, begin, end), live & ~hub, begin < end)
        if p.chunk_sums.stride >= 0:
            first_slot, end_slot = slots_of(begin, tl.where(hub, end, begin), p.rows.chunk)
            cursor = next_position(first_slot, end_slot, 0)
            while cursor < DONE:
                slot = cursor + tl.arange(0, layout.COLUMNS)
                cursor = next_position(first_slot, end_slot, cursor + layout.COLUMNS)
                member = members(first_slot, end_slot, slot)
                is_written = tl.max(member.to(tl.int32), 0) > 0
                parts = load_rows(p.chunk_sums, layout, head, panel, slot, is_written)
                sums = combine(p.POLICY, sums, member, 1.0, parts)
        store_rows(p.out, layout, head, panel, row, live, sums)
