"""What the headings of a graph's tables are usually called."""

import re
from collections.abc import Collection, Sequence

from ..tables import Row, Table

Role = tuple[frozenset[str], ...]
"""The headings of one kind of column, the surest first."""


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


RELATION_WORDS = word_set("relation relationship rel predicate interaction association action effect edge link label")
REMARK_WORDS = word_set(
    "weight score confidence probability count evidence provenance reference references pmid pmids publications "
    "database db url date year note notes comment comments description source target type kind category qualifier"
)
_HEADING_WORDS = (
    RELATION_WORDS
    | REMARK_WORDS
    | word_set("id ids index key code cui name names title term synonyms alias flag value class group column col")
    | word_set("head tail subject object node entity concept start end from to src dst")
    | word_set("drug compound chemical disease gene protein symptom phenotype indication")
)


def words_of(cell: str) -> set[str]:
    """The words of `DrugName` or `drug_name`, in lower case."""
    return {word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", cell)}


def reads_like_a_header(row: Row) -> bool:
    words = ({word for word in words_of(cell) if len(word) > 1} for cell in row.cells)
    return sum(bool(found) and found <= _HEADING_WORDS for found in words) > 1


def names_two_roles(roles: Sequence[Role], headings: Collection[str]) -> bool:
    """Whether a row with these cells is certainly a header."""
    return sum(any(not names.isdisjoint(headings) for names in role) for role in roles) > 1


def find_role(table: Table, role: Role) -> int | None:
    return next((column for column in map(table.find_column, role) if column is not None), None)
