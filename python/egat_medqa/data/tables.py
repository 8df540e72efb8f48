"""Text files and spreadsheets' tables, as people save them."""

import csv
import io
import logging
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import chardet

from ..errors import InputError

MAX_FILE_BYTES = 1 << 30
MIN_CONFIDENCE = 0.2
"""A few bytes fit many code pages. With less confidence than this, only the commonest, Windows-1252, is believed."""
TABLE_SUFFIXES = (".csv", ".tsv")

log = logging.getLogger(__name__)


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def tidy(text: str) -> str:
    """One spelling for text that looks the same: composed accents, single spaces, no empty lines."""
    lines = (" ".join(line.split()) for line in unicodedata.normalize("NFC", text).splitlines())
    return "\n".join(filter(None, lines))


def heading(text: str) -> str:
    """A column's or field's name without its case, spaces and punctuation."""
    return "".join(filter(str.isalnum, text.casefold()))


def read_text(path: Path) -> str:
    """The file's text, with every line ending as a line feed."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    data = path.read_bytes()
    guess = chardet.detect(data, max_bytes=len(data) + 1, prefer_superset=True)
    if (encoding := guess["encoding"]) is None:
        raise InputError(f"{path} is not a text file; save it as UTF-8 text")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError.at(path, line, f"this is not valid {encoding}; save the file as UTF-8") from error
    if guess["confidence"] < MIN_CONFIDENCE and text != data.decode("cp1252", "replace"):
        raise InputError(f"{path} is not UTF-8, and its encoding cannot be told for certain; save it as UTF-8")
    text = io.StringIO(text, newline=None).read()
    if (position := text.find("\0")) >= 0:
        raise InputError.at(path, text.count("\n", 0, position) + 1, "a NUL character; save the file as plain text")
    return text


def read_rows(path: Path) -> Iterator[Row]:
    """The table's rows that hold anything, each with the line on which it starts and no empty cells at its end."""
    text = read_text(path)
    head = "".join(text[:20_000].splitlines(keepends=True)[:50])
    import clevercsv  # slow to import, and seldom needed

    dialect = clevercsv.Detector().detect(head, delimiters=list(",;\t|"))
    delimiter = dialect.delimiter if dialect and dialect.delimiter else ","
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for raw in reader:
            cells = [tidy(cell) for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError.at(path, line, f"broken quoting or an overlong cell ({error})") from error


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> tuple[Row | None, list[Row]]:
    """Split a table into its header, if it has one, and the rows below. Titles above them are reported and skipped."""
    rows = list(read_rows(path))
    start = next((i for i, row in enumerate(rows[:20]) if is_header([heading(cell) for cell in row.cells])), None)
    header = None if start is None else rows[start]
    if start is None:
        start = next((i for i, row in enumerate(rows) if len(row.cells) > 1), 0)
    for title in rows[:start]:
        if header and sum(map(bool, title.cells)) >= max(len(header.cells), 3):
            raise InputError.at(path, title.line, f"this row stands above the header on line {header.line}")
        log.warning("%s, line %d: skipped as a title", path, title.line)
    body = rows[start + (header is not None) :]
    for row in body:
        if header and len(row.cells) > len(header.cells):
            cause = f"{len(row.cells)} cells under {len(header.cells)} headings; quote cells that hold the separator"
            raise InputError.at(path, row.line, cause)
        if header and row.cells == header.cells:
            raise InputError.at(path, row.line, "the header is repeated here")
    return header, body


def find_column(path: Path, header: Row, names: frozenset[str]) -> int | None:
    """The one column whose heading is among `names`."""
    found = [i for i, cell in enumerate(header.cells) if heading(cell) in names]
    if len(found) > 1:
        first, second = (header.cells[i] for i in found[:2])
        raise InputError.at(path, header.line, f"the columns {first!r} and {second!r} mean the same; keep one")
    return found[0] if found else None


def find_one_file(folder: Path, matches: Callable[[Path], bool], what: str) -> Path | None:
    found = sorted(file for file in folder.iterdir() if not file.name.startswith((".", "~")) and matches(file))
    if len(found) > 1:
        raise InputError(f"{folder} holds more than one {what} ({', '.join(file.name for file in found)}); keep one")
    return found[0] if found else None
