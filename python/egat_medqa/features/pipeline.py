"""From questions to the model's input: link, embed, cut and prune."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..config import Config
from ..data.checks import report_repeated_options, report_unlinked_options
from ..kg.first_linker import FirstLinker
from ..kg.graph import KnowledgeGraph
from ..kg.linking import Linker
from ..kg.subgraphs import Subgraph, SubgraphCutter, union
from ..progress import progress_bar
from ..questions import Question
from ..storage import cache_entry, cached_arrays
from .batching import PACKED, Examples, context_texts, pack
from .encoder import Encoder, Text
from .relevance import LanguageModelScorer

log = logging.getLogger(__name__)

FACTS = "facts"
"""The name of the training questions that are made from the graph."""

LINKERS = {1: FirstLinker, 2: Linker}
"""By `linker_version`, which also names the cache's subgraphs. A change to what is linked or cut needs a new one."""


class Pipeline:
    """`encoder` keeps its pretrained weights: a model that fine-tunes one has its own copy."""

    def __init__(
        self,
        config: Config,
        graph: KnowledgeGraph,
        encoder: Encoder,
        scorer: LanguageModelScorer | None,
        vectors: tuple[np.ndarray, np.ndarray] | None = None,
        linker: Linker | None = None,
    ) -> None:
        self.config, self.graph, self.encoder, self.scorer = config, graph, encoder, scorer
        self.entity_vectors, self.relation_vectors = vectors or (
            encoder.embed_cached([names[0] for names in graph.names], "Embedding entities"),
            encoder.embed_cached(graph.relation_texts(config.clean_relations, config.negation), "Embedding relations"),
        )
        self.linker = linker or LINKERS[config.linker_version](graph, negation=config.negation)

    @cached_property
    def cutter(self) -> SubgraphCutter:
        return SubgraphCutter(self.graph, self.config)

    def _link(self, text: str) -> tuple[list[int], set[int]]:
        """The text's entities, sorted, and those of them that it never affirms."""
        mentions = self.linker.link(text)
        entities = {mention.entity for mention in mentions}
        return sorted(entities), entities - {mention.entity for mention in mentions if not mention.negated}

    def subgraphs(self, question: Question, question_vector: np.ndarray, option_vectors: np.ndarray) -> list[Subgraph]:
        """One for each option."""
        in_question, denied_in_question = self._link(question.text)
        in_options, denied_in_options = zip(*map(self._link, question.options), strict=True)
        candidates = [self.cutter.candidates(in_question, in_option) for in_option in in_options]
        # The options share most of their candidates, so their vectors are fetched once.
        shared = union(candidates)
        cosines = self.entity_vectors.take(shared, axis=0) @ np.vstack([option_vectors, question_vector]).T
        subgraphs = []
        for i, entities in enumerate(candidates):
            rows = np.searchsorted(shared, entities)
            to_question, to_option = cosines[rows, -1], cosines[rows, i]
            if self.scorer is None:
                # The context's embedding is the sum of the question's and the option's.
                score = (to_question + to_option) / max(np.linalg.norm(question_vector + option_vectors[i]), 1e-6)
            else:
                names = [self.graph.names[entity][0] for entity in entities]
                # A tenth of a log-probability is about as large as a cosine.
                score = self.scorer.score(f"{question.text} {question.options[i]}", names) / 10
            scores = np.stack([score, to_question, to_option], axis=1)
            denied = denied_in_question, denied_in_options[i]
            subgraphs.append(self.cutter.cut(entities, scores, in_question, in_options[i], denied))
        return subgraphs

    def prepare(self, splits: Mapping[str, Sequence[Question]]) -> dict[str, Examples]:
        """`examples` of each split. A language model's work is stated first, since it can take weeks."""
        if self.scorer:
            uncached = [name for name in splits if not cache_entry(*self._cache_key(splits[name], name)).exists()]
            if passes := sum(self._count_candidates(question) for name in uncached for question in splits[name]):
                log.warning(f"--relevance lm needs {passes:,} passes of its model: one for each entity near an option.")
        return {name: self.examples(questions, name) for name, questions in splits.items()}

    def _count_candidates(self, question: Question) -> int:
        in_question, *in_options = (self._link(text)[0] for text in (question.text, *question.options))
        return sum(len(self.cutter.candidates(in_question, in_option)) for in_option in in_options)

    def _in_bfloat16(self, name: str | None) -> bool:
        """Only training questions are rounded, so a question gets the same probabilities alone as among others."""
        return name in ("train", FACTS) and self.config.fast_embedding and self.encoder.has_fast_bfloat16

    def _cache_key(self, questions: Sequence[Question], name: str) -> tuple[str, list[Any]]:
        """The kind and the key of the questions' subgraphs in the cache."""
        config = self.config
        return f"subgraphs-v{config.linker_version}", [
            [(question.text, question.options) for question in questions],
            [self.graph.fingerprint, self.encoder.fingerprint, self.scorer and self.scorer.fingerprint],
            [config.subgraph, config.subgraph == "hops" and config.hops, config.max_nodes],
            *(["bfloat16"] if self._in_bfloat16(name) else []),
            *(["negation"] if config.negation else []),
        ]

    def examples(self, questions: Sequence[Question], name: str | None = None) -> Examples:
        """With a `name`, show progress and faults under it, and use the cache. Without one, touch no file."""
        config = self.config

        def embed(texts: Sequence[Text], what: str) -> np.ndarray:
            if not name:
                return self.encoder.embed(texts)
            return self.encoder.embed_cached(texts, f"Embedding {name} {what}", bfloat16=self._in_bfloat16(name))

        texts = context_texts(questions, joint=False)
        text_vectors = question_vectors, option_vectors = [embed(texts[0], "questions"), embed(texts[1], "options")]

        def cut_all() -> Iterator[Subgraph]:
            first = 0
            for i, question in enumerate(progress_bar(questions, name and f"Cutting {name} subgraphs")):
                yield from self.subgraphs(
                    question, question_vectors[i], option_vectors[first:][: len(question.options)]
                )
                first += len(question.options)

        if name:
            subgraphs = cached_arrays(*self._cache_key(questions, name), PACKED, lambda: pack(cut_all()))
        else:
            subgraphs = pack(cut_all())
        if not config.freeze_encoder:
            text_vectors = []
        elif config.context == "joint":
            text_vectors = [embed(context_texts(questions, joint=True)[0], "contexts")]
        steering = question_vectors if config.steers else None
        examples = Examples(questions, subgraphs, text_vectors, self.entity_vectors, self.relation_vectors, steering)
        if name:
            report_repeated_options(name, questions)
            if config.gnn != "none":
                report_unlinked_options(name, examples.linked_options(), len(option_vectors))
        return examples
