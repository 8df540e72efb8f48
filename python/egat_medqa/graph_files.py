"""Reads a knowledge graph from the files that users have: tables of triples and names, or QA-GNN's JSON."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from .errors import InputError
from .knowledge import KnowledgeGraph, Triple
from .tables import TABLE_SUFFIXES, Row, find_column, find_one_file, read_table, read_text

MAX_RELATIONS = 10_000

LOOKS_LIKE_AN_ID = re.compile(r"(?=\S*(?:\d{3}|:))\S+$|\d+")

_DDB_RELATIONS = {
    "0": "belongs_to_the_category_of",
    "1": "is_a_category",
    "2": "may_cause",
    "3": "is_a_subtype_of",
    "4": "is_a_risk_factor_of",
    "6": "is_associated_with",
    "10": "may_contraindicate",
    "12": "interacts_with",
    "16": "belongs_to_the_drug_family_of",
    "17": "belongs_to_drug_super-family",
    "18": "is_a_vector_for",
    "20": "may_be_allelic_with",
    "26": "see_also",
    "30": "is_an_ingradient_of",
    "233": "may_treat",
}
_TRIPLE_HEADINGS = (
    frozenset({"head", "subject", "source", "src", "from", "h", "entity1", "headid", "subjectid", "sourceid"}),
    frozenset({"relation", "predicate", "relationship", "rel", "r", "relationtype", "edgetype", "metaedge", "type"}),
    frozenset({"tail", "object", "target", "dst", "to", "t", "entity2", "tailid", "objectid", "targetid"}),
)
_ID = frozenset({"id", "entity", "entityid", "node", "nodeid", "identifier"})
_NAME = frozenset({"name", "label", "preferredname"})
_SYNONYMS = frozenset({"synonyms", "synonym", "aliases", "alias"})


def find_graph_files(source: Path, names: Path | None = None) -> tuple[Path, Path | None]:
    """The files of triples and of names behind `--kg` and `--kg-names`."""
    if not source.exists():
        raise InputError(f"{source} does not exist; --kg takes a CSV or TSV file of triples, or a folder")
    if not source.is_dir():
        return source, names
    if (source / "ddb_relas.json").exists():
        return source / "ddb_relas.json", names or source / "ddb_names.json"

    def table(*stems: str) -> Path | None:
        return find_one_file(
            source,
            lambda file: file.suffix.lower() in TABLE_SUFFIXES and file.stem.lower() in stems,
            f"{stems[0]} file",
        )

    if (triples := table("triples", "edges", "graph", "kg")) is None:
        raise InputError(f"{source} holds neither triples.csv, triples.tsv nor ddb_relas.json")
    return triples, names or table("names", "entities", "nodes")


def read_graph(triples_path: Path, names_path: Path | None = None) -> KnowledgeGraph:
    names: dict[str, list[str]] = {}
    if names_path is not None:
        names = (_ddb_names if names_path.suffix.lower() == ".json" else _table_names)(names_path)
        if not names:
            raise InputError(f"{names_path} holds no names")
    if triples_path.suffix.lower() == ".json":
        triples = _ddb_triples(triples_path, names)
    else:
        triples = _in_one_spelling(list(_table_triples(triples_path, names)), names)
    graph = KnowledgeGraph.of(triples, names)
    if not graph.relations:
        raise InputError(f"{triples_path} holds no triples")
    if len(graph.relations) > MAX_RELATIONS:
        raise InputError(f"{triples_path} has {len(graph.relations):,} relations; the limit is {MAX_RELATIONS:,}")
    return graph


def _ddb_entries(path: Path, width: int) -> dict[str, list[str]]:
    try:
        entries = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError.at(path, error.lineno, f"not valid JSON ({error.msg} at column {error.colno})") from error
    if not isinstance(entries, dict):
        raise InputError.at(path, 1, "expected one JSON object, as in QA-GNN's ddb files")
    for key, value in entries.items():
        if not isinstance(value, list) or len(value) != width or not all(isinstance(v, str | int) for v in value):
            raise InputError(f"{path}, entry {key!r}: expected a list of {width} ids or codes")
    return {key: [str(item) for item in value] for key, value in entries.items()}


def _ddb_names(path: Path) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name, (entity, _) in sorted(_ddb_entries(path, 2).items(), key=lambda item: (item[1][1] != "1", item[0])):
        names.setdefault(entity, []).append(name)
    return names


def _ddb_triples(path: Path, names: dict[str, list[str]]) -> Iterable[Triple]:
    for key, (head, tail, code) in _ddb_entries(path, 3).items():
        if code not in _DDB_RELATIONS:
            raise InputError(f"{path}, entry {key!r}: unknown relation code {code!r}")
        if unnamed := [entity for entity in (head, tail) if entity not in names]:
            raise InputError(f"{path}, entry {key!r}: the name table (--kg-names) lacks the id {unnamed[0]!r}")
        yield head, _DDB_RELATIONS[code], tail


def _table_names(path: Path) -> dict[str, list[str]]:
    header, rows = read_table(path, lambda found: len((_ID | _NAME | _SYNONYMS).intersection(found)) > 1)
    columns = [find_column(path, header, names) for names in (_ID, _NAME, _SYNONYMS)] if header else [0, 1, 2]
    key = columns[1] if columns[0] is None else columns[0]
    name = key if columns[1] is None else columns[1]
    assert key is not None and name is not None  # a header has two of the three columns
    names: dict[str, list[str]] = {}
    for row in rows:
        if not row.cell(key) or not row.cell(name) or (header is None and len(row.cells) > 3):
            raise InputError.at(path, row.line, "expected an id, a name and, if there are any, synonyms")
        synonyms = [] if columns[2] is None else re.split(r"\s*[|;\n]\s*", row.cell(columns[2]))
        names.setdefault(row.cell(key), []).extend(filter(None, [row.cell(name), *synonyms]))
    return names


def _table_triples(path: Path, names: dict[str, list[str]]) -> Iterable[Triple]:
    header, rows = read_table(path, lambda found: sum(not kind.isdisjoint(found) for kind in _TRIPLE_HEADINGS) > 1)
    if header is None:
        columns = _headerless_columns(path, rows, names)
    else:
        columns = [c for kind in _TRIPLE_HEADINGS if (c := find_column(path, header, kind)) is not None]
        if len(columns) < 3:
            raise InputError.at(path, header.line, "the header must name the columns head, relation and tail")
    for row in rows:
        head, relation, tail = map(row.cell, columns)
        if not (head and relation and tail):
            raise InputError.at(path, row.line, "a triple needs a head, a relation and a tail")
        for entity in (head, tail):
            if names and entity not in names and LOOKS_LIKE_AN_ID.fullmatch(entity):
                raise InputError.at(path, row.line, f"the name table lacks the id {entity!r}")
        yield head, relation, tail


def _in_one_spelling(triples: list[Triple], names: dict[str, list[str]]) -> Iterable[Triple]:
    """Cells that differ only in case, width or a final full stop take the name table's spelling, or the commonest."""
    counts = Counter(cell for triple in triples for cell in triple)
    first: dict[str, str] = {}
    spelling = {}
    for cell in [*names, *sorted(counts.keys() - names, key=lambda cell: (-counts[cell], cell.isupper(), cell))]:
        usual = first.setdefault(unicodedata.normalize("NFKC", cell).casefold().removesuffix("."), cell)
        spelling[cell] = cell if cell in names else usual
    return ((spelling[head], spelling[relation], spelling[tail]) for head, relation, tail in triples)


def _headerless_columns(path: Path, rows: list[Row], names: dict[str, list[str]]) -> list[int]:
    """Head, relation and tail columns. The relation is the one without named entities, or with few distinct values."""
    for row in rows:
        if len(row.cells) != 3:
            raise InputError.at(
                path, row.line, f"a triple has 3 cells, and this row has {len(row.cells)}; more need a header"
            )
    values = [{row.cells[column] for row in rows} for column in range(3)]
    likely = [column for column in range(3) if values[column].isdisjoint(names)]
    if len(likely) != 1:
        sizes = [len(found) for found in values]
        # The middle is the custom, so another column has to stand out.
        likely = [1] if sizes[1] == min(sizes) else [c for c in (0, 2) if 4 * sizes[c] <= sorted(sizes)[1]]
    if not likely:
        cause = "cannot tell which column holds the relation; add a header that names head, relation and tail"
        raise InputError.at(path, rows[0].line, cause + " (and for ids, give a name table with --kg-names)")
    head, tail = (column for column in range(3) if column != likely[0])
    return [head, likely[0], tail]
