"""Writes to a run's folder, so that neither a finished run nor anyone else's file is lost.

A run that overwrites another trains in a hidden folder inside it. When it is finished, one rename marks it so, and its
files then move up. Whoever next takes the lock completes a move that was cut short.
"""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock
import numpy as np

from ..data.question_files import json_lines
from ..errors import InputError
from ..features.pipeline import Pipeline
from ..questions import Question
from ..run_record import ASSETS, CHECKPOINT, GRAPH, LINKER, LOGS, METRICS, PREDICTIONS, RECORD, WEIGHTS, read_record
from ..storage import PARTIAL, atomic, remove

LOCK = ".lock"
_REPLACEMENT = ".replacement"
_FINISHED_REPLACEMENT = ".replacement-finished"

_MODEL_FILES = (
    r"(generation_|tokenizer_)?config\.json|model(-\d+-of-\d+)?\.safetensors(\.index\.json)?|vocab\.(txt|json)"
    r"|(tokenizer|special_tokens_map|added_tokens)\.json|merges\.txt|chat_template\.jinja"
    r"|(tokenizer|spiece|spm|sentencepiece\.bpe)\.model"
)
_OUTPUTS = (METRICS, CHECKPOINT, *map(PREDICTIONS.format, ("dev", "test")))
_OWN_FILES = {
    ".": "|".join(map(re.escape, _OUTPUTS)),
    LOGS: r"events\.out\.tfevents\..*",
    ASSETS: r"(graph|linker)\.json|(entities|relations)\.npy|(dev|test)\.jsonl",
    f"{ASSETS}/encoder": _MODEL_FILES,
    f"{ASSETS}/scorer": _MODEL_FILES,
}
"""What a run writes in each folder, besides its record and weights. Nothing else is ever deleted."""


def check_free(out: Path, *, resume: bool, overwrite: bool) -> None:
    """Refuse a folder that holds other files, or a run that was not to be resumed or overwritten."""
    if (out / RECORD).exists():
        try:
            read_record(out)
        except InputError as error:
            raise InputError(f"{out} holds no run that can be resumed or overwritten: {error}") from error
        if not (resume or overwrite):
            raise InputError(f"{out} already holds a run; pass --resume, --overwrite or another --out")
    elif out.exists() and {file.name for file in out.iterdir()} - {LOCK, RECORD + PARTIAL}:
        raise InputError(f"{out} is not empty and holds no run; choose another --out")


def to_resume(out: Path, *, overwrite: bool) -> Path | None:
    """The folder with the record of the run that `--resume` goes on with, if there is one."""
    if (out / _FINISHED_REPLACEMENT / RECORD).exists():
        return out / _FINISHED_REPLACEMENT
    if (out / _REPLACEMENT / RECORD).exists():
        if not overwrite:
            raise InputError(
                f"{out} holds a run and an unfinished one that was to overwrite it; go on with the new one by "
                f"--resume --overwrite, or delete {out / _REPLACEMENT} to keep the old one"
            )
        return out / _REPLACEMENT
    if overwrite:
        raise InputError(f"--resume excludes --overwrite, since no unfinished run is to overwrite {out}")
    return out if (out / RECORD).exists() else None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another process is writing to {folder}") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def writing(out: Path, *, resume: bool, overwrite: bool) -> Iterator[Path]:
    """Lock `out`, and yield the folder to train in. What it holds is in `out` once the block ends well."""
    with locked(out):
        check_free(out, resume=resume, overwrite=overwrite)
        _move_up(out)
        folder = out / _REPLACEMENT
        if resume:
            folder = folder if overwrite and (folder / RECORD).exists() else out
        elif (out / RECORD).exists():
            remove(folder)
            folder.mkdir()
        else:
            folder = out
        try:
            yield folder
        except InputError:
            # A run that was stopped can go on, and one that was refused or diverged cannot.
            if folder != out and not resume:
                remove(folder)
            raise
        if folder != out:
            folder.replace(out / _FINISHED_REPLACEMENT)
            _move_up(out)


def _move_up(out: Path) -> None:
    """Put a finished replacement in the old run's place. The weights go first and come last, so no mixture opens."""
    new = out / _FINISHED_REPLACEMENT
    if not new.exists():
        return
    if (new / RECORD).exists():
        (out / WEIGHTS).unlink(missing_ok=True)
        _delete_own_files(out)
        (new / RECORD).replace(out / RECORD)
    for file in sorted(filter(Path.is_file, new.rglob("*")), key=lambda file: file == new / WEIGHTS):
        target = out / file.relative_to(new)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)
    shutil.rmtree(new)


def _delete_own_files(out: Path) -> None:
    for name, pattern in _OWN_FILES.items():
        folder = out / name
        if folder != out and folder.is_symlink():
            folder.unlink()  # what it points to may serve other runs
        for file in list(folder.glob("*")):
            if re.fullmatch(pattern, file.name):
                file.unlink()
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()


def save_assets(folder: Path, pipeline: Pipeline, questions: Mapping[str, Sequence[Question]]) -> None:
    if (folder / ASSETS).exists():
        return
    with atomic(folder / ASSETS) as assets:
        assets.mkdir()
        pipeline.graph.save(assets / Path(GRAPH).name)
        pipeline.linker.save(assets / Path(LINKER).name)
        np.save(assets / "entities.npy", pipeline.entity_vectors)
        np.save(assets / "relations.npy", pipeline.relation_vectors)
        pipeline.encoder.save(assets / "encoder")
        if pipeline.scorer:
            pipeline.scorer.save(assets / "scorer")
        for split in ("dev", "test"):
            (assets / f"{split}.jsonl").write_text(json_lines(question.to_json() for question in questions[split]))
