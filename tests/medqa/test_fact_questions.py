import random
import re
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.medqa.fact_questions import WORDINGS
from egat_medqa.ask import Answerer
from egat_medqa.config import FACT_QUESTIONS, PRESETS, Config
from egat_medqa.kg import wordings
from egat_medqa.kg.fact_questions import FactQuestions
from egat_medqa.kg.graph import KnowledgeGraph
from egat_medqa.kg.linking import Linker
from egat_medqa.runs import Run

from .helpers import assert_same_bits, cli_error, metrics, run_cli, train

SPLITS = ("dev", "test")
NAME = re.compile(r"Thing [a-z]+")


@pytest.fixture
def spelled_out(monkeypatch):
    """Words a question as its steps, which a test can follow: `Thing a but not Thing b >treats <causes`."""

    def step(own, other, known, rng):
        return f"{known} {own}"

    monkeypatch.setattr(wordings, "phrases", lambda relation: (f"<{relation}", f">{relation}"))
    monkeypatch.setattr(wordings, "_DENIALS", ["{} but not {}"])
    monkeypatch.setattr(wordings, "question", step)
    monkeypatch.setattr(wordings, "described", step)


def made(triples, count, names=None):
    graph = KnowledgeGraph.of(triples, names or {})
    return FactQuestions(graph, Linker(graph)).make(count)


def follow(triples, entities, step):
    pairs = {(h, t) if step[0] == ">" else (t, h) for h, relation, t in triples if relation == step[1:]}
    return {end for start, end in pairs if start in entities}


def right_answers(triples, text):
    affirmed, _, denied = text.partition("but not")
    answers = []
    for subject in (*NAME.findall(affirmed), *NAME.findall(denied)):
        answers.append({subject})
        for step in re.findall(r"[<>]\w+", text):
            answers[-1] = follow(triples, answers[-1], step)
    excluded = answers.pop() if denied else set()
    return set.intersection(*answers) - excluded


things = st.sampled_from([f"Thing {letter}" for letter in "bcdefghj"])


def test_the_answer_is_the_only_true_option_in_any_graph(spelled_out):
    @settings(max_examples=40, deadline=None, derandomize=True)
    @given(st.lists(st.tuples(things, st.sampled_from(["treats", "causes", "resembles"]), things), max_size=30))
    def check(triples):
        both_ways = [*triples, *((t, relation, h) for h, relation, t in triples if relation == "resembles")]
        for question in made(triples, 30):
            true = right_answers(both_ways, question.text)
            assert [option in true for option in question.options] == [
                i == question.answer for i in range(len(question.options))
            ]
            assert len(set(question.options)) == len(question.options) >= 2
            assert set(question.options).isdisjoint(NAME.findall(question.text))

    check()


def typed_triples():
    rng = random.Random(0)
    drugs, diseases, genes = ([f"Thing {kind}{a}{b}" for a in "bcdfg" for b in "bcdfgh"] for kind in "xyz")
    pairs = {"treats": (drugs, diseases), "causes": (drugs, diseases), "binds": (drugs, genes), "marks": (genes, genes)}
    return [(rng.choice(h), relation, rng.choice(t)) for relation, (h, t) in pairs.items() for _ in range(90)]


def test_questions_vary_and_their_wrong_options_tempt(spelled_out):
    triples = typed_triples()
    questions = made(triples, 1000)
    assert questions == made(triples[::-1], 1000)
    assert all(200 < sum(question.answer == i for question in questions) < 300 for i in range(4))
    for sign in (r"[<>]\w+ [<>]", "but not", " and ", "<treats$", ">treats$"):
        assert sum(bool(re.search(sign, question.text)) for question in questions) > 20
    single = [question for question in questions if re.fullmatch(r"Thing \w+ <treats", question.text)]
    assert all(option.startswith("Thing x") for question in single for option in question.options)
    rivals = [follow(triples, NAME.findall(q.text), "<causes") & set(q.options) - {q.options[q.answer]} for q in single]
    assert sum(map(bool, rivals)) > len(single) / 2


def test_a_namesake_of_a_right_answer_is_no_wrong_option(spelled_out):
    names = {"1": ["Thing b"], "2": ["Thing c"], "3": ["Thing d", "Thing c"], "4": ["Thing e"], "5": ["Thing f"]}
    triples = [("1", "treats", "3"), ("1", "treats", "4"), *(("Thing g", "treats", end) for end in "25")]
    asked = [question for question in made(triples, 200, names) if question.text == "Thing b >treats"]
    assert asked and not any("Thing c" in question.options for question in asked)


def all_wordings(relation, asks_for_head):
    rng, (forward, backward) = random.Random(0), wordings.phrases(relation)
    sides = (forward, backward) if asks_for_head else (backward, forward)
    return {wordings.question(*sides, "{}", rng) for _ in range(6000)}


@pytest.mark.parametrize(
    ("relation", "for_head", "for_tail"),
    [
        ("may_treat", "{} is treated by what?", "What does {} treat?"),
        ("CAUSES", "What is the cause of {}?", "What is caused by {}?"),
        ("treats", "What helps with {}?", "What is an indication for {}?"),
        ("expresses", "What can express {}?", "Which one is expressed by {}?"),
        ("carries", "What carries {}?", "What is carried by {}?"),
        ("is_a_risk_factor_of", "Which risk factor does {} have?", "{} is a risk factor for what?"),
        ("hasSymptom", "What has symptom {}?", "What is a symptom of {}?"),
        ("side effect", "{} is a side effect of what?", "What is the side effect of {}?"),
        ("located-in", "What is located in {}?", "{} is located in what?"),
        ("{0} 治療", "What 0 治療 {}?", "{} 0 治療 what?"),
        ("->", "What -> {}?", "{} -> what?"),
    ],
)
def test_wordings_follow_a_relations_name(relation, for_head, for_tail):
    heads, tails = all_wordings(relation, True), all_wordings(relation, False)
    assert for_head in heads and for_tail in tails and heads.isdisjoint(tails)


def test_training_has_none_of_the_benchmarks_test_wordings():
    trained = {text for relation in WORDINGS["test"] for side in (True, False) for text in all_wordings(relation, side)}
    dev, test = ({text for ends in WORDINGS[s].values() for own in ends.values() for text in own} for s in SPLITS)
    assert len(trained) > 500 and test.isdisjoint(trained | dev)


def test_real_data_learns_from_the_graph_by_default():
    def count(preset="laptop", triples=10**6, **settings):
        return Config.of(preset, **settings).fact_question_count(triples)

    assert count(data="medqa") == count(kg="facts.csv", triples=5) == FACT_QUESTIONS
    assert count(data="medqa", triples=5) == 50 and count(data="medqa", gnn="none", fact_questions=7) == 7
    assert count() == count(data="medqa", gnn="none") == count(data="medqa", fact_questions=0) == 0
    assert [count(preset) for preset in PRESETS if preset != "laptop"] == [0, 0, 0]


def test_made_questions_join_training_and_resume(small, small_run, tmp_path):
    flags = [*small, "--fact-questions", 30]
    assert train(tmp_path / "whole", *flags)["train_loss"] != metrics(small_run)["train_loss"]
    train(tmp_path / "parts", *flags, "--epochs", 1)
    train(tmp_path / "parts", "--resume", "--epochs", 2)
    assert_same_bits(tmp_path / "parts", tmp_path / "whole")
    assert Run(tmp_path / "whole").questions("dev") == Run(small_run).questions("dev")


def test_a_graph_alone_gives_a_run_that_reads_relations(small_data, tmp_path, capsys):
    graph = tmp_path / "facts.csv"
    graph.write_text("".join((small_data / "triples.csv").read_text().splitlines(keepends=True)[:801]))
    flags = ["--kg", graph, "--encoder", small_data / "encoder", "--fact-questions", 4000]
    run_cli("prepare", *flags)
    assert "train: 4,000 questions" in capsys.readouterr().out
    train(tmp_path / "run", *flags, "--lr", 0.003, "--text-dropout", 0, "--epochs", 7)
    found = train(tmp_path / "run", "--resume", "--epochs", 8)
    assert "made from the graph" in capsys.readouterr().out
    assert found["graph_alone"] and found["test_accuracy"] > 0.75

    facts = [line.split(",") for line in graph.read_text().splitlines()[1:5]]
    graph.unlink()
    answerer = Answerer(shutil.move(tmp_path / "run", tmp_path / "moved"))
    texts = [f"What {relation.replace('_', ' ')} {condition}?" for _, relation, condition in facts]
    predicted = [answerer.ask(text, [fact[0] for fact in facts]).prediction for text in texts]
    assert sum(map(str.__eq__, predicted, "ABCD")) >= 3  # a model that is blind to relations gets one


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["aspirin,treats,fever"], "too few facts"),
        ([f"{drug},treats,fever" for drug in ("aspirin", "ibuprofen", "naproxen", "codeine")], "too few facts"),
        ([f"DB0{1359 + i},treats,DOID:{3393 + i}" for i in range(30)], "--kg-names"),
    ],
)
def test_a_graph_that_gives_no_questions_is_refused(tmp_path, rows, message):
    (tmp_path / "facts.csv").write_text("\n".join(["head,relation,tail", *rows]))
    assert message in cli_error("train", "--kg", tmp_path / "facts.csv", "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_dev_and_test_are_on_facts_of_their_own():
    graph = KnowledgeGraph.of([(f"Thing x{letter}", "treats", f"Thing y{letter}") for letter in "bcdfg"], {})
    splits = FactQuestions(graph, Linker(graph)).splits(50)
    facts = [{question.options[question.answer][-1] for question in own} for own in splits.values()]
    assert list(map(len, facts)) == [3, 1, 1] and len(set().union(*facts)) == 5
