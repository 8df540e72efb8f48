"""Ontologies in the OBO format. An `import` clause is never followed."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...kg.graph import Names, Triple
from ..files import error_at, read_text
from ..tables import tidy
from .facts import Facts, report_left_out, spaced


def read_facts(path: Path) -> Facts:
    import fastobo

    names: Names = {}
    relation_names: dict[str, str] = {}
    obsolete: set[str] = set()
    stated: list[Triple] = []
    for frame in _frames(path):
        key = str(frame.id)
        if isinstance(frame, fastobo.typedef.TypedefFrame):
            relation_names.update((key, name) for name in _names(frame)[:1])
        elif isinstance(frame, fastobo.term.TermFrame):
            names.setdefault(key, []).extend(_names(frame))
            stated.extend(_triples(frame))
            if any(clause.obsolete for clause in _clauses(frame, "is_obsolete")):
                obsolete.add(key)
    report_left_out(path, len(obsolete), len(names), "terms are obsolete")
    triples = [
        (head, relation_names.get(relation) or spaced(relation), tail)
        for head, relation, tail in stated
        if head not in obsolete and tail not in obsolete
    ]
    current = {key: found for key, found in names.items() if found and key not in obsolete}
    return Facts(triples, current, "the OBO terms' is_a and relationship clauses")


def _frames(path: Path) -> Iterator[Any]:
    import fastobo

    try:
        yield from fastobo.iter(io.BytesIO(f"{read_text(path)}\n".encode()), threads=1)
    except SyntaxError as error:
        raise error_at(path, error.lineno or 0, f"this is not valid OBO 1.4 ({error.msg})") from error


def _clauses(frame: Any, tag: str) -> list[Any]:
    return [clause for clause in frame if clause.raw_tag() == tag]


def _names(frame: Any) -> list[str]:
    """A broad, narrow or related synonym names something else, so only the exact ones count."""
    synonyms = (clause.synonym for clause in _clauses(frame, "synonym"))
    found = [clause.name for clause in _clauses(frame, "name")] + [s.desc for s in synonyms if s.scope == "EXACT"]
    return list(filter(None, map(tidy, found)))


def _triples(frame: Any) -> Iterator[Triple]:
    for clause in _clauses(frame, "is_a"):
        yield str(frame.id), "is_a", str(clause.term)
    for clause in _clauses(frame, "relationship"):
        yield str(frame.id), str(clause.typedef), str(clause.term)
