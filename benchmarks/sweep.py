"""``python -m benchmarks.sweep RESULTS.json``: times the headline cases, whole models and every cell on the CPU.

It runs once with each allocator setting. Results are saved after each cell, and those already in the file are kept, so
an interrupted sweep goes on.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import cpuinfo
import torch

from egat_kernels.__main__ import describe

from . import model_cases
from .graphs import DATA
from .medqa import command
from .sweep_cells import CELLS, CPU, HEADLINES, Cell
from .timing import ALLOCATORS, ONE_THREAD, Row, allocator, measure, speedup


def time_cli(cell: Cell) -> Row:
    command.prepare()
    contenders = {"cpu": ("cpu", cell.threads), "pyg": ("pyg", cell.threads)}
    contenders |= {"pyg" + ONE_THREAD: ("pyg", 1)} if allocator() == "keep" else {}
    runs = {name: command.time_command(cell.layer, *how) for name, how in contenders.items()}
    if not all(math.isclose(run["loss"], runs["cpu"]["loss"], abs_tol=1e-3) for run in runs.values()):
        raise AssertionError(f"{cell.layer}: the losses differ: {runs}")
    return {field: {name: run[field] for name, run in runs.items()} for field in ("seconds", "command")}


def time_entry(entry: Cell | str, seconds: float, compiled: bool) -> Row:
    if isinstance(entry, str):
        torch.compiler.reset()
        case = partial(HEADLINES[entry], planned=True) if entry in HEADLINES else model_cases.CASES[entry]
        make = partial(case, CPU, torch.float32)
        return measure(make, torch.float32, 2, True, entry not in HEADLINES, compiled, 4 * seconds, weigh_peers=True)
    if entry.interface == "CLI":
        return time_cli(entry)
    # The graph is the factor that changes in use, so PyG is compiled for changing sizes there and fixed ones elsewhere.
    dynamic = entry.change.startswith("graph")
    if not dynamic:
        torch.compiler.reset()
    dtype, train = getattr(torch, entry.dtype), entry.mode == "training"
    return measure(entry.workload, dtype, entry.threads, train, dynamic, compiled, seconds)


def sweep(options: argparse.Namespace) -> None:
    results = json.loads(options.results.read_bytes()) if options.results.exists() else {}
    machine = {"CPU": cpuinfo.get_cpu_info().get("brand_raw"), "graphs": "real" if DATA else "generated stand-ins"}
    results["machine"] = machine | {
        name: describe()[name] for name in ("CPU instruction set", "torch", "torch-geometric")
    }
    torch._dynamo.config.recompile_limit = 64
    for entry in [*HEADLINES, *model_cases.CASES, *CELLS]:
        if not re.search(options.only, str(entry)) or (
            allocator() in results.get(str(entry), {}) and not options.again
        ):
            continue
        runs = results.setdefault(str(entry), {})
        runs[allocator()] = time_entry(entry, options.seconds, not options.eager)
        times = runs[allocator()]["seconds"] = {
            name: float(f"{time:.4g}") for name, time in runs[allocator()]["seconds"].items()
        }
        lines = (f"{json.dumps(name, ensure_ascii=False)}: {json.dumps(row)}" for name, row in results.items())
        options.results.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
        listed = "; ".join(f"{name} {time * 1e3:.2f}" for name, time in times.items())
        print(f"{entry} ({allocator()}): {listed} ms; {speedup(runs) or math.nan:.1f}×", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--only", default="", help="a pattern for the cells, as in 'gcn graph: Cora'")
    parser.add_argument("--again", action="store_true", help="replace the results of these cells")
    parser.add_argument("--seconds", type=float, default=0.24, help="per cell and contender")
    parser.add_argument("--eager", action="store_true", help="leave compiled PyG out, for a quick look")
    parser.add_argument("--here", action="store_true", help="run once, with this process's allocator setting")
    options = parser.parse_args()
    if options.here:
        return sweep(options)
    plain = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    for settings in ALLOCATORS.values():
        subprocess.run(
            [sys.executable, "-m", "benchmarks.sweep", *sys.argv[1:], "--here"], env=plain | settings, check=True
        )


if __name__ == "__main__":
    main()
