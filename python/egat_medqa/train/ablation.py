"""Grids of runs over several seeds."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

from accelerate import PartialState
from filelock import FileLock

from ..config import Config, Gnn, flag
from ..errors import InputError
from ..run_record import (
    CHECKED_BY_CONTENT,
    FORMAT_1_SETTINGS,
    METRICS,
    METRICS_FORMAT,
    NO_EFFECT_ON_RESULTS,
    PREDICTIONS,
    RECORD,
    finished_config,
    read_config,
    read_record,
)
from ..storage import atomic, read_json, write_json, write_text
from .comparison import Difference, paired_difference, read_marks
from .inputs import with_absolute_paths
from .loop import train
from .reports import accuracy_plot, curves_plot, reported_split, table
from .run_folder import LOCK

log = logging.getLogger(__name__)

_THESIS_BASE = {
    "gnn": "egat",
    "lift_edges": False,
    "layers": 5,
    "heads": 4,
    "loop_fill": "zeros",
    "via_fill": "zeros",
    "merge": "mean",
    "clean_relations": False,
}
_MEAN_FILL = {"loop_fill": "mean", "via_fill": "mean"}
_THESIS_CHANGES: dict[str, dict[str, Any]] = {
    "base": {},
    "layers-2": {"layers": 2},
    "layers-8": {"layers": 8},
    "heads-2": {"heads": 2},
    "heads-8": {"heads": 8},
    "layers-2-heads-8": {"layers": 2, "heads": 8},
    "clean-relations": {"clean_relations": True},
    "mean-fill": _MEAN_FILL,
    "mean-fill-cat": _MEAN_FILL | {"merge": "cat"},
    "lifted-egat": {"lift_edges": True},
    "lifted-gat": {"lift_edges": True, "gnn": "gat"},
}
GRIDS: dict[str, dict[str, dict[str, Any]]] = {
    "thesis": {name: _THESIS_BASE | change for name, change in _THESIS_CHANGES.items()},
    "models": {gnn: {"gnn": gnn} | ({"lift_edges": False} if gnn == "none" else {}) for gnn in get_args(Gnn)},
}
_VARIANTS = {name: change for grid in GRIDS.values() for name, change in grid.items()}
_BASELINES = ("none", "base")
"""The variants against which the others are compared. Without them, it is the first."""

_RESULTS = "results.json"
_TABLE = "results.md"
_PLOTS = {"accuracy.png": accuracy_plot, "curves.png": curves_plot}


def inherited(out: Path) -> dict[str, Any]:
    """A grid goes on with the linker and the other defaults that it began with, so that its runs stay comparable."""
    record = min(out.glob(f"*/seed-*/{RECORD}"), default=None)
    return read_config(record.parent).model_dump(include=set(FORMAT_1_SETTINGS)) if record else {}


def ablate(base: Config, variants: Mapping[str, Mapping[str, Any]], seeds: Sequence[int], out: Path) -> str:
    """Train what is missing under `out`, write the reports of all its finished runs there, and return the table."""
    configs = {name: with_absolute_paths(base.replace(**change)) for name, change in variants.items()}
    _check_reports_are_ours(out)
    for seed in seeds:
        for name, config in configs.items():
            log.info("%s, seed %d", name, seed)
            train(config.replace(seed=seed), out / name / f"seed-{seed}", resume=True)
    if not PartialState().is_main_process:
        return ""
    with FileLock(out / LOCK):
        runs = [run for name, change in {**_VARIANTS, **variants}.items() for run in _finished(out, name, change)]
        rows = _rows(runs)
        results = {name: [run.metrics for run in row] for name, row in rows.items()}
        baseline = next((name for name, row in rows.items() if row[0].variant in _BASELINES), next(iter(rows)))
        differences = _differences(rows, baseline, reported_split(results))
        text = table(results, baseline, differences)
        if any(run.metrics["synthetic"] for run in runs):
            text += "\nThe data is the built-in synthetic sample.\n"
        report = {
            "format": METRICS_FORMAT,
            "seeds": sorted({run.seed for run in runs}),
            "results": results,
            "baseline": baseline,
            "differences": {name: difference._asdict() for name, difference in differences.items()},
        }
        write_json(out / _RESULTS, report)
        write_text(out / _TABLE, text)
        for name, plot in _PLOTS.items():
            with atomic(out / name) as partial:
                plot(results).savefig(partial, format="png", dpi=110)
    return text


def _check_reports_are_ours(out: Path) -> None:
    if (out / _RESULTS).exists():
        if read_json(out / _RESULTS, METRICS_FORMAT).keys() >= {"seeds", "results"}:
            return
    elif any(out.glob(f"*/seed-*/{METRICS}")):
        return
    if found := [name for name in (_RESULTS, _TABLE, *_PLOTS) if (out / name).exists()]:
        raise InputError(f"{out / found[0]} is no report of ablate, and would be replaced; choose another --out")


class _Finished(NamedTuple):
    folder: Path
    variant: str
    seed: int
    settings: dict[str, Any]
    """Those that bear on the result, and that the variant does not set."""
    fingerprints: dict[str, Any]
    metrics: dict[str, Any]


def _finished(out: Path, variant: str, change: Mapping[str, Any]) -> list[_Finished]:
    runs = []
    for file in (out / variant).glob(f"seed-*/{METRICS}"):
        metrics = read_json(file, METRICS_FORMAT)
        config = finished_config(file.parent, metrics)
        settings = config.model_dump(exclude={"seed", *NO_EFFECT_ON_RESULTS, *change})
        runs.append(
            _Finished(file.parent, variant, config.seed, settings, read_record(file.parent)["fingerprints"], metrics)
        )
    return sorted(runs, key=lambda run: run.seed)


def _rows(runs: Sequence[_Finished]) -> dict[str, list[_Finished]]:
    """Only runs with the same settings share a row, whose name has the settings that are not the same throughout."""
    counts = Counter(key for key, _ in {item for run in runs for item in run.settings.items()})
    varying = {key for key, count in counts.items() if count > 1}
    if len(contents := {item for run in runs for item in run.fingerprints.items()}) == len(dict(contents)):
        varying -= CHECKED_BY_CONTENT  # the same files have only moved
    rows: dict[str, list[_Finished]] = {}
    for run in runs:
        flags = [f"{flag(key)} {value}" for key, value in run.settings.items() if key in varying]
        rows.setdefault(" ".join([run.variant, *flags]), []).append(run)
    return rows


def _differences(rows: Mapping[str, Sequence[_Finished]], baseline: str, split: str) -> dict[str, Difference]:
    """Of each other row that answered the baseline's questions."""
    marks = {
        name: read_marks([run.folder / PREDICTIONS.format(split) for run in row])
        for name, row in rows.items()
        if all(run.fingerprints[split] == rows[baseline][0].fingerprints[split] for run in row)
    }
    return {name: paired_difference(marks[name], marks[baseline]) for name in marks if name != baseline}
