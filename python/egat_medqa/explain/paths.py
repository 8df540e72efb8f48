"""The ways from a question's entities to an option's, in the order of their attention."""

import heapq
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from ..kg.subgraphs import NodeType, Subgraph

MAX_HOPS = 3

_NEARNESS = {NodeType.QUESTION: 0, NodeType.CONTEXT: 1, NodeType.OTHER: 1, NodeType.ANSWER: 2}


class Walk(NamedTuple):
    strength: float
    nodes: tuple[int, ...]
    messages: tuple[int, ...]
    """Message 2p passes along edge p, and message 2p + 1 against it."""


def message_weights(subgraph: Subgraph, attention: np.ndarray | None) -> np.ndarray:
    """[edges, 2]: the mean over layers and heads. Without attention, a node's edges and its loop count alike."""
    if attention is not None:
        return attention.mean((2, 3))
    receivers = subgraph.edges[:, ::-2]
    return 1 / (1 + np.bincount(receivers.ravel())[receivers])


def inverse_leads(subgraph: Subgraph, weights: np.ndarray) -> np.ndarray:
    """[edges]: whether an edge's inverse is what points towards the answer; between equals, whether it is stronger."""
    nearness = np.array([_NEARNESS[kind] for kind in NodeType])[subgraph.node_type]
    head, tail = nearness[subgraph.edges[:, ::2]].T
    return np.where(head == tail, weights[:, 1] > weights[:, 0], head > tail)


def walks(subgraph: Subgraph, weights: np.ndarray, in_question: Collection[int], layers: int) -> Iterator[Walk]:
    """Every path from one of the entities `in_question` to an answer node, by falling product of its messages' weights.

    A path is no longer than a message travels, and its inner nodes are of type OTHER: through the context node, which
    touches every linked entity, there would always be one.
    """
    hops = min(layers, MAX_HOPS)
    senders, receivers = subgraph.edges[:, ::2].ravel(), subgraph.edges[:, ::-2].ravel()
    is_start, is_inner = np.isin(subgraph.entity, list(in_question)), subgraph.node_type == NodeType.OTHER
    # reachable[k] holds the nodes that a start reaches in k hops or fewer. The search enters no others.
    reachable = [is_start]
    for _ in range(hops - 1):
        reached = np.bincount(receivers[reachable[-1][senders]], minlength=len(is_start)) > 0
        reachable.append(is_start | (reached & is_inner))

    # The search runs backwards from the answer. No weight exceeds 1, so nothing stronger can follow the heap's top.
    heap: list[tuple[float, tuple[int, ...], tuple[int, ...]]]
    heap = [(-1.0, (node,), ()) for node in np.flatnonzero(subgraph.node_type == NodeType.ANSWER).tolist()]
    while heap:
        cost, nodes, messages = heapq.heappop(heap)
        if messages and is_start[nodes[0]]:
            yield Walk(-cost, nodes, messages)
            continue
        for message in np.flatnonzero((receivers == nodes[0]) & reachable[hops - 1 - len(messages)][senders]).tolist():
            if (sender := int(senders[message])) not in nodes:
                heapq.heappush(heap, (cost * float(weights.flat[message]), (sender, *nodes), (message, *messages)))
