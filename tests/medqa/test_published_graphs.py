"""The small files here are model-written, in the publishers' layouts. The real samples come from EGAT_DATA."""

import csv
import gzip
import json
import logging
import socket

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from egat_medqa.data import files
from egat_medqa.data.graph_files import find_graph_files, read_graph
from egat_medqa.data.graph_formats import conceptnet
from egat_medqa.errors import InputError
from egat_medqa.kg.graph import KnowledgeGraph
from egat_medqa.storage import digest

from .helpers import cli_error, run_cli, train
from .table_files import FORMS, write_table

HEADER = ["head", "relation", "tail"]
FACTS = {("Aspirin", "treats", "Fever"), ("Flu", "causes", "Fever"), ("Measles", "causes", "Rash")}


def facts(graph):
    return {(graph.names[h][0], graph.relations[r], graph.names[t][0]) for h, r, t in graph.triples}


def counts(graph):
    return len(graph.names), len(graph.relations), len(graph.triples)


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def warnings_logged(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("egat_medqa"), "handlers", [caplog.handler])
    return caplog


@pytest.fixture
def published(real_data):
    return real_data / "published"


cells = st.text(" ,;\t\"'abXé1", max_size=6).map(lambda text: " ".join(f"w{text}w".split()))


@settings(max_examples=15)
@given(st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=6))
def test_every_form_of_a_table_gives_the_same_graph(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("forms")
    graphs = [read_graph(write_table(folder / f"facts{form}", [HEADER, *rows])) for form in FORMS]
    assert [facts(graph) for graph in graphs] == [set(rows)] * len(FORMS)


@given(st.lists(st.tuples(*[st.sampled_from(["a", "é", '"', "%d"])] * 3), max_size=9))
def test_a_graph_is_sorted_and_hashed_as_its_first_format_was(rows):
    graph = KnowledgeGraph.of(rows, {})
    triples = graph.triples.tolist()
    assert facts(graph) == set(rows) and triples == sorted(triples) and len(triples) == len(set(rows))
    content = {"format": 1, "names": graph.names, "relations": graph.relations, "triples": triples}
    assert graph.fingerprint == digest(content)
    examples = graph.example_facts()
    assert set(examples) <= set(rows) and len(set(examples)) == min(3, len(triples))


@pytest.mark.parametrize("form", [".xlsx", ".parquet"])
def test_typed_ids_match_those_of_a_text_file(tmp_path, write, form):
    triples = write_table(tmp_path / f"facts{form}", [HEADER, [1001, "treats", 1002.0]])
    assert facts(read_graph(triples, write("names.csv", "id,name\n1001,Aspirin\n1002,Fever\n"))) < FACTS


def test_parquet_may_list_synonyms(tmp_path, write):
    names = write_table(tmp_path / "names.parquet", [["id", "name", "synonyms"], ["D1", "Gout", ["Podagra", "GA"]]])
    assert read_graph(write("facts.csv", "D1,is,D1\n"), names).names == [["Gout", "Podagra", "GA"]]


def test_a_workbook_needs_exactly_one_visible_table(tmp_path):
    path = write_table(tmp_path / "facts.xlsx", [["My graph"], [], HEADER, *FACTS])
    book = openpyxl.load_workbook(path)
    book.create_sheet("Notes", 0).append(["Made last spring"])
    book.create_sheet("Old").append(["a", "b", "c"])
    book.save(path)
    with pytest.raises(InputError, match=r"more than one sheet with a table \(Sheet, Old\)"):
        read_graph(path)
    book["Old"].sheet_state = "hidden"
    book.save(path)
    assert facts(read_graph(path)) == FACTS


WIDE = "Export of May\nId,Drug name,Effect,On,negated\n1,Aspirin,T,Fever,\n2,Flu,C,Fever,\n3,Measles,C,Rash,no\n"
WIDE += "4,Flu,C,,\n5,,T,Gout,\n6,Flu,C,Gout,true\n"


def test_chosen_columns_skip_and_count_rows_with_an_empty_cell(write, warnings_logged):
    codes = write("codes.csv", "T,treats\nC,causes\n")
    graph = read_graph(write("wide.csv", WIDE), columns="drug_name, Effect,on", relation_names=codes)
    assert facts(graph) == FACTS
    assert graph.read_from == "wide.csv, from the columns Drug name, Effect, On"
    assert "1 of 6 rows are negated" in warnings_logged.text
    assert "2 of 5 rows have an empty cell" in warnings_logged.text


@pytest.mark.parametrize(
    ("content", "columns", "relation"),
    [
        ("drug,target,type,source\nFlu,Fever,causes,ChEMBL\n", "drug,type,target", None),
        ("causes\tFlu\tFever\t1.0\n", "2,1,3", None),
        ("head,relation,tail\nFever,causes,Flu\n", "3,2,1", None),
        ("Krankheit;Zeichen\nFlu;Fever\n", "Krankheit,Zeichen", "causes"),
        ("source,target,weight\nFlu,Fever,1\n", None, "causes"),
        ("Flu,Fever\n", None, "causes"),
    ],
)
def test_columns_and_one_relation_can_be_given(write, content, columns, relation):
    assert facts(read_graph(write("t.csv", content), columns=columns, relation=relation)) == {
        ("Flu", "causes", "Fever")
    }


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (WIDE, {}, "--kg-columns HEAD,RELATION,TAIL"),
        (WIDE, {"columns": "Drug name,On"}, "takes HEAD,RELATION,TAIL"),
        (WIDE, {"columns": "Drug name,,On"}, "takes HEAD,RELATION,TAIL"),
        (WIDE, {"columns": "Drug name,treats,On"}, "line 2: .*no such column among Id, Drug name.*--kg-relation"),
        (WIDE, {"columns": "On,Effect,On"}, "one column twice"),
        (WIDE, {"columns": "2,3,9"}, "'9', and there is no such column"),
        (WIDE, {"columns": "2,3,4"}, "line 2: this may be a header"),
        ("drug,disease\nAspirin,Fever\n", {"relation": "treats"}, "line 1: this looks like a header"),
        ("head,relation,tail\na,b,c\n", {"relation": "treats"}, "would replace 'relation'"),
        ("a,b\n", {"relation": " "}, "--kg-relation is empty"),
    ],
)
def test_doubtful_columns_are_refused(write, content, options, message):
    with pytest.raises(InputError, match=message):
        read_graph(write("t.csv", content), **options)


def test_relations_are_named_by_a_table(write, warnings_logged):
    triples = write("t.csv", "head,relation,tail\nAspirin,R1,Fever\nFlu,causes,Fever\nMeasles,R3,Rash\n")
    codes = write("codes.tsv", "metaedge\tabbreviation\tedges\ntreats\tR1\t1\ncauses\tR3\t1\n")
    graph = read_graph(triples, relation_names=codes)
    assert facts(graph) == FACTS and graph.relations == ["causes", "treats"]
    assert "does not name 1 of 3 relations" in warnings_logged.text
    for content, message in [("X,treats\n", "names none"), ("R1,a\nR1,b\n", "line 2: .*already has another name")]:
        with pytest.raises(InputError, match=message):
            read_graph(triples, relation_names=write("codes.csv", content))


def test_kgx_takes_the_predicate_and_quotes_nothing(tmp_path, write):
    nodes = 'id\tname\tcategory\tsynonym\nA:1\t"Mad cow" disease\tbiolink:Disease\tBSE|x\nA:2\t\tbiolink:Gene\t\n'
    write("my_nodes.tsv", nodes)
    write("other_nodes.tsv", "id\tname\nB:1\tOther\n")
    edges = "id\tsubject\tpredicate\tobject\trelation\tnegated\ne1\tA:1\tbiolink:caused_by\tA:2\tRO:1\tFalse\n"
    write("my_edges.tsv.gz", edges + "e2\tA:2\tbiolink:treats\tA:1\tRO:2\tTrue\n")
    graph = read_graph(*find_graph_files(tmp_path))
    assert graph.names == [['"Mad cow" disease', "BSE", "x"], ["A:2"]] and graph.relations == ["caused by"]


def test_a_plain_table_comes_before_its_workbook(tmp_path, write):
    write("triples.xlsx", "")
    assert find_graph_files(write("triples.csv", "").parent) == (tmp_path / "triples.csv", None)


PRIMEKG_NODES = {
    "0": ["DB1", "drug", "Colchicine", "DrugBank"],
    "1": ["5393", "disease", "gout", "MONDO"],
    "2": ["5393", "effect/phenotype", "Gout", "HPO"],
    "3": ["DB2", "drug", "Warfarin", "DrugBank"],
}
PRIMEKG_EDGES = [["indication", "indication", "1", "0"], ["drug_effect", "side effect", "3", "2"]]
PRIMEKG_EDGES += [["drug_drug", "synergistic interaction", "0", "3"]]
PRIMEKG_EDGES += [[code, name, y, x] for code, name, x, y in PRIMEKG_EDGES]


def test_primekg_keeps_one_direction_and_tells_namesakes_apart(tmp_path):
    def header(prefix):
        return [f"{prefix}_{field}" for field in ("index", "id", "type", "name", "source")]

    rows = [[code, name, x, *PRIMEKG_NODES[x], y, *PRIMEKG_NODES[y]] for code, name, x, y in PRIMEKG_EDGES]
    rows.insert(0, ["relation", "display_relation", *header("x"), *header("y")])
    graph = read_graph(write_table(tmp_path / "kg.csv", rows))
    assert facts(graph) == {
        ("Colchicine", "indication", "gout"),
        ("Warfarin", "side effect", "Gout"),
        ("Colchicine", "synergistic interaction", "Warfarin"),
        ("Warfarin", "synergistic interaction", "Colchicine"),
    }
    edges = write_table(
        tmp_path / "edges.csv", [["relation", "display_relation", "x_index", "y_index"], *PRIMEKG_EDGES]
    )
    nodes = write_table(tmp_path / "nodes.csv", [header("node"), *([i, *own] for i, own in PRIMEKG_NODES.items())])
    assert read_graph(edges, nodes).fingerprint == graph.fingerprint
    with pytest.raises(InputError, match=r"give its nodes\.csv"):
        read_graph(edges)
    with pytest.raises(InputError, match="either node_index or node_id"):
        read_graph(edges, nodes, columns="x_index,relation,y_index")
    rows[1][5] = "lupus"
    with pytest.raises(InputError, match="node 1 is both"):
        read_graph(write_table(tmp_path / "kg.csv", rows))


ASSERTIONS = [
    [f"/a/[{relation}/,{start}/,{end}/]", relation, start, end, json.dumps({"weight": 1.0})]
    for relation, start, end in [
        ("/r/UsedFor", "/c/en/hard_hat/n/wn/artifact", "/c/en/safety"),
        ("/r/UsedFor", "/c/en/hard_hat", "/c/en/safety/n"),
        ("/r/NotDesires", "/c/en/cat", "/c/en/bath"),
        ("/r/dbpedia/genre", "/c/en/tosca", "/c/en/opera"),
        ("/r/Synonym", "/c/en/cat/n", "/c/en/cat"),
        ("/r/Synonym", "/c/fr/chat", "/c/en/cat"),
        ("/r/ExternalURL", "/c/en/cat", "http://example.invalid/cat"),
    ]
]
DUMP = "".join("\t".join(row) + "\n" for row in ASSERTIONS)


def test_conceptnet_gives_its_english_words(tmp_path, write, monkeypatch):
    expected = {("hard hat", "used for", "safety"), ("cat", "not desires", "bath"), ("tosca", "genre", "opera")}
    assert facts(read_graph(write_table(tmp_path / "resaved.csv", ASSERTIONS))) == expected
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    assert facts(read_graph(write("assertions.csv.gz", DUMP + " \n"))) == expected
    monkeypatch.setattr(conceptnet, "MAX_DUMP_BYTES", len(DUMP))
    with pytest.raises(InputError, match="more than the limit"):
        read_graph(tmp_path / "assertions.csv.gz")


OBO = """format-version: 1.2
import: {address}

[Term]
id: X:1
name: Finger ! a comment
synonym: "Digit of \\"hand\\"" EXACT []
synonym: "Limb" BROAD []
is_a: X:3 {{source="X:9"}} ! Organ
is_a: X:4
relationship: BFO:0000050 X:2
relationship: develops_from Y:100

[Term]
id: X:2
name: Hand

[Term]
id: X:3
name: Organ

[Term]
id: X:4
name: obsolete Paw
is_obsolete: true

[Typedef]
id: BFO:0000050
name: part of"""

N_TRIPLES = """# A comment
<{address}/d1> <http://www.w3.org/2000/01/rdf-schema#label> "Aspirine"@fr .
<{address}/d1> <http://www.w3.org/2004/02/skos/core#altLabel> "ASA" .
<{address}/d1> <http://www.w3.org/2000/01/rdf-schema#label> "Aspirin"@en-GB .
<{address}/d1> <{address}#weight> "180" .
<{address}/d1> <{address}#mayTreat> <{address}/M%C3%A9ni%C3%A8re_disease> .
<{address}/d1> <http://www.w3.org/1999/02/22-rdf-syntax-ns#type> <{address}/Drug> .
<{address}/d1> <{address}/P1234> <{address}/Q_5678> .
<{address}/P1234> <http://www.w3.org/2000/01/rdf-schema#label> "made by" .
<{address}/d1> <{address}#mayTreat> _:unknown .
<{address}/d1> <http://www.w3.org/2002/07/owl#imports> _:unknown .
_:denial <https://w3id.org/biolink/vocab/negated> "true" .
"""
N_TRIPLES += "".join(
    f"_:{edge} <http://www.w3.org/1999/02/22-rdf-syntax-ns#{part}> <{{address}}/{value}> .\n"
    for edge, tail in [("claim", "Ulcer"), ("denial", "Flu")]
    for part, value in [("subject", "d1"), ("predicate", "causes"), ("object", tail)]
)


@pytest.fixture
def unvisited_address():
    """A listening socket of the test's own. It sees a connection from native code too."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield f"http://127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("name", ["x.obo", "X.OBO.gz"])
def test_obo_gives_current_terms_and_exact_synonyms(write, unvisited_address, name):
    path = write(name, OBO.format(address=unvisited_address))
    graph = read_graph(path)
    assert graph.names == [["Finger", 'Digit of "hand"'], ["Hand"], ["Organ"], ["Y:100"]]
    assert facts(graph) == {
        ("Finger", *rest) for rest in [("is a", "Organ"), ("part of", "Hand"), ("develops from", "Y:100")]
    }
    assert facts(read_graph(write("t.csv", "X:2,holds,X:1\n"), path)) == {("Hand", "holds", "Finger")}


@pytest.mark.parametrize("name", ["x.nt", "x.nt.gz"])
def test_n_triples_give_labels_as_names(write, unvisited_address, name):
    graph = read_graph(write(name, N_TRIPLES.format(address=unvisited_address)))
    expected = [("may treat", "Ménière disease"), ("is a", "Drug"), ("made by", "Q_5678"), ("causes", "Ulcer")]
    assert facts(graph) == {("Aspirin", *rest) for rest in expected}
    assert ["Aspirin", "ASA"] in graph.names and len(graph.names) == 5


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.obo", "[Term]\nid: X:1\nis a X:2\n", "line 3: this is not valid OBO"),
        ("x.nt", "<a:a> <a:b> <a:c> .\n<a:a> <a:b> .\n", "line 2: this is not valid N-Triples"),
        ("x.csv", DUMP + "a\tb\n", "line 8: expected a ConceptNet assertion"),
        ("x.sif", "source\tmetaedge\ttarget\nCompound::DB1\tCtD\tDisease::DOID:1\n", "--kg-names"),
        ("x.owl", "<rdf/>", "must be a table, OBO or N-Triples"),
        ("x.xlsx", "a,b,c\n", "not an xlsx file"),
        ("x.parquet", "a,b,c\n", "not a Parquet file"),
        ("x.json", "[" * 100_000, "expected one JSON object"),
    ],
    ids=lambda value: value[:10],
)
def test_a_broken_file_gets_its_name_and_cause(write, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_graph(write(name, content))


@pytest.mark.parametrize("form", [".csv.gz", ".xlsx", ".parquet"])
@settings(max_examples=25)
@given(share=st.floats(0.01, 0.99))
def test_a_file_that_is_cut_short_is_refused(tmp_path_factory, form, share):
    path = write_table(tmp_path_factory.mktemp("cut") / f"facts{form}", [HEADER, *FACTS])
    path.write_bytes(path.read_bytes()[: max(1, int(share * path.stat().st_size))])
    with pytest.raises(InputError, match="damaged"):
        read_graph(path)


@pytest.mark.parametrize("form", [".csv.gz", ".xlsx", ".parquet"])
@pytest.mark.parametrize(("limit", "value"), [("MAX_FILE_BYTES", 100_000), ("MAX_ROWS", 100), ("MAX_CELLS", 300)])
def test_limits_hold_for_what_a_compressed_file_expands_to(tmp_path, monkeypatch, form, limit, value):
    path = write_table(tmp_path / f"facts{form}", [HEADER, *[["a" * 1000, "is", "b"]] * 200])
    assert path.stat().st_size < 100_000
    monkeypatch.setattr(files, limit, value)
    with pytest.raises(InputError, match="more than the limit"):
        read_graph(path)


def test_hetionet_sample(published):
    graph = read_graph(published / "edges-5k.sif.gz", published / "hetionet-v1.0-nodes.tsv")
    assert counts(graph) == (47_031, 24, 99_676)
    assert {("Colchicine", "treats", "gout"), ("Goserelin", "binds", "GNRHR")} <= facts(graph)


def test_kgx_sample(published):
    graph = read_graph(published / "kgx-graph_edges.tsv", published / "kgx-graph_nodes.tsv")
    with (published / "kgx-graph_edges.tsv").open() as file:
        edges = {tuple(row[:3]) for row in list(csv.reader(file, delimiter="\t"))[1:]}
    assert counts(graph) == (512, 8, len(edges))
    assert ("SHH (human)", "interacts with", "OLIG2") in facts(graph)


@pytest.mark.parametrize(
    ("name", "options", "size", "fact"),
    [
        ("assertions.csv", {}, (88, 10, 86), ("hard questions", "at location", "test")),
        ("hp.obo", {}, (2, 1, 1), ("Short distal phalanx of finger", "is a", "Short finger")),
        ("test1.nt", {}, (6, 3, 9), ("Test Gene 123", "interacts with", "Test Gene 456")),
        (
            "drug_indication.tsv",
            {"columns": "DRUG_NAME,INDICATION_FDB", "relation": "treats"},
            (4_420, 1, 12_175),
            ("cediranib", "treats", "Ovarian Carcinoma"),
        ),
    ],
)
def test_other_samples(published, name, options, size, fact):
    graph = read_graph(published / name, **options)
    assert counts(graph) == size and fact in facts(graph)


def test_the_flags_reach_prepare_and_the_run(small, small_data, tmp_path, write, capsys):
    rows = [row.split(",") for row in (small_data / "triples.csv").read_text().splitlines()[1:]]
    codes = {relation: f"R{i}" for i, relation in enumerate(sorted({row[1] for row in rows}))}
    table = write_table(tmp_path / "t.parquet", [["B", "A", "Code"], *([t, h, codes[r]] for h, r, t in rows)])
    names = write("codes.csv", "".join(f"{code},{relation}\n" for relation, code in codes.items()))
    flags = ["--kg", table, "--kg-columns", "A,Code,B", "--kg-relation-names", names]
    run_cli("prepare", *small[:6], *flags)
    lines, graph = capsys.readouterr().out.splitlines(), read_graph(small_data / "triples.csv")
    assert lines[0] == "Graph: {:,} entities, {:,} relations, {:,} triples".format(*counts(graph))
    assert lines[1] == "Read t.parquet, from the columns A, Code, B. For example:"
    assert len({tuple(line.strip().split(" | ")) for line in lines[2:5]} & facts(graph)) == 3

    resume = ["train", "--out", tmp_path / "run", "--resume", "--epochs", 2]
    train(tmp_path / "run", *small, *flags, "--epochs", 1)
    assert "--kg-columns" in cli_error(*resume, "--kg-columns", "B,Code,A")
    names.write_text(names.read_text().replace("\n", " often\n", 1))
    assert "graph data has changed" in cli_error(*resume)
