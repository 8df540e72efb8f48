"""``torch.ops.egat.rgcn``: each destination's sum of ``weight[edge] · x[source] @ matrices[relation]``.

Rows are summed per (relation, destination) pair, multiplied relation by relation, and summed per destination. No output
may have a row per pair, since their number depends on the data; so the backward pass forms the sums again.
"""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import torch
from torch import Tensor

from ..backends.csr import CSR
from ..backends.interface import Backend
from ..graph.adjacency import Adjacency, identity_csr
from ..graph.relation_pairs import RelationPairs
from ..reference.aggregate import by_head, spmm
from ..registry import READS_BACK, Incoming, differentiable_op
from .aggregate import AggregateInputs, run_backward, run_forward
from .products import multiply


class RgcnInputs(NamedTuple):
    """The last two fields and ``offsets`` are those of :class:`RelationPairs`."""

    x: Tensor
    matrices: Tensor  # [relations, blocks, in / blocks, out / blocks]
    weight: Tensor | None  # [edges, 1]
    offsets: Tensor
    src: CSR
    edges_by_pair: CSR
    pairs_by_dst: CSR


def _plan(inputs: RgcnInputs) -> tuple[RelationPairs, AggregateInputs]:
    """The pairs, and the sum over each one's edges."""
    pairs = RelationPairs(inputs.edges_by_pair, inputs.pairs_by_dst, inputs.offsets).trimmed()
    return pairs, AggregateInputs(inputs.x, inputs.weight, inputs.src, pairs.edges_by_pair)


def _by_block(rows: Tensor, blocks: int) -> Tensor:
    """``[blocks, rows, width / blocks]``, or for a single block the matrix itself."""
    return rows if blocks == 1 else rows.unflatten(1, (blocks, -1)).transpose(0, 1)


def _by_relation(pairs: RelationPairs, matrices: list[Tensor], rows: list[Tensor]) -> Iterator[tuple[Tensor, ...]]:
    """For each relation that occurs: its pairs' destinations, and its part of each of ``matrices`` and ``rows``."""
    counts, blocks = pairs.counts(), matrices[0].shape[1]
    parts = zip(
        pairs.pairs_by_dst.index.split_with_sizes(counts),
        *(matrix.squeeze(1).unbind() for matrix in matrices),
        *(_by_block(matrix, blocks).split_with_sizes(counts, -2) for matrix in rows),
        strict=True,
    )
    return compress(parts, counts)


def _backward(backend: Backend, inputs: RgcnInputs, incoming: Incoming) -> list[Tensor | None]:
    if backend.is_fake:
        return [None if tensor is None else backend.empty(tensor.shape, tensor.dtype) for tensor in inputs[:4]]
    (pairs, by_pair), matrices = _plan(inputs), inputs.matrices
    sums, grad_matrices = run_forward(backend, by_pair), backend.zeros(matrices.shape, matrices.dtype)
    grad = _by_block(incoming.grads[0].contiguous(), matrices.shape[1])
    for nodes, transposed, grad_matrix, rows in _by_relation(pairs, [matrices.mT, grad_matrices], [sums]):
        grad_products = grad.index_select(-2, nodes)
        multiply(rows.mT, grad_products, grad_matrix)
        multiply(grad_products, transposed, rows)  # From here on, `sums` holds its own gradient.
    grad_x, grad_weight = run_backward(backend, by_pair, sums, incoming.wanted[2])
    return [grad_x, grad_matrices, grad_weight, None]


def _reference(inputs: RgcnInputs) -> list[Tensor]:
    (pairs, _), matrices = _plan(inputs), inputs.matrices
    sums = by_head(spmm(inputs.x, inputs.weight, Adjacency(inputs.src, pairs.edges_by_pair)), matrices.shape[1])
    parts = zip(sums.split_with_sizes(pairs.counts()), matrices, strict=True)
    products = [torch.einsum("pbi,bio->pbo", rows, matrix).flatten(1) for rows, matrix in parts]
    none = sums.new_zeros(0, matrices.shape[1] * matrices.shape[3])
    each_pair = identity_csr(sums.shape[0], sums.device)
    return [spmm(torch.cat([none, *products]), None, Adjacency(each_pair, pairs.pairs_by_dst))]


@differentiable_op(RgcnInputs, _backward, _reference, tags=READS_BACK)
def rgcn(backend: Backend, inputs: RgcnInputs) -> list[Tensor]:
    x, matrices = inputs.x, inputs.matrices
    width = matrices.shape[1] * matrices.shape[3]
    if backend.is_fake:
        return [backend.empty((inputs.pairs_by_dst.num_rows, width), x.dtype)]
    pairs, by_pair = _plan(inputs)
    sums = run_forward(backend, by_pair)
    products = backend.empty((sums.shape[0], width), x.dtype)
    for _, matrix, rows, product in _by_relation(pairs, [matrices], [sums, products]):
        multiply(rows, matrix, product)
    each_pair = identity_csr(sums.shape[0], x.device)
    return [run_forward(backend, AggregateInputs(products, None, each_pair, pairs.pairs_by_dst))]
