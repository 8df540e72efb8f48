"""The parts of an answer's explanation. The fields are those of `ask --json`."""

import json
from dataclasses import dataclass
from typing import Any

Weights = list[list[float]]
"""Attention, by layer and then by head."""


@dataclass(frozen=True)
class Link:
    """`text[start:end]` names the entity with this `id` and `name`."""

    start: int
    end: int
    id: str
    name: str
    negated: bool
    """Whether the text says there that the entity is absent, as in "denies fever"."""


@dataclass(frozen=True)
class Passage:
    """A question's or an option's text. The encoder did not read its first `cut` characters; the linker did."""

    text: str
    links: list[Link]
    cut: int

    @property
    def negated(self) -> set[str]:
        """The ids of the entities that are negated wherever the text mentions them."""
        return {link.id for link in self.links} - {link.id for link in self.links if not link.negated}


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    kind: str
    """One of "context", "question", "answer" and "other"."""
    negated: bool
    """Whether the question mentions the entity, and only to say that it is absent."""


@dataclass(frozen=True)
class Edge:
    """The statement `head relation tail`, along which messages pass both ways. `head` and `tail` are nodes' ids."""

    id: str
    head: str
    relation: str
    tail: str
    forward: Weights | None
    """The share of its attention that the tail gives to the head's message. None unless the network is EGAT."""
    inverse: Weights | None
    """The share that the head gives to the tail's."""
    inverse_leads: bool
    """Whether the direction that leads towards the answer is the inverse one."""


@dataclass(frozen=True)
class Step:
    edge: str
    relation: str
    inverse: bool
    """Whether the path walks the edge from its tail to its head."""


@dataclass(frozen=True)
class Path:
    """From an entity of the question to one of the option. `steps[i]` joins `names[i]` and `names[i + 1]`."""

    strength: float
    names: list[str]
    steps: list[Step]

    def __str__(self) -> str:
        arrows = (f"<-{step.relation}-" if step.inverse else f"-{step.relation}->" for step in self.steps)
        return self.names[0] + "".join(f" {arrow} {name}" for arrow, name in zip(arrows, self.names[1:], strict=True))


@dataclass(frozen=True)
class Option(Passage):
    label: str
    probability: float
    probability_before: float
    """With nothing removed."""
    paths: list[Path]
    nodes: list[Node]
    edges: list[Edge]


@dataclass(frozen=True)
class Neighbour:
    """An edge that another attends to in the line graph."""

    edge: str
    inverse: bool
    lifted: bool
    """Whether it is the edge from that edge's lifted node instead, in a run with `--lift-edges`."""
    weights: Weights
    """The last layer has no edge block, and so no row."""


def to_json(result: Any) -> str:
    """One line of ASCII."""
    return json.dumps(result, default=vars, separators=(",", ":"))
