"""Names the parts of a subgraph, and takes parts out of it.

An id comes from the knowledge graph's numbering, so it means the same in every subgraph and after every removal.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from ..features.batching import Examples, pack
from ..kg.subgraphs import Subgraph

CONTEXT = "context"


def node_ids(subgraph: Subgraph) -> list[str]:
    return [CONTEXT, *map(str, subgraph.entity[1:].tolist())]


def edge_ids(subgraph: Subgraph) -> list[str]:
    nodes = node_ids(subgraph)
    return [f"{nodes[head]}:{relation}:{nodes[tail]}" for head, relation, tail in subgraph.edges.tolist()]


def remove(subgraph: Subgraph, ids: Collection[str]) -> Subgraph:
    """Without those edges, and without those entities and their edges. Nothing takes their place."""
    nodes = np.array([name == CONTEXT or name not in ids for name in node_ids(subgraph)])
    edges = subgraph.edges[np.array([name not in ids for name in edge_ids(subgraph)], bool)]
    edges = edges[nodes[edges[:, ::2]].all(1)]
    edges[:, ::2] = (nodes.cumsum() - 1)[edges[:, ::2]]
    per_node = {name: values[nodes] for name, values in subgraph._asdict().items() if name != "edges"}
    return Subgraph(edges=edges, **per_node)


def subgraphs_of(examples: Examples) -> list[Subgraph]:
    """One for each option: the inverse of `pack`."""
    stored = examples.subgraphs
    columns = (
        np.split(stored[name], stored["first_edge" if name == "edges" else "first_node"][1:-1])
        for name in Subgraph._fields
    )
    return [Subgraph(*arrays) for arrays in zip(*columns, strict=True)]


def with_subgraphs(examples: Examples, subgraphs: Iterable[Subgraph]) -> Examples:
    return replace(examples, subgraphs=pack(subgraphs))
