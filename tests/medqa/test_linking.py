from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egat_medqa.data.question_files import find_split, read_questions
from egat_medqa.kg.first_linker import FirstLinker
from egat_medqa.kg.graph import KnowledgeGraph
from egat_medqa.kg.linking import Linker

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
    graph = graph_of("GOUT", "FEVER", "KNEE PAIN", "WAS", "C7")
    assert linked(graph, "It was gout, with a 7 c") == [("gout", "GOUT")]


def graph_of(*names):
    return KnowledgeGraph.of([], {f"{i:02}": name.split("|") for i, name in enumerate(names)})


@pytest.mark.parametrize(
    "others", [[], ["Fever", "Gout", "Rash", "Cough", "Acne", "Anaemia", "Sepsis"], ["Was", "She"]]
)
def test_symbols_link_only_whole_and_in_their_own_case(others):
    graph = graph_of("WAS", "SHE", "C7", "CAT", "O2", "C", "Hepatitis C", *others)
    for text in ("She was at 37.7°C.", "39 °C. 7 days", "a cat", "H2O2", "O 2.5", "group O. 2 days", "hepatitis 39°C"):
        assert linked(graph, text) == []
    assert [name for _, name in linked(graph, "WAS, SHE, C7 and O2")] == ["WAS", "SHE", "C7", "O2"]


@pytest.mark.parametrize("text", ["Headache", "two headaches", "pain in the head", "HA", "a pancreatitis"])
def test_entities_that_share_a_name_all_link(text):
    graph = graph_of("Headache|Head pain|HA|Inflammation", "Gout", "headache|head pain|HA|Inflammation")
    assert [mention.entity for mention in Linker(graph).link(text)] == [0, 2]
    assert len(FirstLinker(graph).link(text)) <= 1


@pytest.mark.parametrize(
    ("text", "name"),
    [
        *((f"atrial{gap}fibrillation", "Atrial fibrillation") for gap in ("\n", " \r\n", "\u00a0")),
        *((f"atrial fibril{gap}lation", "Atrial fibrillation") for gap in ("-\n", "\u00ad", "\u00ad\n", "\u200b")),
        ("atrial \ufb01brillation", "Atrial fibrillation"),
        ("beta-\nblockers", "Beta blocker"),
        ("vitamin\nD", "Vitamin D"),
        ("pain in the\nleft knee", "Knee pain"),
        *((text, None) for text in ("Pain\nKnee", "atrial.\nfibrillation", "atrial\n\nfibrillation")),
    ],
)
def test_a_name_may_be_wrapped_as_in_a_pdf(text, name):
    graph = graph_of("Atrial fibrillation", "Beta blocker", "Vitamin D", "Knee pain")
    assert linked(graph, text) == ([(text, name)] if name else [])


@given(
    st.lists(st.tuples(st.sampled_from([*" ".join(NAMES).lower().split(), "of", "the"]), st.booleans()), max_size=12)
)
def test_wrapping_prose_changes_no_link(words):
    words = [(word, wrap) for word, wrap in words if word.isalpha()]
    linker, wrapped = Linker(GRAPH), "".join(("\n" if wrap else " ") + word for word, wrap in words)
    assert linker.link(wrapped) == linker.link(wrapped.replace("\n", " "))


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
