"""Finds, reads and checks everything that a configuration names."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pooch
import torch

from ..config import DEFAULT_ENCODER, MEDQA, SAMPLE, Config
from ..data import download
from ..data.checks import report_shared_questions
from ..data.graph_files import find_graph_files, read_graph
from ..data.graph_formats.facts import LOOKS_LIKE_AN_ID
from ..data.question_files import SPLITS, find_split, read_split
from ..data.sample import sample_folder
from ..errors import InputError
from ..features.batching import Examples
from ..features.encoder import Encoder
from ..features.pipeline import FACTS, LINKERS, Pipeline
from ..features.relevance import LanguageModelScorer
from ..kg.fact_questions import FactQuestions
from ..kg.graph import KnowledgeGraph
from ..kg.linking import Linker
from ..questions import Question
from ..storage import digest

log = logging.getLogger(__name__)

StoredGraph = Callable[[set[str]], KnowledgeGraph | None]
"""May give the graph for the hashes of its files, which are then not read again."""


@dataclass(frozen=True)
class Inputs:
    questions: dict[str, list[Question]]
    """By split, and under `FACTS` any that are made from the graph to be trained on as well."""
    graph: KnowledgeGraph
    linker: Linker
    encoder: Encoder
    scorer: LanguageModelScorer | None
    file_hashes: dict[str, str]
    """SHA-256 by path: of the splits' files, and then of the graph's."""

    def fingerprints(self) -> dict[str, str | None]:
        """Hashes of the content, which stay the same when a file is moved or saved another way."""
        return {
            **{
                split: digest([q.to_json(with_id=False) for q in questions])
                for split, questions in self.questions.items()
            },
            "graph": self.graph.fingerprint,
            "encoder": self.encoder.fingerprint,
            "relevance model": self.scorer.fingerprint if self.scorer else None,
        }

    def pipeline(self, config: Config) -> Pipeline:
        return Pipeline(config, self.graph, self.encoder, self.scorer, linker=self.linker)

    def examples(self, pipeline: Pipeline) -> dict[str, Examples]:
        """Of train, dev and test. The training split includes the questions made from the graph."""
        examples = pipeline.prepare(self.questions)
        if FACTS in examples:
            examples["train"] = examples["train"].followed_by(examples.pop(FACTS))
        return examples


def with_absolute_paths(config: Config) -> Config:
    """So that a run resumes from any working directory. A folder outranks a built-in name that it shares."""
    paths = ("data", "kg", "kg_names", "kg_relation_names", "encoder", "relevance_model")
    named = {name: getattr(config, name) for name in paths}
    if config.data == SAMPLE:
        del named["data"]
    return config.replace(**{k: str(Path(v).resolve()) for k, v in named.items() if v and Path(v).exists()})


def data_folder(data: str) -> Path:
    if data == SAMPLE:
        return sample_folder()
    return download.fetch(download.MEDQA_SOURCE) if data == MEDQA and not Path(data).exists() else Path(data)


def _hashes(files: list[Path]) -> dict[str, str]:
    return {str(file): pooch.file_hash(str(file)) for file in files}


def load_inputs(
    config: Config,
    device: torch.device,
    stored_graph: StoredGraph | None = None,
    show_graph: Callable[[KnowledgeGraph], None] | None = None,
) -> Inputs:
    """`show_graph` is called as soon as the graph is read, and so also where it is then refused."""
    files = {split: find_split(data_folder(config.data), split) for split in SPLITS} if config.data is not None else {}
    questions = {split: read_split(file, split, answer_base=config.answer_base) for split, file in files.items()}
    report_shared_questions(questions)
    graph, graph_hashes = _load_graph(config, stored_graph)
    if show_graph:
        show_graph(graph)
    linker = LINKERS[config.linker_version](graph, negation=config.negation)
    count = config.fact_question_count(len(graph.triples))
    if config.data is None:
        questions = _splits_from_graph(graph, linker, count, str(config.kg))
    else:
        if config.gnn != "none" and graph.read_from:  # a stored graph was checked when it was read
            _check_links(linker, graph, questions["train"], next(iter(graph_hashes)))
        if count and (made := FactQuestions(graph, linker).make(count)):
            questions[FACTS] = made
        elif count:
            log.warning("No question can be made from the graph, so training uses those of --data alone.")

    source = config.encoder or (str(sample_folder() / "encoder") if config.data == SAMPLE else DEFAULT_ENCODER)
    encoder = Encoder(source, config.max_tokens, config.encoder_pooling).to(device)
    scorer = None
    if config.relevance == "lm":
        scorer = LanguageModelScorer(config.relevance_model, config.max_tokens).to(device)
    return Inputs(questions, graph, linker, encoder, scorer, _hashes(list(files.values())) | graph_hashes)


def _load_graph(config: Config, stored_graph: StoredGraph | None) -> tuple[KnowledgeGraph, dict[str, str]]:
    """The graph, and the hashes of its files, with the triples' first."""
    if config.data == SAMPLE:
        source = sample_folder()
    elif config.kg or config.gnn != "none" or config.fact_questions:
        source = Path(config.kg or download.fetch(download.GRAPH_SOURCE))
    else:
        return KnowledgeGraph.of([], {}), {}
    triples, names = find_graph_files(source, Path(config.kg_names) if config.kg_names else None)
    relation_names = Path(config.kg_relation_names) if config.kg_relation_names else None
    hashes = _hashes([file for file in (triples, names, relation_names) if file])
    stored = stored_graph(set(hashes.values())) if stored_graph else None
    graph = stored or read_graph(
        triples, names, columns=config.kg_columns, relation=config.kg_relation, relation_names=relation_names
    )
    return graph, hashes


def _splits_from_graph(graph: KnowledgeGraph, linker: Linker, count: int, path: str) -> dict[str, list[Question]]:
    if 2 * len(ids := _entities_without_names(graph)) >= len(graph.names):
        raise InputError(f"{path}: no question can name its entities {_such_as(graph, ids)}")
    if splits := FactQuestions(graph, linker).splits(count):
        return splits
    raise InputError(
        f"{path} has too few facts to train on alone: training, dev and test each need one whose entities have "
        "names, and whose relation gives other entities to offer as wrong options"
    )


def _check_links(linker: Linker, graph: KnowledgeGraph, questions: list[Question], path: str) -> None:
    """Refuse to train on empty subgraphs."""
    checked, ids = questions[:: len(questions) // 500 + 1], _entities_without_names(graph)
    linked, usable = 0, 2 * len(ids) < len(graph.names)  # a graph of mostly ids needs questions that use them
    for question in checked:
        entities = {mention.entity for text in (question.text, *question.options) for mention in linker.link(text)}
        linked, usable = linked + bool(entities), usable or not ids.isdisjoint(entities)
        if usable and linked > len(checked) / 100:
            return
    raise InputError(f"{path}: the training questions hardly ever mention its entities {_such_as(graph, ids)}")


def _entities_without_names(graph: KnowledgeGraph) -> set[int]:
    return {entity for entity, names in enumerate(graph.names) if all(map(LOOKS_LIKE_AN_ID.fullmatch, names))}


def _such_as(graph: KnowledgeGraph, ids: set[int]) -> str:
    """An example entity for an error message, with advice if some have `ids` for names."""
    advice = "; if those are ids, give their name table with --kg-names" if ids else ""
    return f"(such as {graph.names[min(ids, default=0)][0]!r}){advice}"
