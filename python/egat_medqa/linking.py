"""Finds the graph's entities in a text."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from .knowledge import KnowledgeGraph
from .terms import (
    CLASS_ENDINGS,
    CONDITION,
    DEFAULT_QUALIFIERS,
    EMPTY_ENDINGS,
    EVERYDAY_WORDS,
    FUNCTION_WORDS,
    MEASURE_WORDS,
    SEPARATORS,
    term,
)

MAX_NAME_WORDS = 12

_WORD = re.compile(r"([Xx]-[Rr]ays?\b|[^\W\d_]+|\d+)(?:['’]s\b)?")
_CLAUSE_BREAK = re.compile(r"[,;:!?\n()]|\.\s")
_BRACKETS = re.compile(r"\s\([^)]*\)")
_NOT_A_KIND = ("hypo", "pseudo")

Key = tuple[str, ...]


class Mention(NamedTuple):
    """`text[start:end]` names `entity`."""

    start: int
    end: int
    entity: int


def _bag(terms: Sequence[str]) -> Key:
    """The terms that matter, in no order."""
    measured = ("high" in terms or "low" in terms) and "pressure" not in terms
    optional = FUNCTION_WORDS | MEASURE_WORDS if measured else FUNCTION_WORDS
    return tuple(sorted(t for t in terms if t not in optional))


def _terms(name: str) -> list[str]:
    return [term(word) for word in _WORD.findall(name)]


def _variants(name: str, frequency: Counter[str]) -> Iterator[tuple[int, list[str]]]:
    """The ways to say a name, each with its rank: 0 for all of it, 1 without a remark, 2 with a word less."""
    yield 0, _terms(name)
    if "-" in name:
        yield 1, _terms(name.replace("-", ""))
    if re.fullmatch(r"\w{3,} \w{3,}", name):
        yield 2, _terms(name.replace(" ", ""))
    if any("urine" in _terms(bracket) for bracket in _BRACKETS.findall(name)):
        return
    name = _BRACKETS.sub("", name)
    stem, _, last = name.rpartition(", ")
    terms = _terms(stem if last.casefold() in DEFAULT_QUALIFIERS else name)
    yield 1, terms
    if len(terms) < 2:
        return
    if terms[-1] in EMPTY_ENDINGS and (len(terms) > 2 or (len(terms[0]) > 5 and frequency[terms[0]] <= 4)):
        yield 2, terms[:-1]
    if terms[-1] in ("disease", "infection") and (CONDITION.fullmatch(terms[-2]) or terms[-2].endswith("sis")):
        yield 2, terms[:-1]
    if CONDITION.fullmatch(terms[-1]) and not stem:
        yield 2, terms[1:]


class Linker:
    """Links the longest runs of words that spell a name, literally or else up to word order and `terms.term`.

    With `literal=True` only the first kind counts: the plain dictionary match that linking is measured against.
    """

    def __init__(self, graph: KnowledgeGraph, *, literal: bool = False) -> None:
        named = [(name, entity) for entity, names in enumerate(graph.names) for name in names]
        # Capitals mark an abbreviation, unless the whole graph is written in them.
        shouting = 2 * sum(name.isupper() for name, _ in named) > len(named)
        self._abbreviations: dict[Key, int] = {}
        self._literal: dict[Key, int] = {}
        self._punctuated: dict[Key, int] = {}
        ordinary = []
        for name, entity in sorted(named, key=lambda pair: pair[0] != graph.names[pair[1]][0]):
            if not any(map(str.isalpha, name)):
                continue
            words = tuple(_WORD.findall(name))
            if not shouting and ((name.isupper() and len(name) <= 6) or len(name) <= 2):
                self._abbreviations.setdefault(words, entity)
            else:
                self._literal.setdefault(tuple(map(str.casefold, words)), entity)
                if _CLAUSE_BREAK.search(name):
                    self._punctuated.setdefault(tuple(map(str.casefold, words)), entity)
                ordinary.append((name, entity))
        self._loose = {} if literal else self._loose_keys(ordinary)
        known = {term(word) for key in (*self._abbreviations, *self._literal) for word in key}
        self._vocabulary = known.union(*self._loose) | FUNCTION_WORDS | MEASURE_WORDS

    @staticmethod
    def _loose_keys(named: list[tuple[str, int]]) -> dict[Key, int]:
        """Bags of terms. A whole name outranks a shortened one, and a bag that two entities share links to neither."""
        frequency = Counter(t for name, _ in named for t in set(_terms(name)))
        ranks: list[dict[Key, set[int]]] = [{}, {}, {}]
        for name, entity in named:
            for rank, terms in _variants(name, frequency):
                ranks[rank].setdefault(_bag(terms), set()).add(entity)
        merged = ranks[2] | ranks[1] | ranks[0]
        return {key: min(entities) for key, entities in merged.items() if key and len(entities) == 1}

    def link(self, text: str) -> list[Mention]:
        """The mentions in `text`, from left to right. They do not overlap."""
        matches = list(_WORD.finditer(text))
        words = [match[1] for match in matches]
        terms = [term(word) for word in words]
        breaks = [bool(_CLAUSE_BREAK.search(text, a.end(), b.start())) for a, b in pairwise(matches)]
        found = []
        for first in range(len(words)):
            if terms[first] not in self._vocabulary:
                continue
            strangers = 0
            for end in range(first + 1, min(first + MAX_NAME_WORDS, len(words)) + 1):
                strangers += terms[end - 1] not in self._vocabulary
                if strangers > 1:
                    break
                span = words[first:end]
                entity, skipped = self._abbreviations.get(tuple(span)), False
                if entity is None and not (len(span) == 1 < len(words) and span[0].casefold() in EVERYDAY_WORDS):
                    broken = any(breaks[first : end - 1])
                    entity = (self._punctuated if broken else self._literal).get(tuple(map(str.casefold, span)))
                    if entity is None and not broken:
                        entity, skipped = self._look_up_loosely(terms[first:end])
                if entity is not None:
                    found.append((skipped - len(span), skipped, first, end, entity))
        taken: set[int] = set()
        mentions = []
        for _, _, first, end, entity in sorted(found):
            if taken.isdisjoint(range(first, end)):
                taken.update(range(first, end))
                mentions.append(Mention(matches[first].start(), matches[end - 1].end(), entity))
        if not mentions:
            guesses = ((match, self._class_of(match[1].casefold())) for match in matches)
            mentions = [Mention(match.start(), match.end(), entity) for match, entity in guesses if entity is not None]
        return sorted(mentions)

    def _class_of(self, word: str) -> int | None:
        """What a word that the graph lacks is a kind of: a leukoencephalopathy is an encephalopathy."""
        classes = [name for name, ending in CLASS_ENDINGS.items() if ending.fullmatch(term(word))]
        if CONDITION.fullmatch(term(word)):
            cuts = [i for i in range(4, min(len(word) - 5, 20)) if word[i - 1] == "o" and word[:i] not in _NOT_A_KIND]
            classes = [word[i:] for i in cuts] + classes
        return next((self._loose[key] for key in map(_bag, map(_terms, classes)) if key in self._loose), None)

    def _look_up_loosely(self, terms: list[str]) -> tuple[int | None, bool]:
        """The entity, and whether it took leaving out an inner word, as "osteolytic bone lesion" does."""
        if terms[0] in SEPARATORS or terms[0] in FUNCTION_WORDS - {"type"} or terms[-1] in FUNCTION_WORDS:
            return None, False
        if (entity := self._loose.get(_bag(terms))) is not None:
            return entity, False
        if len(terms) <= 5 and SEPARATORS.isdisjoint(terms) and {"high", "low"}.isdisjoint(terms):
            for i in range(1, len(terms) - 1):
                if (entity := self._loose.get(_bag(terms[:i] + terms[i + 1 :]))) is not None:
                    return entity, True
        return None, False
