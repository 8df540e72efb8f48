"""Reads a file's answers. Numbers may count the options from 0 or from 1, which only the whole file can show."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..questions import Question
from .files import error_at
from .question_records import Record

NO_ANSWER = -1
"""What the Hugging Face hub puts in a test split whose answers are withheld."""

_SETTLE = "give --answer-base 0 if the first option is 0, or --answer-base 1"


class _Reading(NamedTuple):
    """The questions with their answers, up to the first one that does not fit."""

    questions: list[Question]
    error: InputError | None


def with_answers(
    path: Path, questions: Sequence[Question], records: Sequence[Record], base: int | None
) -> list[Question]:
    def read(base: int | None) -> _Reading:
        answered = []
        for question, record in zip(questions, records, strict=True):
            try:
                answered.append(_answered(question, record, base))
            except InputError as error:
                return _Reading(answered, error_at(path, record.line, str(error)))
        return _Reading(answered, None)

    given = [record for record in records if _written(record) not in (None, "")]
    if not given or any(_number(record) is None for record in given):
        readings = [read(None)]
    elif base is not None:
        readings = [read(base)]
    elif any(label.isdigit() for question in questions for label in question.labels):
        readings = [read(None)]
        if readings[0].error and any(_number(record) != NO_ANSWER for record in given):
            raise InputError(f"{readings[0].error}; if the answers count the options, {_SETTLE}")
        readings = [read(0)] if readings[0].error else readings
    else:
        readings = [read(None)]
        if readings[0].error or any(map(_is_number_among_texts, given)):
            readings += [read(0), read(1)]

    fitting = [reading.questions for reading in readings if reading.error is None]
    if not fitting:
        raise max(readings, key=lambda reading: len(reading.questions)).error  # type: ignore[misc]
    if any(other != fitting[0] for other in fitting):
        if readings[0].error is None:
            cause = f"the answers may be options' texts or their numbers; put texts in quotes, or {_SETTLE}"
        else:
            cause = f"the answers are numbers that may count from 0 or from 1; {_SETTLE}"
        raise error_at(path, given[0].line, cause)
    return fitting[0]


def _written(record: Record) -> object:
    return record.answer if record.answer_label in (None, "") else record.answer_label


def _number(record: Record) -> int | None:
    match = re.fullmatch(r"\s*(-?[0-9]{1,9})(\.0)?\s*", str(_written(record)))
    return int(match[1]) if match else None


def _is_number_among_texts(record: Record) -> bool:
    """In JSON and Parquet, the answer 2 among the options "1", "2" and "3" is not plainly the text "2"."""
    options = record.options.values() if isinstance(record.options, dict) else record.options
    return isinstance(_written(record), int | float) and all(isinstance(option, str) for option in options)


def _answered(question: Question, record: Record, base: int | None) -> Question:
    """With no `base`, a number is an option's label or text."""
    if base is None or (number := _number(record)) is None:
        return question.answered(record.answer, record.answer_label)
    if number == NO_ANSWER:
        return question
    if not base <= number < base + len(question.options):
        raise InputError(f"the answer {number} is none of the {len(question.options)} options, counted from {base}")
    other_field = None if record.answer_label in (None, "") else record.answer
    return question.answered(other_field, question.labels[number - base])
