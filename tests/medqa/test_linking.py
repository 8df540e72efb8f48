from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egat_medqa.knowledge import KnowledgeGraph
from egat_medqa.linking import Linker
from egat_medqa.question_files import find_split, read_questions

NAMES = [
    *("Hypertension, systemic", "Hypotension", "Pulmonary hypertension", "Creatine", "Show", "ALL", "Lead", "1234"),
    *("Haemolytic anaemia", "Lung cancer", "Potassium levels low (plasma or serum)", "Crohn disease", "Enzymes"),
    *("Diabetes mellitus type 1", "Diabetes mellitus type 2", "Protein S", "Knee pain", "Encephalopathy"),
]
GRAPH = KnowledgeGraph.of([], {name: [name] for name in NAMES})


def linked(graph, text, linker=None):
    return [(text[m.start : m.end], graph.names[m.entity][0]) for m in (linker or Linker(graph)).link(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("He has hypertension.", [("hypertension", "Hypertension, systemic")]),
        ("Pulmonary hypertension", [("Pulmonary hypertension", "Pulmonary hypertension")]),
        ("Both hemolytic anemias", [("hemolytic anemias", "Haemolytic anaemia")]),
        ("A carcinoma of the lung", [("carcinoma of the lung", "Lung cancer")]),
        ("Decreased serum potassium", [("Decreased serum potassium", "Potassium levels low (plasma or serum)")]),
        ("İİ Crohn’s disease", [("Crohn’s disease", "Crohn disease")]),
        ("Type II diabetes mellitus", [("Type II diabetes mellitus", "Diabetes mellitus type 2")]),
        ("Pain in the left knee", [("Pain in the left knee", "Knee pain")]),
        ("Leukoencephalopathy", [("Leukoencephalopathy", "Encephalopathy")]),
        ("DNA polymerase", [("polymerase", "Enzymes")]),
        ("Lead", [("Lead", "Lead")]),
        ("Is it ALL?", [("ALL", "ALL")]),
        *((text, []) for text in ("creatinine", "tests show", "all of them", "may lead to", "proteins", "1234")),
        *((text, []) for text in ("Increased potassium", "A clear lung. Cancer is unlikely", "An increase", "")),
    ],
)
def test_what_links(text, expected):
    assert linked(GRAPH, text) == expected


def test_a_graph_in_capitals_is_not_all_abbreviations():
    assert linked(KnowledgeGraph.of([("FLU", "causes", "FEVER")], {}), "a fever") == [("fever", "FEVER")]


@given(
    st.lists(st.sampled_from([*NAMES, "of", "the", "low", "ß", "(", ",", "\n", "é"]) | st.text(max_size=4), max_size=20)
)
def test_mentions_are_ordered_spans_that_never_overlap(words):
    text = " ".join(words)
    mentions = Linker(GRAPH).link(text)
    assert all(0 <= m.start < m.end <= len(text) and text[m.start].isalnum() for m in mentions)
    assert all(a.end <= b.start for a, b in pairwise(mentions))


def test_the_known_traps_of_the_medical_graph(real_graph):
    linker = Linker(real_graph)
    assert linked(real_graph, "hypertension", linker) == [("hypertension", "Hypertension, systemic")]
    assert linked(real_graph, "ALL", linker) == [("ALL", "Acute lymphoblastic leukemia")]
    assert "Creatine" not in [name for _, name in linked(real_graph, "creatinine", linker)]
    for text in ("tests show", "all of them", "her condition"):
        assert linked(real_graph, text, linker) == []


def test_55_percent_of_the_dev_options_link(real_data, real_graph):
    options = [o for question in read_questions(find_split(real_data / "medqa", "dev")) for o in question.options]
    linker = Linker(real_graph)
    assert sum(bool(linker.link(option)) for option in options) >= 0.55 * len(options)
