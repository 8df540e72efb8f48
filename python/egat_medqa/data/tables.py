"""Tables as people save them: delimited text, sheets and Parquet."""

import csv
import functools
import io
import logging
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from .binary_tables import NumberedCells, parquet_rows, sheet_rows
from .files import check_size, error_at, read_text, suffix

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
MAX_TITLE_ROWS = 50

_OPENS_NO_QUOTED_CELL = re.compile(rb'(?:^|\t)"(?!(?:[^"\t\n]|"")*+"(?:\t|$))', re.MULTILINE)

log = logging.getLogger(__name__)


class Row(NamedTuple):
    line: int
    cells: tuple[str, ...]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Table(NamedTuple):
    path: Path
    header: Row | None
    rows: list[Row]

    @property
    def headings(self) -> list[str]:
        return list(map(heading, self.header.cells)) if self.header else []

    def column(self, index: int) -> list[str]:
        return [cells[index] if index < len(cells) else "" for _, cells in self.rows]

    def find_column(self, headings: frozenset[str]) -> int | None:
        """The one column that has any of these `headings`."""
        found = [i for i, name in enumerate(self.headings) if name in headings]
        if len(found) > 1:
            raise self.error(
                f"the columns {self.title(found[0])!r} and {self.title(found[1])!r} mean the same; keep one"
            )
        return found[0] if found else None

    def title(self, column: int) -> str:
        """The column's heading as it is written, or its number."""
        return (self.header and self.header.cell(column)) or str(column + 1)

    def error(self, cause: str, row: Row | None = None) -> InputError:
        """An error in `row`, or else in the table's first row."""
        row = row or self.header or next(iter(self.rows), None)
        return error_at(self.path, row.line if row else 0, cause)


def tidy(text: str) -> str:
    """One spelling for text that looks the same: composed accents, single spaces, no empty lines."""
    lines = (" ".join(line.split()) for line in unicodedata.normalize("NFC", text).splitlines())
    return "\n".join(filter(None, lines))


def heading(text: str) -> str:
    """A column's or field's name without its case, spaces and punctuation."""
    return "".join(filter(str.isalnum, text.casefold()))


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> Table:
    """Split a table into its header, if it has one, and the rows below. Titles above them are reported and skipped."""
    rows = _read_rows(path)
    top = enumerate(rows[: MAX_TITLE_ROWS + 1])
    start = next((i for i, row in top if row.line == 0 or is_header(list(map(heading, row.cells)))), None)
    header = None if start is None else rows[start]
    if start is None:
        start = next((i for i, row in enumerate(rows) if len(row.cells) > 1), 0)
    for title in rows[:start]:
        if header and sum(map(bool, title.cells)) >= max(len(header.cells), 3):
            raise error_at(path, title.line, f"this row stands above the header on line {header.line}")
        log.warning("%s, line %d: skipped as a title", path, title.line)
    body = rows[start + (header is not None) :]
    if header:
        for line, cells in body:
            if len(cells) > len(header.cells):
                cause = f"{len(cells)} cells under {len(header.cells)} headings; quote cells that hold the separator"
                raise error_at(path, line, cause)
            if cells == header.cells:
                raise error_at(path, line, "the header is repeated here")
    return Table(path, header, body)


def _read_rows(path: Path) -> list[Row]:
    """The rows that hold anything, each with the line on which it starts and no empty cells at its end."""
    readers: dict[str, Callable[[Path], Iterable[NumberedCells]]] = {".xlsx": sheet_rows, ".parquet": parquet_rows}
    read = readers.get(suffix(path), _delimited_rows)
    # A graph repeats its cells millions of times. The cache tidies each of them once, and keeps one copy.
    tidy_once = functools.cache(tidy)
    rows = []
    for line, raw in read(path):
        cells = list(map(tidy_once, raw))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(line, tuple(cells)))
    return rows


def _delimited_rows(path: Path) -> Iterator[NumberedCells]:
    data = read_text(path).encode()
    delimiter = _delimiter(data) or ("\t" if suffix(path) in (".tsv", ".sif") else ",")
    check_size(path, cells=data.count(delimiter.encode()))
    quote = None if delimiter == "\t" and _is_unquoted_tsv(data) else '"'
    # These lines come from bytes, because a StringIO would take four bytes for each character.
    lines = map(bytes.decode, io.BytesIO(data))
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise error_at(path, line, f"broken quoting or an overlong cell ({error})") from error


def _delimiter(data: bytes) -> str | None:
    import clevercsv  # It is slow to import, and seldom needed.

    top = "".join(data[:20_000].decode(errors="ignore").splitlines(keepends=True)[:50])
    # The detector would also try these characters as quotes and escapes, which they never are here.
    dialect = clevercsv.Detector().detect(re.sub(r"['~\\]", "x", top), delimiters=list(",;\t|"))
    return dialect.delimiter if dialect else None


def _is_unquoted_tsv(data: bytes) -> bool:
    """Published TSV files, such as KGX's, quote nothing. A cell may then begin with a quotation mark of its own."""
    if b'"' not in data or not _OPENS_NO_QUOTED_CELL.search(data):
        return False
    return len({line.count(b"\t") for line in io.BytesIO(data) if line.strip()}) == 1
