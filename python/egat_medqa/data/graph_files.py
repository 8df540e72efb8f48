"""Reads a knowledge graph from the files that users have: tables of triples and names, or QA-GNN's JSON."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ..errors import InputError
from ..kg.graph import KnowledgeGraph, Triple
from .graph_tables import read_names, read_triples
from .tables import TABLE_SUFFIXES, find_one_file, read_text

MAX_RELATIONS = 10_000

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
        names = (_ddb_names if names_path.suffix.lower() == ".json" else read_names)(names_path)
        if not names:
            raise InputError(f"{names_path} holds no names")
    if triples_path.suffix.lower() == ".json":
        triples = _ddb_triples(triples_path, names)
    else:
        triples = list(_in_one_spelling(list(read_triples(triples_path, names)), names))
        if names and triples and not any(head in names or tail in names for head, _, tail in triples):
            cause = f"none of its ids (such as {next(iter(names))!r}) is in {triples_path}"
            raise InputError(f"{names_path}: {cause}; the column that the triples use must be headed id")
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


def _in_one_spelling(triples: list[Triple], names: dict[str, list[str]]) -> Iterable[Triple]:
    """Cells that differ only in case, width or a final full stop take the name table's spelling, or the commonest."""
    counts = Counter(cell for triple in triples for cell in triple)
    first: dict[str, str] = {}
    spelling = {}
    for cell in [*names, *sorted(counts.keys() - names, key=lambda cell: (-counts[cell], cell.isupper(), cell))]:
        usual = first.setdefault(unicodedata.normalize("NFKC", cell).casefold().removesuffix("."), cell)
        spelling[cell] = cell if cell in names else usual
    return ((spelling[head], spelling[relation], spelling[tail]) for head, relation, tail in triples)
