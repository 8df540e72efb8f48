"""Finds the graph's entities in a text."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from ..errors import InputError
from ..storage import read_json, write_text
from .graph import KnowledgeGraph
from .negation import denied_spans
from .terms import (
    CLASS_ENDINGS,
    COMMON_WORDS,
    CONDITION,
    DEFAULT_QUALIFIERS,
    EMPTY_ENDINGS,
    EVERYDAY_WORDS,
    FUNCTION_WORDS,
    MEASURE_WORDS,
    SEPARATORS,
    term,
)
from .words import CLAUSE_BREAK, WORD, Gap, Word, split_words

MAX_NAME_WORDS = 12
FORMAT = 1
"""Of a saved linker."""
_TABLES = ("abbreviations", "literal", "punctuated", "loose")
"""Entities by a name's words: in their case; in any case; of names with punctuation; and as a bag of terms."""

_SPELLED_OUT = re.compile(r"\b[^\W\d_]{5,}\b|\b[^\W\d_]{3,} [^\W\d_]{3,}\b")
_BRACKETS = re.compile(r"\s\([^)]*\)")
_CONTRARY_PREFIXES = ("hypo", "pseudo")
"""A word with one of these is no kind of what follows it."""

Key = tuple[str, ...]
Entities = tuple[int, ...]
Named = list[tuple[str, int]]
"""Names, each with its entity."""


class Mention(NamedTuple):
    """`text[start:end]` names `entity`."""

    start: int
    end: int
    entity: int
    negated: bool = False
    """Whether the text says that it is absent, as in "denies fever"."""


class _Match(NamedTuple):
    """The words from `first` to before `end` name `entities`."""

    first: int
    end: int
    entities: Entities
    skips_a_word: bool

    def precedence(self) -> tuple[int, bool, int]:
        """The most matched words sort first, then an exact match, then the leftmost."""
        return self.first - self.end + self.skips_a_word, self.skips_a_word, self.first


def _bag(terms: Sequence[str]) -> Key:
    """The terms that matter, in no order."""
    measured = ("high" in terms or "low" in terms) and "pressure" not in terms
    optional = FUNCTION_WORDS | MEASURE_WORDS if measured else FUNCTION_WORDS
    return tuple(sorted(t for t in terms if t not in optional))


def _terms(name: str) -> list[str]:
    return [term(word) for word in WORD.findall(name)]


def _spelling(name: str) -> Key:
    return tuple(map(str.casefold, WORD.findall(name)))


def is_abbreviation(name: str) -> bool:
    return (name.isupper() and len(name) <= 6) or len(name) <= 2


def _variants(name: str, terms: list[str], frequency: Counter[str]) -> Iterator[tuple[int, list[str]]]:
    """The ways to say a name, each with its rank: 0 for all of it, 1 without a remark, 2 with a word less."""
    yield 0, terms
    if "-" in name:
        yield 1, _terms(name.replace("-", ""))
    if re.fullmatch(r"\w{3,} \w{3,}", name):
        yield 2, _terms(name.replace(" ", ""))
    if any("urine" in _terms(bracket) for bracket in _BRACKETS.findall(name)):
        return
    bare = _BRACKETS.sub("", name)
    stem, _, last = bare.rpartition(", ")
    if (short := stem if last.casefold() in DEFAULT_QUALIFIERS else bare) != name:
        terms = _terms(short)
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
    With `negation=False` no mention is marked as negated.
    """

    _everyday = EVERYDAY_WORDS | COMMON_WORDS

    def __init__(self, graph: KnowledgeGraph, *, literal: bool = False, negation: bool = True) -> None:
        self._negation = negation
        named = [(name, entity) for entity, names in enumerate(graph.names) for name in names]
        preferred_first = sorted(named, key=lambda pair: pair[0] != graph.names[pair[1]][0])
        abbreviated, ordinary = (
            [(name, entity) for name, entity in pairs if any(map(str.isalpha, name))]
            for pairs in self._divide_names(preferred_first)
        )
        self._abbreviations: dict[Key, Entities] = {}
        self._punctuated_abbreviations = {tuple(WORD.findall(n)) for n, _ in abbreviated if CLAUSE_BREAK.search(n)}
        self._literal: dict[Key, Entities] = {}
        self._punctuated: dict[Key, Entities] = {}
        for name, entity in abbreviated:
            self._add(self._abbreviations, tuple(WORD.findall(name)), entity)
        for name, entity in ordinary:
            self._add(self._literal, key := _spelling(name), entity)
            if CLAUSE_BREAK.search(name):
                self._add(self._punctuated, key, entity)
        self._loose = {} if literal else self._loose_keys(ordinary)
        known = {term(word) for key in (*self._abbreviations, *self._literal) for word in key}
        self._vocabulary = known.union(*self._loose) | FUNCTION_WORDS | MEASURE_WORDS

    def save(self, path: Path) -> None:
        """Its tables, which load several times faster than they are built."""
        content = {
            "format": FORMAT,
            "vocabulary": sorted(self._vocabulary),
            "punctuated_abbreviations": sorted(self._punctuated_abbreviations),
            **{name: list(getattr(self, f"_{name}").items()) for name in _TABLES},
        }
        write_text(path, json.dumps(content, separators=(",", ":")))

    @classmethod
    def load(cls, path: Path, *, negation: bool = True) -> Self:
        content, linker = read_json(path, FORMAT), cls(KnowledgeGraph.of([], {}), negation=negation)
        try:
            linker._vocabulary = set(content["vocabulary"])
            linker._punctuated_abbreviations = set(map(tuple, content["punctuated_abbreviations"]))
            for name in _TABLES:
                setattr(linker, f"_{name}", {tuple(key): tuple(entities) for key, entities in content[name]})
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged; delete it, and the run links from its graph") from error
        return linker

    def _divide_names(self, named: Named) -> tuple[Named, Named]:
        """The names that link in their own case, and those that link in any."""
        # A graph that spells its words out in capitals has short ones too, such as FLU. A graph of genes has not.
        spelled_out = {name for name, _ in named if name.isupper() and _SPELLED_OUT.search(name)}
        counterexamples = {name for name, _ in named if not name.isupper() or any(map(str.isdigit, name))} - spelled_out
        in_capitals = len(spelled_out) > len(counterexamples)

        def is_ordinary(name: str) -> bool:
            return not is_abbreviation(name) or (in_capitals and len(name) > 2 and not any(map(str.isdigit, name)))

        return [p for p in named if is_abbreviation(p[0])], [p for p in named if is_ordinary(p[0])]

    def _add(self, table: dict[Key, Entities], key: Key, entity: int) -> None:
        if entity not in (found := table.get(key, ())):
            table[key] = (*found, entity)

    def _homonyms(self, name: str, entity: int) -> Entities:
        """`entity`, and all others that have this name of it."""
        return self._literal[_spelling(name)]

    def _loose_keys(self, named: Named) -> dict[Key, Entities]:
        """Bags of terms. A whole name outranks a shortened one, and a bag links only if its entities share a name."""
        spelled = [_terms(name) for name, _ in named]
        frequency = Counter(t for terms in spelled for t in set(terms))
        ranks: list[dict[Key, set[Entities]]] = [{}, {}, {}]
        for (name, entity), whole in zip(named, spelled, strict=True):
            homonyms = self._homonyms(name, entity)
            for rank, terms in _variants(name, whole, frequency):
                ranks[rank].setdefault(_bag(terms), set()).add(homonyms)
        merged = ranks[2] | ranks[1] | ranks[0]
        largest = {key: max(groups, key=len) for key, groups in merged.items() if key}
        return {key: group for key, group in largest.items() if len(set().union(*merged[key])) == len(group)}

    def _split(self, text: str) -> list[Word]:
        return split_words(text, self._vocabulary)

    def _stands_whole(self, text: str, start: int, end: int, gap: Gap, key: Key) -> bool:
        """Whether an abbreviation's words are that abbreviation here: O2 is neither in H2O2 nor in "group O. 2"."""
        inside_a_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
        return not inside_a_word and (gap == Gap.SPACE or key in self._punctuated_abbreviations)

    def link(self, text: str) -> list[Mention]:
        """The mentions in `text`, from left to right. They overlap only where entities share a name, and then fully."""
        words = self._split(text)
        taken: set[int] = set()
        mentions = []
        for first, end, entities, _ in sorted(self._matches(text, words), key=_Match.precedence):
            if taken.isdisjoint(range(first, end)):
                taken.update(range(first, end))
                mentions += [Mention(words[first].start, words[end - 1].end, entity) for entity in entities]
        if not mentions:
            mentions = [Mention(w.start, w.end, entity) for w in words for entity in self._class_of(w.text.casefold())]
        denied = denied_spans(text, sorted({mention[:2] for mention in mentions})) if self._negation else ()
        return sorted(mention._replace(negated=mention[:2] in denied) for mention in mentions)

    def _matches(self, text: str, words: list[Word]) -> Iterator[_Match]:
        """Every run of words that names an entity, overlapping or not."""
        texts = tuple(word.text for word in words)
        folded, terms = tuple(map(str.casefold, texts)), list(map(term, texts))
        for first, word in enumerate(words):
            if terms[first] not in self._vocabulary or not word.may_open:
                continue
            unknown_words, gap = 0, Gap.SPACE
            for end in range(first + 1, min(first + MAX_NAME_WORDS, len(words)) + 1):
                unknown_words += terms[end - 1] not in self._vocabulary
                if unknown_words > 1:
                    break
                span, last = texts[first:end], words[end - 1]
                if len(span) > 1 and last.gap > gap:
                    gap = last.gap
                if not last.may_close:
                    continue
                entities, skips_a_word = self._abbreviations.get(span, ()), False
                if entities and not self._stands_whole(text, word.start, last.end, gap, span):
                    entities = ()
                is_everyday_word = len(span) == 1 and len(words) > 1 and folded[first] in self._everyday
                if not entities and not is_everyday_word:
                    entities = (self._punctuated if gap == Gap.CLAUSE else self._literal).get(folded[first:end], ())
                    if not entities and gap == Gap.SPACE:
                        entities, skips_a_word = self._look_up_loosely(terms[first:end])
                if entities:
                    yield _Match(first, end, entities, skips_a_word)

    def _class_of(self, word: str) -> Entities:
        """What a word that the graph lacks is a kind of: a leukoencephalopathy is an encephalopathy."""
        classes = [name for name, ending in CLASS_ENDINGS.items() if ending.fullmatch(term(word))]
        if CONDITION.fullmatch(term(word)):
            cuts = [
                i for i in range(4, min(len(word) - 5, 20)) if word[i - 1] == "o" and word[:i] not in _CONTRARY_PREFIXES
            ]
            classes = [word[i:] for i in cuts] + classes
        return next((self._loose[key] for key in map(_bag, map(_terms, classes)) if key in self._loose), ())

    def _look_up_loosely(self, terms: list[str]) -> tuple[Entities, bool]:
        """The entities, and whether it took leaving out an inner word, as "osteolytic bone lesion" does."""
        if terms[0] in SEPARATORS or terms[0] in FUNCTION_WORDS - {"type"} or terms[-1] in FUNCTION_WORDS:
            return (), False
        if entities := self._loose.get(_bag(terms)):
            return entities, False
        if len(terms) <= 5 and SEPARATORS.isdisjoint(terms) and {"high", "low"}.isdisjoint(terms):
            for i in range(1, len(terms) - 1):
                if entities := self._loose.get(_bag(terms[:i] + terms[i + 1 :])):
                    return entities, True
        return (), False
