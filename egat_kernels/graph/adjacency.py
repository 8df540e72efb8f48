"""Edges seen from both ends, with or without virtual loops."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..backends.csr import CSR


def identity_csr(size: int, device: torch.device) -> CSR:
    """Every edge in a row of its own."""
    rowptr = torch.arange(size + 1, dtype=torch.int32, device=device)
    numbers = rowptr[:-1]
    return CSR(numbers, rowptr, numbers, 1)


class Adjacency(NamedTuple):
    """Messages go from ``src`` to ``dst``. With ``add_self_loops``, nodes on both sides also have a virtual loop."""

    src: CSR
    dst: CSR
    add_self_loops: bool = False

    @property
    def num_loops(self) -> int:
        return self.dst.index.shape[0] - self.dst.nnz if self.add_self_loops else 0

    @property
    def num_messages(self) -> int:
        """The edges and the virtual loops: the rows of a weight tensor."""
        return self.dst.index.shape[0] if self.add_self_loops else self.dst.nnz

    @property
    def replaces_loops(self) -> bool:
        """Whether there may be real loops beside the virtual ones. A compiled program must serve both cases."""
        if self.dst.perm.is_meta:
            return False
        return self.add_self_loops and (torch.compiler.is_compiling() or self.dst.has_loops)

    def is_loop(self) -> Tensor:
        """Which edges are real loops."""
        return self.src.index[: self.dst.nnz] == self.dst.index[: self.dst.nnz]


def renumbered(adjacency: Adjacency) -> Adjacency:
    """The same sums in the same order, with a directed graph's edges numbered as their destinations list them.

    What a pass keeps per edge is then read and written in sequence, which matters once it outgrows the cache.
    """
    src, dst, add_self_loops = adjacency
    numbers = torch.arange(dst.index.shape[0], dtype=torch.int32, device=dst.perm.device)
    old = torch.cat([dst.perm, numbers[dst.nnz :]])
    new = torch.empty_like(numbers).index_put_((old,), numbers)
    return Adjacency(
        src._replace(index=src.index.index_select(0, old), perm=new.index_select(0, src.perm)),
        dst._replace(index=dst.index.index_select(0, old), perm=numbers[: dst.nnz]),
        add_self_loops,
    )


def csr_by_edge(adjacency: Adjacency) -> CSR:
    """A row for each edge of an undirected graph. It holds the edge and its reverse, or a loop alone."""
    nnz, device = adjacency.dst.nnz, adjacency.dst.perm.device
    edges = torch.arange(nnz // 2, dtype=torch.int32, device=device)
    degree = 2 - adjacency.is_loop()[: nnz // 2].int()
    rowptr = torch.nn.functional.pad(degree.cumsum(0, dtype=torch.int32), (1, 0))
    # A loop's row has one place, so the edge overwrites its reverse there.
    perm = edges.new_zeros(nnz).index_put((rowptr[1:] - 1,), edges + nnz // 2).index_put((rowptr[:-1],), edges)
    return CSR(edges.repeat(2), rowptr, perm, 2)
