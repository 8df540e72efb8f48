"""ConceptNet's assertions: an edge's URI, its relation, start and end, and JSON that is not needed here."""

import csv
import functools
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..files import check_size, error_at, first_bytes, open_bytes
from ..tables import Row, Table, tidy
from .facts import Facts, report_left_out, spaced

MAX_DUMP_BYTES = 16 << 30
"""The published dump is about ten times the limit for other files. It is streamed, and most of it is not kept."""

_ENGLISH = "/c/en/"
_EDGE = "/a/["


def is_dump(path: Path) -> bool:
    return re.match(rb"/a/\[\S+\t/r/", first_bytes(path)) is not None


def is_table(table: Table) -> bool:
    """Whether a table holds assertions, as one does that a spreadsheet has saved again."""
    return bool(table.rows) and table.rows[0].cell(0).startswith(_EDGE)


def dump_rows(path: Path) -> Iterator[Row]:
    with io.TextIOWrapper(open_bytes(path, MAX_DUMP_BYTES), "utf-8", newline="") as lines:
        bounded_lines = iter(lambda: lines.readline(1 << 20), "")
        reader = csv.reader(bounded_lines, delimiter="\t", quoting=csv.QUOTE_NONE)
        try:
            yield from (Row(reader.line_num, tuple(cells[:4])) for cells in reader if any(map(str.strip, cells)))
        except (UnicodeDecodeError, csv.Error) as error:
            raise error_at(path, 0, f"this is not ConceptNet's UTF-8 text ({error})") from error


def read_facts(path: Path, rows: Iterable[Row]) -> Facts:
    """The senses of a word are one entity, because a text does not say which of them it means."""
    term = functools.cache(lambda uri: tidy(uri.split("/")[3].replace("_", " ")))
    relation_name = functools.cache(lambda uri: spaced(uri.rpartition("/")[2]))
    triples, total = [], 0
    for row in rows:
        total += 1
        if len(row.cells) < 4 or not row.cells[0].startswith(_EDGE) or not row.cells[1].startswith("/r/"):
            raise error_at(path, row.line, "expected a ConceptNet assertion: its URI, relation, start and end")
        _, relation, start, end = row.cells[:4]
        if not start.startswith(_ENGLISH) or not end.startswith(_ENGLISH):
            continue
        head, tail = term(start), term(end)
        if head and tail and head != tail:
            triples.append((head, relation_name(relation), tail))
            check_size(path, rows=len(triples))
    report_left_out(path, total - len(triples), total, "assertions do not join two different English terms")
    return Facts(triples, {}, "ConceptNet's columns 3, 2, 4 (start, relation, end)")
