"""The knowledge graph, numbered and in the form that a run stores."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from ..storage import read_json, write_text

FORMAT = 1
Triple = tuple[str, str, str]
Names = dict[str, list[str]]
"""By an entity's id: its preferred name, then its synonyms."""

CONTEXT_RELATIONS = ("question_mentions", "answer_mentions")
"""Edge types 0 and 1, from the context node. The graph's relations follow, then any denials, then the inverses."""
DENIAL_RELATIONS = ("question_denies", "answer_denies")
"""These take the place of the context relations for an entity that a text only denies."""


@dataclass(frozen=True, eq=False)
class KnowledgeGraph:
    names: list[list[str]]
    """Per entity: its preferred name, then its synonyms."""
    relations: list[str]
    triples: np.ndarray
    """[T, 3]: head, relation and tail, sorted and without repeats."""
    read_from: str = ""
    """The file and the columns that it was just read from. This is not stored."""

    @classmethod
    def of(cls, triples: Iterable[Triple], names: Names) -> "KnowledgeGraph":
        """Number entities and relations in sorted order, so that the order of a file's rows changes nothing."""
        cells = list(chain.from_iterable(triples))
        entities, relations = sorted({*names, *cells[0::3], *cells[2::3]}), sorted(set(cells[1::3]))
        entity, relation = ({name: i for i, name in enumerate(items)} for items in (entities, relations))
        numbered = np.empty((len(cells) // 3, 3), np.int32)
        for column, number in enumerate((entity, relation, entity)):
            numbered[:, column] = list(map(number.__getitem__, cells[column::3]))
        numbered = numbered[np.lexsort(numbered.T[::-1])]
        is_new = np.diff(numbered, axis=0, prepend=-1).any(axis=1)
        return cls([list(dict.fromkeys(names.get(name, [name]))) for name in entities], relations, numbered[is_new])

    def example_facts(self, count: int = 3) -> list[Triple]:
        """The first fact of each of the commonest relations, and then others, by their preferred names."""
        _, first_rows, sizes = np.unique(self.triples[:, 1], return_index=True, return_counts=True)
        spread = np.linspace(0, len(self.triples) - 1, min(count, len(self.triples)), dtype=int)
        rows = list(dict.fromkeys([*first_rows[np.argsort(-sizes, kind="stable")], *spread]))[:count]
        return [(self.names[h][0], self.relations[r], self.names[t][0]) for h, r, t in self.triples[rows]]

    def relation_texts(self, clean: bool, negation: bool = False) -> list[str]:
        """One text per edge type: `may_cause` and `?may_cause`, or if `clean`, `may cause` and `inverse of ...`."""
        texts = [*CONTEXT_RELATIONS, *self.relations, *(DENIAL_RELATIONS if negation else ())]
        if clean:
            texts = [re.sub(r"[\W_]+", " ", text).strip() or text for text in texts]
        return texts + [("inverse of " if clean else "?") + text for text in texts]

    def _as_json(self) -> str:
        """Runs are resumed by this text's hash, so not even its spacing may change."""
        start = json.dumps({"format": FORMAT, "names": self.names, "relations": self.relations}).removesuffix("}")
        # One format string is several times faster than encoding millions of small lists.
        triples = ", ".join(["[%d, %d, %d]"] * len(self.triples)) % tuple(self.triples.ravel().tolist())
        return f'{start}, "triples": [{triples}]}}'

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self._as_json().encode()).hexdigest()

    def save(self, path: Path) -> None:
        write_text(path, self._as_json())

    @classmethod
    def load(cls, path: Path) -> "KnowledgeGraph":
        content = read_json(path, FORMAT)
        return cls(content["names"], content["relations"], np.array(content["triples"], np.int32).reshape(-1, 3))
