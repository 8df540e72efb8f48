import json
import shutil

import numpy as np
import pytest
import torch

from egat_medqa.ask import Answerer
from egat_medqa.errors import InputError

from ..medqa.helpers import read_lines, run_cli
from .helpers import HOSTILE, LONG, OPTIONS, QUESTION, edge_between, option

VARIANTS = [
    (),
    ("--lift-edges",),
    ("--context", "joint", "--fine-tune", "--pooling", "attention"),
    ("--layers", 1),
    *(("--gnn", kind) for kind in ("gat", "gatv2", "gcn", "rgcn", "qagnn", "none")),
]


@pytest.mark.parametrize("flags", VARIANTS, ids=str)
def test_answers_equal_evaluate(trained, flags, tmp_path):
    run_cli("evaluate", trained(*flags), "--split", "dev", "--out", tmp_path / "dev.jsonl")
    answerer = Answerer(trained(*flags))
    for question, record in zip(answerer.run.questions("dev"), read_lines(tmp_path / "dev.jsonl"), strict=True):
        answer = answerer.explain(question)
        assert answer.probabilities == pytest.approx(record["probabilities"], abs=1e-5)
        assert (answer.prediction, answer.answer) == (record["prediction"], record["answer"])


def test_a_moved_run_needs_nothing_else(trained, answerer, data, tmp_path, monkeypatch):
    expected = answerer.ask(QUESTION, OPTIONS)
    moved = shutil.copytree(trained(), tmp_path / "moved")
    monkeypatch.setenv("EGAT_CACHE", str(tmp_path / "cache"))
    away = [(folder, folder.with_suffix(".away")) for folder in (data, trained())]
    for here, there in away:
        here.rename(there)
    try:
        assert Answerer(moved).ask(QUESTION, OPTIONS) == expected
    finally:
        for here, there in away:
            there.rename(here)
    assert not (tmp_path / "cache").exists()


def test_links_and_paths(answerer):
    answer = answerer.ask(QUESTION, OPTIONS)
    assert [(QUESTION[link.start : link.end], link.name) for link in answer.question.links] == [
        ("gout", "Gout"),
        ("fever", "Fever"),
    ]
    first = option(answer, "A")
    assert {str(path) for path in first.paths} == {
        "Gout <-may treat- Allopurinol",
        "Gout <-may cause- Hyperuricaemia <-may treat- Allopurinol",
    }
    edges = {edge.id: edge for edge in first.edges}
    for path in first.paths:
        assert path.strength == pytest.approx(np.prod([np.mean(edges[s.edge].inverse) for s in path.steps]), abs=1e-6)
    assert option(answer, "C").links == option(answer, "C").paths == answer.notes == []


def test_attention_is_the_models(answerer):
    """Against the library, called on a batch that is built and indexed here."""
    question = answerer.run.questions("dev")[4]
    model, batch = answerer.run.model, answerer.run.pipeline.examples([question]).batch(np.arange(1))
    with torch.no_grad():
        x, graph, table = model.gnn.inputs(model.node_features(batch, model.encode_context(batch)), batch)
        layers = model.gnn.egat.attention(x, graph, table, graph.edge_type, edges=torch.arange(graph.num_edges))
    answer = answerer.explain(question)
    second = option(answer, "B")
    row = {node.id: int(batch.context_node[1]) + i for i, node in enumerate(second.nodes)}
    column = {}
    for edge in second.edges:
        there, back = (row[edge.head], row[edge.tail]), (row[edge.tail], row[edge.head])
        for inverse, ends in enumerate((there, back)):
            is_inverse = batch.edge_type >= len(batch.relation_vectors) // 2
            found = (torch.tensor(ends) == batch.edge_index.T).all(1) & (is_inverse == inverse)
            column[edge.id, inverse] = found.nonzero().item()
    for edge in second.edges:
        for inverse, weights in enumerate((edge.forward, edge.inverse)):
            query = column[edge.id, inverse]
            np.testing.assert_allclose(weights, [layer.edge[query].tolist() for layer in layers], atol=1e-6)
            neighbours = answerer.neighbours(question, "B", edge.id, inverse=bool(inverse))
            np.testing.assert_allclose(np.sum([n.weights for n in neighbours], 0), np.ones((2, 2)), atol=1e-5)
            for n in neighbours:
                pair = (layers[0].line_query == query) & (layers[0].line_key == column[n.edge, n.inverse])
                expected = [layer.line_weight[pair][0].tolist() for layer in layers[:-1]]
                np.testing.assert_allclose(n.weights, expected, atol=1e-6)


def test_removing_an_edge_equals_a_graph_without_it(trained, tmp_path):
    """Without relevance features, since those count an entity's neighbours in the whole graph."""
    folder = shutil.copytree(trained("--no-relevance-features"), tmp_path / "run")
    whole = Answerer(folder)
    before = whole.ask(QUESTION, OPTIONS)
    edge = edge_between(option(before, "A"), "Gout", "Fever")
    after = whole.ask(QUESTION, OPTIONS, without=[edge.id])

    graph = json.loads((folder / "assets/graph.json").read_text())
    graph["triples"].remove([int(edge.head), graph["relations"].index("may_cause"), int(edge.tail)])
    (folder / "assets/graph.json").write_text(json.dumps(graph))
    edited = Answerer(folder)
    assert after.probabilities == pytest.approx(edited.ask(QUESTION, OPTIONS).probabilities, abs=1e-7)
    assert after.probabilities != pytest.approx(before.probabilities, abs=1e-5)
    assert {o.label: o.probability_before for o in after.options} == before.probabilities
    assert after.removed == {edge.id: "Gout → may cause → Fever"}
    assert whole.ask(QUESTION, OPTIONS) == before


def test_everything_can_be_removed(answerer):
    before = answerer.ask(QUESTION, OPTIONS)
    ids = {node.id for option in before.options for node in option.nodes if node.kind != "context"}
    after = answerer.ask(QUESTION, OPTIONS, without=ids)
    assert all(len(o.nodes) == 1 and not o.edges and not o.paths for o in after.options)
    assert sum(after.probabilities.values()) == pytest.approx(1)


@pytest.mark.parametrize("without", [["context"], ["999999"], ["1:2"], "12"])
def test_unknown_ids_are_refused(answerer, without):
    with pytest.raises(InputError, match="id"):
        answerer.ask(QUESTION, OPTIONS, without=without)


def test_no_linked_entity(answerer):
    answer = answerer.ask("What now?", ["Wait", "Leave"])
    assert sum(answer.probabilities.values()) == pytest.approx(1)
    assert "the graph had no part" in str(answer)


@pytest.mark.parametrize("flags", [VARIANTS[0], VARIANTS[2]], ids=["split", "joint"])
def test_cut_text_is_exactly_what_the_encoder_did_not_read(trained, flags):
    answerer = Answerer(trained(*flags))
    answer = answerer.ask(LONG, ["Rest", "Rest"])
    cut, encoder = answer.question.cut, answerer.run.pipeline.encoder

    def tokens(text):
        return encoder.tokenize([(text, "Rest") if flags else text])["input_ids"][0].tolist()

    start = LONG.rindex(" ", 0, cut + 1)
    assert tokens(LONG[start:]) == tokens(LONG) != tokens(LONG[LONG.index(" ", cut + 1) :])
    assert [link.name for link in answer.question.links] == ["Fever", "Gout"]
    assert [o.cut for o in answer.options] == [0, 0]
    assert f"first {cut} of the {len(LONG)} characters of the question were cut" in answer.notes[0]
    assert "Question: [cut: 😀 fever and" in str(answer)


def test_a_long_option_is_shown_as_cut(answerer):
    answer = answerer.ask("Gout?", [LONG, "Rest"])
    assert answer.question.cut == answer.options[1].cut == 0 < answer.options[0].cut
    assert "of option A were cut" in answer.notes[0]


def test_other_networks_say_what_they_cannot_show(trained):
    answer = Answerer(trained("--gnn", "rgcn")).ask(QUESTION, OPTIONS)
    assert "attention is shown for EGAT only" in answer.notes[0]
    assert option(answer, "A").paths and all(edge.forward is None for edge in option(answer, "A").edges)
    answer = Answerer(trained("--gnn", "none")).ask(QUESTION, OPTIONS)
    assert "the graph had no part" in answer.notes[0] and not any(o.paths or o.nodes for o in answer.options)


def test_line_graph_of_lifted_and_one_layer_runs(trained):
    def neighbours(*flags):
        answerer = Answerer(trained(*flags))
        question = answerer.run.questions("dev")[0]
        edge = edge_between(option(answerer.explain(question), "A"), "Allopurinol", "Gout")
        return edge.id, answerer.neighbours(question, "A", edge.id)

    edge, found = neighbours("--lift-edges")
    assert {(edge, False, False), (edge, False, True)} <= {(n.edge, n.inverse, n.lifted) for n in found}
    assert neighbours("--layers", 1)[1] == []


def test_names_cannot_command_a_terminal(answerer):
    answer = answerer.ask(QUESTION + "\x1b]0;x\x07\x9b", OPTIONS)
    assert option(answer, "D").links[0].name == HOSTILE
    assert all(line.isprintable() for line in str(answer).split("\n"))
    assert "\\x1b[31m" in str(answer)
    assert answer.to_json().isascii() and answer.to_json().isprintable()


@pytest.mark.parametrize(("flags", "mark"), [((), " (negated)"), (("--no-negation",), "")])
def test_a_finding_is_shown_as_negated_where_the_model_takes_it_so(trained, flags, mark):
    answer = Answerer(trained(*flags)).ask("He has gout, and denies fever.", OPTIONS)
    aspirin = option(answer, "B")
    assert [link.negated for link in answer.question.links] == [False, bool(mark)]
    assert [node.name for node in aspirin.nodes if node.negated] == ["Fever"] * bool(mark)
    assert edge_between(aspirin, "Context", "Fever").relation == ("question denies" if mark else "question mentions")
    assert f"linked: Gout; Fever{mark}\n" in str(answer) and f"Fever{mark} <-may treat- Aspirin" in str(answer)
