"""A run's folder. A finished one holds all that is needed to answer questions, wherever it is moved."""

import importlib.metadata
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from .checkpoints import load_weights, read_tensors
from .config import Config, flag
from .encoder import Encoder
from .errors import InputError
from .evaluation import predictions, score_options
from .inputs import Inputs, device_for
from .knowledge import KnowledgeGraph
from .model import QAModel
from .pipeline import Pipeline
from .question_files import json_lines, read_questions
from .questions import Question
from .relevance import LanguageModelScorer
from .storage import PARTIAL, atomic, load_array, read_json, remove, write_json

FORMAT = 1

RECORD = "run.json"
ASSETS = "assets"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "model.safetensors"
METRICS = "metrics.json"
LOGS = "tensorboard"
PREDICTIONS = "predictions-{}.jsonl"
_LOCK = ".lock"

_MAY_CHANGE = {"epochs", "backend", "checkpoint_seconds", "micro_batch_size"}
_CHECKED_BY_CONTENT = {"data", "kg", "kg_names", "encoder", "relevance_model"}
_PACKAGES = {"egat-kernels", "torch", "torch-geometric", "transformers", "accelerate", "numpy", "safetensors", "triton"}


class Run:
    """A finished run, opened for use. `backend` defaults to the fastest on this machine, whatever trained it."""

    def __init__(self, folder: Path | str, *, backend: str = "fused") -> None:
        self.folder = Path(folder)
        self.config = read_config(self.folder).replace(backend=backend)
        if not (self.folder / WEIGHTS).exists():
            raise InputError(f"{folder} has not finished training; go on with: train --resume --out {folder}")
        self.device = device_for(backend)

    @cached_property
    def pipeline(self) -> Pipeline:
        assets, config = self.folder / ASSETS, self.config
        vectors = load_array(assets / "entities.npy"), load_array(assets / "relations.npy")
        encoder = Encoder(str((assets / "encoder").resolve()), config.max_tokens).to(self.device)
        scorer = None
        if config.relevance == "lm":
            scorer = LanguageModelScorer(str((assets / "scorer").resolve()), config.max_tokens).to(self.device)
        return Pipeline(config, KnowledgeGraph.load(assets / "graph.json"), encoder, scorer, vectors)

    @cached_property
    def model(self) -> QAModel:
        """With the weights of the best dev epoch, in evaluation mode."""
        model = QAModel(self.config, self.pipeline.encoder, self.pipeline.graph.num_edge_types)
        load_weights(model, read_tensors(self.folder / WEIGHTS)[0], self.folder / WEIGHTS)
        return model.to(self.device).eval()

    def questions(self, split: str) -> list[Question]:
        """The run's "dev" or "test" questions."""
        return read_questions(self.folder / ASSETS / f"{split}.jsonl")

    def predict(self, questions: Sequence[Question], name: str | None = None) -> list[dict[str, Any]]:
        """See `evaluation.predictions`. With a `name`, progress is shown and the prepared data is cached."""
        return predictions(questions, score_options(self.model, self.pipeline.examples(questions, name), name))


def read_config(folder: Path) -> Config:
    if not (folder / RECORD).is_file():
        raise InputError(f"{folder} is not a run's folder: it has no {RECORD}")
    record = read_json(folder / RECORD, FORMAT)
    if not isinstance(record.get("config"), dict):
        raise InputError(f"{folder / RECORD} is damaged: it has no config")
    return Config.of(**record["config"])


def check_free(folder: Path, *, reuse: bool) -> None:
    """Refuse a folder that holds other files, or a run that was not to be resumed or overwritten."""
    if (folder / RECORD).exists():
        if not reuse:
            raise InputError(f"{folder} already holds a run; pass --resume, --overwrite or another --out")
    elif folder.exists() and {file.name for file in folder.iterdir()} - {_LOCK, RECORD + PARTIAL}:
        raise InputError(f"{folder} is not empty and holds no run; choose another --out")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another process is writing to {folder}") from None
    try:
        yield
    finally:
        lock.release()


def begin(folder: Path, config: Config, inputs: Inputs, *, processes: int, resume: bool) -> None:
    """Write the run's record. Resuming checks that it is the same run; otherwise an earlier run's files go first."""
    fingerprints = inputs.fingerprints()
    if resume and (folder / RECORD).exists():
        _check_same(folder, config, fingerprints)
    else:
        outputs = [METRICS, WEIGHTS, CHECKPOINT, *map(PREDICTIONS.format, ("dev", "test")), LOGS]
        for name in outputs:
            remove(folder / name)
        if (folder / ASSETS).exists():
            # Renamed first, so that a kill never leaves half of it under its own name.
            remove(folder / (ASSETS + PARTIAL))
            (folder / ASSETS).rename(folder / (ASSETS + PARTIAL))
    installed = {d.name.replace("_", "-"): d.version for d in importlib.metadata.distributions() if d.name}
    record = {
        "format": FORMAT,
        "config": config.model_dump(),
        "versions": {"python": platform.python_version()} | {n: installed[n] for n in sorted(_PACKAGES & {*installed})},
        "processes": processes,
        "fingerprints": fingerprints,
        "file_sha256": inputs.file_hashes(),
    }
    write_json(folder / RECORD, record)


def _check_same(folder: Path, config: Config, fingerprints: Mapping[str, str | None]) -> None:
    for name, before in read_config(folder).model_dump(exclude=_MAY_CHANGE | _CHECKED_BY_CONTENT).items():
        if getattr(config, name) != before:
            raise InputError(
                f"cannot resume {folder} with {flag(name)} {getattr(config, name)}: it began with {before}"
            )
    for name, before in read_json(folder / RECORD, FORMAT)["fingerprints"].items():
        if fingerprints[name] != before:
            raise InputError(f"cannot resume {folder}: its {name} data has changed since it began")


def save_assets(folder: Path, pipeline: Pipeline, questions: Mapping[str, Sequence[Question]]) -> None:
    if (folder / ASSETS).exists():
        return
    with atomic(folder / ASSETS) as assets:
        assets.mkdir()
        pipeline.graph.save(assets / "graph.json")
        np.save(assets / "entities.npy", pipeline.entity_vectors)
        np.save(assets / "relations.npy", pipeline.relation_vectors)
        pipeline.encoder.save(assets / "encoder")
        if pipeline.scorer:
            pipeline.scorer.save(assets / "scorer")
        for split in ("dev", "test"):
            (assets / f"{split}.jsonl").write_text(json_lines(question.to_json() for question in questions[split]))
