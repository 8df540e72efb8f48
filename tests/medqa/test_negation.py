import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from egat_medqa.kg.graph import KnowledgeGraph
from egat_medqa.kg.linking import Linker
from egat_medqa.questions import Question
from egat_medqa.runs import Run

from .helpers import train

NAMES = ["Fever", "Chest pain", "Cough", "Rash", "Aspirin", "Smoking", "Migraine without aura", "NO", "Pregnancy"]
GRAPH = KnowledgeGraph.of([], {name: [name] for name in NAMES})
LINKER = Linker(GRAPH)


@pytest.mark.parametrize(
    "marked",
    [
        "She denies [fever].",
        "No [chest pain].",
        "He denies any [fever], night sweats, [cough], and [rash], but has chest pain.",
        "He denies [fever] and [cough].",
        "Fever without [rash] or [cough]. Chest pain began today.",
        "There is no history of [fever], chills, or [cough].",
        "She has not had [fever] or [cough]; she takes aspirin.",
        *(f"He doesn{apostrophe}t take [aspirin]." for apostrophe in "'’"),
        "He does not [smoke].",
        "Neither [fever] nor [rash] is seen.",
        "The test is negative for [pregnancy].",
        "A [pregnancy] test is negative.",
        "[Fever]: absent\nCough: present",
        "No [fever]\nCough\nRash",
        "No [fever] or\n[cough].",
        "No [migraine without aura].",
        "No [fever], but a cough.",
        "No [rash] and mild fever.",
        "No [rash], and fever has set in.",
        "No [fever] since the cough began.",
        "He has no allergies and takes aspirin.",
        "No change in the cough.",
        "The fever is not relieved by aspirin.",
        "Not only fever but also cough.",
        "Which of these does not cause fever?",
        "He has never had such chest pain before.",
        "He has never had chest pain like this before.",
        "Migraine without aura, fever and cough.",
        "NO causes fever.",
        "No, fever is common.",
        "Fever is negative for growth.",
    ],
)
def test_the_bracketed_mentions_are_negated_and_no_others(marked):
    text = re.sub(r"[][]", "", marked)
    mentions = LINKER.link(text)
    assert mentions and [text[m.start : m.end] for m in mentions if m.negated] == re.findall(r"\[(.*?)]", marked)


@given(st.lists(st.sampled_from([*NAMES, "no", "denies", "not", "or", ",", ".", "\n", "\0"]) | st.text(max_size=3)))
def test_negation_changes_no_link_and_stays_in_its_sentence(words):
    text = " ".join(words) + " today. Fever."
    mentions = LINKER.link(text)
    assert [mention._replace(negated=False) for mention in mentions] == Linker(GRAPH, negation=False).link(text)
    assert not mentions[-1].negated


@pytest.mark.parametrize("negation", [True, False])
def test_a_denied_entity_has_an_edge_of_its_own_kind(small, small_run, tmp_path, negation):
    if not negation:
        train(tmp_path, *small, "--epochs", 1, "--no-negation")
    pipeline = Run(small_run if negation else tmp_path).pipeline
    kinds = pipeline.graph.relation_texts(clean=True, negation=negation)
    assert len(kinds) == len(pipeline.relation_vectors)
    [first], [second], [third] = pipeline.graph.names[:3]
    question = Question.of(f"No {first} or {second}. Then {second} began.", [f"Not {third}", "Nothing"])
    batch = pipeline.examples([question]).batch(np.arange(1))
    from_context = [kinds[kind] for kind in batch.edge_type[batch.edge_index[0] == 0]]
    denial = "denies" if negation else "mentions"
    assert from_context == [f"question {denial}", "question mentions", f"answer {denial}"]
    assert pipeline.linker.link(f"no {first}")[0].negated == negation
