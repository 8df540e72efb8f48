"""Times one workload on the CPU beside PyG's forms, in this process and so with its allocator."""

import ctypes
import gc
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import psutil
import torch

from .measure import Step, Workload, disagreement, peak_bytes, tolerance

# By default glibc hands large freed blocks back to the system, and PyG then pays for their pages on every step.
ALLOCATORS = {"default": {}, "keep": {"MALLOC_TRIM_THRESHOLD_": str(2**34), "MALLOC_MMAP_MAX_": "0"}}
ONE_THREAD, TORCH_PRODUCTS = ", 1 thread", "cpu, torch.mm"
Row = dict[str, Any]


def allocator() -> str:
    return "keep" if "MALLOC_MMAP_MAX_" in os.environ else "default"


def _timed(step: Step) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def medians(steps: dict[str, Step], seconds: float) -> dict[str, float]:
    """The contenders take turns, so that a slow moment of the machine meets them all."""
    samples: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(3):
        for name, step in steps.items():
            if sum(samples[name]) > 5 * seconds:
                continue
            turn = [_timed(step)]
            while sum(turn) < seconds / 3:
                turn.append(_timed(step))
            samples[name] += turn[len(turn) > 2 :]
    return {name: statistics.median(found) for name, found in samples.items()}


def _with_threads(step: Step, threads: int) -> Step:
    def run() -> list[torch.Tensor]:
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        return step()

    return run


def _with_torch_products(step: Step) -> Step:
    def run() -> list[torch.Tensor]:
        torch.backends.mkldnn.enabled = False
        try:
            return step()
        finally:
            torch.backends.mkldnn.enabled = True

    return run


def measure(
    make: Callable[[], Workload],
    dtype: torch.dtype,
    threads: int,
    train: bool,
    dynamic: bool,
    compiled: bool,
    seconds: float,
    weigh_peers: bool = False,
) -> Row:
    """Each contender's `seconds`. The run that keeps freed memory has the further contenders, and skips a lone one."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    workload, is_keep = make(), allocator() == "keep"
    # The other half of the memory is for inputs, and for checking results.
    fits = workload.peer_bytes < psutil.virtual_memory().total * 0.45
    if is_keep and not fits:
        return {"seconds": {}}
    names = {"cpu": ("cpu", threads)}
    for peer in [*workload.peers, *["pyg-compiled"] * compiled] if fits else []:
        names |= {peer: (peer, threads)} | ({peer + ONE_THREAD: (peer, 1)} if is_keep and threads > 1 else {})
    names |= {"floor": ("floor", threads)} if is_keep and workload.floor else {}

    def build(name: str, checking: bool = False) -> Step:
        return _with_threads(workload.step(names[name][0], train, dynamic, checking), names[name][1])

    steps = {name: build(name) for name in names}
    ours = (build("cpu", checking=True) if workload.is_random else steps["cpu"])()
    for name, step in steps.items():
        results = step() if name != "cpu" or workload.is_random else ours
        # A peer is checked at our thread count, as that of batch norm changes its rounding.
        is_checked = name.startswith("pyg") and not name.endswith(ONE_THREAD)
        if is_checked and not ((workload.is_random or workload.has_batch_norm) and "compiled" in name):
            results = build(name, checking=True)() if workload.is_random else results
            error = disagreement(ours, results)
            if tolerance(dtype) <= error < 5 * tolerance(dtype):
                # oneDNN's rounding can put a few values across LeakyReLU's kink. With PyG's products, it must agree.
                error = disagreement(_with_torch_products(build("cpu", checking=True))(), results)
            # PyG's sums in half precision are less exact than ours.
            if not error < tolerance(dtype) and "native" not in name:
                raise AssertionError(f"{name} differs by {error}")
    del ours, results
    if is_keep and dtype == torch.float32:
        steps[TORCH_PRODUCTS] = _with_torch_products(steps["cpu"])
    row: Row = {"seconds": medians(steps, seconds), "note": workload.note}
    weighed = [] if is_keep else steps if weigh_peers else ["cpu"]
    return row | {"peak_bytes": {name: peak_bytes(steps[name], torch.device("cpu")) for name in weighed}}


def best(runs: dict[str, Row], *names: str) -> float | None:
    """The least time of the contenders whose names start in one of these ways, over both allocators."""
    times = [time for run in runs.values() for name, time in run["seconds"].items() if name.startswith(names)]
    return min(times, default=None)


def exactly(runs: dict[str, Row], name: str) -> float | None:
    return min((run["seconds"][name] for run in runs.values() if name in run["seconds"]), default=None)


def speedup(runs: dict[str, Row], contender: str = "cpu") -> float | None:
    """Over PyG's fastest form, with each side at its best among these runs."""
    peer, ours = best(runs, "pyg"), exactly(runs, contender)
    return peer / ours if peer and ours else None
