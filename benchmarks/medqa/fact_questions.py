"""Questions on single facts of the medical graph, in the model-written wordings of fact_wordings.toml.

They are drawn here, with none of the code that makes the training questions. A wrong option is of the right kind: it
has the answer's place in some other fact of the relation. It is never tied to the subject by that relation and in
that direction, nor is any entity that shares a name with either.
"""

import random
import tomllib
from collections import defaultdict
from pathlib import Path

import numpy as np

from egat_medqa.kg.graph import KnowledgeGraph
from egat_medqa.questions import Question

WORDINGS = tomllib.loads(Path(__file__).with_name("fact_wordings.toml").read_text("utf-8"))
KINDS = {
    "plain": "No wrong option is tied to the subject",
    "rival": "One is tied to it by another relation",
    "reversed": "One is tied to it by the same relation, the other way round",
}
SYMMETRIC = {"interacts_with"}


class Facts:
    def __init__(self, graph: KnowledgeGraph) -> None:
        self.graph = graph
        self.ties: dict[int, dict[int, set[tuple[str, str]]]] = defaultdict(lambda: defaultdict(set))
        """Per subject and neighbour: the relations between them, each with the neighbour's end."""
        self.in_place: dict[tuple[str, str], set[int]] = defaultdict(set)
        for subject, place, answer in self._from_both_ends(graph.triples):
            self.ties[subject][answer].add(place)
            self.in_place[place].add(answer)
        holders = defaultdict(set)
        for entity, names in enumerate(graph.names):
            for name in names:
                holders[name.casefold()].add(entity)
        self.namesakes = [set().union(*(holders[name.casefold()] for name in names)) for names in graph.names]

    def _from_both_ends(self, triples: np.ndarray) -> list[tuple[int, tuple[str, str], int]]:
        return [
            fact
            for head, number, tail in triples.tolist()
            for relation in [self.graph.relations[number]]
            for fact in ((head, (relation, "tail"), tail), (tail, (relation, "head"), head))
        ]

    def _ties_between(self, subject: int, other: int) -> set[tuple[str, str]]:
        return {
            place for a in self.namesakes[subject] for b in self.namesakes[other] for place in self.ties[a].get(b, ())
        }

    def _kind_of_option(self, subject: int, place: tuple[str, str], option: int) -> str | None:
        """The kind of question in which it can be a wrong option."""
        ties = self._ties_between(subject, option)
        if place in ties or option not in self.in_place[place] or option in self.namesakes[subject]:
            return None
        if any(relation == place[0] for relation, _ in ties):
            return None if place[0] in SYMMETRIC else "reversed"
        return "rival" if ties else "plain"

    def questions(self, split: str, kind: str, count: int, triples: np.ndarray | None = None) -> list[Question]:
        """Each has a fact of its own, drawn evenly from those of `triples` that have a wording and allow its kind."""
        rng, wordings, questions = random.Random(f"{split} {kind}"), WORDINGS[split], []
        facts = self._from_both_ends(self.graph.triples if triples is None else triples)
        rng.shuffle(facts)
        pools = {place: sorted(entities) for place, entities in self.in_place.items()}
        for subject, place, answer in facts:
            if place[0] not in wordings or answer in self.namesakes[subject]:
                continue
            wrong = []
            if kind != "plain":
                tied = [one for one in self.ties[subject] if self._kind_of_option(subject, place, one) == kind]
                if not tied:
                    continue
                wrong.append(rng.choice(tied))
            wrong += [
                one for one in rng.sample(pools[place], 20) if self._kind_of_option(subject, place, one) == "plain"
            ]
            if len(wrong) < 3:
                continue
            options = [self.graph.names[entity][0] for entity in rng.sample([answer, *wrong[:3]], 4)]
            if len({option.casefold() for option in options}) == 4:
                text = rng.choice(wordings[place[0]][place[1]]).format(self.graph.names[subject][0])
                questions.append(
                    Question(text, tuple(options), tuple("ABCD"), options.index(self.graph.names[answer][0]))
                )
            if len(questions) == count:
                break
        return questions
