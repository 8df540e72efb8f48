"""Edges grouped by one of their ends, or by any other index."""

from typing import NamedTuple

from torch import Tensor

UNKNOWN_DEGREE = 2**31 - 1


class CSR(NamedTuple):
    """Row ``r`` holds the edges ``perm[rowptr[r]:rowptr[r + 1]]``, in ascending order. The tensors are int32.

    An undirected graph of ``E`` edges has ``nnz = 2E``: number ``E + p`` is edge ``p`` reversed. A reversed loop is in
    no row. Numbers from ``nnz`` on are virtual loops, node by node; they have an ``index`` but are in no row either.

    The last two fields are hints that save work, and their defaults suit every graph. They are Python values and no
    registered op takes them, so they can neither move to a device nor be frozen into a compiled program.
    """

    index: Tensor  # type: ignore[assignment]  # [nnz + virtual loops]: each edge's row
    rowptr: Tensor  # [rows + 1]
    perm: Tensor  # [nnz]
    max_degree: int = UNKNOWN_DEGREE
    has_loops: bool = True

    @property
    def num_rows(self) -> int:
        return self.rowptr.shape[0] - 1

    @property
    def nnz(self) -> int:
        return self.perm.shape[0]

    def tensors(self) -> list[Tensor]:
        return [self.index, self.rowptr, self.perm]
