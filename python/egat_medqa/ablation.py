"""Grids of runs over several seeds, with a table and plots."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
from accelerate import PartialState
from matplotlib.figure import Figure

from . import runs
from .config import SAMPLE, Config, Gnn
from .inputs import with_absolute_paths
from .storage import atomic, write_json, write_text
from .training import train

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

Results = dict[str, list[dict[str, Any]]]
"""Per variant: the metrics of each seed."""


def ablate(base: Config, variants: Mapping[str, Mapping[str, Any]], seeds: Sequence[int], out: Path) -> str:
    """Train what is missing under `out`, write the reports there, and return the table."""
    configs = {name: with_absolute_paths(base.replace(**change)) for name, change in variants.items()}
    results: Results = {name: [] for name in configs}
    for seed in seeds:
        for name, config in configs.items():
            log.info("%s, seed %d", name, seed)
            results[name].append(train(config.replace(seed=seed), out / name / f"seed-{seed}", resume=True))
    text = table(results) + ("\nThe data is the built-in synthetic sample.\n" if base.data == SAMPLE else "")
    if PartialState().is_main_process:
        write_json(out / "results.json", {"format": runs.FORMAT, "seeds": list(seeds), "results": results})
        write_text(out / "results.md", text)
        for name, figure in {"accuracy.png": accuracy_plot(results), "curves.png": curves_plot(results)}.items():
            with atomic(out / name) as partial:
                figure.savefig(partial, format="png", dpi=110)
    return text


def _percent(metrics: list[dict[str, Any]], name: str) -> np.ndarray:
    return 100 * np.array([entry[name] for entry in metrics])


def table(results: Results) -> str:
    def spread(values: np.ndarray) -> str:
        return f"{values.mean():.1f}" + (f" ± {values.std(ddof=1):.1f}" if len(values) > 1 else "")

    lines = ["| Variant | Dev (%) | Test (%) | 95% interval of test | Best epochs |", "|---|---|---|---|---|"]
    for name, metrics in results.items():
        dev, test = (spread(_percent(metrics, f"{split}_accuracy")) for split in ("dev", "test"))
        low, high = _percent(metrics, "test_interval").mean(0)
        epochs = ", ".join(str(entry["best_epoch"]) for entry in metrics)
        lines.append(f"| {name} | {dev} | {test} | {low:.1f} to {high:.1f} | {epochs} |")
    note = "Mean ± standard deviation over seeds, each at its best dev epoch; the seeds' mean Wilson interval."
    return "\n".join([*lines, "", note, ""])


def accuracy_plot(results: Results) -> Figure:
    figure = Figure((7, 1.2 + 0.35 * len(results)), layout="constrained")
    axes = figure.subplots()
    for row, metrics in enumerate(results.values()):
        test = _percent(metrics, "test_accuracy")
        axes.plot(_percent(metrics, "test_interval").mean(0), [row, row], color="0.75", linewidth=3)
        axes.plot(test, np.full(len(test), row), ".", color="C0")
        axes.plot(test.mean(), row, "|", color="black", markersize=14)
    axes.set_yticks(range(len(results)), list(results))
    axes.set(ylim=(len(results) - 0.5, -0.5), xlabel="Test accuracy (%): seeds, their mean, and the 95% interval")
    return figure


def curves_plot(results: Results) -> Figure:
    figure = Figure((10, 4), layout="constrained")
    curves = {"train_loss": "Training loss", "dev_accuracy_by_epoch": "Dev accuracy"}
    for axes, (key, title) in zip(figure.subplots(1, 2), curves.items(), strict=True):
        for i, (name, metrics) in enumerate(results.items()):
            mean = np.mean([entry[key] for entry in metrics], axis=0)
            axes.plot(range(1, len(mean) + 1), mean, ".-" if i < 10 else ".--", label=name)
        axes.set(xlabel="Epoch", title=f"{title}, mean over seeds")
        axes.locator_params("x", integer=True)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    return figure
