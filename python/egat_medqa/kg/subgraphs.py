"""Cuts the part of the knowledge graph that bears on one question and one of its options."""

from collections.abc import Container, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..config import DataSettings
from .graph import CONTEXT_RELATIONS, KnowledgeGraph

RELEVANCE_FEATURES = 4


class NodeType(IntEnum):
    CONTEXT = 0
    QUESTION = 1
    ANSWER = 2
    OTHER = 3


class Subgraph(NamedTuple):
    """Node 0 is the context node. The other nodes are in the order of their entities."""

    entity: np.ndarray
    """[n], with -1 for the context node."""
    node_type: np.ndarray
    """[n]. An entity that both texts mention is of type ANSWER."""
    relevance: np.ndarray
    """[n, 4]: the score that pruned it, its cosine to the question and to the option, and 1 / log2(2 + degree)."""
    edges: np.ndarray
    """[m, 3]: source node, edge type and target node. A batch adds the inverse of each."""


def ranges(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The concatenation of `arange(start, end)` for each pair."""
    sizes = ends - starts
    return np.arange(sizes.sum()) + np.repeat(ends - sizes.cumsum(), sizes)


class SubgraphCutter:
    """Its work grows with the neighbourhoods that it visits, and hardly with the graph. Threads may share it."""

    def __init__(self, graph: KnowledgeGraph, settings: DataSettings) -> None:
        self._settings = settings
        self._triples, self._tails = graph.triples, graph.triples[:, 2].astype(np.intp)
        self._first_denial_type = len(CONTEXT_RELATIONS) + len(graph.relations)
        count = len(graph.names)
        head, tail = graph.triples[:, 0].astype(np.int64), graph.triples[:, 2].astype(np.int64)
        self._first_triple = np.searchsorted(head, np.arange(count + 1))
        pairs = union([head * count + tail, tail * count + head])
        self._neighbour = (pairs % max(count, 1)).astype(np.int32)
        self._first_neighbour = np.searchsorted(pairs, np.arange(count + 1) * count)
        self._specificity = 1 / np.log2(2 + np.diff(self._first_neighbour))

    def _neighbours(self, entities: np.ndarray) -> np.ndarray:
        """With one repeat for each of `entities` that it neighbours."""
        return self._neighbour.take(ranges(self._first_neighbour[entities], self._first_neighbour[entities + 1]))

    def _among(self, values: np.ndarray, entities: np.ndarray) -> np.ndarray:
        """`np.isin`, by a table of all entities, which is several times faster."""
        is_listed = np.zeros(len(self._specificity), bool)
        is_listed[entities] = True
        return is_listed.take(values)

    def _triples_among(self, entities: np.ndarray) -> np.ndarray:
        """Few of a hub's triples stay inside, so only their tails are read at first."""
        rows = ranges(self._first_triple[entities], self._first_triple[entities + 1])
        return self._triples.take(rows[self._among(self._tails.take(rows), entities)], axis=0)

    def candidates(self, in_question: Sequence[int], in_answer: Sequence[int]) -> np.ndarray:
        """The linked entities and those around them, sorted."""
        question, answer = np.array(in_question, np.int32), np.array(in_answer, np.int32)
        found = union([question, answer])
        if self._settings.subgraph == "paths":
            near_question, near_answer = self._neighbours(question), self._neighbours(answer)
            return union([found, near_answer[self._among(near_answer, near_question)]])
        if self._settings.subgraph == "common":
            neighbours, counts = np.unique(self._neighbours(found), return_counts=True)
            return union([found, neighbours[counts > 1]])
        for _ in range(self._settings.hops):
            found = union([found, self._neighbours(found)])
        return found

    def cut(
        self,
        candidates: np.ndarray,
        scores: np.ndarray,
        in_question: Sequence[int],
        in_answer: Sequence[int],
        denied: tuple[Container[int], Container[int]] = ((), ()),
    ) -> Subgraph:
        """Keep the option's entities, then the question's, then the best by `scores[:, 0]`, with their edges.

        `denied` holds the entities that the question denies, and those that the option does.
        """
        node_type = np.full(len(candidates), NodeType.OTHER, np.int8)
        priority = np.zeros(len(candidates), np.int8)
        for rank, kind, topics in ((-1, NodeType.QUESTION, in_question), (-2, NodeType.ANSWER, in_answer)):
            rows = np.searchsorted(candidates, topics)
            node_type[rows], priority[rows] = kind, rank
        room = self._settings.max_nodes - 1
        keep = np.arange(len(candidates))
        if len(keep) > room:
            keep = np.flatnonzero((priority < 0) | (scores[:, 0] >= np.partition(scores[:, 0], -room)[-room]))
            keep = np.sort(keep[np.lexsort((-scores[keep, 0], priority[keep]))[:room]])
        entity = np.concatenate([[-1], candidates[keep]]).astype(np.int32)

        kept = entity[1:]
        heads, relations, tails = self._triples_among(kept).T
        node_of = dict(zip(entity.tolist(), range(len(entity)), strict=True))
        mentions = [
            (0, side + self._first_denial_type * (topic in denied[side]), node_of[topic])
            for side, topics in enumerate((in_question, in_answer))
            for topic in topics
            if topic in node_of
        ]
        facts = np.stack(
            [entity.searchsorted(heads), relations + len(CONTEXT_RELATIONS), entity.searchsorted(tails)], axis=1
        )
        edges = np.concatenate([np.array(mentions, np.int16).reshape(-1, 3), facts.astype(np.int16)])

        relevance = np.zeros((len(entity), RELEVANCE_FEATURES), np.float32)
        relevance[1:, :3], relevance[1:, 3] = scores[keep], self._specificity[kept]
        return Subgraph(entity, np.concatenate([[NodeType.CONTEXT], node_type[keep]]).astype(np.int8), relevance, edges)


def union(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The sorted distinct values. Sorting is several times faster here than the hash table in `np.unique`."""
    values = np.sort(np.concatenate(arrays))
    return values[np.diff(values, prepend=-1) > 0]
