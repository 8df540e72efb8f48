"""``torch.ops.egat.rgcn``: each receiver's sum of ``weight[arc] · x[sender] @ matrices[relation]``.

Rows are summed per (relation, receiver) pair, multiplied relation by relation, and summed per receiver. No output may
have a row per pair, since their number depends on the data; so the backward pass forms the sums again.
"""

from collections.abc import Iterator
from itertools import compress

from torch import Tensor

from ..backends.base import Kernels
from ..backends.primitives import Gather, Groups
from .arcs import Arcs, by_head
from .pairs import Pairs
from .products import multiply
from .rule import differentiable_op


def _by_block(rows: Tensor, blocks: int) -> Tensor:
    """``[blocks, rows, width / blocks]``, or for a single block the matrix itself."""
    return rows if blocks == 1 else by_head(rows, blocks).transpose(0, 1)


def _by_relation(pairs: Pairs, matrices: list[Tensor], rows: list[Tensor]) -> Iterator[tuple[Tensor, ...]]:
    """For each relation that occurs: its pairs' receivers, and its part of each of ``matrices`` and ``rows``."""
    counts, blocks = pairs.counts(), matrices[0].shape[1]
    parts = zip(
        pairs.receivers.key.split_with_sizes(counts),
        *(matrix.squeeze(1).unbind() for matrix in matrices),
        *(_by_block(matrix, blocks).split_with_sizes(counts, -2) for matrix in rows),
        strict=True,
    )
    return compress(parts, counts)


def _forward(
    kernels: Kernels, x: Tensor, matrices: Tensor, weight: Tensor | None, senders: list[Tensor], plan: list[Tensor]
) -> list[Tensor]:
    pairs, width = Pairs.unflatten(plan), matrices.shape[1] * matrices.shape[3]
    out = kernels.empty((pairs.receivers.size, width), x.dtype)
    if kernels.dry:
        return [out]
    pairs, weight = pairs.trimmed(), None if weight is None else weight.contiguous()
    sums = Arcs(Groups(*senders), pairs.arcs).sum(kernels, by_head(x, 1), weight)
    products = kernels.empty((sums.shape[0], width), x.dtype)
    for _, matrix, rows, product in _by_relation(pairs, [matrices], [sums, products]):
        multiply(rows, matrix, product)
    kernels.run(Gather(rows=pairs.receivers, x=by_head(products, 1), out=by_head(out, 1)))
    return [out]


def _backward(
    kernels: Kernels,
    x: Tensor,
    matrices: Tensor,
    weight: Tensor | None,
    senders: list[Tensor],
    plan: list[Tensor],
    wanted: list[bool],
    kept: list[Tensor],
    grad: Tensor,
) -> list[Tensor | None]:
    if kernels.dry:
        return [None if like is None else kernels.empty(like.shape, like.dtype) for like in (x, matrices, weight)]
    pairs, weight = Pairs.unflatten(plan).trimmed(), None if weight is None else weight.contiguous()
    arcs, rows = Arcs(Groups(*senders), pairs.arcs), by_head(x, 1)
    sums, grad_matrices = arcs.sum(kernels, rows, weight), kernels.zeros(matrices.shape, matrices.dtype)
    grad = _by_block(grad.contiguous(), matrices.shape[1])
    for receivers, transposed, grad_matrix, inputs in _by_relation(pairs, [matrices.mT, grad_matrices], [sums]):
        outputs = grad.index_select(-2, receivers)
        multiply(inputs.mT, outputs, grad_matrix)
        multiply(outputs, transposed, inputs)  # from here on, the sums' gradient
    grad_weight = arcs.scalars(kernels, rows) if wanted[2] else None
    grad_x = arcs.reverse.sum(kernels, by_head(sums, 1), weight, y=rows if wanted[2] else None, dots=grad_weight)
    return [grad_x, grad_matrices, grad_weight]


# matrices is [relations, blocks, in / blocks, out / blocks], and weight [arcs, 1].
rgcn = differentiable_op(
    "rgcn", "Tensor x, Tensor matrices, Tensor? weight", "Tensor[] senders, Tensor[] pairs", _forward, _backward
)
