"""``python -m benchmarks.sweep_report``: writes docs/sweep.md and the README's plot from benchmarks/sweep.json."""

import json
import statistics
from itertools import pairwise
from pathlib import Path

from matplotlib.figure import Figure

from . import model_cases
from .sweep_cells import CELLS, HEADLINES, LAYERS, POWER_LAWS, TITLES, TRAINED_BY_THE_COMMAND, Cell
from .timing import TORCH_PRODUCTS, Row, best, exactly, speedup

RESULTS, DOCS = Path(__file__).with_name("sweep.json"), Path(__file__).parents[1] / "docs"
Runs = dict[str, Row]  # one cell's, by allocator setting
PEERS = {"pyg": "eager", "pyg-compiled": "compiled", "pyg-sparse": "CSR", "pyg-native": "eager in bfloat16"}
PEAKS = ("cpu", "pyg", "pyg-compiled")
COLUMNS = ["Ours, ms", "Best PyG, ms", "Its form", "Speed-up", "At default settings", "With `torch.mm`", "Products, ms"]


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    return [
        f"| {' | '.join(header)} |",
        "|---|" + "--:|" * (len(header) - 1),
        *(f"| {' | '.join(row)} |" for row in rows),
    ]


def _ratio(value: float | None) -> str:
    return "" if value is None else f"**{value:.2f}×**" if value < 1 else f"{value:.1f}×"


def _ms(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1e3:,.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f}"


def at_defaults(runs: Runs) -> float | None:
    return speedup({"default": runs["default"]})


def _best_form(runs: Runs) -> str:
    times = {
        (name, setting): time
        for setting, run in runs.items()
        for name, time in run["seconds"].items()
        if name.startswith("pyg")
    }
    if not times:
        return "does not fit"
    name, setting = min(times, key=times.__getitem__)
    peer, comma, threads = name.partition(",")
    return PEERS[peer] + comma + threads + ", default allocator" * (setting == "default")


def _cells(runs: Runs) -> list[str]:
    ratios = speedup(runs), at_defaults(runs), speedup(runs, TORCH_PRODUCTS)
    return [
        _ms(exactly(runs, "cpu")),
        _ms(best(runs, "pyg")),
        _best_form(runs),
        *map(_ratio, ratios),
        _ms(exactly(runs, "floor")),
    ]


def _megabytes(runs: Runs, *names: str) -> str:
    peaks = runs["default"].get("peak_bytes", {})
    return " / ".join(f"{peaks[name] / 1e6:,.{1 if peaks[name] < 1e7 else 0}f}" for name in names if name in peaks)


def _speedups(cells: list[Runs]) -> list[float]:
    return [found for runs in cells if (found := speedup(runs)) is not None]


def summary(groups: dict[str, list[Runs]]) -> list[str]:
    rows = []
    for title, cells in groups.items():
        ours = _speedups(cells)
        defaults = [found for runs in cells if (found := at_defaults(runs))]
        products = [
            plain / found
            for runs in cells
            if (plain := exactly(runs, TORCH_PRODUCTS)) and (found := runs["keep"]["seconds"]["cpu"])
        ]
        figures = [statistics.geometric_mean(ours), statistics.geometric_mean(defaults), min(ours), max(ours)]
        losses, gain = sum(value < 1 for value in ours), statistics.geometric_mean(products)
        rows.append([title, str(len(ours)), *map(_ratio, figures), str(losses), f"{gain:.2f}×"])
    return _table(
        [
            "Layer",
            "Cells",
            "Geometric mean",
            "At default settings",
            "Worst",
            "Best",
            "Slower than PyG",
            "Gain from oneDNN",
        ],
        rows,
    )


def growth(results: dict[str, Runs]) -> list[str]:
    rows = []
    for small, large in pairwise(sorted(POWER_LAWS)):
        steps = [[results[str(Cell(name, POWER_LAWS[size]))]["default"] for size in (small, large)] for name in LAYERS]
        ratios = [
            " / ".join(f"{b[of]['cpu'] / a[of]['cpu']:.1f}×" for of in ("seconds", "peak_bytes")) for a, b in steps
        ]
        rows.append([f"{small:,} → {large:,}", *ratios])
    return _table(["Edges", *TITLES.values()], rows)


def commands(results: dict[str, Runs]) -> list[str]:
    times = {
        TITLES[name]: results[str(Cell(name, interface="CLI"))]["default"]["command"] for name in TRAINED_BY_THE_COMMAND
    }
    rows = [[title, f"{seconds['cpu']:.1f}", f"{seconds['pyg']:.1f}"] for title, seconds in times.items()]
    return _table(["Layer", "`--backend cpu`, s", "`--backend pyg`, s"], rows)


def plot(groups: dict[str, list[Runs]], path: Path) -> None:
    figure = Figure(figsize=(8, 4.4), dpi=130, layout="constrained")
    axes = figure.subplots()
    for place, rows in enumerate(groups.values()):
        found = _speedups(rows)
        spread = [place + 0.5 * (i / len(found) - 0.5) for i in range(len(found))]
        axes.scatter(found, spread, s=14, alpha=0.75, color=["#c0392b" if value < 1 else "#2166ac" for value in found])
        axes.vlines(statistics.geometric_mean(found), place - 0.4, place + 0.4, color="black")
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20], [f"{tick}×" for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(range(len(groups)), list(groups))
    axes.invert_yaxis()
    axes.set_xlabel("Speed against PyG at its best on 2 CPU cores (dots: cells; bars: geometric means)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def groups_of(results: dict[str, Runs]) -> dict[str, list[Runs]]:
    tuned = [cell for cell in CELLS if not cell.is_held_out]
    return {title: [results[str(cell)] for cell in tuned if cell.layer == name] for name, title in TITLES.items()}


def page(results: dict[str, Runs]) -> str:
    def listing(cells: dict[str, Cell]) -> list[str]:
        rows = [
            [name, *_cells(results[str(cell)]), _megabytes(results[str(cell)], "cpu")] for name, cell in cells.items()
        ]
        return _table(["Change", *COLUMNS, "Our peak, MB"], rows)

    groups, held_out = groups_of(results), [cell for cell in CELLS if cell.is_held_out]
    totals = {
        "All": [runs for cells in groups.values() for runs in cells],
        "Held out": [results[str(cell)] for cell in held_out],
    }
    headlines = [[name, *_cells(results[name]), _megabytes(results[name], *PEAKS)] for name in HEADLINES]
    machine = "; ".join(f"{name}: {value}" for name, value in results["machine"].items())
    sections = {
        "Headline cases": _table(
            ["Width 200, given a `Graph`", *COLUMNS, "Peak MB: ours / eager / compiled"], headlines
        ),
        "PyG's own models, after `fuse`": _table(
            ["Model and batch", *COLUMNS[:-1], "Peak MB: ours / eager / compiled"],
            [[name, *_cells(results[name])[:-1], _megabytes(results[name], *PEAKS)] for name in model_cases.CASES],
        ),
        "The sweep": summary(groups | totals),
        **{
            title: listing({cell.change: cell for cell in CELLS if cell.layer == name and not cell.is_held_out})
            for name, title in TITLES.items()
        },
        "Held out": listing(
            {f"{TITLES[cell.layer]}: {cell.change.removeprefix('held out: ')}": cell for cell in held_out}
        ),
        "Our time / memory at ten times the size": growth(results),
        "The whole command, start-up and scoring included": commands(results),
    }
    lines = [
        "# Measured speed",
        "",
        "Generated by `benchmarks/sweep_report.py`. [benchmarks.md](benchmarks.md) has the method.",
        "",
        f"{machine}.",
    ]
    for title, table in sections.items():
        lines += ["", f"## {title}", "", *table]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    saved = json.loads(RESULTS.read_bytes())
    plot(groups_of(saved), DOCS / "images" / "sweep.png")
    (DOCS / "sweep.md").write_text(page(saved), encoding="utf-8")
