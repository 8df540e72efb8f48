"""Words for relations that a file gives as codes. The model embeds these words, and writes questions with them."""

import logging
from collections.abc import Collection
from functools import partial
from pathlib import Path

from ...errors import InputError
from ..tables import read_table
from .facts import spaced
from .headings import Role, find_role, names_two_roles, word_set

log = logging.getLogger(__name__)

HETIONET_RELATIONS = {
    "AdG": "is a site of downregulation of",
    "AeG": "expresses",
    "AuG": "is a site of upregulation of",
    "CbG": "binds",
    "CcSE": "causes",
    "CdG": "downregulates",
    "CpD": "palliates",
    "CrC": "chemically resembles",
    "CtD": "treats",
    "CuG": "upregulates",
    "DaG": "is associated with",
    "DdG": "involves downregulation of",
    "DlA": "localizes to",
    "DpS": "presents with",
    "DrD": "resembles",
    "DuG": "involves upregulation of",
    "GcG": "covaries with",
    "GiG": "interacts with",
    "GpBP": "participates in the process",
    "GpCC": "participates in the cellular component",
    "GpMF": "participates in the function",
    "GpPW": "participates in the pathway",
    "Gr>G": "regulates",
    "PCiC": "includes",
}
"""Hetionet's metaedges. Several share a verb there, so the words here are varied to keep them apart."""

_ROLES: tuple[Role, ...] = (
    (word_set("code abbreviation id relationid relationcode"), word_set("relation predicate")),
    (word_set("name label relationname metaedge"),),
)


def name_relations(codes: Collection[str], path: Path | None) -> dict[str, str]:
    """A name for each code: the one in the user's table at `path`, else its publisher's, else the code itself."""
    is_hetionet = HETIONET_RELATIONS.keys() >= set(codes)
    names = {code: HETIONET_RELATIONS[code] if is_hetionet else _without_biolink(code) for code in codes}
    if path is None:
        return names
    given = _read_names(path)
    unnamed = sorted(code for code in codes if code not in given and names[code] not in given)
    if len(unnamed) == len(codes):
        raise InputError(f"{path} names none of the graph's relations, such as {unnamed[0]!r}")
    if unnamed:
        log.warning(f"{path} does not name {len(unnamed):,} of {len(codes):,} relations, such as {unnamed[0]!r}.")
    return {code: given.get(code) or given.get(name, name) for code, name in names.items()}


def _without_biolink(code: str) -> str:
    return spaced(code.removeprefix("biolink:")) if code.startswith("biolink:") else code


def _read_names(path: Path) -> dict[str, str]:
    table = read_table(path, partial(names_two_roles, _ROLES))
    code, name = (find_role(table, role) for role in _ROLES) if table.header else (0, 1)
    if code is None or name is None:
        raise table.error("name the columns code and name")
    names: dict[str, str] = {}
    for row in table.rows:
        if not row.cell(code) or not row.cell(name) or (table.header is None and len(row.cells) > 2):
            raise table.error("expected a code and a name; more columns need a header that names those two", row)
        if names.setdefault(row.cell(code), row.cell(name)) != row.cell(name):
            raise table.error(f"the code {row.cell(code)!r} already has another name", row)
    return names
