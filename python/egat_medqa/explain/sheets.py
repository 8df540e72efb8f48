"""One question as it stands on an exam sheet: its text, a line for each option, and perhaps one for the answer."""

import re

from ..data.tables import tidy
from ..errors import InputError
from ..questions import Question, option_label

_OPTION = re.compile(r"\(?([A-Za-z])[.):] (.*)")
_ANSWER = re.compile(r"answer ?: ?(.+)", re.IGNORECASE)
_OPTIONS_IN_ONE_LINE = re.compile(r"(?:^| )\(?A([.)]) (?>.*? \(?B\1 ).*? \(?C\1 ")


def lists_options(text: str) -> bool:
    """Whether a text seems to hold its own options. One lettered line may be a name, such as "A. fumigatus"."""
    lines = tidy(text).split("\n")
    letters = "".join(filter(None, map(_letter, lines[1:])))
    return "A" in letters[:-1] or bool(_OPTIONS_IN_ONE_LINE.search(lines[-1][-2000:]))


def read_sheet(text: str) -> Question:
    lines = tidy(text).split("\n")
    answer = _ANSWER.fullmatch(lines[-1])
    lines = lines[:-1] if answer else lines
    letters = list(map(_letter, lines))
    starts = [i for i, letter in enumerate(letters) if i and letter == "A"]
    if not starts:
        raise InputError("expected a question, and under it a line for each option: 'A. text', 'B. text', ...")
    first = next((i for i in starts if letters[i + 1 : i + 2] == ["B"]), starts[0])
    for index, line in enumerate(lines[first:]):
        if letters[first + index] != option_label(index):
            raise InputError(f"expected option {option_label(index)} or the end of the text, not {line[:60]!r}")
    options = [_OPTION.sub(r"\2", line, count=1) for line in lines[first:]]
    return Question.of("\n".join(lines[:first]), options, answer and answer[1])


def _letter(line: str) -> str | None:
    match = _OPTION.fullmatch(line)
    return match[1].upper() if match else None
