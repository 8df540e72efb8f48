"""The fields of each question in a file, whichever of the published layouts it has."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from ..questions import option_label
from .binary_tables import parquet_records
from .files import error_at, read_text, suffix
from .tables import TABLE_SUFFIXES, Table, heading, read_table

_VALUE_START = re.compile(r"[^\s,]")
_OPTION_HEADING = re.compile(r"(?:option|choice|op(?=[a-j]))?([a-z])|(?:option|choice)(\d+)")
_QUESTION = ("question", "questionstem", "stem")
_OPTIONS = ("options", "choices")
_ANSWER_LABEL = ("answeridx", "answerkey", "answerindex", "cop")
_ID = ("id", "questionid", "qid")
_MMLU_HEADER = ("question", "A", "B", "C", "D", "answer")


class Record(NamedTuple):
    """The values as the file has them, not yet checked."""

    line: int
    text: Any
    options: Any
    answer: Any
    """An option's text, label or number."""
    answer_label: Any
    """An option's label or number, and never its text."""
    id: Any


class _Layout:
    """Which of a record's fields holds what."""

    def __init__(self, keys: Sequence[str], *, may_nest: bool) -> None:
        """A format that `may_nest` can hold all the options in one field. A plain table needs a column for each."""
        self._keys, self._headings = keys, list(map(heading, keys))
        self._text, self._options = self._first(_QUESTION), self._first(_OPTIONS)
        self._option_columns = {} if may_nest and self._options is not None else self._find_option_columns()
        if self._option_columns:
            self._options = None
            answers = [i for i, name in enumerate(self._headings) if name in ("answer", "correct", "correctanswer")]
            if len(answers) > 1:
                raise InputError(f"the columns {keys[answers[0]]!r} and {keys[answers[1]]!r} mean the same; keep one")
            self._answer = answers[0] if answers else None
        else:
            self._answer = self._first(["answer"])
        self._answer_label = self._first(_ANSWER_LABEL)
        if self._answer is None and self._answer_label is None and "choices" in self._headings:
            # In other layouts, `label` may well be a subject or a tag.
            self._answer = self._first(["label"])
        self._id = next((self._headings.index(name) for name in _ID if name in self._headings), None)

    def _first(self, names: Sequence[str]) -> int | None:
        """The field with the first of these names that any has."""
        name = next((name for name in names if name in self._headings), None)
        if name and self._headings.count(name) > 1:
            raise InputError(f"two fields mean {name!r}; keep one")
        return self._headings.index(name) if name else None

    def _find_option_columns(self) -> dict[str, int]:
        columns: dict[str, int] = {}
        for column, name in enumerate(self._headings):
            if match := _OPTION_HEADING.fullmatch(name):
                label = (match[1] or match[2]).upper()
            elif name.upper() == option_label(len(columns)):
                label = name.upper()
            else:
                continue
            if columns.setdefault(label, column) != column:
                raise InputError(f"there are two columns for option {label}")
        labels = sorted(columns, key=lambda label: (len(label), label))
        for i, label in enumerate(labels):
            if label not in (option_label(i), str(i + 1)):
                column_name = self._keys[columns[label]]
                raise InputError(f"the column {column_name!r} looks like an option, but none is {option_label(i)}")
        return {label: columns[label] for label in labels}

    def record(self, line: int, values: Sequence[Any]) -> Record:
        def value(column: int | None) -> Any:
            return values[column] if column is not None and column < len(values) else None

        text, options, answer = value(self._text), value(self._options), value(self._answer)
        if isinstance(text, dict):  # CommonsenseQA, OpenBookQA and QA-GNN's statement files nest both.
            options, text = text.get("choices", options), text.get("stem")
        if self._option_columns:
            options = {label: value(column) for label, column in self._option_columns.items()}
            while options and next(reversed(options.values())) in (None, ""):
                options.popitem()
        if isinstance(answer, list) and len(answer) <= 1:  # BigBio's data sets give a list of one.
            answer = next(iter(answer), None)
        return Record(line, text, _plain_options(options), answer, value(self._answer_label), value(self._id))


def _plain_options(options: Any) -> Any:
    """Options as a list of texts, or as texts by label."""
    if isinstance(options, str):
        raise InputError("the options are one text; give each its own column, or use JSON or Parquet")
    if isinstance(options, dict) and isinstance(texts := options.get("text"), list):
        labels = options.get("label")
        if labels is None:
            return texts
        if not isinstance(labels, list) or len(labels) != len(texts):
            raise InputError("the choices need one label for each text")
        return _by_label(list(zip(labels, texts, strict=True)))
    if isinstance(options, list) and options and all(isinstance(option, dict) for option in options):
        return _by_label([(o.get("label", o.get("key")), o.get("text", o.get("value"))) for o in options])
    if isinstance(options, dict):
        # Parquet gives every row the keys of the longest.
        last = max((i for i, text in enumerate(options.values()) if text is not None), default=-1)
        return dict(list(options.items())[: last + 1])
    return options


def _by_label(pairs: list[tuple[Any, Any]]) -> Mapping[str, Any]:
    options = {str(label): text for label, text in pairs if isinstance(label, str | int) and label != ""}
    if len(options) < len(pairs):
        raise InputError("each choice needs a label of its own")
    return options


def read_records(path: Path) -> Iterator[Record]:
    layouts: dict[tuple[str, ...], _Layout] = {}
    may_nest = suffix(path) in (".json", ".jsonl", ".parquet")
    for header_line, keys, line, values in _rows(path):
        try:
            layouts[keys] = layouts.get(keys) or _Layout(keys, may_nest=may_nest)
        except InputError as error:
            raise error_at(path, header_line, str(error)) from None
        try:
            yield layouts[keys].record(line, values)
        except InputError as error:
            raise error_at(path, line, str(error)) from None


def _rows(path: Path) -> Iterator[tuple[int, tuple[str, ...], int, Sequence[Any]]]:
    """For each question: the line of its keys, the keys, the line of its values, and the values."""
    if suffix(path) == ".parquet":
        for row, fields in enumerate(parquet_records(path), 1):
            # pandas writes NaN for a missing number.
            yield 0, tuple(fields), row, [None if value != value else value for value in fields.values()]
    elif suffix(path) in TABLE_SUFFIXES:
        table = read_table(path, lambda found: not set(found).isdisjoint(_QUESTION[:2]) and len(found) > 2)
        if table.header is None and table.rows:
            _check_is_mmlu(table)
        header_line, keys = table.header or (0, _MMLU_HEADER)
        yield from ((header_line, keys, line, cells) for line, cells in table.rows)
    else:
        yield from ((line, tuple(fields), line, list(fields.values())) for line, fields in _json_objects(path))


def _check_is_mmlu(table: Table) -> None:
    """Without a header, a row is a question, four options and a letter."""
    expected = "expected the header question, A, B, C, ..., answer; or with none, a question, 4 options and a letter"
    for row in table.rows:
        if len(row.cells) != len(_MMLU_HEADER) or row.cells[-1].upper() not in _MMLU_HEADER[1:-1]:
            raise table.error(expected, row)
    first, second = (sum(" " in cell for cell in table.column(column)) for column in (0, 1))
    if 2 * first < second:
        raise table.error(f"the first column may be an id or a subject; {expected}")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


def _json_objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Objects one after another, on one line each or on many; or one list of them."""
    text = read_text(path).rstrip()
    decoder = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_float=str, parse_constant=lambda _: None)
    is_list = text.lstrip().startswith("[") and text.endswith("]")
    position, end = (text.index("[") + 1, len(text) - 1) if is_list else (0, len(text))
    line, counted_to = 1, 0
    while start := _VALUE_START.search(text, position, end):
        line, counted_to = line + text.count("\n", counted_to, start.start()), start.start()
        try:
            fields, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise error_at(path, line, f"the record that starts here is not valid JSON ({error})") from error
        if not isinstance(fields, dict):
            raise error_at(path, line, "expected an object with question, options and answer")
        yield line, fields
