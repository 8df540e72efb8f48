"""QA-GNN's medical graph: ddb_relas.json and ddb_names.json."""

import json
from pathlib import Path

from ...errors import InputError
from ...kg.graph import Names
from ..files import error_at, read_text
from .facts import Facts

_RELATIONS = {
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


def read_names(path: Path) -> Names:
    """An entry maps a name to its entity's id, and to "1" if it is the preferred name."""
    names: Names = {}
    for name, (entity, _) in sorted(_entries(path, 2).items(), key=lambda item: (item[1][1] != "1", item[0])):
        names.setdefault(entity, []).append(name)
    return names


def read_facts(path: Path, names: Names) -> Facts:
    triples = []
    for key, (head, tail, code) in _entries(path, 3).items():
        if code not in _RELATIONS:
            raise InputError(f"{path}, entry {key!r}: unknown relation code {code!r}")
        if unnamed := [entity for entity in (head, tail) if entity not in names]:
            raise InputError(f"{path}, entry {key!r}: the name table (--kg-names) lacks the id {unnamed[0]!r}")
        triples.append((head, _RELATIONS[code], tail))
    return Facts(triples, names, "QA-GNN's entries: head, tail and relation code")


def _entries(path: Path, width: int) -> dict[str, list[str]]:
    try:
        entries = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise error_at(path, error.lineno, f"not valid JSON ({error.msg} at column {error.colno})") from error
    except RecursionError:
        entries = None
    if not isinstance(entries, dict):
        raise error_at(path, 1, "expected one JSON object, as in QA-GNN's ddb files")
    for key, value in entries.items():
        if not isinstance(value, list) or len(value) != width or not all(isinstance(v, str | int) for v in value):
            raise InputError(f"{path}, entry {key!r}: expected a list of {width} ids or codes, as in QA-GNN's files")
    return {key: [str(item) for item in value] for key, value in entries.items()}
