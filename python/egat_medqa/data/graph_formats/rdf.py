"""RDF as N-Triples. An IRI is only a name here, and is never fetched."""

import functools
import operator
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from ...kg.graph import Names, Triple
from ..files import error_at, read_text
from ..tables import heading, tidy
from .facts import LOOKS_LIKE_AN_ID, Facts, report_left_out, spaced

_NAME_RANKS = {"preflabel": 0, "label": 1, "name": 1}
_NAME_RANKS |= dict.fromkeys(["altlabel", "alternatename", "synonym", "exactsynonym", "hasexactsynonym"], 2)
"""The predicates that name their subject, by their last part. The lowest rank gives the preferred name."""

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_REIFIED_PARTS = tuple(_RDF + part for part in ("subject", "predicate", "object"))


class _Label(NamedTuple):
    """Labels sort from the most to the least preferred."""

    is_foreign: bool
    rank: int
    text: str


def read_facts(path: Path) -> Facts:
    import pyoxigraph

    links: list[Triple] = []
    labels: dict[str, list[_Label]] = {}
    negated: set[str] = set()
    literals = total = 0
    # Each key is kept once, however many statements use it.
    key = functools.cache(lambda node: node.value if isinstance(node, pyoxigraph.NamedNode) else f"_:{node}")
    meaning = functools.cache(lambda predicate: heading(_last_part(predicate.value)))
    for subject, predicate, value, _ in _statements(path):
        total += 1
        if not isinstance(value, pyoxigraph.Literal):
            links.append((key(subject), key(predicate), key(value)))
        elif meaning(predicate) in _NAME_RANKS and (text := tidy(value.value)):
            is_foreign = (value.language or "en").lower().partition("-")[0] != "en"
            labels.setdefault(key(subject), []).append(_Label(is_foreign, _NAME_RANKS[meaning(predicate)], text))
        elif meaning(predicate) == "negated" and value.value.lower() in ("true", "1"):
            negated.add(key(subject))
        else:
            literals += 1
    report_left_out(path, literals, total, "statements give a literal that is not a name")

    links = _without_reification(path, links, negated)
    nameless = {node for link in links for node in link[::2] if node.startswith("_:") and node not in labels}
    named = [link for link in links if nameless.isdisjoint(link)]
    report_left_out(path, len(links) - len(named), total, "statements are about a blank node with no name")

    names: Names = {node: _names(node, labels) for node in {node for link in named for node in link[::2]}}
    relations = {iri: _relation_name(iri, labels) for iri in {link[1] for link in named}}
    triples = [(head, relations[relation], tail) for head, relation, tail in named]
    return Facts(triples, names, "the RDF statements' subject, predicate and object")


def _statements(path: Path) -> Iterator[Any]:
    import pyoxigraph

    try:
        # Published dumps hold IRIs that break the standard, such as ones with spaces. They serve as keys all the same.
        yield from pyoxigraph.parse(read_text(path), pyoxigraph.RdfFormat.N_TRIPLES, lenient=True)
    except SyntaxError as error:
        raise error_at(path, error.lineno or 0, f"this is not valid N-Triples ({error.msg})") from error


def _without_reification(path: Path, links: list[Triple], negated: set[str]) -> list[Triple]:
    """KGX writes an edge as a node with an rdf:subject, predicate and object. That node is no entity."""
    parts: dict[str, dict[str, str]] = {}
    for node, predicate, value in links:
        if predicate in _REIFIED_PARTS:
            parts.setdefault(node, {})[predicate] = value
    as_triple = operator.itemgetter(*_REIFIED_PARTS)
    edges = {node: as_triple(own) for node, own in parts.items() if len(own) == 3}
    report_left_out(path, len(negated & edges.keys()), len(edges), "reified edges are negated")
    plain = [link for link in links if link[0] not in edges]
    return plain + [edge for node, edge in edges.items() if node not in negated]


def _last_part(iri: str) -> str:
    return tidy(unquote(re.split("[/#]", iri.rstrip("/#"))[-1])) or iri


def _names(iri: str, labels: dict[str, list[_Label]]) -> list[str]:
    """The English and untagged labels; failing those, the others; failing those, the IRI's last part."""
    if found := sorted(labels.get(iri, ())):
        return [label.text for label in found if label.is_foreign == found[0].is_foreign]
    name = _last_part(iri)
    return [name if LOOKS_LIKE_AN_ID.fullmatch(name) else name.replace("_", " ")]


def _relation_name(iri: str, labels: dict[str, list[_Label]]) -> str:
    if iri == _RDF + "type":
        return "is a"
    name = _names(iri, labels)[0]
    return name if iri in labels else spaced(name)
