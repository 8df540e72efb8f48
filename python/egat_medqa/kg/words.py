"""Splits a text into the words that the linker matches."""

import re
from collections.abc import Container
from enum import IntEnum
from typing import NamedTuple

from .terms import term

WORD = re.compile(r"([Xx]-[Rr]ays?\b|[^\W\d_]+|\d+)(?:['’]s\b)?")
CLAUSE_BREAK = re.compile(r"[,;:!?\n()]|\.\s")

_LINE_WRAP = re.compile(r"[ \t-]*\r?\n[ \t]*")
_HYPHENATION = re.compile(r"[-\u2010\u00ad]\r?\n|[\u00ad\u200b\u2060]")


class Gap(IntEnum):
    """What parts a word from the one before, the weakest first."""

    SPACE = 0
    LINE = 1
    """A line break that may end a row of a table."""
    CLAUSE = 2


class Word(NamedTuple):
    start: int
    end: int
    text: str
    gap: Gap
    may_open: bool = True
    """Whether a mention can begin with it."""
    may_close: bool = True


def split_words(text: str, vocabulary: Container[str]) -> list[Word]:
    """Runs of letters and of digits. A hyphenated word is put together if `vocabulary` has its term."""
    words: list[Word] = []
    for match in WORD.finditer(text):
        word, last = Word(*match.span(), match[1], Gap.SPACE), words[-1] if words else None
        between = text[last.end if last else 0 : word.start]
        if between == " ":
            words.append(word)
            continue
        if last and _HYPHENATION.fullmatch(between):
            whole = last.text + word.text
            if "-" not in between or term(whole) in vocabulary:
                words[-1] = last._replace(end=word.end, text=whole)
                continue
        if _LINE_WRAP.fullmatch(between):
            word = word._replace(gap=Gap.SPACE if word.text.islower() else Gap.LINE)
        elif CLAUSE_BREAK.search(between):
            word = word._replace(gap=Gap.CLAUSE)
        # Neither half of a decimal number nor a temperature's unit is at the edge of a name.
        if last and between == "." and last.text.isdigit() and word.text.isdigit():
            words[-1], word = last._replace(may_close=False), word._replace(may_open=False)
        elif between.rstrip(" ").endswith("°") and word.text in ("C", "F"):
            word = word._replace(may_open=False, may_close=False)
        words.append(word)
    return words
