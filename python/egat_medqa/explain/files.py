"""The files that `ask` takes: those of a data set, or one question as it stands on an exam sheet."""

import re
from pathlib import Path

from ..data.question_files import read_questions
from ..data.tables import read_text, tidy
from ..errors import InputError
from ..questions import Question, option_label

_OPTION = re.compile(r"\(?([A-Za-z])[.):] (.*)")
_ANSWER = re.compile(r"answer ?: ?(.+)", re.IGNORECASE)


def read_asked(path: Path) -> list[Question]:
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    if path.suffix.lower() != ".txt":
        return read_questions(path, need_answers=False)
    lines = tidy(read_text(path)).split("\n")
    try:
        return [_exam_question(lines)]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _exam_question(lines: list[str]) -> Question:
    """The question's lines, a line for each option, and perhaps one for the answer."""
    answer = _ANSWER.fullmatch(lines[-1])
    lines = lines[:-1] if answer else lines
    matches = [_OPTION.fullmatch(line) for line in lines]
    first = next((i for i, match in enumerate(matches) if i and match and match[1].upper() == "A"), None)
    if first is None:
        raise InputError("expected a question, and under it a line for each option: 'A. text', 'B. text', ...")
    options: list[str] = []
    for line, match in zip(lines[first:], matches[first:], strict=True):
        if not match or match[1].upper() != option_label(len(options)):
            raise InputError(f"expected option {option_label(len(options))} or the end of the file, not {line[:60]!r}")
        options.append(match[2])
    return Question.of("\n".join(lines[:first]), options, answer and answer[1])
