"""Puts the knowledge graph's names on a subgraph's numbers."""

from collections.abc import Collection, Iterable

import numpy as np

from ..kg.graph import KnowledgeGraph
from ..kg.subgraphs import NodeType, Subgraph
from .attention import rounded
from .editing import edge_ids, node_ids
from .paths import Walk, inverse_leads, message_weights
from .results import Edge, Node, Path, Step

_KINDS = [kind.name.lower() for kind in NodeType]


class NamedSubgraph:
    def __init__(
        self,
        graph: KnowledgeGraph,
        subgraph: Subgraph,
        attention: np.ndarray | None = None,
        negated: Collection[str] = (),
    ) -> None:
        ids, relations = node_ids(subgraph), graph.relation_texts(clean=True, negation=True)
        self._names = ["Context", *(graph.names[entity][0] for entity in subgraph.entity[1:].tolist())]
        self.weights = message_weights(subgraph, attention)
        self.nodes = [
            Node(id_, name, _KINDS[kind], id_ in negated)
            for id_, name, kind in zip(ids, self._names, subgraph.node_type.tolist(), strict=True)
        ]
        forward, inverse = (
            [None] * len(subgraph.edges) if attention is None else rounded(attention[:, side]) for side in (0, 1)
        )
        leads = inverse_leads(subgraph, self.weights).tolist()
        self.edges = [
            Edge(id_, ids[head], relations[kind], ids[tail], forward[p], inverse[p], leads[p])
            for p, (id_, (head, kind, tail)) in enumerate(zip(edge_ids(subgraph), subgraph.edges.tolist(), strict=True))
        ]

    def paths(self, walks: Iterable[Walk]) -> list[Path]:
        def step(message: int) -> Step:
            edge = self.edges[message // 2]
            return Step(edge.id, edge.relation, inverse=message % 2 == 1)

        return [Path(w.strength, [self._names[node] for node in w.nodes], list(map(step, w.messages))) for w in walks]

    def removable(self) -> dict[str, str]:
        """The description of each entity and edge, by its id."""
        names = {node.id: node.name for node in self.nodes}
        edges = {edge.id: f"{names[edge.head]} → {edge.relation} → {names[edge.tail]}" for edge in self.edges}
        return {node.id: node.name for node in self.nodes[1:]} | edges
