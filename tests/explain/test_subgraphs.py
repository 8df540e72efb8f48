"""Paths and removal on random subgraphs, against plain enumeration."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from egat_medqa.explain.editing import edge_ids, node_ids, remove, subgraphs_of
from egat_medqa.explain.paths import MAX_HOPS, inverse_leads, message_weights, walks
from egat_medqa.features.batching import Examples, pack
from egat_medqa.kg.subgraphs import NodeType, Subgraph


@st.composite
def subgraphs(draw):
    kinds = [NodeType.CONTEXT, *draw(st.lists(st.sampled_from([*NodeType, NodeType.OTHER][1:]), max_size=7))]
    node = st.integers(0, len(kinds) - 1)
    edges = draw(st.lists(st.tuples(node, st.integers(0, 1), node), unique=True, min_size=len(kinds) - 1, max_size=25))
    entity = np.array([-1, *range(10, 9 + len(kinds))])
    return Subgraph(entity, np.array(kinds, np.int8), entity[:, None] * 1.0, np.array(edges, np.int16).reshape(-1, 3))


@given(subgraphs(), st.integers(1, 4), st.integers(0, 99))
def test_walks_are_all_the_paths_in_order(subgraph, layers, seed):
    rng, kinds = np.random.default_rng(seed), subgraph.node_type
    weights = rng.random((len(subgraph.edges), 2))
    # An entity of the option may be in the question too.
    is_start = (kinds == NodeType.QUESTION) | ((kinds == NodeType.ANSWER) & (rng.random(len(kinds)) < 0.3))
    messages = [ends for head, _, tail in subgraph.edges.tolist() for ends in ((head, tail), (tail, head))]

    def extend(nodes, taken):
        for message, (sender, receiver) in enumerate(messages):
            if sender == nodes[-1] and receiver not in nodes:
                if kinds[receiver] == NodeType.ANSWER:
                    yield (*nodes, receiver), (*taken, message)
                elif kinds[receiver] == NodeType.OTHER and len(taken) + 1 < min(layers, MAX_HOPS):
                    yield from extend((*nodes, receiver), (*taken, message))

    found = list(walks(subgraph, weights, subgraph.entity[is_start], layers))
    expected = [path for start in np.flatnonzero(is_start) for path in extend((start,), ())]
    assert sorted((walk.nodes, walk.messages) for walk in found) == sorted(expected)
    products = [math.prod(weights.flat[message] for message in walk.messages) for walk in found]
    assert [walk.strength for walk in found] == pytest.approx(products) == sorted(products, reverse=True)


@given(subgraphs(), st.data())
def test_removal_takes_just_what_it_names(subgraph, data):
    nodes, edges = node_ids(subgraph), edge_ids(subgraph)
    ids = data.draw(st.sets(st.sampled_from([*nodes[1:], *edges, "elsewhere"])))
    rest = remove(subgraph, ids)
    assert node_ids(rest) == [node for node in nodes if node not in ids]
    assert edge_ids(rest) == [edge for edge in edges if ids.isdisjoint([edge, *edge.split(":")[::2]])]
    assert rest.relevance[:, 0].tolist() == rest.entity.tolist()
    assert edge_ids(subgraph) == edges


@given(st.lists(subgraphs(), min_size=1, max_size=4))
def test_subgraphs_of_undoes_pack(parts):
    np.testing.assert_equal(subgraphs_of(Examples([], pack(parts), [], None, None)), parts)


def test_drawn_direction_points_at_the_answer():
    kinds = np.array([NodeType.CONTEXT, NodeType.QUESTION, NodeType.ANSWER, NodeType.OTHER, NodeType.OTHER])
    edges = np.array([(0, 0, 1), (0, 1, 2), (2, 2, 3), (1, 2, 3), (3, 2, 4)])
    subgraph = Subgraph(np.arange(-1, 4), kinds, None, edges)
    weights = message_weights(subgraph, None)
    assert weights[-1].tolist() == [1 / 2, 1 / 4]
    assert inverse_leads(subgraph, weights).tolist() == [True, False, True, False, False]
