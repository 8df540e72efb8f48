"""Tables of entities' names and synonyms. Where a column's meaning is not certain, the table is refused."""

import re
from collections import Counter
from functools import partial
from pathlib import Path

from ...kg.graph import Names
from ..tables import Table, read_table
from .headings import Role, find_role, names_two_roles, reads_like_a_header, word_set

_ROLES: tuple[Role, ...] = (
    (word_set("id entity entityid node nodeid identifier"),),
    (word_set("name label preferredname"), word_set("nodename entityname")),
    (word_set("synonyms synonym aliases alias"),),
)

# A separator inside brackets or at the end of an HTML entity is part of the name, as in t(9;22) and &beta;-blocker.
_SYNONYM = re.compile(r"(?:\((?:[^()\n]|\([^()\n]*\))*\)|\[[^\[\]\n]*\]|&#?\w+;(?! )|[^|;\n])+")


def read_names(path: Path) -> Names:
    table = read_table(path, partial(names_two_roles, _ROLES))
    if {"nodeindex", "nodeid"} <= set(table.headings):
        cause = "either node_index or node_id may be the id; PrimeKG's nodes go with its edges.csv and no --kg-columns"
        raise table.error(cause + ", and in another table, remove one")
    key, name, synonyms = (find_role(table, role) for role in _ROLES) if table.header else (0, 1, 2)
    if table.header is None and table.rows:
        _check_headerless(table)
    key = name if key is None else key
    name = key if name is None else name
    if key is None or name is None:
        raise table.error("name the columns id, name and any synonyms")
    category = table.headings.index("category") if "category" in table.headings else None
    names: Names = {}
    for row in table.rows:
        # A KGX node needs an id and a category, but no name.
        preferred = row.cell(name) or (row.cell(key) if category is not None and row.cell(category) else "")
        if not row.cell(key) or not preferred or (table.header is None and len(row.cells) > 3):
            raise table.error("expected an id, a name and, if there are any, synonyms", row)
        others = "" if synonyms is None else row.cell(synonyms)
        if others.startswith(("['", '["')):
            raise table.error("the synonyms are a list in brackets; separate them by | instead", row)
        names.setdefault(row.cell(key), []).extend(filter(None, [preferred, *map(str.strip, _SYNONYM.findall(others))]))
    return names


def _check_headerless(table: Table) -> None:
    first_has_digits, *others_have_digits = (any(map(str.isdigit, key)) for key in table.column(0))
    if reads_like_a_header(table.rows[0]) or (others_have_digits and all(others_have_digits) and not first_has_digits):
        raise table.error("this looks like a header; name its columns id, name and synonyms")
    thirds = Counter(third for _, third in set(zip(table.column(0), table.column(2), strict=True)) if third)
    if 2 * sum(count for count in thirds.values() if count > 1) > thirds.total():
        cause = f"many entities share a third cell, such as {thirds.most_common(1)[0][0]!r}, so it may be no synonym"
        raise table.error(cause + "; add a header that names id, name and any synonyms")
