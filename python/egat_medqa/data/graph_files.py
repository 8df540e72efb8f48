"""Finds a knowledge graph's files, and reads them in whichever format they have."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..errors import InputError
from ..kg.graph import KnowledgeGraph, Names
from .files import find_one_file, stem, suffix
from .graph_formats import conceptnet, ddb, name_tables, obo, primekg, rdf, triple_columns, triple_tables
from .graph_formats.facts import Facts
from .graph_formats.relation_names import HETIONET_RELATIONS, name_relations
from .tables import TABLE_SUFFIXES, read_table, tidy

MAX_RELATIONS = 10_000

_NAMED_FORMATS = {".obo": obo.read_facts, ".nt": rdf.read_facts}
"""The formats that hold their entities' names themselves."""
_UNREAD_SUFFIXES = (".owl", ".rdf", ".ttl", ".xml", ".jsonld", ".jsonl", ".xls", ".ods", ".zip", ".tar", ".bz2", ".xz")


def find_graph_files(source: Path, names: Path | None = None) -> tuple[Path, Path | None]:
    """The files of triples and of names behind `--kg` and `--kg-names`."""
    if not source.exists():
        raise InputError(f"{source} does not exist; --kg takes a graph's file, or a folder")
    if not source.is_dir():
        return source, names
    if (source / "ddb_relas.json").exists():
        return source / "ddb_relas.json", names or source / "ddb_names.json"
    triples = find_one_file(source, partial(_rank, ("triples", "edges", "graph", "kg")), "triples file")
    if triples is None:
        raise InputError(f"{source} holds no table named triples or edges, nor ddb_relas.json; give --kg the file")
    # A prefix must be shared, so that graph_edges.tsv goes with graph_nodes.tsv and no other graph's.
    prefix = re.sub("[a-z]+$", "", stem(triples))
    words = ("names", "entities", "nodes")
    return triples, names or find_one_file(source, partial(_rank, words, prefix=prefix), "names file")


def _rank(words: tuple[str, ...], file: Path, prefix: str | None = None) -> int | None:
    """A plain `edges.csv` comes before a copy in another format, and that before `graph_edges.tsv`."""
    if suffix(file) not in (*TABLE_SUFFIXES, ".sif"):
        return None
    if stem(file) in words:
        return 0 if file.suffix.lower() in (".csv", ".tsv") else 1
    before, last_word = re.split("([a-z]*)$", stem(file), maxsplit=1)[:2]
    return 2 if last_word in words and prefix in (None, before) else None


def read_graph(
    triples_path: Path,
    names_path: Path | None = None,
    *,
    columns: str | None = None,
    relation: str | None = None,
    relation_names: Path | None = None,
) -> KnowledgeGraph:
    """The keywords are `--kg-columns`, `--kg-relation` and `--kg-relation-names`."""
    chosen = [tidy(name) for name in columns.split(",")] if columns is not None else []
    if relation is not None and not (relation := tidy(relation)):
        raise InputError("--kg-relation is empty")
    if chosen and (len(chosen) != (2 if relation else 3) or "" in chosen):
        raise InputError(f"--kg-columns takes HEAD,RELATION,TAIL, or HEAD,TAIL with --kg-relation; not {columns!r}")
    facts = _read_facts(triples_path, names_path, chosen, relation)
    if not facts.triples:
        raise InputError(f"{triples_path} holds no triples")
    codes = {triple[1] for triple in facts.triples}
    if len(codes) > MAX_RELATIONS:
        raise InputError(f"{triples_path} has {len(codes):,} relations; the limit is {MAX_RELATIONS:,}")
    if not facts.names and codes <= HETIONET_RELATIONS.keys() and "::" in facts.triples[0][0]:
        raise InputError(f"{triples_path} holds Hetionet's edges by id; give its nodes table with --kg-names")
    named = name_relations(codes, relation_names)
    graph = KnowledgeGraph.of(((head, named[code], tail) for head, code, tail in facts.triples), facts.names)
    return replace(graph, read_from=f"{triples_path.name}, from {facts.read_from}")


def _read_facts(path: Path, names_path: Path | None, chosen: list[str], relation: str | None) -> Facts:
    if suffix(path) in _UNREAD_SUFFIXES:
        raise InputError(f"{path}: a graph must be a table, OBO or N-Triples, compressed by gzip if at all")
    as_published = not chosen and relation is None
    if suffix(path) in (".json", *_NAMED_FORMATS) and not as_published:
        raise InputError(f"--kg-columns and --kg-relation are for tables, and {path} is not one")

    def with_names(read: Callable[[Names], Facts]) -> Facts:
        """The user's names replace any that the graph's file has."""
        names = _read_names(names_path) if names_path else {}
        facts = read(names)
        if names and facts.triples and not any(head in names or tail in names for head, _, tail in facts.triples):
            cause = f"none of its ids (such as {next(iter(names))!r}) is in {path}"
            raise InputError(f"{names_path}: {cause}; the column that the triples use must be headed id")
        return facts._replace(names=facts.names | names)

    if suffix(path) == ".json":
        return with_names(lambda names: ddb.read_facts(path, names))
    if suffix(path) in _NAMED_FORMATS:
        return with_names(lambda _: _NAMED_FORMATS[suffix(path)](path))
    if as_published and conceptnet.is_dump(path):
        return with_names(lambda _: conceptnet.read_facts(path, conceptnet.dump_rows(path)))
    table = read_table(path, lambda found: triple_columns.is_header(chosen, found) or primekg.is_header(found))
    if not table.rows:
        raise InputError(f"{path} holds no triples")
    if as_published and primekg.is_header(table.headings):
        return primekg.read_facts(table, names_path)
    if as_published and conceptnet.is_table(table):
        return with_names(lambda _: conceptnet.read_facts(path, table.rows))
    return with_names(lambda names: triple_tables.read_facts(table, names, chosen, relation))


def _read_names(path: Path) -> Names:
    if suffix(path) in _NAMED_FORMATS:
        names = _NAMED_FORMATS[suffix(path)](path).names
    else:
        names = ddb.read_names(path) if suffix(path) == ".json" else name_tables.read_names(path)
    if not names:
        raise InputError(f"{path} holds no names")
    return names
