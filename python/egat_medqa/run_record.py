"""The names of a run's files, and run.json, which says what run a folder holds."""

import importlib.metadata
import platform
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .config import Config, flag
from .errors import InputError
from .kg.graph import KnowledgeGraph
from .storage import read_json, write_json

if TYPE_CHECKING:
    from .train.inputs import Inputs

FORMAT = 2
"""Of run.json. Format 1 lacks the settings below."""
FORMAT_1_SETTINGS = {
    "linker_version": 1,
    "fast_embedding": False,
    "encoder_pooling": "mean",
    "negation": False,
    "fact_questions": 0,
    "steering": False,
    "warmup_steps": 0,
    "lr_decay": "none",
    "decay_biases": True,
}
METRICS_FORMAT = 2
"""In format 1, the test accuracy is never null and no run stops early."""

RECORD = "run.json"
ASSETS = "assets"
GRAPH = f"{ASSETS}/graph.json"
LINKER = f"{ASSETS}/linker.json"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "model.safetensors"
METRICS = "metrics.json"
LOGS = "tensorboard"
PREDICTIONS = "predictions-{}.jsonl"

NO_EFFECT_ON_RESULTS = {"backend", "checkpoint_seconds", "micro_batch_size"}
CHECKED_BY_CONTENT = {"data", "kg", "kg_names", "kg_relation_names", "answer_base", "encoder", "relevance_model"}
_PACKAGES = ("accelerate", "egat-kernels", "numpy", "safetensors", "torch", "torch-geometric", "transformers", "triton")


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD
    if not path.is_file():
        raise InputError(f"{folder} is not a run's folder: it has no {RECORD}")
    record = read_json(path, FORMAT)
    for field in ("config", "fingerprints", "file_sha256"):
        if not isinstance(record.get(field), dict):
            raise InputError(f"{path} is damaged, or another program's: it has no {field}")
    return record


def read_config(folder: Path) -> Config:
    return Config.of(**FORMAT_1_SETTINGS | read_record(folder)["config"])


def finished_config(folder: Path, metrics: dict[str, Any]) -> Config:
    """The settings behind a run's `metrics`. Its record has more epochs while the run is being extended."""
    config = read_config(folder)
    return config if metrics.get("stopped_early") else config.replace(epochs=len(metrics["train_loss"]))


def write_record(folder: Path, config: Config, inputs: "Inputs", processes: int) -> None:
    record = {
        "format": FORMAT,
        "config": config.model_dump(),
        "versions": _versions(),
        "processes": processes,
        "fingerprints": inputs.fingerprints(),
        "file_sha256": inputs.file_hashes,
    }
    write_json(folder / RECORD, record)


def _versions() -> dict[str, str]:
    """A loaded module's own version comes first: torch's names its build, which the metadata on PyPI leaves out."""
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        module = sys.modules.get(name.replace("-", "_"))
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = str(getattr(module, "__version__", None) or importlib.metadata.version(name))
    return versions


def stored_graph(folder: Path, hashes: set[str]) -> KnowledgeGraph | None:
    """The run's graph, if it was read from files with these hashes. It stands even where the reader has changed."""
    record = read_record(folder)
    # The record lists the three files of questions, if the run has any, and then the graph's.
    recorded = list(record["file_sha256"].values())[3 if record["config"].get("data") else 0 :]
    return KnowledgeGraph.load(folder / GRAPH) if set(recorded) == hashes and (folder / GRAPH).exists() else None


def check_same(folder: Path, config: Config, inputs: "Inputs") -> None:
    """Refuse to go on with other settings or data than the run began with."""
    may_change = {"epochs", "patience"} | NO_EFFECT_ON_RESULTS | CHECKED_BY_CONTENT
    for name, before in read_config(folder).model_dump(exclude=may_change).items():
        if getattr(config, name) != before:
            raise InputError(
                f"cannot resume {folder} with {flag(name)} {getattr(config, name)}: it began with {before}"
            )
    record = read_record(folder)
    same_files = list(record["file_sha256"].values()) == list(inputs.file_hashes.values())
    for name, fingerprint in inputs.fingerprints().items():
        if fingerprint == record["fingerprints"].get(name):
            continue
        if same_files and name in (*inputs.questions, "graph"):
            raise InputError(f"cannot resume {folder}: the release that began it misread its {name} data; train anew")
        raise InputError(f"cannot resume {folder}: its {name} data has changed since it began")
