"""Finds and reads the files that hold questions."""

import json
import logging
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..questions import Question
from .answers import with_answers
from .files import error_at, find_one_file, stem, suffix
from .question_records import read_records
from .tables import TABLE_SUFFIXES

SPLITS = ("train", "dev", "test")
_SUFFIXES = (".jsonl", ".json", *TABLE_SUFFIXES)
_SPLIT_OF_WORD = {"train": "train", "dev": "dev", "val": "dev", "valid": "dev", "validation": "dev", "test": "test"}

log = logging.getLogger(__name__)


def read_questions(path: Path, *, need_answers: bool = True, answer_base: int | None = None) -> list[Question]:
    """`answer_base` is the number of the first option, for a file whose answers are all numbers."""
    questions, lines = _read(path, answer_base)
    if need_answers:
        _check_answers(path, questions, lines)
    return questions


def read_split(path: Path, split: str, *, answer_base: int | None = None) -> list[Question]:
    """Every question needs its answer, unless this is a test split that has none at all."""
    questions, lines = _read(path, answer_base)
    if split != "test" or any(question.answer is not None for question in questions):
        _check_answers(path, questions, lines)
    else:
        log.warning(f"{path} has no answers, so its questions get predictions and no accuracy.")
    return questions


def _read(path: Path, answer_base: int | None) -> tuple[list[Question], list[int]]:
    if suffix(path) not in _SUFFIXES:
        raise InputError(f"{path}: questions must be in a {', '.join(_SUFFIXES[:-1])} or {_SUFFIXES[-1]} file")
    records, questions = list(read_records(path)), []
    if not records:
        raise InputError(f"{path} holds no questions")
    for record in records:
        try:
            questions.append(Question.of(record.text, record.options, id=record.id))
        except InputError as error:
            raise error_at(path, record.line, str(error)) from None
    return with_answers(path, questions, records, answer_base), [record.line for record in records]


def _check_answers(path: Path, questions: list[Question], lines: list[int]) -> None:
    for question, line in zip(questions, lines, strict=True):
        if question.answer is None:
            raise error_at(path, line, "the answer is missing")


def find_split(folder: Path, split: str) -> Path:
    """The split's file: `dev.csv`, `phrases_no_exclude_dev.jsonl` or `validation-00000-of-00001.parquet`, say."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; --data takes a folder that holds train, dev and test files")

    def rank(file: Path) -> int | None:
        """A name that ends in the split comes first. Then JSON and CSV come before copies in other formats."""
        splits = [_SPLIT_OF_WORD.get(word) for word in re.split(r"[-_. ]", stem(file))]
        if suffix(file) not in _SUFFIXES or (splits[-1] != split and set(splits) - {None} != {split}):
            return None
        return 3 * (splits[-1] != split) + {".jsonl": 0, ".json": 0, ".csv": 0, ".tsv": 1}.get(file.suffix.lower(), 2)

    if (file := find_one_file(folder, rank, f"{split} file")) is None:
        raise InputError(f"{folder} has no {split}.jsonl or {split}.csv")
    return file


def json_lines(records: Iterable[Mapping[str, Any]]) -> str:
    return "".join(json.dumps(record, allow_nan=False) + "\n" for record in records)
