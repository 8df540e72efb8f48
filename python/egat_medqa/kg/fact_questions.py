"""Multiple-choice questions made from a graph's triples, which teach a model to read that graph."""

import functools
import math
import random
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import Any, NamedTuple

import numpy as np

from ..questions import Question, option_label
from . import wordings
from .graph import KnowledgeGraph
from .linking import Linker

OPTIONS = 4
RIVAL_SHARE = 0.7
"""Of the questions, so many look for a wrong option that another relation ties to the subject."""
TWO_HOP_SHARE, SEVERAL_FACTS_SHARE, DENIAL_SHARE = 0.1, 0.15, 0.05
HELD_OUT_SHARE, MAX_HELD_OUT_QUESTIONS = 0.1, 1_000
"""For dev and for test each, where the graph is all that there is."""
TRIES = 12
"""Random draws for one thing, before doing without it."""
MAX_FAILURES = 300
"""After so many attempts in a row that give no question, the graph is taken to have none."""


class Fact(NamedTuple):
    """A triple read from one end. `role` is twice the relation if the answer is its tail, and 1 more if its head."""

    subject: int
    role: int
    answer: int


class _Draft(NamedTuple):
    """A question before its wording. It asks what follows each of `subjects`, and not `denied`, along `path`."""

    subjects: tuple[int, ...]
    path: tuple[int, ...]
    answer: int
    rivals: list[int]
    """Tempting options, which are yet to be checked."""
    denied: int | None = None


class FactIndex:
    """Looks up an entity's facts by binary search."""

    def __init__(self, graph: KnowledgeGraph) -> None:
        self._entities, self._roles = len(graph.names), 2 * len(graph.relations)
        head, relation, tail = graph.triples.T.astype(np.int64)
        self._keys = np.concatenate([self._key(head, 2 * relation) + tail, self._key(tail, 2 * relation + 1) + head])
        self._keys.sort()

    def _key(self, subject: Any, role: Any) -> Any:
        return (subject * self._roles + role) * self._entities

    def answers(self, subject: int, role: int) -> np.ndarray:
        """Sorted."""
        first = self._key(subject, role)
        start, end = self._keys.searchsorted([first, first + self._entities])
        return self._keys[start:end] - first

    def others(self, subject: int, role: int) -> np.ndarray:
        """The entities that are tied to `subject` in any other role."""
        bounds = [self._key(subject, bound) for bound in (0, role, role + 1, self._roles)]
        first, start, end, last = self._keys.searchsorted(bounds)
        return np.concatenate([self._keys[first:start], self._keys[end:last]]) % self._entities

    def random_fact(self, subject: int, rng: random.Random) -> Fact:
        start, end = self._keys.searchsorted([self._key(subject, 0), self._key(subject + 1, 0)])
        key, answer = divmod(int(self._keys[rng.randrange(start, end)]), self._entities)
        return Fact(subject, key % self._roles, answer)


class FactQuestions:
    """An entity is of the right kind for a role if it is the answer of some fact in that role."""

    def __init__(self, graph: KnowledgeGraph, linker: Linker) -> None:
        self._graph, self._linker, self._index = graph, linker, FactIndex(graph)
        self._phrases = [side for name in graph.relations for side in reversed(wordings.phrases(name))]
        self._symmetric = list(map(wordings.sounds_symmetric, graph.relations))
        self._all_triples = self._by_relation(graph.triples)
        self._linked = functools.cache(self._link)
        self._kind = functools.cache(self._entities_in_role)

    def make(self, count: int, triples: np.ndarray | None = None, seed: int = 0) -> list[Question]:
        """`count` questions whose answers rest on `triples`, by default all. Empty if these give no question."""
        groups = self._all_triples if triples is None else self._by_relation(triples)
        return list(islice(self._questions(groups, random.Random(seed)), count)) if groups else []

    def splits(self, count: int) -> dict[str, list[Question]] | None:
        """`count` training questions, and dev and test questions on other triples. None if there are too few."""
        triples = self._graph.triples
        size = math.ceil(HELD_OUT_SHARE * len(triples))
        for seed in range(TRIES):  # In a small graph, the triples that are held out may give no question.
            order = np.random.RandomState(seed).permutation(len(triples))  # unlike a Generator, the same in any NumPy
            dev, test, train = np.split(triples[order], [size, 2 * size])
            held_out = {
                name: self.make(min(MAX_HELD_OUT_QUESTIONS, 2 * size), part, seed)
                for name, part in {"dev": dev, "test": test}.items()
            }
            if all(held_out.values()) and (made := self.make(count, train)):
                return {"train": made} | held_out
        return None

    @staticmethod
    def _by_relation(triples: np.ndarray) -> dict[int, np.ndarray]:
        ordered = triples[np.argsort(triples[:, 1], kind="stable")]
        relations, starts = np.unique(ordered[:, 1], return_index=True)
        return dict(zip(relations.tolist(), np.split(ordered, starts[1:]), strict=False))

    def _questions(self, groups: dict[int, np.ndarray], rng: random.Random) -> Iterator[Question]:
        # By the square root of their sizes, rare relations are learnt and common ones still lead.
        relations, weights = list(groups), list(accumulate(len(triples) ** 0.5 for triples in groups.values()))
        failures = 0
        while failures < MAX_FAILURES:
            [relation] = rng.choices(relations, cum_weights=weights)
            draft = self._draft(groups[relation], 2 * relation + rng.randrange(2), rng)
            question = self._finish(draft, rng)
            failures = 0 if question else failures + 1
            if question:
                yield question

    @staticmethod
    def _random_fact(triples: np.ndarray, role: int, rng: random.Random) -> Fact:
        head, _, tail = triples[rng.randrange(len(triples))].tolist()
        return Fact(tail, role, head) if role % 2 else Fact(head, role, tail)

    def _draft(self, triples: np.ndarray, role: int, rng: random.Random) -> _Draft:
        fact, chance = self._random_fact(triples, role, rng), rng.random()
        if chance < TWO_HOP_SHARE:
            return self._over_two_hops(fact, rng)
        if chance < TWO_HOP_SHARE + SEVERAL_FACTS_SHARE + DENIAL_SHARE:
            return self._of_several_facts(fact, chance < TWO_HOP_SHARE + DENIAL_SHARE, rng)
        rivals: list[int] = []
        if rng.random() < RIVAL_SHARE:
            for _ in range(TRIES):
                fact = self._random_fact(triples, role, rng)
                tied = self._index.others(fact.subject, role)
                if len(of_the_kind := tied[self._kind(role)[tied]]):
                    tied = of_the_kind
                    break
            # Where kinds and relations go together, only a rival of another kind shows that the relation matters.
            rivals = _sample(tied, rng.randint(1, OPTIONS - 1), rng)
        return _Draft((fact.subject,), (role,), fact.answer, rivals)

    def _over_two_hops(self, last: Fact, rng: random.Random) -> _Draft:
        back = self._index.random_fact(last.subject, rng)
        subject = back.answer
        ends = [self._index.random_fact(self._index.random_fact(subject, rng).answer, rng).answer for _ in range(TRIES)]
        rivals = [end for end in ends if self._kind(last.role)[end]]
        return _Draft((subject,), (back.role ^ 1, last.role), last.answer, rivals)

    def _of_several_facts(self, fact: Fact, deny: bool, rng: random.Random) -> _Draft:
        """Its rivals fit some of the subjects. With a denial, one fits the subject and also what is denied."""
        if deny:
            for rival in _sample(self._index.answers(fact.subject, fact.role), TRIES, rng):
                for denied in _sample(self._index.answers(rival, fact.role ^ 1), 2, rng):
                    if not self._holds(denied, (fact.role,), fact.answer):
                        return _Draft((fact.subject,), (fact.role,), fact.answer, [rival], denied)
        more = _sample(self._index.answers(fact.answer, fact.role ^ 1), rng.randint(1, 3), rng)
        subjects = tuple(dict.fromkeys([fact.subject, *more]))
        rivals = [rival for subject in subjects for rival in _sample(self._index.answers(subject, fact.role), 1, rng)]
        return _Draft(subjects, (fact.role,), fact.answer, rivals)

    def _finish(self, draft: _Draft, rng: random.Random) -> Question | None:
        """None if the linker cannot find its entities, or if it has no wrong option."""
        named = [*draft.subjects, draft.answer, *([] if draft.denied is None else [draft.denied])]
        if not all(map(self._linked, named)):
            return None
        taken = [entity for one in named for entity in self._linked(one)]
        if len(set(taken)) < len(taken):
            return None
        role, options = draft.path[-1], [draft.answer]
        # Drawn as right answers are, so that how common an entity is gives nothing away.
        unrelated = (self._random_fact(self._all_triples[role // 2], role, rng).answer for _ in range(2 * TRIES))
        for candidate in (entity for source in (draft.rivals, unrelated) for entity in source):
            entities = self._linked(candidate)
            if entities and set(taken).isdisjoint(entities) and not self._is_right(draft, candidate):
                options.append(candidate)
                taken += entities
                if len(options) == OPTIONS:
                    break
        if len(options) < 2:
            return None
        rng.shuffle(options)
        texts, labels = tuple(map(self._name, options)), tuple(map(option_label, range(len(options))))
        return Question(self._word(draft, rng), texts, labels, options.index(draft.answer))

    def _is_right(self, draft: _Draft, option: int) -> bool:
        if draft.denied is not None and self._holds(draft.denied, draft.path, option):
            return False
        return all(self._holds(subject, draft.path, option) for subject in draft.subjects)

    def _holds(self, subject: int, path: Sequence[int], answer: int) -> bool:
        """Whether `path` leads from the one to the other, or between any of their namesakes."""
        reached, answers = self._follow(self._linked(subject), path[0]), self._linked(answer)
        ends = [np.array(answers)] if len(path) == 1 else self._follow(answers, path[1] ^ 1)
        return any(_overlap(first, second) for first in reached for second in ends)

    def _follow(self, entities: Sequence[int], role: int) -> list[np.ndarray]:
        roles = (role, role ^ 1) if self._symmetric[role // 2] else (role,)
        return [self._index.answers(entity, each) for entity in entities for each in roles]

    def _word(self, draft: _Draft, rng: random.Random) -> str:
        denied = None if draft.denied is None else self._name(draft.denied)
        known = wordings.listed(list(map(self._name, draft.subjects)), denied, rng)
        *first, last = ((self._phrases[role], self._phrases[role ^ 1]) for role in draft.path)
        for own, other in first:
            known = wordings.described(own, other, known, rng)
        return wordings.question(*last, known, rng)

    def _name(self, entity: int) -> str:
        return self._graph.names[entity][0]

    def _link(self, entity: int) -> tuple[int, ...]:
        """The entities that its name links to, or none unless it is among them."""
        found = tuple(sorted({mention.entity for mention in self._linker.link(self._name(entity))}))
        return found if entity in found else ()

    def _entities_in_role(self, role: int) -> np.ndarray:
        """[entities]: whether each is of the role's kind."""
        mask = np.zeros(len(self._graph.names), bool)
        mask[self._all_triples[role // 2][:, 0 if role % 2 else 2]] = True
        return mask


def _overlap(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two sorted arrays share a value. The time grows with the shorter one."""
    short, long = sorted((first, second), key=len)
    return bool((long.take(long.searchsorted(short), mode="clip") == short).any())


def _sample(entities: np.ndarray, count: int, rng: random.Random) -> list[int]:
    return entities[rng.sample(range(len(entities)), min(count, len(entities)))].tolist()
