"""Finds users' files and reads their bytes and text, compressed or not, within the limits."""

import gzip
import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, cast

import chardet

from ..errors import InputError

MAX_FILE_BYTES = 1 << 30
MAX_ROWS = 20_000_000
MAX_CELLS = 200_000_000
MIN_CONFIDENCE = 0.2
"""A few bytes fit many code pages. With less confidence than this, only the commonest, Windows-1252, is believed."""

log = logging.getLogger(__name__)


def _name(path: Path) -> Path:
    return Path(path.name.lower().removesuffix(".gz"))


def suffix(path: Path) -> str:
    """The suffix that tells the format: `.csv` for `Facts.CSV.gz`."""
    return _name(path).suffix


def stem(path: Path) -> str:
    """The name without its suffixes for format and compression, in lower case."""
    return _name(path).stem


def error_at(path: Path, line: int, cause: str) -> InputError:
    """Sheets and Parquet files have rows in place of lines. Line 0 stands for the whole file."""
    unit = "row" if suffix(path) in (".xlsx", ".parquet") else "line"
    return InputError(f"{path}, {unit} {line}: {cause}" if line else f"{path}: {cause}")


def check_size(path: Path, size: int = 0, *, rows: int = 0, cells: int = 0, max_bytes: int | None = None) -> None:
    max_bytes = max_bytes or MAX_FILE_BYTES
    if size > max_bytes:
        raise InputError(f"{path} holds more than the limit of {max_bytes / 2**30:g} GiB, uncompressed")
    if rows > MAX_ROWS:
        raise InputError(f"{path} holds more than the limit of {MAX_ROWS:,} rows")
    if cells > MAX_CELLS:
        raise InputError(f"{path} holds more than the limit of {MAX_CELLS:,} cells")


def _open(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def _read(path: Path, stream: IO[bytes], size: int) -> bytes:
    try:
        return stream.read(size)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is cut short, damaged or not gzip ({error})") from error


def first_bytes(path: Path) -> bytes:
    with _open(path) as stream:
        return _read(path, stream, 4096)


def open_bytes(path: Path, max_bytes: int | None = None) -> IO[bytes]:
    """The file's content. A first pass, which keeps nothing, proves that it is whole and within the limit."""
    check_size(path, path.stat().st_size, max_bytes=max_bytes)
    with _open(path) as stream:
        while _read(path, stream, 1 << 20):
            check_size(path, stream.tell(), max_bytes=max_bytes)
    return _open(path)


def read_text(path: Path) -> str:
    """The file's text, with every line ending as a line feed."""
    with open_bytes(path) as stream:
        text = _decode(path, stream.read()).replace("\r\n", "\n").replace("\r", "\n")
    check_size(path, rows=text.count("\n"))
    if (position := text.find("\0")) >= 0:
        raise error_at(path, text.count("\n", 0, position) + 1, "a NUL character; save the file as plain text")
    return text


def _decode(path: Path, data: bytes) -> str:
    guess = chardet.detect(data, max_bytes=len(data) + 1, prefer_superset=True)
    if (encoding := guess["encoding"]) is None:
        raise InputError(f"{path} is not a text file; save it as UTF-8 text")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise error_at(path, line, f"this is not valid {encoding}; save the file as UTF-8") from error
    if guess["confidence"] < MIN_CONFIDENCE and text != data.decode("cp1252", "replace"):
        raise InputError(f"{path} is not UTF-8, and its encoding cannot be told for certain; save it as UTF-8")
    return text


def find_one_file(folder: Path, rank: Callable[[Path], int | None], what: str) -> Path | None:
    """The one file with the lowest `rank`, which is None for a file that does not fit."""
    visible = sorted(file for file in folder.iterdir() if not file.name.startswith((".", "~")) and file.is_file())
    ranks = {file: found for file in visible if (found := rank(file)) is not None}
    if not ranks:
        return None
    best = [file for file in ranks if ranks[file] == min(ranks.values())]
    if len(best) > 1:
        raise InputError(f"{folder} holds more than one {what} ({', '.join(file.name for file in best)}); keep one")
    if others := [file.name for file in ranks if file not in best]:
        log.warning(f"{folder}: {best[0].name} is the {what}, not {' or '.join(others)}.")
    return best[0]
