"""Answers one question at a time, and says why.

from egat_medqa.ask import Answerer
answer = Answerer("runs/medqa").ask("Which drug treats gout?", ["Allopurinol", "Warfarin"])
print(answer)
"""

import functools
import threading
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from .errors import InputError
from .explain.answer import Answer
from .explain.attention import Trace
from .explain.editing import edge_ids, remove, subgraphs_of, with_subgraphs
from .explain.naming import NamedSubgraph
from .explain.notes import notes
from .explain.passages import passages
from .explain.paths import walks
from .explain.results import Neighbour, Option, Passage
from .features.batching import Examples
from .model.evaluation import predictions
from .questions import Question
from .runs import Run


class Answerer:
    """A finished run, loaded. It reads no other files and writes none. Threads may share it, and take turns."""

    def __init__(self, run: Path | str, *, backend: str = "fused") -> None:
        self.run = Run(run, backend=backend)
        self._model, self._pipeline = self.run.model, self.run.pipeline
        self._lock = threading.Lock()
        # Looking into an answer asks the same question again and again.
        self._prepared = functools.lru_cache(maxsize=32)(self._prepare)

    def ask(
        self,
        question: str,
        options: Sequence[str] | Mapping[str, str],
        *,
        without: Collection[str] = (),
        paths: int = 3,
    ) -> Answer:
        """`without` holds ids of nodes and edges to take out of every option's subgraph; `paths` is per option."""
        return self.explain(Question.of(question, options), without=without, paths=paths)

    def explain(self, question: Question, *, without: Collection[str] = (), paths: int = 3) -> Answer:
        """`ask` for a question that is already read, such as one of `run.questions("dev")`."""
        if paths < 0:
            raise InputError(f"the number of paths cannot be {paths}")
        with self._lock:
            asked, *texts = self._prepared(question)[1]
            trace, removed = self._trace(question, without)
            scores_before = self._trace(question, ())[0].scores if removed else trace.scores
            attention = trace.edge_attention()
        now, before = (predictions([question], scores)[0] for scores in (trace.scores, scores_before))
        config, in_question = self.run.config, {int(link.id) for link in asked.links}
        options = []
        for label, text, subgraph, weights in zip(question.labels, texts, trace.subgraphs, attention, strict=True):
            shown: dict[str, Any] = {"paths": [], "nodes": [], "edges": []}
            if config.gnn != "none":
                named = NamedSubgraph(self._pipeline.graph, subgraph, weights, asked.negated)
                strongest = islice(walks(subgraph, named.weights, in_question, config.layers), paths)
                shown = {"paths": named.paths(strongest), "nodes": named.nodes, "edges": named.edges}
            chances = {"probability": now["probabilities"][label], "probability_before": before["probabilities"][label]}
            options.append(Option(**vars(text), label=label, **chances, **shown))
        remarks = list(notes(self._pipeline, asked, options))
        return Answer(asked, options, now["prediction"], now["answer"], removed, remarks, question.id)

    def neighbours(
        self, question: Question, option: str, edge: str, *, inverse: bool = False, without: Collection[str] = ()
    ) -> list[Neighbour]:
        """What an edge of an option's subgraph attended to in the line graph. Empty where the run has no edge block."""
        if option not in question.labels:
            raise InputError(f"there is no option {option[:60]!r}")
        index = question.labels.index(option)
        with self._lock:
            trace, _ = self._trace(question, without)
            if edge not in edge_ids(trace.subgraphs[index]):
                raise InputError(f"the subgraph of option {option} has no edge {edge[:60]!r}")
            return trace.line_attention(index, edge, inverse)

    def _prepare(self, question: Question) -> tuple[Examples, list[Passage]]:
        return self._pipeline.examples([question]), passages(self._pipeline, question)

    def _trace(self, question: Question, without: Collection[str]) -> tuple[Trace, dict[str, str]]:
        """The model's pass, and the description of what was removed for it."""
        examples, removed = self._prepared(question)[0], {}
        if isinstance(without, str):
            raise InputError("without takes a list of ids")
        if without:
            subgraphs = subgraphs_of(examples)
            known: dict[str, str] = {}
            for subgraph in subgraphs:
                known |= NamedSubgraph(self._pipeline.graph, subgraph).removable()
            if unknown := [name for name in without if name not in known]:
                raise InputError(
                    f"{unknown[0]!r:.60} is not the id of an entity or an edge in this question's subgraphs"
                )
            removed = {name: known[name] for name in without}
            examples = with_subgraphs(examples, (remove(subgraph, removed) for subgraph in subgraphs))
        return Trace(self._model, examples), removed
