"""A checked multiple-choice question."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .data.tables import tidy
from .errors import InputError

MAX_CHARACTERS = 50_000
MAX_OPTIONS = 1_000


def option_label(index: int) -> str:
    """A, B, ..., Z, AA, AB, ..., as a spreadsheet names its columns."""
    rest, letter = divmod(index, 26)
    return (option_label(rest - 1) if rest else "") + chr(ord("A") + letter)


@dataclass(frozen=True)
class Question:
    """Build one with `Question.of`, which checks it. `answer` indexes `options`, and is None where unknown."""

    text: str
    options: tuple[str, ...]
    labels: tuple[str, ...]
    answer: int | None = None
    id: str | int | None = None
    """What the question's file calls it, if anything."""

    @classmethod
    def of(cls, text: Any, options: Any, answer: Any = None, answer_label: Any = None, id: Any = None) -> "Question":
        """`options` is a list, or maps labels to texts. `answer` is a label or an option's text."""
        if not isinstance(options, Mapping | list | tuple):
            raise InputError("the options must be a list, or an object from letters to texts")
        if not 2 <= len(options) <= MAX_OPTIONS:
            raise InputError(f"a question needs 2 to {MAX_OPTIONS:,} options, and this has {len(options):,}")
        if not isinstance(options, Mapping):
            options = {option_label(i): option for i, option in enumerate(options)}
        by_label = {label.strip().upper(): _text(option, f"option {label}") for label, option in options.items()}
        if len(by_label) < len(options):
            raise InputError("two options have the same letter")
        labels = tuple(sorted(by_label, key=lambda label: (len(label), label)))
        texts = tuple(by_label[label] for label in labels)
        known_id = id if isinstance(id, str | int) and id != "" else None
        return cls(_text(text, "the question"), texts, labels, id=known_id).answered(answer, answer_label)

    def answered(self, answer: Any, answer_label: Any = None) -> "Question":
        """This question with the given answer. `answer_label` is never read as an option's text."""
        return replace(self, answer=_answer(self.labels, self.options, answer, answer_label))

    def to_json(self, *, with_id: bool = True) -> dict[str, Any]:
        label = None if self.answer is None else self.labels[self.answer]
        options = dict(zip(self.labels, self.options, strict=True))
        own_id = {"id": self.id} if with_id and self.id is not None else {}
        return own_id | {"question": self.text, "options": options, "answer_idx": label}


def _text(value: Any, what: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float | None):
        raise InputError(f"{what} must be text, not {type(value).__name__}")
    text = "" if value is None else str(value)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{what} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
    if re.search("[\ud800-\udfff]", text):
        raise InputError(f"{what} holds half of a Unicode character")
    if not (text := tidy(text)):
        raise InputError(f"{what} is missing or empty")
    return text


def _answer(labels: Sequence[str], options: Sequence[str], answer: Any, answer_label: Any) -> int | None:
    """The option that every given field points to."""

    def with_label(value: str) -> set[int]:
        return {i for i, label in enumerate(labels) if label == value.strip("().").upper()}

    def with_text(value: str) -> set[int]:
        same = {i for i, option in enumerate(options) if option == value}
        return same or {i for i, option in enumerate(options) if option.casefold() == value.casefold()}

    label, text = (None if value in (None, "") else _text(value, "the answer") for value in (answer_label, answer))
    if label is None and text is None:
        return None
    given = label or text or ""
    found, by_text = with_label(given), set() if label else with_text(given)
    # A lone letter is a label even where an option reads the same, as blood groups do. A number may be either.
    if found and by_text and not found & by_text and not re.fullmatch(r"[^\W\d_]", labels[min(found)]):
        raise InputError(
            f"the answer {given[:60]!r} is both the label of one option and the text of option "
            f"{labels[min(by_text)]}; label the options A, B, C, ..., or give the label as answer_idx"
        )
    found = found or by_text
    if not found:
        raise InputError(f"the answer {given[:60]!r} is none of the options ({', '.join(labels[:26])})")
    if len(found) > 1:
        raise InputError(f"the answer {given[:60]!r} fits more than one option; give its letter")
    if label and text and (named := with_text(text) | with_label(text)) and not named & found:
        raise InputError(f"answer_idx says {label}, but answer names option {labels[min(named)]}")
    return found.pop()
