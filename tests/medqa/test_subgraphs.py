import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from egat_medqa.config import DataSettings
from egat_medqa.features.batching import Examples, pack
from egat_medqa.kg.graph import KnowledgeGraph
from egat_medqa.kg.subgraphs import NodeType, SubgraphCutter
from egat_medqa.questions import Question

entities = st.integers(0, 9)
graphs = st.lists(st.tuples(entities.map(str), st.sampled_from("rs"), entities.map(str)), max_size=25).map(
    lambda triples: KnowledgeGraph.of(triples, {str(i): [str(i)] for i in range(10)})
)
topics = st.sets(entities, max_size=4).map(sorted)
settings = st.builds(
    DataSettings,
    subgraph=st.sampled_from(["paths", "common", "hops"]),
    hops=st.integers(0, 3),
    max_nodes=st.integers(2, 12),
)
SCORES = np.random.default_rng(0).random((10, 3), np.float32)


def cut(graph, chosen, question, answer):
    cutter = SubgraphCutter(graph, chosen)
    candidates = cutter.candidates(question, answer)
    return cutter.cut(candidates, SCORES[candidates], question, answer)


def by_definition(graph, chosen, question, answer):
    def around(nodes):
        return {b for h, _, t in graph.triples.tolist() for a, b in ((h, t), (t, h)) if a in nodes}

    found = {*question, *answer}
    if chosen.subgraph == "paths":
        found |= around(question) & around(answer)
    elif chosen.subgraph == "common":
        found |= {v for v in range(10) if sum(v in around([topic]) for topic in found) > 1}
    else:
        for _ in range(chosen.hops):
            found |= around(found)
    kept = sorted(found, key=lambda v: (v not in answer, v in answer or v not in question, -SCORES[v, 0]))
    kept = kept[: chosen.max_nodes - 1]
    edges = [(h, r + 2, t) for h, r, t in graph.triples.tolist() if h in kept and t in kept]
    edges += [(-1, kind, v) for kind, nodes in enumerate((question, answer)) for v in nodes if v in kept]
    return sorted(kept), sorted(edges)


@given(graphs, settings, topics, topics)
def test_a_subgraph_is_what_the_definition_says(graph, chosen, question, answer):
    subgraph = cut(graph, chosen, question, answer)
    nodes, edges = by_definition(graph, chosen, question, answer)
    assert subgraph.entity.tolist() == [-1, *nodes]
    assert sorted((subgraph.entity[s], r, subgraph.entity[t]) for s, r, t in subgraph.edges) == edges
    kinds = [NodeType.ANSWER if v in answer else NodeType.QUESTION if v in question else NodeType.OTHER for v in nodes]
    assert subgraph.node_type.tolist() == [NodeType.CONTEXT, *kinds]
    assert np.array_equal(subgraph.relevance[1:, :3], SCORES[nodes])


@given(graphs, settings, st.lists(st.tuples(topics, st.lists(topics, min_size=2, max_size=3)), min_size=1, max_size=3))
def test_a_batch_holds_its_subgraphs_with_both_directions(graph, chosen, asked):
    subgraphs = [[cut(graph, chosen, question, answer) for answer in options] for question, options in asked]
    questions = [Question.of("q", ["o"] * len(options)) for _, options in asked]
    vectors = np.arange(10, dtype=np.float32)[:, None]
    edge_types = len(graph.relation_texts(clean=True))
    examples = Examples(
        questions, pack(s for group in subgraphs for s in group), [], vectors, np.zeros((edge_types, 1))
    )
    batch = examples.batch(np.arange(len(asked))[::-1])

    wanted = [subgraph for group in reversed(subgraphs) for subgraph in group]
    entity = np.array([-1] * len(wanted) + batch.entity_vectors[:, 0].tolist())[batch.node_row.numpy()]
    assert entity.tolist() == [e for subgraph in wanted for e in subgraph.entity]
    assert batch.node_row[batch.context_node].tolist() == list(range(len(wanted)))
    source, target = batch.edge_index.numpy()
    assert batch.node_option[source].equal(batch.node_option[target])
    forward = [(i, g.entity[s], r, g.entity[t]) for i, g in enumerate(wanted) for s, r, t in g.edges]
    inverse = [(i, t, r + edge_types // 2, s) for i, s, r, t in forward]
    found = zip(
        batch.node_option[source].tolist(), entity[source], batch.edge_type.tolist(), entity[target], strict=True
    )
    assert list(found) == forward + inverse
