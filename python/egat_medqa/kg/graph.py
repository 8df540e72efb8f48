"""The knowledge graph, numbered and in the form that a run stores."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..storage import digest, read_json, write_text

FORMAT = 1
Triple = tuple[str, str, str]

CONTEXT_RELATIONS = ("question_mentions", "answer_mentions")
"""Relations 0 and 1, from the context node. The graph's own follow, and then the inverse of each."""


@dataclass(frozen=True, eq=False)
class KnowledgeGraph:
    names: list[list[str]]
    """Per entity: its preferred name, then its synonyms."""
    relations: list[str]
    triples: np.ndarray
    """[T, 3]: head, relation and tail, sorted and without repeats."""

    @classmethod
    def of(cls, triples: Iterable[Triple], names: dict[str, list[str]]) -> "KnowledgeGraph":
        """Number entities and relations in sorted order, so that the order of a file's rows changes nothing."""
        rows = set(triples)
        entities = sorted({*names, *(row[0] for row in rows), *(row[2] for row in rows)})
        relations = sorted({row[1] for row in rows})
        entity, relation = ({name: i for i, name in enumerate(items)} for items in (entities, relations))
        numbered = np.array([(entity[h], relation[r], entity[t]) for h, r, t in rows], np.int32).reshape(-1, 3)
        listed = [list(dict.fromkeys(names.get(name, [name]))) for name in entities]
        return cls(listed, relations, numbered[np.lexsort(numbered.T[::-1])])

    @property
    def num_edge_types(self) -> int:
        return 2 * (len(CONTEXT_RELATIONS) + len(self.relations))

    def relation_texts(self, clean: bool) -> list[str]:
        """One text per edge type: `may_cause` and `?may_cause`, or if `clean`, `may cause` and `inverse of ...`."""
        texts = [*CONTEXT_RELATIONS, *self.relations]
        if clean:
            texts = [re.sub(r"[\W_]+", " ", text).strip() or text for text in texts]
        return texts + [("inverse of " if clean else "?") + text for text in texts]

    def _content(self) -> dict[str, Any]:
        return {"format": FORMAT, "names": self.names, "relations": self.relations, "triples": self.triples.tolist()}

    @cached_property
    def fingerprint(self) -> str:
        return digest(self._content())

    def save(self, path: Path) -> None:
        write_text(path, json.dumps(self._content()))

    @classmethod
    def load(cls, path: Path) -> "KnowledgeGraph":
        content = read_json(path, FORMAT)
        return cls(content["names"], content["relations"], np.array(content["triples"], np.int32).reshape(-1, 3))
