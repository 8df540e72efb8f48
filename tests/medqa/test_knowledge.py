import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egat_medqa.data.graph_files import find_graph_files, read_graph
from egat_medqa.errors import InputError
from egat_medqa.kg.graph import KnowledgeGraph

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
        "x_name,display_relation,y_name\n" + BODY,
        "source,type,target,weight,source_type\n" + BODY.replace("\n", ",1,x\n"),
        "head,relation,tail,Negated\n" + BODY.replace("\n", ",false\n", 1) + "Flu,may_cause,Gout,TRUE\n",
        "head,relation,tail,qualifier\n" + BODY.replace("\n", ",often\n", 1) + "Flu,may_cause,Gout,NOT\n",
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
        ("id,name,flag\n1,aspirin,true\n2,flu,false\n", None, "line 1: this looks like a header"),
        ("1,aspirin,true\n", None, "line 1: cannot tell which column"),
        ("".join(f"a{i},b{i},0.5\n" for i in range(9)), None, "line 1: cannot tell which column"),
        ("DrugName,Interaction,disease_name\nAspirin,treats,Fever\n", None, "line 1: this looks like a header"),
        ("Mittel,Beziehung,Krankheit\n" + BODY, None, "line 1: this may be a header"),
        ("Mittel,Beziehung,Krankheit\nD1,treats,D2\n", NAMES, "line 1: this may be a header"),
        ("drug,target,type,source\naspirin,COX1,inhibitor,ChEMBL\n", None, "either 'source' or 'drug' may be the head"),
        ("id,target,type,source\n3014,COX1,inhibitor,ChEMBL\n", None, "either 'source' or 'id' may be the head"),
        ("Source,Target,Type,Id,Label\na,b,Directed,0,treats\n", None, "either 'Type' or 'Label' may be the relation"),
        ("head,relation,tail,negated\na,b,c,maybe\n", None, "line 2: 'negated' must be true or false"),
        ("head,relation,tail,label\na,b,c,1\na,b,d,0\n", None, "'label' may mark false triples"),
        ("D1,treats,D2\n", "code,title,kind\nD1,Aspirin,drug\n", r"names\.csv, line 1: this looks like a header"),
        ("D1,treats,D2\n", "Kennung,Wort\nD1,Aspirin\n", r"names\.csv, line 1: this looks like a header"),
        ("D1,treats,D2\n", "D1,Aspirin,drug\nD2,Flu,disease\nD3,Gout,disease\n", "'disease', so it may be no synonym"),
        ("D1,treats,D2\n", "code,name,synonyms\nD1,Aspirin,ASA\n", "none of its ids"),
        ("D1,treats,D2\n", "id,name,synonyms\nD1,Aspirin,['ASA']\n", "line 2: the synonyms are a list"),
        ("", None, r"triples\.csv holds no triples"),
    ],
)
def test_a_broken_graph_gets_its_name_line_and_cause(tmp_path, triples, names, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, triples, names)


def test_a_type_is_no_synonym(tmp_path):
    graph = read(tmp_path, "D1,treats,D2\n", "node_id,node_name,node_type\nD1,Aspirin,drug\nD2,Fever,symptom\n")
    assert graph.names == [["Aspirin"], ["Fever"]]


def test_negated_rows_are_counted(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("egat_medqa"), "handlers", [caplog.handler])
    read(tmp_path, "subject,predicate,object,negated\na,treats,b,\na,treats,c,True\na,treats,d,1\n")
    assert "2 of 3 rows are negated" in caplog.text


SYNONYMS = ["t(9;22) leukemia", "der(1)t(1;(2;3))", "ins[5;2]", "&beta;-blocker", "CML", "(a|b) type", "Type 1, late"]


@given(st.lists(st.sampled_from(SYNONYMS), unique=True), st.sampled_from(["|", ";", "; ", " | ", "\n"]))
def test_synonyms_are_split_only_between_names(tmp_path_factory, synonyms, separator):
    names = f'id,name,synonyms\nD1,Leukemia,"{separator.join(synonyms)}"\n'
    assert read(tmp_path_factory.mktemp("graph"), "D1,is,D1\n", names).names == [["Leukemia", *synonyms]]


def test_a_lone_semicolon_is_not_the_tables_separator(tmp_path):
    graph = read(tmp_path, "D1,is,D1\n", "id,name,synonyms\nD1,CML,t(9;22) leukemia\n")
    assert graph.names == [["CML", "t(9;22) leukemia"]]


def test_relation_texts_are_cleaned_on_request():
    graph = KnowledgeGraph.of(FACTS, {})
    assert graph.relation_texts(False)[2::4] == ["may_cause", "?may_cause"]
    assert graph.relation_texts(True)[2::4] == ["may cause", "inverse of may cause"]


def test_the_medical_graph_is_read_whole(real_graph):
    assert (len(real_graph.names), len(real_graph.triples), len(real_graph.relations)) == (9_958, 49_974, 15)
    assert sum(map(len, real_graph.names)) == 17_358
    assert ("Ewing sarcoma", "may_cause", "Bone pain") in facts(real_graph)
