"""The JSON and CSV files that hold questions."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..questions import Question, option_label
from .tables import TABLE_SUFFIXES, find_column, find_one_file, heading, read_table, read_text

SPLITS = ("train", "dev", "test")
_VALUE_START = re.compile(r"[^\s,]")
_SUFFIXES = (".jsonl", ".json", *TABLE_SUFFIXES)
_SPLIT_WORDS = {"train": {"train"}, "dev": {"dev", "val", "valid", "validation"}, "test": {"test"}}
_OPTION_HEADING = re.compile(r"(?:option|choice)?([a-z])|(?:option|choice)(\d+)")
_FIELDS = ("question", "options", "answer", "answeridx")
_QUESTION = frozenset({"question"})
_ANSWER = frozenset({"answer", "correct", "correctanswer"})
_ANSWER_LABEL = frozenset({"answeridx"})


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


def _json_records(path: Path) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """Objects one after another, on one line each or on many; or one list of them."""
    text = read_text(path).rstrip()
    decoder = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_float=str)
    listed = text.lstrip().startswith("[") and text.endswith("]")
    position, end = (text.index("[") + 1, len(text) - 1) if listed else (0, len(text))
    line, counted = 1, 0
    while start := _VALUE_START.search(text, position, end):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        try:
            record, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise InputError.at(path, line, f"the record that starts here is not valid JSON ({error})") from error
        if not isinstance(record, dict):
            raise InputError.at(path, line, "expected an object with question, options and answer")
        fields = {heading(key): value for key, value in record.items()}
        if repeated := [name for name in _FIELDS if list(map(heading, record)).count(name) > 1]:
            raise InputError.at(path, line, f"two fields mean {repeated[0]!r}; keep one")
        yield line, tuple(map(fields.get, _FIELDS))


def _table_records(path: Path) -> Iterator[tuple[int, tuple[Any, ...]]]:
    header, rows = read_table(path, lambda names: "question" in names and len(names) > 2)
    if header is None:
        raise InputError.at(path, rows[0].line if rows else 1, "expected the header question, A, B, C, ..., answer")
    fields = [find_column(path, header, names) for names in (_QUESTION, _ANSWER, _ANSWER_LABEL)]
    columns: dict[str, int] = {}
    for column, name in enumerate(map(heading, header.cells)):
        if match := _OPTION_HEADING.fullmatch(name):
            label = (match[1] or match[2]).upper()
        elif name.upper() == option_label(len(columns)):
            label = name.upper()
        else:
            continue
        if columns.setdefault(label, column) != column:
            raise InputError.at(path, header.line, f"there are two columns for option {label}")
    labels = sorted(columns, key=lambda label: (len(label), label))
    for i, label in enumerate(labels):
        if label not in (option_label(i), str(i + 1)):
            cause = f"the column {header.cells[columns[label]]!r} looks like an option, but none is {option_label(i)}"
            raise InputError.at(path, header.line, cause)
    for row in rows:
        options = {label: row.cell(columns[label]) for label in labels}
        while options and not options[labels[len(options) - 1]]:
            options.popitem()
        text, answer, answer_label = (None if column is None else row.cell(column) for column in fields)
        yield row.line, (text, options, answer, answer_label)


def read_questions(path: Path, *, need_answers: bool = True) -> list[Question]:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: questions must be in a .jsonl, .json, .csv or .tsv file")
    questions = []
    for line, fields in (_table_records if path.suffix.lower() in TABLE_SUFFIXES else _json_records)(path):
        try:
            questions.append(Question.of(*fields))
        except InputError as error:
            raise InputError.at(path, line, str(error)) from None
        if need_answers and questions[-1].answer is None:
            raise InputError.at(path, line, "the answer is missing")
    if not questions:
        raise InputError(f"{path} holds no questions")
    return questions


def find_split(folder: Path, split: str) -> Path:
    """The split's file: `dev.csv`, say, or MedQA's `phrases_no_exclude_dev.jsonl`."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; --data takes a folder that holds train, dev and test files")

    def matches(file: Path) -> bool:
        return file.suffix.lower() in _SUFFIXES and re.split(r"[-_. ]", file.stem.lower())[-1] in _SPLIT_WORDS[split]

    if (file := find_one_file(folder, matches, f"{split} file")) is None:
        raise InputError(f"{folder} has no {split}.jsonl or {split}.csv")
    return file


def json_lines(records: Iterable[Mapping[str, Any]]) -> str:
    return "".join(json.dumps(record, allow_nan=False) + "\n" for record in records)
