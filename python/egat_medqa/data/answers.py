"""Reads a file's answers. Numbers may count the options from 0 or from 1, which only the whole file can show."""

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
    """Each question with its record's answer. `base` is the first option's number, if the user has given it."""

    def read(base: int | None) -> _Reading:
        answered = []
        for question, record in zip(questions, records, strict=True):
            try:
                answered.append(_answered(question, record, base))
            except InputError as error:
                return _Reading(answered, error_at(path, record.line, str(error)))
        return _Reading(answered, None)

    given = [record for record in records if _written(record) not in (None, "")]
    numbers = [_number(_written(record)) for record in given]
    as_written = read(None)
    if None in numbers or not numbers:
        if as_written.error and 2 * numbers.count(None) < len(numbers):
            odd_one = given[numbers.index(None)]
            cause = f"most answers are numbers, but this one is {str(_written(odd_one))[:60]!r}"
            raise error_at(path, odd_one.line, cause)
        return _furthest([as_written])
    if base is not None:
        return _furthest([read(base)])

    # A file that numbers its options, or whose answers are mostly their texts, is counted only on request.
    has_own_numbers = any(label.isdigit() for question in questions for label in question.labels)
    if (has_own_numbers and set(numbers) != {NO_ANSWER}) or 2 * sum(map(_reads_as_an_option, given)) >= len(given):
        if as_written.error:
            raise InputError(f"{as_written.error}; if the answers count the options, {_SETTLE}")
        return as_written.questions

    readings = [as_written, read(0), read(1)]
    if len({tuple(reading.questions) for reading in readings if reading.error is None}) > 1:
        if as_written.error:
            cause = f"the answers are numbers that may count from 0 or from 1; {_SETTLE}"
        else:
            cause = f"the answers may be options' texts or their numbers; put texts in quotes, or {_SETTLE}"
        raise error_at(path, given[0].line, cause)
    return _furthest(readings)


def _furthest(readings: list[_Reading]) -> list[Question]:
    """The questions of the reading that fits. If none does, the one that fits for longest shows the faulty line."""
    best = max(readings, key=lambda reading: len(reading.questions))
    if best.error:
        raise best.error
    return best.questions


def _written(record: Record) -> object:
    """The field that decides the answer."""
    return record.answer if record.answer_label in (None, "") else record.answer_label


def _number(value: object) -> int | None:
    try:
        number = float(str(value))
    except ValueError:
        return None
    return int(number) if number.is_integer() else None


def _reads_as_an_option(record: Record) -> bool:
    """In JSON and Parquet the types must match: the answer 2 among "1", "2" and "3" is not plainly the text "2"."""
    options = record.options.values() if isinstance(record.options, dict) else record.options
    alike = [option for option in options if isinstance(option, str) == isinstance(record.answer, str)]
    return record.answer_label in (None, "") and _number(record.answer) in map(_number, alike)


def _answered(question: Question, record: Record, base: int | None) -> Question:
    """With no `base`, a number is an option's label or text."""
    if base is None or (number := _number(_written(record))) is None:
        return question.answered(record.answer, record.answer_label)
    if number == NO_ANSWER:
        return question
    if not base <= number < base + len(question.options):
        raise InputError(f"the answer {number} is none of the {len(question.options)} options, counted from {base}")
    other_field = None if record.answer_label in (None, "") else record.answer
    return question.answered(other_field, question.labels[number - base])
