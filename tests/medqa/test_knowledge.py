import pytest

from egat_medqa.errors import InputError
from egat_medqa.graph_files import find_graph_files, read_graph
from egat_medqa.knowledge import KnowledgeGraph

FACTS = {("Aspirin", "may_treat", "Fever"), ("Flu", "may_cause", "Fever"), ("Measles", "may_cause", "Rash, red")}
BODY = 'Aspirin,may_treat,Fever\nFlu,may_cause,Fever\nMeasles,may_cause,"Rash, red"\n'
NAMES = 'ID,Name,Synonyms\nD1,Aspirin,\nD2,Fever,Pyrexia|Febrile\nD3,Flu\nD4,Measles\nD5,"Rash, red"\nD3,Influenza\n'


def read(tmp_path, triples, names=None):
    (tmp_path / "triples.csv").write_bytes(triples.encode())
    if names is not None:
        (tmp_path / "names.csv").write_text(names)
    return read_graph(*find_graph_files(tmp_path))


def facts(graph):
    return {(graph.names[h][0], graph.relations[r], graph.names[t][0]) for h, r, t in graph.triples}


@pytest.mark.parametrize(
    "content",
    [
        BODY,
        "head,relation,tail\n" + BODY,
        "\ufeffMy graph\r\n\r\nSubject,PREDICATE,Object\r\n" + BODY.replace("\n", "\r\n"),
        "My graph\n" + BODY,
        BODY.replace(",", "\t").replace('"Rash\t red"', "Rash, red"),
        "tail;weight;head;relation\nFever;1;Aspirin;may_treat\nFever;2;Flu;may_cause\nRash, red;1;Measles;may_cause\n",
        BODY + "FLU,May_Cause,Fever.\n" + BODY,
    ],
)
def test_triples_read_the_same_however_they_were_saved(tmp_path, content):
    graph = read(tmp_path, content)
    assert facts(graph) == FACTS
    assert graph.fingerprint == KnowledgeGraph.of(FACTS, {}).fingerprint


def test_a_name_table_gives_names_synonyms_and_the_relations_column(tmp_path):
    graph = read(tmp_path, "D1,D2,may_treat\nD3,D2,may_cause\nD4,D5,may_cause\n", NAMES)
    assert facts(graph) == FACTS
    assert ["Fever", "Pyrexia", "Febrile"] in graph.names
    assert ["Flu", "Influenza"] in graph.names


@pytest.mark.parametrize(
    ("triples", "names", "message"),
    [
        (BODY + "Flu,may_cause\n", None, r"triples\.csv, line 4: a triple has 3 cells"),
        ("head,relation,tail\nFlu,,Fever\n", None, r"triples\.csv, line 2: a triple needs"),
        ("head,tail\nFlu,Fever\n", None, r"triples\.csv, line 1: the header must name"),
        ("head,source,relation,tail\na,b,c,d\n", None, r"triples\.csv, line 1: the columns 'head' and 'source'"),
        ("a,x,treats\nb,y,treats\n", None, r"triples\.csv, line 1: cannot tell which column"),
        ("head,relation,tail\nD1,treats,D999\n", NAMES, r"triples\.csv, line 2: the name table lacks the id 'D999'"),
        (BODY, "id,name\nD1,\n", r"names\.csv, line 2: expected an id"),
        (BODY, "id,name\n", r"names\.csv holds no names"),
        ("", None, r"triples\.csv holds no triples"),
    ],
)
def test_a_broken_graph_gets_its_name_line_and_cause(tmp_path, triples, names, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, triples, names)


def test_relation_texts_are_cleaned_on_request():
    graph = KnowledgeGraph.of(FACTS, {})
    assert graph.relation_texts(False)[2::4] == ["may_cause", "?may_cause"]
    assert graph.relation_texts(True)[2::4] == ["may cause", "inverse of may cause"]


def test_the_medical_graph_is_read_whole(real_graph):
    assert (len(real_graph.names), len(real_graph.triples), real_graph.num_edge_types) == (9_958, 49_974, 34)
    assert sum(map(len, real_graph.names)) == 17_358
    assert ("Ewing sarcoma", "may_cause", "Bone pain") in facts(real_graph)
