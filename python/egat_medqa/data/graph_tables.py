"""Tables of triples and of names: which column holds what. Where that is not certain, the table is refused."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import InputError
from ..kg.graph import Triple
from .tables import Row, find_column, heading, read_table

LOOKS_LIKE_AN_ID = re.compile(r"(?=\S*(?:\d{3}|:))\S+$|\d+")

log = logging.getLogger(__name__)

Role = tuple[frozenset[str], ...]
"""The headings of one kind of column, the surest first."""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_TRIPLE_ROLES: tuple[Role, ...] = (
    (_set("head subject source src from h entity1 headid subjectid sourceid"), _set("xname headname node1")),
    (_set("relation predicate relationship rel r relationtype edgetype metaedge type"), _set("displayrelation")),
    (_set("tail object target dst to t entity2 tailid objectid targetid"), _set("yname tailname node2")),
)
_NAME_ROLES: tuple[Role, ...] = (
    (_set("id entity entityid node nodeid identifier"),),
    (_set("name label preferredname"), _set("nodename entityname")),
    (_set("synonyms synonym aliases alias"),),
)
_NEGATION = _set("negated isnegated negation negative isnegative not")
_VERDICT = _set("label truth true istrue positive ispositive valid holds")

_RELATION_WORDS = _set("relation relationship rel predicate interaction association action effect edge link label")
_REMARK_WORDS = _set(
    "weight score confidence probability count evidence provenance reference references pmid pmids publications "
    "database db url date year note notes comment comments description source target type kind category qualifier"
)
_HEADING_WORDS = (
    _RELATION_WORDS
    | _REMARK_WORDS
    | _set("id ids index key code cui name names title term synonyms alias flag value class group column col")
    | _set("head tail subject object node entity concept start end from to src dst")
    | _set("drug compound chemical disease gene protein symptom phenotype indication")
)
_NEEDS_A_HEADER = "the first row must be a header that names head, relation and tail"
_TRUE, _FALSE = _set("true t yes y 1 1.0"), _set("false f no n 0 0.0 -1")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")

# A separator inside brackets or at the end of an HTML entity is part of the name, as in t(9;22) and &beta;-blocker.
_SYNONYM = re.compile(r"(?:\((?:[^()\n]|\([^()\n]*\))*\)|\[[^\[\]\n]*\]|&#?\w+;(?! )|[^|;\n])+")


def _words(cell: str) -> set[str]:
    return {word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", cell)}


def _reads_like_a_header(row: Row) -> bool:
    words = ({word for word in _words(cell) if len(word) > 1} for cell in row.cells)
    return sum(bool(found) and found <= _HEADING_WORDS for found in words) > 1


def _read(path: Path, roles: Sequence[Role]) -> tuple[Row | None, list[int | None], list[Row]]:
    """The header, each role's column in it, and the rows. A header has headings for two roles or more."""
    header, rows = read_table(
        path, lambda found: sum(any(not names.isdisjoint(found) for names in role) for role in roles) > 1
    )
    if header is None:
        return None, [0, 1, 2], rows
    found = ((find_column(path, header, names) for names in role) for role in roles)
    return header, [next((c for c in columns if c is not None), None) for columns in found], rows


def read_names(path: Path) -> dict[str, list[str]]:
    header, (key, name, synonyms), rows = _read(path, _NAME_ROLES)
    if header is None and rows:
        _check_headerless_names(path, rows)
    key = name if key is None else key
    name = key if name is None else name
    assert key is not None and name is not None  # a header has two of the three columns
    names: dict[str, list[str]] = {}
    for row in rows:
        if not row.cell(key) or not row.cell(name) or (header is None and len(row.cells) > 3):
            raise InputError.at(path, row.line, "expected an id, a name and, if there are any, synonyms")
        others = "" if synonyms is None else row.cell(synonyms)
        if others.startswith(("['", '["')):
            raise InputError.at(path, row.line, "the synonyms are a list in brackets; separate them by | instead")
        names.setdefault(row.cell(key), []).extend(
            filter(None, [row.cell(name), *map(str.strip, _SYNONYM.findall(others))])
        )
    return names


def _check_headerless_names(path: Path, rows: list[Row]) -> None:
    first, *numbered = (any(map(str.isdigit, row.cell(0))) for row in rows)
    if _reads_like_a_header(rows[0]) or (numbered and all(numbered) and not first):
        raise InputError.at(path, rows[0].line, "this looks like a header; name its columns id, name and synonyms")
    thirds = Counter(third for _, third in {(row.cell(0), row.cell(2)) for row in rows} if third)
    if 2 * sum(count for count in thirds.values() if count > 1) > thirds.total():
        cause = f"many entities share a third cell, such as {thirds.most_common(1)[0][0]!r}, so it may be no synonym"
        raise InputError.at(path, rows[0].line, cause + "; add a header that names id, name and any synonyms")


def read_triples(path: Path, names: dict[str, list[str]]) -> Iterator[Triple]:
    header, found, rows = _read(path, _TRIPLE_ROLES)
    columns = [column for column in found if column is not None]
    if header is None:
        columns = _headerless_columns(path, rows, names)
    elif len(columns) < 3:
        raise InputError.at(path, header.line, "the header must name the columns head, relation and tail")
    else:
        _check_vague_headings(path, header, columns, rows, names)
        rows = _affirmed(path, header, rows)
    for row in rows:
        head, relation, tail = map(row.cell, columns)
        if not (head and relation and tail):
            raise InputError.at(path, row.line, "a triple needs a head, a relation and a tail")
        for entity in (head, tail):
            if names and entity not in names and LOOKS_LIKE_AN_ID.fullmatch(entity):
                raise InputError.at(path, row.line, f"the name table lacks the id {entity!r}")
        yield head, relation, tail


def _check_vague_headings(
    path: Path, header: Row, columns: list[int], rows: list[Row], names: dict[str, list[str]]
) -> None:
    """`source` may be where a fact comes from, and `type` an entity's type, if another column can take their place."""
    head, relation, tail = columns
    spare = [cell for i, cell in enumerate(header.cells) if i not in columns and heading(cell) not in _NEGATION]
    rivals = {}
    if heading(header.cells[head]) in ("source", "sourceid", "src"):
        sources = {row.cell(head) for row in rows}
        are_entities = not sources.isdisjoint({*names, *(row.cell(tail) for row in rows)})
        remarks = _REMARK_WORDS | _RELATION_WORDS | ({"id", "key", "index"} if head < tail else set())
        rivals[head] = [] if are_entities else [cell for cell in spare if not _words(cell) <= remarks and cell]
    if heading(header.cells[relation]) == "type":
        rivals[relation] = [cell for cell in spare if _words(cell) and _words(cell) <= _RELATION_WORDS | {"type"}]
    for column, others in rivals.items():
        if others:
            role = "head" if column == head else "relation"
            cause = f"either {header.cells[column]!r} or {others[0]!r} may be the {role}"
            raise InputError.at(path, header.line, cause + f"; call the right one {role}, and remove the other")


def _affirmed(path: Path, header: Row, rows: list[Row]) -> list[Row]:
    """The rows that state a fact, without those that deny one."""
    denied = set()
    for column, name in enumerate(map(heading, header.cells)):
        values = {row.line: row.cell(column).casefold() for row in rows if row.cell(column)}
        if name in _NEGATION:
            for line, value in values.items():
                if value in _TRUE | {"not", "negated"}:
                    denied.add(line)
                elif value not in _FALSE:
                    raise InputError.at(path, line, f"{header.cells[column]!r} must be true or false, not {value!r}")
        elif name in ("qualifier", "qualifiers"):
            denied |= {line for line, value in values.items() if "not" in value.split("|")}
        elif name in _VERDICT and {*values.values()} <= _TRUE | _FALSE and _FALSE & {*values.values()}:
            cause = f"the column {header.cells[column]!r} may mark false triples; remove those rows, or the column"
            raise InputError.at(path, header.line, cause)
    if denied:
        log.warning(f"{path}: {len(denied):,} of {len(rows):,} rows are negated, and are left out.")
    return [row for row in rows if row.line not in denied]


def _headerless_columns(path: Path, rows: list[Row], names: dict[str, list[str]]) -> list[int]:
    """Head, relation and tail columns. The relation is the one without named entities, or with few distinct values."""
    if not rows:
        return [0, 1, 2]
    for row in rows:
        if len(row.cells) != 3:
            cause = f"a triple has 3 cells, and this row has {len(row.cells)}"
            raise InputError.at(path, row.line, cause + "; more need a header that names head, relation and tail")
    values = [Counter(row.cells[column] for row in rows) for column in range(3)]
    likely = [column for column in range(3) if values[column].keys().isdisjoint(names)]
    if len(likely) != 1:
        sizes = [len(found) for found in values]
        # The middle is the custom, so another column has to stand out.
        likely = [1] if sizes[1] == min(sizes) else [c for c in (0, 2) if 4 * sizes[c] <= sorted(sizes)[1]]
    relation = likely[0] if likely else 1
    relations, first = values[relation], rows[0]
    # A header's cells occur nowhere else. That says little where no relation repeats and no name table is given.
    alone = all(sum(found[cell] for found in values) == 1 and cell not in names for cell in first.cells)
    if len(rows) > 1 and alone and (names or len(relations) < len(rows)):
        raise InputError.at(path, first.line, "this may be a header or a fact; " + _NEEDS_A_HEADER)
    if relations[first.cells[relation]] == 1 and _reads_like_a_header(first):
        raise InputError.at(path, first.line, "this looks like a header; " + _NEEDS_A_HEADER)
    flags = any({cell.casefold() for cell in found} <= {"true", "false", "yes", "no"} for found in values)
    if not likely or flags or (relation != 1 and not names and all(map(_NUMBER.fullmatch, relations))):
        cause = f"cannot tell which column holds the relation; {_NEEDS_A_HEADER}"
        raise InputError.at(path, first.line, cause + " (and for ids, give a name table with --kg-names)")
    head, tail = (column for column in range(3) if column != relation)
    return [head, relation, tail]
