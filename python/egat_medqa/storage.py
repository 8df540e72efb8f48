"""Writes that are whole or absent, and the cache of prepared arrays that is built on them."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock

from .errors import InputError

PARTIAL = ".partial"


def cache_root() -> Path:
    return Path(os.environ.get("EGAT_CACHE") or platformdirs.user_cache_path("egat-medqa"))


def digest(value: Any) -> str:
    """SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a name to write a file or folder to; it becomes `path` only if the block ends well.

    The name is fixed, so that the next writer clears what a killed one left. Callers hold a lock.
    """
    partial = path.with_name(path.name + PARTIAL)
    remove(partial)
    try:
        # Some libraries write private files. An empty one shows the mode that the umask gives, without changing it.
        partial.touch()
        mode = partial.stat().st_mode
        partial.unlink()
        yield partial
        for file in filter(Path.is_file, [partial, *partial.rglob("*")]):
            if file.stat().st_mode != mode:
                file.chmod(mode)
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())
        partial.replace(path)
    finally:
        remove(partial)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def read_json(path: Path, newest_format: int) -> dict[str, Any]:
    """Read one of our own versioned JSON files."""
    try:
        value = json.loads(path.read_bytes())
        found = int(value["format"])
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or another program's: it has no format") from error
    check_format(path, found, newest_format)
    return value


def check_format(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise InputError(f"{path} has format {found}, and this release reads up to {newest}: upgrade egat-kernels")


def cache_entry(kind: str, key: Any) -> Path:
    """`kind` carries the format's version, and `key` everything that the content depends on."""
    return cache_root() / kind / digest(key)[:32]


def cached_folder(kind: str, key: Any, build: Callable[[Path], None], is_whole: Callable[[Path], bool]) -> Path:
    """Return the cache's folder for `key`, calling `build` on an empty folder if it is absent or not whole."""
    folder = cache_entry(kind, key)
    if not is_whole(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not is_whole(folder):
                with atomic(folder) as partial:
                    partial.mkdir()
                    build(partial)
                    remove(folder)
    return folder


def cached_arrays(
    kind: str, key: Any, names: Collection[str], compute: Callable[[], Mapping[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """Return the arrays of `compute()`, which have these `names`, memory-mapped from the cache."""

    def build(folder: Path) -> None:
        for name, array in compute().items():
            np.save(folder / f"{name}.npy", array, allow_pickle=False)

    def load(folder: Path) -> dict[str, np.ndarray]:
        return {name: load_array(folder / f"{name}.npy") for name in names}

    def is_whole(folder: Path) -> bool:
        try:
            load(folder)
        except (InputError, FileNotFoundError):
            return False
        return True

    return load(cached_folder(kind, key, build, is_whole))


def load_array(path: Path) -> np.ndarray:
    try:
        # The plain view keeps the mapping and sheds np.memmap's cost on every index.
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
