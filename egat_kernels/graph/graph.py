"""A validated, planned graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch_geometric import EdgeIndex

from ..backends.csr import CSR
from ..checks import INDEX_DTYPES, check_count, check_tensor, known
from ..internals import running_transform
from . import planning
from .sparse import SparseMatrix, is_sparse

T = TypeVar("T")


def _plan(edge_index: Tensor, num_nodes: int | tuple[int, int], undirected: bool, sorted_row: int = -1) -> list[CSR]:
    check_tensor("edge_index", edge_index, (2, "E"), INDEX_DTYPES)
    num_src, num_dst = num_nodes if isinstance(num_nodes, (tuple, list)) else (num_nodes, num_nodes)
    num_src, num_dst = check_count("num_nodes", num_src, 0), check_count("num_nodes", num_dst, 0)
    if known(num_src) > planning.MAX_NODES or known(num_dst) > planning.MAX_NODES:
        raise ValueError(f"num_nodes must be at most {planning.MAX_NODES}; got {num_nodes}")
    if known(edge_index.shape[1]) > planning.MAX_EDGES:
        raise ValueError(f"edge_index must have at most {planning.MAX_EDGES} edges; got {edge_index.shape[1]}")
    if undirected and known(num_src) != known(num_dst):
        raise ValueError(f"an undirected graph needs a single num_nodes; got {num_nodes}")
    return planning.plan(edge_index, [num_src, num_dst], undirected, "edge_index", -1 if undirected else sorted_row)


class Graph:
    """A graph's structure, checked and sorted once. Every op and layer accepts it in place of ``edge_index``.

    It holds its own copy of the indices, so later changes to ``edge_index`` do not reach it.

    Args:
        edge_index: ``[2, E]``, int64 or int32. Messages flow from row 0 to row 1; any order, repeats and loops allowed.
        num_nodes: The number of nodes, or ``(sources, destinations)`` for a bipartite graph.
        edge_type: ``[E]``, each edge's row in a relation table.
        num_relations: The table's length; by default the largest type plus one.
        undirected: Each edge is listed once and joins both ways.
    """

    def __init__(
        self,
        edge_index: Tensor,
        num_nodes: int | tuple[int, int],
        *,
        edge_type: Tensor | None = None,
        num_relations: int | None = None,
        undirected: bool = False,
    ) -> None:
        src, dst = _plan(edge_index, num_nodes, undirected)
        self._fill(
            undirected,
            src,
            dst,
            None if edge_type is None else _by_type(edge_type, num_relations, edge_index.shape[1], dst),
        )

    def _fill(self, undirected: bool, src: CSR, dst: CSR, relation: CSR | None) -> Graph:
        self.undirected, self.src, self.dst, self.relation = undirected, src, dst, relation
        self.edge_type = None if relation is None else relation.index
        self.cache: dict[str, object] = {}  # Layers keep here what they derive from the structure.
        self.node_types: object = None  # QAGNNConv.plan keeps its result here.
        self.matrix: SparseMatrix | None = None  # A layer that was called with a sparse matrix keeps it here.
        return self

    def with_types(self, edge_type: Tensor | None, num_relations: int | None = None) -> Graph:
        """The same edges with other relation types, or with none."""
        relation = None if edge_type is None else _by_type(edge_type, num_relations, self.num_edges, self.dst)
        graph = from_csrs(self.undirected, self.src, self.dst, relation)
        graph.cache, graph.node_types, graph.matrix = self.cache, self.node_types, self.matrix
        return graph

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> Graph:
        """The same graph on another device, without planning it again."""

        def move(csr: CSR) -> CSR:
            index, rowptr, perm = (
                tensor.to(torch.device(device), non_blocking=non_blocking) for tensor in csr.tensors()
            )
            if torch.compiler.is_compiling():  # A compiled program must not depend on the hints.
                return CSR(index, rowptr, perm)
            return CSR(index, rowptr, perm, csr.max_degree, csr.has_loops)

        relation = None if self.relation is None else move(self.relation)
        return from_csrs(self.undirected, move(self.src), move(self.dst), relation)

    def __getstate__(self) -> dict[str, Any]:
        # The cache can hold tensors that belong on the host, and `map_location` would move them with the rest.
        return vars(self) | {"cache": {}}

    @property
    def device(self) -> torch.device:
        return self.dst.rowptr.device

    @property
    def num_nodes(self) -> tuple[int, int]:
        """The numbers of source and destination nodes."""
        return self.src.num_rows, self.dst.num_rows

    @property
    def num_edges(self) -> int:
        return self.dst.nnz // 2 if self.undirected else self.dst.nnz

    @property
    def num_relations(self) -> int | None:
        return None if self.relation is None else self.relation.num_rows

    @property
    def edge_index(self) -> Tensor:
        """A new int64 ``[2, E]`` tensor of the edges, in their original order."""
        return torch.stack([self.src.index[: self.num_edges], self.dst.index[: self.num_edges]]).long()

    def size(self) -> torch.Size:
        """That of ``edge_index``. Tools that list a model's inputs, such as PyG's ``summary``, ask for it."""
        return torch.Size([2, self.num_edges])

    def __repr__(self) -> str:
        fields = f"num_nodes={self.num_nodes}, num_edges={self.num_edges}, num_relations={self.num_relations}"
        return f"Graph({fields}, undirected={self.undirected}, device='{self.device}')"


def from_csrs(undirected: bool, src: CSR, dst: CSR, relation: CSR | None = None) -> Graph:
    return object.__new__(Graph)._fill(undirected, src, dst, relation)


@torch.compiler.disable
def _from_matrix(edge_index: Any, size: tuple[int, int], device: torch.device, undirected: bool) -> Graph:
    matrix = SparseMatrix.of(edge_index)
    if matrix.num_nodes != size:
        raise ValueError(
            f"a sparse edge_index must have a row per destination and a column per source, {size[::-1]}; "
            f"got {matrix.num_nodes[::-1]}"
        )
    check_tensor("edge_index", matrix.edge_index, (2, "E"), INDEX_DTYPES, device)
    src, dst = _plan(matrix.edge_index, size, undirected, matrix.major if matrix.is_sorted else -1)
    graph = from_csrs(undirected, src, dst)
    graph.matrix = matrix
    return graph


def _by_type(edge_type: Tensor, num_relations: int | None, num_edges: int, dst: CSR) -> CSR:
    check_tensor("edge_type", edge_type, (num_edges,), INDEX_DTYPES, dst.rowptr.device)
    if num_relations is None:
        num_relations = max(int(edge_type.max()), 0) + 1 if num_edges else 0
    if known(num_relations := check_count("num_relations", num_relations, 0)) > planning.MAX_NODES:
        raise ValueError(f"edge_type may have at most {planning.MAX_NODES} types; got {num_relations}")
    return planning.group_by(edge_type, num_relations, "edge_type")


def derive(graph: Graph, name: str, compute: Callable[[], T], typed: bool = False) -> T:
    """``compute()``, kept on the graph for later calls. It depends on the edges alone, and if ``typed`` their types."""
    # Graphs that differ only in their types share the cache.
    types = graph.edge_type if typed else None
    entry = cast(tuple[Tensor | None, T] | None, graph.cache.get(name))
    if entry is not None and entry[0] is types:
        return entry[1]
    if torch.compiler.is_compiling() or running_transform():
        return compute()
    with torch.inference_mode(False):  # A later call may need gradients, and autograd cannot save inference tensors.
        value = compute()
    graph.cache[name] = types, value
    return value


def as_graph(
    edge_index: Tensor | Graph, size: tuple[int, int], device: torch.device, undirected: bool = False
) -> Graph:
    """Plans plain edges or a sparse matrix, or checks that a Graph fits features of this size on this device."""
    if not isinstance(edge_index, Graph):
        if is_sparse(edge_index):
            return _from_matrix(edge_index, size, device, undirected)
        edge_index = edge_index.as_tensor() if isinstance(edge_index, EdgeIndex) else edge_index
        check_tensor("edge_index", edge_index, (2, "E"), INDEX_DTYPES, device)
        return Graph(edge_index, size, undirected=undirected)
    if edge_index.device != device:
        raise ValueError(f"edge_index is a Graph on {edge_index.device}, but x is on {device}; use Graph.to")
    if any(known(a) != known(b) for a, b in zip(edge_index.num_nodes, size, strict=True)):
        raise ValueError(
            f"edge_index is a Graph of {edge_index.num_nodes} (source, destination) nodes, but x has {size}"
        )
    if edge_index.undirected != undirected:
        raise ValueError(
            f"edge_index is a Graph with undirected={edge_index.undirected}, but this call has {undirected}"
        )
    return edge_index


def match_edge_rows(graph: Graph, rows: int, edge_type: Tensor | None) -> Graph:
    """The graph, typed exactly if ``edge_attr``, with its ``rows`` rows, is a relation table."""
    count, relations = known(rows), known(graph.num_relations)
    if edge_type is not None:
        return graph if edge_type is graph.edge_type and count == relations else graph.with_types(edge_type, rows)
    is_table = relations is not None and count == relations
    if count != known(graph.num_edges):
        if is_table:
            return graph
        table = "" if graph.num_relations is None else f" or per relation ({graph.num_relations})"
        raise ValueError(f"edge_attr must have a row per edge ({graph.num_edges}){table}; got {rows} rows")
    if is_table and count > 1:
        raise ValueError(
            f"edge_attr is ambiguous: the Graph has {rows} edges and {rows} relations. Pass "
            "edge_type=graph.edge_type for a relation table, or graph.with_types(None) for a row per edge"
        )
    return graph if graph.edge_type is None else graph.with_types(None)


def per_edge(graph: Graph, edge_attr: Tensor) -> Tensor:
    """A row for each edge, given a graph from :func:`match_edge_rows`."""
    return edge_attr if graph.edge_type is None else edge_attr.index_select(0, graph.edge_type.long())
