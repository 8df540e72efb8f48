"""``torch.ops.egat.plan_pairs``: groups the edges by the (relation, destination) pairs that occur.

The number of pairs depends on the data, so the plan is padded to the number of edges: that is what lets it compile.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..backends import cpu_backend
from ..backends.cpu_only import PlanPairs
from ..backends.csr import CSR
from ..backends.interface import Backend, FakeBackend
from ..internals import is_traced
from ..registry import READS_BACK, register
from .planning import empty_csr, flatten, group_by, unflatten


class RelationPairs(NamedTuple):
    """Pairs are numbered by relation, then by destination."""

    edges_by_pair: CSR
    pairs_by_dst: CSR
    offsets: Tensor  # On the host. Relation r has the pairs from offsets[r] up to offsets[r + 1].

    def flatten(self) -> list[Tensor]:
        return [*flatten([self.edges_by_pair, self.pairs_by_dst]), self.offsets]

    def trimmed(self) -> "RelationPairs":
        """Without the padding."""
        (edges, pairs, offsets), count = self, self.offsets.tolist()[-1]
        return RelationPairs(
            CSR(edges.index, edges.rowptr[: count + 1], edges.perm, edges.max_degree),
            CSR(pairs.index[:count], pairs.rowptr, pairs.perm[:count], offsets.shape[0] - 1),
            offsets,
        )

    def counts(self) -> list[int]:
        """The number of pairs of each relation."""
        return [end - begin for begin, end in pairwise(self.offsets.tolist())]


def _empty_pairs(backend: Backend, dst: CSR, relation: CSR) -> RelationPairs:
    offsets = relation.rowptr.new_empty(relation.rowptr.shape, device="cpu")
    return RelationPairs(empty_csr(backend, dst.nnz, dst.nnz), empty_csr(backend, dst.num_rows, dst.nnz), offsets)


def _with_torch(dst: CSR, relation: CSR) -> RelationPairs:
    types = relation.index.index_select(0, dst.perm)
    perm = dst.perm.index_select(0, group_by(types, relation.num_rows, "edge_type").perm)
    nodes, types = dst.index.index_select(0, perm), relation.index.index_select(0, perm)
    is_first = torch.ones_like(perm, dtype=torch.bool)
    torch.logical_or(nodes[1:] != nodes[:-1], types[1:] != types[:-1], out=is_first[1:])
    first = is_first.nonzero().view(-1).int()
    spare = dst.nnz - first.shape[0]

    pair = torch.empty_like(perm).scatter_(0, perm.long(), is_first.cumsum(0, dtype=torch.int32) - 1)
    by_dst = group_by(nodes.index_select(0, first), dst.num_rows, "edge_index")
    return RelationPairs(
        CSR(pair, pad(first, (0, spare + 1), value=dst.nnz), perm),
        CSR(pad(by_dst.index, (0, spare)), by_dst.rowptr, pad(by_dst.perm, (0, spare))),
        torch.searchsorted(first, relation.rowptr, out_int32=True).cpu(),
    )


def _compute(dst: CSR, relation: CSR) -> RelationPairs:
    if not (backend := cpu_backend(dst.rowptr.device)):
        return _with_torch(dst, relation)
    edges, pairs, offsets = result = _empty_pairs(backend, dst, relation)
    backend.plan_pairs(PlanPairs(dst=dst, relation=relation, edges_by_pair=edges, pairs_by_dst=pairs, offsets=offsets))
    return result


_op = register(
    "plan_pairs(Tensor[] csrs) -> Tensor[]",
    lambda csrs: _compute(*unflatten(csrs)).flatten(),
    lambda csrs: _empty_pairs(FakeBackend(csrs[0].device), *unflatten(csrs)).flatten(),
    READS_BACK,
)


def plan_pairs(dst: CSR, relation: CSR) -> RelationPairs:
    """The padded plan. Like all planning, it waits for the device."""
    if is_traced(dst.rowptr):
        *tensors, offsets = _op(flatten([dst, relation]))
        edges, pairs = unflatten(tensors)
        return RelationPairs(edges, pairs, offsets)
    edges, pairs, offsets = _compute(dst, relation)
    return RelationPairs(CSR(*edges[:3], dst.max_degree), pairs, offsets)
