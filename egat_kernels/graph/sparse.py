"""Sparse matrices as PyG takes them in place of ``edge_index``: a row per destination and a column per source."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.index import index2ptr
from torch_geometric.typing import SparseTensor

LAYOUTS = (torch.sparse_csr, torch.sparse_csc, torch.sparse_coo)


def is_sparse(edge_index: object) -> bool:
    return (
        edge_index.layout != torch.strided if isinstance(edge_index, Tensor) else isinstance(edge_index, SparseTensor)
    )


def has_feature_values(edge_index: Any) -> bool:
    """Whether it is a sparse matrix with a vector for each entry."""
    return is_sparse(edge_index) and edge_index.dim() > 2


def _expand(pointers: Tensor, count: int) -> Tensor:
    """Each entry's row of a compressed matrix. PyTorch builds such a matrix without checking it."""
    lengths = pointers.diff()
    if (lengths < 0).any() | (pointers[0] != 0) | (pointers[-1] != count):
        raise ValueError(f"edge_index's compressed indices must ascend from 0 to its number of entries, {count}")
    return torch.repeat_interleave(lengths, output_size=count)


class SparseMatrix(NamedTuple):
    """A matrix's entries as edges, in the order in which it stores them."""

    edge_index: Tensor
    values: Tensor | None
    num_nodes: tuple[int, int]  # sources and destinations
    layout: torch.layout | None  # None for a torch_sparse.SparseTensor
    is_sorted: bool  # by the row of edge_index that `major` names
    is_reordered: bool  # An uncoalesced matrix has its entries sorted, and those in one place summed.

    @classmethod
    def of(cls, matrix: Any) -> "SparseMatrix":
        if not isinstance(matrix, Tensor):
            (dst, src, values), layout, size = matrix.coo(), None, matrix.sparse_sizes()
        elif matrix.layout not in LAYOUTS or matrix.dim() - matrix.dense_dim() != 2:
            raise TypeError(
                "a sparse edge_index must be one matrix in CSR, CSC or COO layout; "
                f"got {matrix.layout} of shape {list(matrix.shape)}"
            )
        elif (layout := matrix.layout) == torch.sparse_coo:
            coalesced = matrix.coalesce()
            (dst, src), values, size = coalesced.indices(), coalesced.values(), matrix.shape
        elif layout == torch.sparse_csr:
            src, values, size = matrix.col_indices(), matrix.values(), matrix.shape
            dst = _expand(matrix.crow_indices(), src.shape[0])
        else:
            dst, values, size = matrix.row_indices(), matrix.values(), matrix.shape
            src = _expand(matrix.ccol_indices(), dst.shape[0])
        is_sorted = layout in (torch.sparse_csr, torch.sparse_csc) or bool((dst[:-1] <= dst[1:]).all())
        is_reordered = layout == torch.sparse_coo and not matrix.is_coalesced()
        values = None if values is None else values.clone()  # torch.compile fails on a view of a sparse tensor.
        return cls(torch.stack([src, dst]), values, (size[1], size[0]), layout, is_sorted, is_reordered)

    @property
    def major(self) -> int:
        return int(self.layout != torch.sparse_csc)

    def per_edge(self, name: str, given: Tensor | None, least_dims: int = 1) -> Tensor | None:
        """The argument ``name``, or in its absence the values, if they have enough dimensions."""
        if given is None:
            return self.values if self.values is not None and self.values.dim() >= least_dims else None
        if self.is_reordered:
            raise ValueError(f"{name} has no clear order beside an uncoalesced edge_index; coalesce that first")
        return given

    def with_entries(self, edge_index: Tensor, values: Tensor) -> Any:
        """A matrix of this kind and size. The edges must be in its order."""
        (src, dst), size = edge_index, self.num_nodes[::-1]
        if self.layout is None:
            return SparseTensor(row=dst, col=src, value=values, sparse_sizes=size, is_sorted=True)
        shape = (*size, *values.shape[1:])
        if self.layout == torch.sparse_coo:
            return torch.sparse_coo_tensor(edge_index.flip(0), values, shape, check_invariants=False).coalesce()
        pointers, minor = index2ptr(edge_index[self.major], self.num_nodes[self.major]), edge_index[1 - self.major]
        return torch.sparse_compressed_tensor(
            pointers, minor, values, shape, layout=self.layout, check_invariants=False
        )
