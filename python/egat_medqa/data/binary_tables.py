"""The rows of xlsx and Parquet files. Their libraries are imported when needed, as they are slow to load."""

import datetime
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import InputError
from .files import check_size, open_bytes

NumberedCells = tuple[int, list[str]]


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    """Both libraries report a damaged file through whichever exception their parsers meet first."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{path} is damaged or not {kind} file ({error})") from error


def _as_text(value: Any) -> str:
    """A typed cell as it would stand in a CSV file. The items of a list take a line each."""
    if isinstance(value, str):
        return value
    if value is None or value != value:  # Only NaN differs from itself.
        return ""
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, list):
        return "\n".join(map(_as_text, value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def parquet_records(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet

    with open_bytes(path) as stream, _reading(path, "a Parquet"):
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(stream.read()))
        size = sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups))
        check_size(path, size, rows=file.metadata.num_rows, cells=file.metadata.num_rows * file.metadata.num_columns)
        columns = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        if len(set(columns)) < len(columns):
            raise InputError(f"{path}: two columns have the same name")
        # A repeated value is stored once, so only the decoded batches show the real size.
        size = 0
        for batch in file.iter_batches(1024, columns=columns):
            check_size(path, size := size + batch.nbytes)
        for batch in file.iter_batches(1024, columns=columns):
            yield from batch.to_pylist(maps_as_pydicts="strict")


def parquet_rows(path: Path) -> Iterator[NumberedCells]:
    """The names of the columns come first, as row 0."""
    with _reading(path, "a Parquet"):
        for number, record in enumerate(parquet_records(path), 1):
            if number == 1:
                yield 0, list(record)
            yield number, list(map(_as_text, record.values()))


def sheet_rows(path: Path) -> list[NumberedCells]:
    """The rows of the workbook's one visible sheet that holds a table. Sheets of notes are passed over."""
    import openpyxl

    # The library warns of every feature that it could not write back.
    with open_bytes(path) as stream, _reading(path, "an xlsx"), warnings.catch_warnings(action="ignore"):
        check_size(path, sum(member.file_size for member in zipfile.ZipFile(stream).infolist()))
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible" and _holds_a_table(sheet)]
        if len(sheets) > 1:
            titles = ", ".join(sheet.title for sheet in sheets)
            raise InputError(f"{path} has more than one sheet with a table ({titles}); hide all but one")
        # A repeated text is stored once, and an empty cell not at all, so both are counted as they are read.
        rows, size, cell_count = [], 0, 0
        for number, cells in enumerate(_cells_by_row(sheets[0]) if sheets else (), 1):
            size, cell_count = size + sum(map(len, cells)), cell_count + len(cells)
            check_size(path, size, rows=number, cells=cell_count)
            rows.append((number, cells))
    return rows


def _holds_a_table(sheet: Any) -> bool:
    return any(sum(map(bool, cells)) > 1 for cells in islice(_cells_by_row(sheet), 1000))


def _cells_by_row(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the table short.
    return ([_shown(cell) for cell in row] for row in sheet.iter_rows())


def _shown(cell: Any) -> str:
    """A sheet stores a typed 50% as 0.5. A formula's error, such as #N/A, is no value."""
    if cell.value is None or cell.data_type == "e":
        return ""
    if cell.data_type == "n" and cell.number_format.endswith("%") and not cell.number_format.endswith("\\%"):
        return _as_text(100.0 * cell.value) + "%"
    return _as_text(cell.value)
