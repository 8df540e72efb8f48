"""The table and the plots of a grid of runs."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .comparison import Difference

Results = dict[str, list[dict[str, Any]]]
"""Per variant: the metrics of each seed."""

_CURVES = {
    "train_loss": "Training loss",
    "dev_accuracy_by_epoch": "Dev accuracy",
    "test_accuracy_by_epoch": "Test accuracy",
}


def reported_split(results: Results) -> str:
    """Test, unless some run's test questions have no answers."""
    return "dev" if any(entry["test_accuracy"] is None for runs in results.values() for entry in runs) else "test"


def _percent(metrics: list[dict[str, Any]], name: str) -> np.ndarray:
    return 100 * np.array([entry[name] for entry in metrics])


def table(results: Results, baseline: str, differences: Mapping[str, Difference]) -> str:
    def spread(metrics: list[dict[str, Any]], name: str) -> str:
        if any(entry[name] is None for entry in metrics):
            return "no answers"
        values = _percent(metrics, name)
        return f"{values.mean():.1f}" + (f" ± {values.std(ddof=1):.1f}" if len(values) > 1 else "")

    split = reported_split(results)
    headings = ["Variant", "Dev (%)", "Test (%)", f"95% interval of {split}", "Best epochs"]
    rows = [[*headings, f"{split.title()} minus {baseline}, paired (95% interval)"], ["---"] * 6]
    for name, metrics in results.items():
        accuracies = spread(metrics, "dev_accuracy"), spread(metrics, "test_accuracy")
        interval = "{:.1f} to {:.1f}".format(*_percent(metrics, f"{split}_interval").mean(0))
        epochs = ", ".join(str(entry["best_epoch"]) for entry in metrics)
        rows.append([name, *accuracies, interval, epochs, str(differences.get(name, ""))])
    note = "Mean ± standard deviation over seeds, each at its best dev epoch; the seeds' mean Wilson interval."
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", note, ""])


def accuracy_plot(results: Results) -> Figure:
    figure, split = Figure((7, 1.2 + 0.35 * len(results)), layout="constrained"), reported_split(results)
    axes = figure.subplots()
    for row, metrics in enumerate(results.values()):
        accuracies = _percent(metrics, f"{split}_accuracy")
        axes.plot(_percent(metrics, f"{split}_interval").mean(0), [row, row], color="0.75", linewidth=3)
        axes.plot(accuracies, np.full(len(accuracies), row), ".", color="C0")
        axes.plot(accuracies.mean(), row, "|", color="black", markersize=14)
    axes.set_yticks(range(len(results)), list(results))
    label = f"{split.title()} accuracy (%): seeds, their mean, and the 95% interval"
    axes.set(ylim=(len(results) - 0.5, -0.5), xlabel=label)
    return figure


def curves_plot(results: Results) -> Figure:
    logged = [key for key in _CURVES if all(key in entry for runs in results.values() for entry in runs)]
    figure = Figure((5 * len(logged), 4), layout="constrained")
    for axes, key in zip(figure.subplots(1, len(logged)), logged, strict=True):
        for i, (name, metrics) in enumerate(results.items()):
            # A seed that stopped early counts in the epochs that it has.
            mean = np.nanmean(list(zip_longest(*(entry[key] for entry in metrics), fillvalue=np.nan)), axis=1)
            axes.plot(range(1, len(mean) + 1), mean, ".-" if i < 10 else ".--", label=name)
        axes.set(xlabel="Epoch", title=f"{_CURVES[key]}, mean over seeds")
        axes.locator_params("x", integer=True)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    return figure
