"""Prepared questions as flat arrays, and the batches that are cut from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..kg.subgraphs import NodeType, Subgraph, ranges
from ..questions import Question
from .encoder import Text

PACKED = ("first_node", "first_edge", *Subgraph._fields)
"""The arrays that `pack` returns."""


@dataclass(frozen=True)
class Batch:
    """Questions with G options in all, whose G subgraphs form one graph of N nodes and E edges."""

    questions: list[Question]
    text_vectors: list[Tensor]
    """The frozen encoder's vectors of `context_texts`, or nothing where the encoder is fine-tuned."""
    entity_vectors: Tensor
    """[U, D]: each entity of the batch once."""
    relation_vectors: Tensor
    """[edge types, D]"""
    steering_vectors: Tensor | None
    """[G, D]: the pretrained encoder's vector of each option's question, where that steers the graph network."""
    node_row: Tensor
    """[N]: a node's row among the G contexts followed by the U entities."""
    node_type: Tensor
    relevance: Tensor
    node_option: Tensor
    """[N]: the subgraph that a node is in."""
    context_node: Tensor
    """[G]: each subgraph's first node."""
    edge_index: Tensor
    """[2, E]: the subgraphs' edges in their order, and then the inverse of each."""
    edge_type: Tensor

    def to(self, device: torch.device) -> "Batch":
        tensors = {name: value.to(device) for name, value in vars(self).items() if isinstance(value, Tensor)}
        return replace(self, text_vectors=[vectors.to(device) for vectors in self.text_vectors], **tensors)  # type: ignore[arg-type]


def context_texts(questions: Sequence[Question], joint: bool) -> list[Sequence[Text]]:
    """What the encoder reads: a list of (question, option) pairs, or a list of questions and a list of options."""
    if joint:
        return [[(question.text, option) for question in questions for option in question.options]]
    return [
        [question.text for question in questions],
        [option for question in questions for option in question.options],
    ]


def pack(subgraphs: Iterable[Subgraph]) -> dict[str, np.ndarray]:
    """The subgraphs' arrays end to end, with the row at which each subgraph's nodes and edges start."""
    columns = dict(zip(Subgraph._fields, zip(*subgraphs, strict=True), strict=True))
    return {
        "first_node": np.cumsum([0, *map(len, columns["entity"])]),
        "first_edge": np.cumsum([0, *map(len, columns["edges"])]),
        **{name: np.concatenate(parts) for name, parts in columns.items()},
    }


@dataclass(frozen=True)
class Examples:
    """Questions with everything that the model needs of them."""

    questions: Sequence[Question]
    subgraphs: dict[str, np.ndarray]
    """One for each option, as `pack` lays them out."""
    text_vectors: list[np.ndarray]
    entity_vectors: np.ndarray
    relation_vectors: np.ndarray
    steering_vectors: np.ndarray | None = None
    """One for each question."""

    def __len__(self) -> int:
        return len(self.questions)

    @cached_property
    def first_option(self) -> np.ndarray:
        return np.cumsum([0, *(len(question.options) for question in self.questions)])

    def followed_by(self, other: "Examples") -> "Examples":
        """Both sets of questions, which must come from the same pipeline."""
        subgraphs = {name: np.concatenate([self.subgraphs[name], other.subgraphs[name]]) for name in Subgraph._fields}
        for name in ("first_node", "first_edge"):
            own = self.subgraphs[name]
            subgraphs[name] = np.concatenate([own[:-1], own[-1] + other.subgraphs[name]])
        steering = [vectors for vectors in (self.steering_vectors, other.steering_vectors) if vectors is not None]
        return replace(
            self,
            questions=[*self.questions, *other.questions],
            subgraphs=subgraphs,
            text_vectors=[np.concatenate(pair) for pair in zip(self.text_vectors, other.text_vectors, strict=True)],
            steering_vectors=np.concatenate(steering) if steering else None,
        )

    def linked_options(self) -> int:
        """How many options link to at least one entity."""
        nodes = np.flatnonzero(self.subgraphs["node_type"] == NodeType.ANSWER)
        return len(np.unique(self.subgraphs["first_node"].searchsorted(nodes)))

    def options_of(self, indices: np.ndarray) -> np.ndarray:
        return ranges(self.first_option[indices], self.first_option[indices + 1])

    def batch(self, indices: np.ndarray) -> Batch:
        options = self.options_of(indices)
        stored = self.subgraphs
        node_start, node_end = stored["first_node"][options], stored["first_node"][options + 1]
        edge_start, edge_end = stored["first_edge"][options], stored["first_edge"][options + 1]
        nodes, sizes = ranges(node_start, node_end), node_end - node_start
        context_node = sizes.cumsum() - sizes

        # The context nodes' -1 sorts first, so the entities' rows count from 1.
        entities, node_row = np.unique(stored["entity"][nodes], return_inverse=True)
        node_row += len(options) - 1
        node_row[context_node] = np.arange(len(options))

        source, kind, target = stored["edges"].take(ranges(edge_start, edge_end), axis=0).T.astype(np.int64, order="C")
        shift = np.repeat(context_node, edge_end - edge_start)
        source, target = source + shift, target + shift
        text_rows = (indices, options)[2 - len(self.text_vectors) :]
        steering = None
        if self.steering_vectors is not None:
            steering = torch.from_numpy(self.steering_vectors[self.first_option.searchsorted(options, "right") - 1])
        return Batch(
            questions=[self.questions[i] for i in indices],
            text_vectors=[torch.from_numpy(v[rows]) for v, rows in zip(self.text_vectors, text_rows, strict=True)],
            entity_vectors=torch.from_numpy(self.entity_vectors.take(entities[1:], axis=0)),
            relation_vectors=torch.tensor(self.relation_vectors),
            steering_vectors=steering,
            node_row=torch.from_numpy(node_row),
            node_type=torch.from_numpy(stored["node_type"][nodes]).long(),
            relevance=torch.from_numpy(stored["relevance"].take(nodes, axis=0)),
            node_option=torch.from_numpy(np.repeat(np.arange(len(options)), sizes)),
            context_node=torch.from_numpy(context_node),
            edge_index=torch.from_numpy(np.concatenate([source, target, target, source]).reshape(2, -1)),
            edge_type=torch.from_numpy(np.concatenate([kind, kind + len(self.relation_vectors) // 2])),
        )
