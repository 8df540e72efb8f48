"""Grids of runs over several seeds."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from accelerate import PartialState

from . import runs
from .config import SAMPLE, Config, Gnn
from .inputs import with_absolute_paths
from .reports import Results, accuracy_plot, curves_plot, table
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
