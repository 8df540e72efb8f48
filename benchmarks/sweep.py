"""``python -m benchmarks.sweep RESULTS.json``: times every cell of the sweep on the CPU, beside PyG's forms.

Results are saved after each cell, and cells already in the file are kept, so an interrupted sweep goes on.
"""

import argparse
import dataclasses
import json
import re
import statistics
import time
from pathlib import Path
from typing import Any

import psutil
import torch

from .measure import Step, disagreement, peak_bytes, tolerance
from .medqa.command import time_command
from .sweep_cells import CELLS, CPU, Cell


def _timed(step: Step) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def medians(steps: dict[str, Step], seconds: float) -> dict[str, float]:
    """The contenders take turns, so that a slow moment of the machine meets them all."""
    samples: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(3):
        for name, step in steps.items():
            turn = [_timed(step)]
            while sum(turn) < seconds / 3:
                turn.append(_timed(step))
            samples[name] += turn[len(turn) > 2 :]
        if sum(map(sum, samples.values())) > 20 * seconds:
            break
    return {name: statistics.median(found) for name, found in samples.items()}


def measure(cell: Cell, seconds: float, compiled: bool) -> dict[str, Any]:
    if cell.interface == "CLI":
        return {"cell": dataclasses.asdict(cell), **time_command(cell.layer, cell.threads)}
    torch.set_num_threads(cell.threads)
    workload, train = cell.workload(), cell.mode == "training"
    names = ["cpu"]
    if workload.peer_bytes < psutil.virtual_memory().available / 2:  # the rest is for inputs and for checking results
        names += [*workload.peers, *["pyg-compiled"] * compiled]
    # The graph is the factor that changes in use, so PyG is compiled for changing sizes there and fixed ones elsewhere.
    steps = {name: workload.step(name, train, dynamic=cell.change.startswith("graph")) for name in names}
    ours = steps["cpu"]()
    for name in names[1:]:
        error = disagreement(ours, steps[name]())
        if not error < tolerance(getattr(torch, cell.dtype)):
            raise AssertionError(f"{cell}: {name} differs by {error}")
    del ours
    if workload.floor is not None and len(names) > 1:
        steps["floor"] = workload.step("floor", train)
    return {
        "cell": dataclasses.asdict(cell),
        "seconds": medians(steps, seconds),
        "peak_bytes": peak_bytes(steps["cpu"], CPU),
    }


def speedup(row: dict[str, Any], contender: str = "cpu") -> float | None:
    """Over the fastest of PyG's forms."""
    peers = [seconds for name, seconds in row["seconds"].items() if name.startswith("pyg")]
    return min(peers) / row["seconds"][contender] if peers and contender in row["seconds"] else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--only", default="", help="a pattern for the cells, as in 'gcn graph: Cora'")
    parser.add_argument("--again", action="store_true", help="replace the results of these cells")
    parser.add_argument("--seconds", type=float, default=0.3, help="per cell and contender")
    parser.add_argument("--eager", action="store_true", help="leave compiled PyG out, for a quick look")
    options = parser.parse_args()

    saved = json.loads(options.results.read_bytes()) if options.results.exists() else []
    rows = {Cell(**row["cell"]): row for row in saved}
    torch._dynamo.config.recompile_limit = 64
    for cell in CELLS:
        if not re.search(options.only, f"{cell.layer} {cell.change}") or (cell in rows and not options.again):
            continue
        if not cell.change.startswith("graph"):
            torch.compiler.reset()
        row = rows[cell] = measure(cell, options.seconds, not options.eager)
        lines = ",\n".join(json.dumps(rows[cell], ensure_ascii=False) for cell in CELLS if cell in rows)
        options.results.write_text(f"[\n{lines}\n]\n", encoding="utf-8")
        times = ", ".join(f"{name} {seconds * 1e3:.2f} ms" for name, seconds in row["seconds"].items())
        print(f"{cell.layer} {cell.change}: {times}; {speedup(row) or float('nan'):.1f}×", flush=True)


if __name__ == "__main__":
    main()
