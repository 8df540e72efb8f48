"""The forms in which PyG's layers take nodes and edges, and the checks on them."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import Linear

from ..backends.csr import CSR
from ..checks import FEATURE_DTYPES, INDEX_DTYPES, check_tensor, known
from ..graph.graph import Graph, as_graph, match_edge_rows
from ..graph.sparse import is_sparse
from ..ops.products import autocast_dtype

Features = Tensor | tuple[Tensor, Tensor | None]
Size = tuple[int | None, int | None] | None
WEIGHT_DTYPES = (*FEATURE_DTYPES, *INDEX_DTYPES, torch.bool)


def sides(x: Features) -> tuple[Tensor, Tensor | None]:
    """The features of the nodes in ``edge_index[0]`` and in ``edge_index[1]``."""
    if not isinstance(x, (tuple, list)):
        return x, x
    if len(x) != 2:
        raise ValueError(f"x must be a tensor or a (source, destination) pair; got {len(x)} items")
    return x[0], x[1]


def check_features(name: str, x: Tensor, width: int, weight: Tensor, rows: int | str = "N") -> None:
    """``x`` must suit a linear map with this ``weight``. A ``width`` below 1 is PyG's way to leave it open."""
    dtypes = (weight.dtype,) if autocast_dtype(weight) is None else (torch.float32, torch.bfloat16, torch.float16)
    check_tensor(name, x, (rows, width if width > 0 else "channels"), dtypes, weight.device)


def check_rows(name: str, x: Any, module: Any, device: torch.device | None, rows: int | str = "N") -> None:
    """Checks features for the module that they meet first. Of one that is not PyG's ``Linear``, nothing is known."""
    if isinstance(x, Tensor) and x.layout != torch.strided and x.dim() == 2 and rows == "N":
        return  # PyG's projections take sparse features.
    if type(module) is Linear:
        check_features(name, x, module.in_channels, module.weight, rows)
    else:
        check_tensor(name, x, (rows, "channels"), WEIGHT_DTYPES, device)


def check_nodes(x: Features, first: Any, second: Any, device: torch.device | None = None) -> None:
    """:func:`check_rows` for each side of ``x``."""
    x_src, x_dst = sides(x)
    check_rows("x" if x is x_src else "x[0]", x_src, first, device)
    if x_dst is not None and (x is not x_src or second is not first):
        check_rows("x" if x is x_src else "x[1]", x_dst, second, device)


def node_counts(x_src: Tensor, x_dst: Tensor | None, edge_index: Any, size: Size) -> tuple[int, int]:
    """The numbers of sources and destinations, from whichever argument tells them."""
    sources, destinations = x_src.shape[0], None if x_dst is None else x_dst.shape[0]
    if size is not None:
        rows = (sources, destinations)
        if len(size) != 2 or any(
            a is not None and b is not None and known(a) != known(b) for a, b in zip(size, rows, strict=True)
        ):
            raise ValueError(f"size must match the (source, destination) rows of x, {rows}; got {size}")
        destinations = size[1] if destinations is None else destinations
    return sources, num_destinations(edge_index, sources) if destinations is None else destinations


def num_destinations(edge_index: Any, default: int) -> int:
    """As many as the edges say, if they come in a form that does."""
    if isinstance(edge_index, Graph):
        return edge_index.num_nodes[1]
    if isinstance(edge_index, EdgeIndex) and edge_index.num_cols is not None:
        return edge_index.num_cols
    return edge_index.size(0) if is_sparse(edge_index) else default


def plain_edges(edge_index: Any) -> Any:
    """What PyG's own code takes. It accepts int32 too, but PyTorch's scatter then gives wrong gradients."""
    if isinstance(edge_index, Graph):
        return edge_index.edge_index
    is_int32 = isinstance(edge_index, Tensor) and edge_index.dtype == torch.int32 and not is_sparse(edge_index)
    return edge_index.long() if is_int32 else edge_index


def size_for_pyg(edge_index: Any, size: Size) -> Size:
    """A Graph knows its numbers of nodes, which its plain edges do not tell."""
    return edge_index.num_nodes if isinstance(edge_index, Graph) else size


def edge_features(graph: Graph, edge_attr: Tensor | None, least_dims: int = 2) -> Any:
    """``edge_attr``, or in its absence a sparse matrix's values. PyG does not take a number per edge for features."""
    return edge_attr if graph.matrix is None else graph.matrix.per_edge("edge_attr", edge_attr, least_dims)


def edge_rows(
    x: Tensor, edge_index: Any, edge_attr: Tensor | None, edge_type: Tensor | None, undirected: bool
) -> tuple[Graph, Tensor]:
    """EGAT's graph and its edge features as a matrix. The graph is typed exactly if that is a relation table."""
    graph = as_graph(edge_index, (x.shape[0], x.shape[0]), x.device, undirected)
    if graph.matrix is not None and not isinstance(edge_index, Graph):
        edge_attr = edge_features(graph, edge_attr, least_dims=1)
    if edge_attr is None:
        raise ValueError("edge_attr is needed, unless edge_index is a sparse matrix that has values")
    if isinstance(edge_attr, Tensor) and edge_attr.dim() == 1:
        edge_attr = edge_attr.unsqueeze(1)
    check_tensor("edge_attr", edge_attr, ("rows", "edge_dim"))
    return match_edge_rows(graph, edge_attr.shape[0], edge_type), edge_attr


def typed(graph: Graph, edge_type: Tensor | None, num_relations: int) -> Graph:
    """The graph with ``edge_type``, or else with its own types, which must lie below ``num_relations``."""
    if graph.matrix is not None and (found := graph.matrix.per_edge("edge_type", edge_type)) is not None:
        edge_type = found.long() if found is graph.matrix.values else found
        if not torch.equal(edge_type, found):
            raise ValueError("edge_index's values stand for edge_type, so they must be whole numbers")
    if edge_type is None and graph.edge_type is None:
        raise ValueError("edge_type is needed, unless edge_index is a Graph or a sparse matrix that has types")
    if edge_type is not None and edge_type is not graph.edge_type:
        return graph.with_types(edge_type, num_relations)
    if known(relation_csr(graph).num_rows) <= num_relations:
        return graph
    return graph.with_types(graph.edge_type, num_relations)


def relation_csr(graph: Graph) -> CSR:
    """The edges of a graph from :func:`typed`, by relation."""
    assert graph.relation is not None
    return graph.relation


def entry_weights(graph: Graph) -> Tensor | None:
    """The values of the sparse matrix that a graph came from, as ``[E]``; ``None`` if they are all 1, and constant."""
    assert graph.matrix is not None
    if (values := graph.matrix.values) is None:
        return None
    check_tensor("edge_index's values", values, (graph.num_edges,), WEIGHT_DTYPES)
    return values if values.requires_grad or (values != 1).any() else None
