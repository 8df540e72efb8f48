"""The table and the plots of a grid of runs."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

Results = dict[str, list[dict[str, Any]]]
"""Per variant: the metrics of each seed."""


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
