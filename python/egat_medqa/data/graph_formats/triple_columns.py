"""Which columns of a table hold head, relation and tail. Where that is not certain, the table is refused."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from ...kg.graph import Names
from ..tables import Table, heading
from .headings import (
    RELATION_WORDS,
    REMARK_WORDS,
    Role,
    find_role,
    names_two_roles,
    reads_like_a_header,
    word_set,
    words_of,
)

NEGATION_HEADINGS = word_set("negated isnegated negation negative isnegative not")

_ROLES: tuple[Role, ...] = (
    (word_set("head subject source src from h entity1 headid subjectid sourceid"), word_set("xname headname node1")),
    (
        word_set("relation predicate relationship rel r relationtype edgetype metaedge type"),
        word_set("displayrelation"),
    ),
    (word_set("tail object target dst to t entity2 tailid objectid targetid"), word_set("yname tailname node2")),
)
_KGX_ROLES: tuple[Role, ...] = ((word_set("subject"),), (word_set("predicate"),), (word_set("object"),))
_NAME_THE_COLUMNS = "name the columns with --kg-columns HEAD,RELATION,TAIL"
_NEEDS_A_HEADER = f"head the columns head, relation and tail, or {_NAME_THE_COLUMNS}"
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")


def is_header(chosen: Sequence[str], headings: Collection[str]) -> bool:
    """`chosen` holds the user's headings or numbers, if there are any."""
    wanted = {heading(name) for name in chosen if not _is_position(name)}
    return wanted <= set(headings) if wanted else names_two_roles(_ROLES, headings)


def find_columns(table: Table, chosen: Sequence[str], names: Names, *, fixed_relation: bool) -> list[int]:
    """The columns of head, relation and tail, or with a `fixed_relation`, of head and tail."""
    if chosen:
        return _chosen_columns(table, chosen, names)
    if table.header is None:
        return _headerless_columns(table, names, fixed_relation)
    # KGX tables may also have a `relation`, which holds the source's own code for the predicate.
    roles = _KGX_ROLES if {"subject", "predicate", "object"} <= set(table.headings) else _ROLES
    head, relation, tail = (find_role(table, role) for role in roles)
    if fixed_relation and relation is not None:
        raise table.error(f"--kg-relation would replace {table.title(relation)!r}; confirm with --kg-columns HEAD,TAIL")
    if head is None or tail is None or (relation is None and not fixed_relation):
        cause = f"the header must name the columns head, relation and tail; or {_NAME_THE_COLUMNS}"
        raise table.error(cause + ", or give one relation for all rows with --kg-relation")
    _check_vague_headings(table, head, relation, tail, names)
    return [column for column in (head, relation, tail) if column is not None]


def _is_position(name: str) -> bool:
    return re.fullmatch("[1-9][0-9]{0,5}", name) is not None


def _chosen_columns(table: Table, chosen: Sequence[str], names: Names) -> list[int]:
    first_row = table.header or table.rows[0]
    width = len(first_row.cells) if table.header else max(len(row.cells) for row in table.rows)
    columns = []
    for name in chosen:
        if _is_position(name):
            fits = [int(name) - 1] if int(name) <= width else []
        else:
            fits = [i for i, cell in enumerate(first_row.cells) if cell == name]
            fits = fits or [i for i, cell in enumerate(first_row.cells) if heading(cell) == heading(name)]
        if len(fits) != 1:
            cause = f"--kg-columns names {name!r}, and there is {'more than one' if fits else 'no'} such column"
            hint = (
                "; for one relation, give --kg-columns HEAD,TAIL --kg-relation NAME" if chosen[1:-1] == [name] else ""
            )
            raise table.error(f"{cause} among {', '.join(first_row.cells)[:300]}{hint}")
        columns += fits
    if len(set(columns)) < len(columns):
        raise table.error("--kg-columns names one column twice")
    if table.header is None:
        remedy = "if it is one, give --kg-columns its headings; if not, add a header"
        _check_first_row(table, columns, names, remedy)
    return columns


def _check_vague_headings(table: Table, head: int, relation: int | None, tail: int, names: Names) -> None:
    """`source` may be where a fact comes from, and `type` an entity's type, if another column can take their place."""
    spare = [
        table.title(i)
        for i, name in enumerate(table.headings)
        if name and i not in (head, relation, tail) and name not in NEGATION_HEADINGS
    ]

    def refuse(column: int, role: str, rivals: list[str]) -> None:
        if rivals:
            raise table.error(f"either {table.title(column)!r} or {rivals[0]!r} may be the {role}; {_NAME_THE_COLUMNS}")

    is_source = table.headings[head] in ("source", "sourceid", "src")
    if is_source and spare and set(table.column(head)).isdisjoint({*names, *table.column(tail)}):
        remarks = REMARK_WORDS | RELATION_WORDS | ({"id", "key", "index"} if head < tail else set())
        refuse(head, "head", [title for title in spare if not words_of(title) <= remarks])
    if relation is not None and table.headings[relation] == "type":
        refuse(relation, "relation", [title for title in spare if set() < words_of(title) <= RELATION_WORDS | {"type"}])


def _headerless_columns(table: Table, names: Names, fixed_relation: bool) -> list[int]:
    """The relation's column is the one without named entities, or with few distinct values."""
    width = 2 if fixed_relation else 3
    for row in table.rows:
        if len(row.cells) != width:
            cause = f"a {'pair' if fixed_relation else 'triple'} has {width} cells, and this row has {len(row.cells)}"
            raise table.error(f"{cause}; {_NEEDS_A_HEADER}", row)
    if fixed_relation:
        _check_first_row(table, [0, 1], names, "name the columns with --kg-columns HEAD,TAIL")
        return [0, 1]
    values = [set(table.column(column)) for column in range(3)]
    likely = [column for column in range(3) if values[column].isdisjoint(names)]
    if len(likely) != 1:
        sizes = list(map(len, values))
        # The middle is the custom, so another column has to stand out.
        likely = [1] if sizes[1] == min(sizes) else [c for c in (0, 2) if 4 * sizes[c] <= sorted(sizes)[1]]
    relation = likely[0] if likely else 1
    head, tail = (column for column in range(3) if column != relation)
    _check_first_row(table, [head, relation, tail], names, _NEEDS_A_HEADER)
    has_flags = any({cell.casefold() for cell in found} <= {"true", "false", "yes", "no"} for found in values)
    if not likely or has_flags or (relation != 1 and not names and all(map(_NUMBER.fullmatch, values[relation]))):
        cause = f"cannot tell which column holds the relation; {_NEEDS_A_HEADER}"
        raise table.error(cause + " (and for ids, give a name table with --kg-names)")
    return [head, relation, tail]


def _check_first_row(table: Table, columns: list[int], names: Names, remedy: str) -> None:
    """Refuse a first row that may be a header in words that are not known here."""
    first = [table.rows[0].cell(column) for column in columns]
    counts = [Counter(table.column(column)) for column in columns]
    relations = counts[1] if len(columns) == 3 else None
    # A header's cells occur nowhere else. That says little where no relation repeats and no name table is given.
    stands_alone = all(sum(found[cell] for found in counts) == 1 and cell not in names for cell in first)
    if len(table.rows) > 1 and stands_alone and (names or (relations and len(relations) < len(table.rows))):
        raise table.error(f"this may be a header or a fact; {remedy}")
    if (relations is None or relations[first[1]] == 1) and reads_like_a_header(table.rows[0]):
        raise table.error(f"this looks like a header; {remedy}")
