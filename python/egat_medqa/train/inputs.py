"""Finds, reads and checks everything that a configuration names."""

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
from ..features.encoder import Encoder
from ..features.pipeline import LINKERS, Pipeline
from ..features.relevance import LanguageModelScorer
from ..kg.graph import KnowledgeGraph
from ..kg.linking import Linker
from ..questions import Question
from ..storage import digest


@dataclass(frozen=True)
class Inputs:
    questions: dict[str, list[Question]]
    graph: KnowledgeGraph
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
        return Pipeline(config, self.graph, self.encoder, self.scorer)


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
    config: Config, device: torch.device, stored_graph: Callable[[set[str]], KnowledgeGraph | None] | None = None
) -> Inputs:
    """`stored_graph` may give the graph for the hashes of its files, which are then not read again."""
    folder = data_folder(config.data)
    files = [find_split(folder, split) for split in SPLITS]
    questions = {
        split: read_split(file, split, answer_base=config.answer_base)
        for split, file in zip(SPLITS, files, strict=True)
    }
    report_shared_questions(questions)
    hashes = _hashes(files)

    if config.gnn == "none" and not config.kg and config.data != SAMPLE:
        graph = KnowledgeGraph.of([], {})
    else:
        source = folder if config.data == SAMPLE else Path(config.kg or download.fetch(download.GRAPH_SOURCE))
        triples, names = find_graph_files(source, Path(config.kg_names) if config.kg_names else None)
        relation_names = Path(config.kg_relation_names) if config.kg_relation_names else None
        graph_hashes = _hashes([file for file in (triples, names, relation_names) if file])
        hashes |= graph_hashes
        stored = stored_graph(set(graph_hashes.values())) if stored_graph else None
        graph = stored or read_graph(
            triples, names, columns=config.kg_columns, relation=config.kg_relation, relation_names=relation_names
        )
        if config.gnn != "none" and stored is None:
            _check_links(LINKERS[config.linker_version](graph), graph, questions["train"], triples)

    source_of_encoder = config.encoder or (str(folder / "encoder") if config.data == SAMPLE else DEFAULT_ENCODER)
    encoder = Encoder(source_of_encoder, config.max_tokens).to(device)
    scorer = (
        LanguageModelScorer(config.relevance_model, config.max_tokens).to(device) if config.relevance == "lm" else None
    )
    return Inputs(questions, graph, encoder, scorer, hashes)


def _check_links(linker: Linker, graph: KnowledgeGraph, questions: list[Question], path: Path) -> None:
    """Refuse to train on empty subgraphs."""
    probe = questions[:: len(questions) // 500 + 1]
    ids = {entity for entity, names in enumerate(graph.names) if all(map(LOOKS_LIKE_AN_ID.fullmatch, names))}
    linked, usable = 0, 2 * len(ids) < len(graph.names)  # a graph of mostly ids needs questions that use them
    for question in probe:
        entities = {mention.entity for text in (question.text, *question.options) for mention in linker.link(text)}
        linked, usable = linked + bool(entities), usable or not ids.isdisjoint(entities)
        if usable and linked > len(probe) / 100:
            return
    raise InputError(
        f"{path}: the training questions hardly ever mention its entities (such as "
        f"{graph.names[min(ids, default=0)][0]!r}); if those are ids, give their name table with --kg-names"
    )
