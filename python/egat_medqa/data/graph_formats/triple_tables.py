"""Tables with one fact in each row, such as Hetionet's and KGX's edges."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from ...kg.graph import Names, Triple
from ..tables import Table
from .facts import LOOKS_LIKE_AN_ID, Facts, report_left_out
from .headings import word_set
from .triple_columns import NEGATION_HEADINGS, find_columns

_VERDICT_HEADINGS = word_set("label truth true istrue positive ispositive valid holds")
_TRUE, _FALSE = word_set("true t yes y 1 1.0"), word_set("false f no n 0 0.0 -1")


def read_facts(table: Table, names: Names, chosen: Sequence[str], relation: str | None) -> Facts:
    """`chosen` names the columns, if the user does. `relation` stands for a column that the table lacks."""
    columns = find_columns(table, chosen, names, fixed_relation=relation is not None)
    table = _without_denials(table, columns)
    cells, titles = [table.column(column) for column in columns], [table.title(column) for column in columns]
    if relation is not None:
        cells.insert(1, [relation] * len(table.rows))
        titles.insert(1, f"(always {relation!r})")
    heads, relations, tails = cells
    unnamed = set(filter(LOOKS_LIKE_AN_ID.fullmatch, {*heads, *tails} - names.keys())) if names else set()
    triples = []
    for row, triple in zip(table.rows, zip(heads, relations, tails, strict=True), strict=True):
        if "" in triple:
            if not chosen:
                raise table.error("a triple needs a head, a relation and a tail; --kg-columns skips such rows", row)
        elif unnamed and (lacking := unnamed.intersection(triple[::2])):
            raise table.error(f"the name table lacks the id {min(lacking)!r}", row)
        else:
            triples.append(triple)
    report_left_out(table.path, len(heads) - len(triples), len(heads), "rows have an empty cell in --kg-columns")
    return Facts(_in_one_spelling(triples, names), names, f"the columns {', '.join(titles)}")


def _without_denials(table: Table, columns: list[int]) -> Table:
    """The rows that state a fact, without those that deny one."""
    denied = set()
    for column, name in enumerate(table.headings):
        if column in columns or name not in {*NEGATION_HEADINGS, *_VERDICT_HEADINGS, "qualifier", "qualifiers"}:
            continue
        cells = table.column(column)
        values = {cell: cell.casefold() for cell in dict.fromkeys(cells) if cell}
        if name in _VERDICT_HEADINGS:
            if {*values.values()} <= _TRUE | _FALSE and _FALSE & {*values.values()}:
                cause = f"the column {table.title(column)!r} may mark false triples"
                raise table.error(cause + "; remove those rows, or the column")
            continue
        if name in NEGATION_HEADINGS:
            denials = {cell for cell, value in values.items() if value in _TRUE | {"not", "negated"}}
            if unclear := [cell for cell, value in values.items() if cell not in denials and value not in _FALSE]:
                cause = f"{table.title(column)!r} must be true or false, not {unclear[0]!r}"
                raise table.error(cause, table.rows[cells.index(unclear[0])])
        else:
            denials = {cell for cell, value in values.items() if "not" in value.replace("\n", "|").split("|")}
        denied |= {i for i, cell in enumerate(cells) if cell in denials}
    report_left_out(table.path, len(denied), len(table.rows), "rows are negated")
    return table._replace(rows=[row for i, row in enumerate(table.rows) if i not in denied]) if denied else table


def _in_one_spelling(triples: list[Triple], names: Names) -> list[Triple]:
    """Cells that differ only in case, width or a final full stop take the name table's spelling, or the commonest."""
    counts = Counter(chain.from_iterable(triples))
    first: dict[str, str] = {}
    spelling = {}
    for cell in [*names, *sorted(counts.keys() - names, key=lambda cell: (-counts[cell], cell.isupper(), cell))]:
        usual = first.setdefault(unicodedata.normalize("NFKC", cell).casefold().removesuffix("."), cell)
        spelling[cell] = cell if cell in names else usual
    if all(cell == usual for cell, usual in spelling.items()):
        return triples
    return [(spelling[head], spelling[relation], spelling[tail]) for head, relation, tail in triples]
