"""A validated, planned graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar, cast

import torch
from torch import Tensor

from . import planning
from .backends.primitives import Groups
from .checks import INDEX_DTYPES, check_count, check_tensor

T = TypeVar("T")


class Plan(NamedTuple):
    """The arcs, grouped in every way that a kernel walks them."""

    src: Groups
    dst: Groups
    edge: Groups
    relation: Groups | None = None

    @property
    def feature(self) -> Groups:
        """Grouped by row of the edge features."""
        return self.edge if self.relation is None else self.relation

    @property
    def arcs(self) -> int:
        return self.dst.arc.shape[0]

    @property
    def sides(self) -> int:
        """Arcs per edge."""
        return 1 if self.arcs == self.edge.size else 2

    def flatten(self) -> list[Tensor]:
        return [tensor for groups in self if groups is not None for tensor in groups]

    @staticmethod
    def unflatten(tensors: Sequence[Tensor]) -> Plan:
        return Plan(*[Groups(*tensors[i : i + 4]) for i in range(0, len(tensors), 4)])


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
        check_tensor("edge_index", edge_index, (2, "E"), INDEX_DTYPES)
        num_src, num_dst = num_nodes if isinstance(num_nodes, (tuple, list)) else (num_nodes, num_nodes)
        for size in (num_src, num_dst):
            if check_count("num_nodes", size, 0) > planning.MAX_NODES:
                raise ValueError(f"num_nodes must be at most {planning.MAX_NODES}; got {size}")
        if edge_index.shape[1] > planning.MAX_EDGES:
            raise ValueError(f"edge_index must have at most {planning.MAX_EDGES} edges; got {edge_index.shape[1]}")
        if undirected and num_src != num_dst:
            raise ValueError(f"an undirected graph needs a single num_nodes; got {num_nodes}")
        self.undirected = undirected
        self.plan = Plan.unflatten(planning.plan(edge_index, num_src, num_dst, undirected))
        self.edge_type: Tensor | None = None
        # What layers derive from the structure alone, kept for their next call on this Graph.
        self.derived: dict[str, object] = {}
        if edge_type is not None:
            self._set_types(edge_type, num_relations)

    def _set_types(self, edge_type: Tensor, num_relations: int | None) -> None:
        check_tensor("edge_type", edge_type, (self.num_edges,), INDEX_DTYPES, self.device)
        if num_relations is None:
            num_relations = max(int(edge_type.max()), 0) + 1 if self.num_edges else 0
        if check_count("num_relations", num_relations, 0) > planning.MAX_NODES:
            raise ValueError(f"edge_type may have at most {planning.MAX_NODES} types; got {num_relations}")
        key = edge_type.repeat(2) if self.undirected else edge_type
        relation = Groups(*planning.group(key, num_relations, "edge_type"))
        self.plan = Plan(self.plan.src, self.plan.dst, self.plan.edge, relation)
        self.edge_type = relation.key[: self.num_edges]

    def _with_plan(self, plan: Plan) -> Graph:
        graph = object.__new__(Graph)
        graph.undirected, graph.plan, graph.derived = self.undirected, plan, {}
        graph.edge_type = None if plan.relation is None else plan.relation.key[: plan.edge.size]
        return graph

    def with_types(self, edge_type: Tensor | None, num_relations: int | None = None) -> Graph:
        """The same edges with other relation types, or with none."""
        graph = self._with_plan(Plan(self.plan.src, self.plan.dst, self.plan.edge))
        graph.derived = self.derived
        if edge_type is not None:
            graph._set_types(edge_type, num_relations)
        return graph

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> Graph:
        """The same graph on another device, without planning it again."""

        def move(groups: Groups) -> Groups:
            key, ptr, arc = (tensor.to(torch.device(device), non_blocking=non_blocking) for tensor in groups[:3])
            return Groups(key, ptr, arc, groups.facts)

        return self._with_plan(Plan(*(move(groups) for groups in self.plan if groups is not None)))

    @property
    def device(self) -> torch.device:
        return self.plan.dst.ptr.device

    @property
    def size(self) -> tuple[int, int]:
        """The numbers of source and destination nodes."""
        return self.plan.src.size, self.plan.dst.size

    @property
    def num_edges(self) -> int:
        return self.plan.edge.size

    @property
    def num_relations(self) -> int | None:
        return None if self.plan.relation is None else self.plan.relation.size

    @property
    def edge_index(self) -> Tensor:
        """A new int64 ``[2, E]`` tensor of the edges, in their original order."""
        return torch.stack([self.plan.src.key[: self.num_edges], self.plan.dst.key[: self.num_edges]]).long()

    def __repr__(self) -> str:
        fields = f"size={self.size}, num_edges={self.num_edges}, num_relations={self.num_relations}"
        return f"Graph({fields}, undirected={self.undirected}, device='{self.device}')"


def derive(graph: Graph, name: str, compute: Callable[[], T], typed: bool = False) -> T:
    """``compute()``, kept on the graph for later calls. It depends on the edges alone, and if ``typed`` their types."""
    # Graphs that differ only in their types share `derived`.
    types = graph.edge_type if typed else None
    entry = cast(tuple[Tensor | None, T] | None, graph.derived.get(name))
    if entry is not None and entry[0] is types:
        return entry[1]
    if torch.compiler.is_compiling():
        return compute()
    with torch.inference_mode(False):  # a later call may need gradients, and autograd cannot save inference tensors
        value = compute()
    graph.derived[name] = types, value
    return value


def as_graph(
    edge_index: Tensor | Graph, size: tuple[int, int], device: torch.device, undirected: bool = False
) -> Graph:
    """Plans a plain ``edge_index``, or checks that a Graph fits features of this size on this device."""
    if not isinstance(edge_index, Graph):
        check_tensor("edge_index", edge_index, (2, "E"), INDEX_DTYPES, device)
        return Graph(edge_index, size, undirected=undirected)
    if edge_index.device != device:
        raise ValueError(f"edge_index is a Graph on {edge_index.device}, but x is on {device}; use Graph.to")
    if edge_index.size != size:
        raise ValueError(f"edge_index is a Graph of {edge_index.size} (source, destination) nodes, but x has {size}")
    if edge_index.undirected != undirected:
        raise ValueError(
            f"edge_index is a Graph with undirected={edge_index.undirected}, but this call has {undirected}"
        )
    return edge_index


def match_edge_rows(graph: Graph, rows: int, edge_type: Tensor | None) -> Graph:
    """The graph, typed exactly if ``edge_attr``, with its ``rows`` rows, is a relation table."""
    if edge_type is not None:
        planned = edge_type is graph.edge_type and rows == graph.num_relations
        return graph if planned else graph.with_types(edge_type, rows)
    is_table = graph.num_relations is not None and rows == graph.num_relations
    if rows != graph.num_edges:
        if is_table:
            return graph
        table = "" if graph.num_relations is None else f" or per relation ({graph.num_relations})"
        raise ValueError(f"edge_attr must have a row per edge ({graph.num_edges}){table}; got {rows} rows")
    if is_table and rows > 1:
        raise ValueError(
            f"edge_attr is ambiguous: the Graph has {rows} edges and {rows} relations. Pass "
            "edge_type=graph.edge_type for a relation table, or graph.with_types(None) for a row per edge"
        )
    return graph if graph.edge_type is None else graph.with_types(None)


def per_edge(graph: Graph, edge_attr: Tensor) -> Tensor:
    """A row for each edge, given a graph from :func:`match_edge_rows`."""
    return edge_attr if graph.edge_type is None else edge_attr.index_select(0, graph.edge_type.long())
