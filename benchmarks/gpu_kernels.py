"""``python -m benchmarks.gpu_kernels``: each primitive's bandwidth beside a plain copy's, and a sweep of the tuning.

The calls of one EGAT layer's step are recorded and replayed, from a CUDA graph so that Python's time does not count.
"""

import dataclasses
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from egat_kernels.backends import kernels_for
from egat_kernels.backends.base import Kernels

from . import graphs
from .egat_cases import egat

CUDA_CANDIDATES = {
    "gather_tile": (16, 32, 64, 128),
    "group_lanes": (1, 2, 4, 8),
    "long_group": (32, 64, 128, 256),
    "sort_run": (32, 64, 128),
    "sort_fan": (4, 8, 16, 32),
    "dots_parts": (512, 1024, 2048, 4096),
}
FEATURE_FIELDS = ("x", "y", "out", "grad_x", "values", "grad")


def seconds(work: Callable[[], object], device: torch.device) -> float:
    work()
    if device.type == "cuda":
        with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
            for _ in range(5):
                work()
    samples = []
    for _ in range(7):
        start = time.perf_counter()
        if device.type == "cuda":
            captured.replay()
            torch.cuda.synchronize()
        else:
            work()
        samples.append((time.perf_counter() - start) / (5 if device.type == "cuda" else 1))
    return statistics.median(samples)


def feature_bytes(call: Any) -> int:
    """Each feature operand once, and an output twice if it is added to."""
    fields = {field.name: getattr(call, field.name) for field in dataclasses.fields(call)}
    sizes = {name: value.nbytes for name in FEATURE_FIELDS if isinstance(value := fields.get(name), Tensor)}
    return sum(sizes.values()) + (sizes.get("out", sizes.get("grad_x", 0)) if fields.get("accumulate") else 0)


def tuner(backend: str, kernels: Any) -> tuple[Mapping[str, Sequence[int]], Callable[[str, int], int]]:
    """The values to try, and a function that sets one and returns the value before."""
    if backend != "triton":
        return (CUDA_CANDIDATES, kernels.module.tune) if backend == "cuda" else ({}, lambda name, value: value)
    from egat_kernels.backends.triton.tuning import CANDIDATES, TUNING

    def tune(name: str, value: int) -> int:
        before = getattr(TUNING, name)
        setattr(TUNING, name, value)
        return before

    return CANDIDATES, tune


def replay(kernels: Kernels, calls: list[object]) -> None:
    for call in calls:
        kernels.run(call)


def main(backend: str) -> None:
    device = torch.device("cpu") if backend == "cpu" else torch.device("cuda", 0)
    kernels, source = kernels_for(backend, device), torch.zeros(2**28, dtype=torch.uint8, device=device)
    copy_rate = 2 * source.nbytes / seconds(partial(torch.empty_like(source).copy_, source), device)
    print(f"A copy moves {copy_rate / 1e9:.0f} GB/s, counting reads and writes.")

    recorded = {}
    for name, make_graph in (
        ("128 questions", partial(graphs.medqa, 128)),
        ("knowledge graph", graphs.knowledge_graph),
    ):
        for dtype in (torch.float32, torch.bfloat16):
            step = egat(make_graph, device, dtype, planned=True).step(backend)
            with mock.patch.object(kernels, "run", wraps=kernels.run) as run:
                step()
            calls = recorded[f"{name}, {dtype}"] = [call.args[0] for call in run.call_args_list]
            print(f"\n| {name}, {dtype} | µs | Feature MB | Share of copy bandwidth |\n|---|--:|--:|--:|")
            for call in calls:
                taken, size = seconds(partial(kernels.run, call), device), feature_bytes(call)
                label = type(call).__name__ + (f" {call.mode.name.lower()}" if hasattr(call, "mode") else "")
                print(f"| {label} | {taken * 1e6:.0f} | {size / 1e6:.1f} | {size / taken / copy_rate:.0%} |")

    candidates, tune = tuner(backend, kernels)
    chosen = {name: calls for name, calls in recorded.items() if name.endswith(".float32")}
    print(f"\n| Parameter | Value | {' | '.join(f'{name}, µs' for name in chosen)} |\n|---|--:|--:|--:|")
    for name, values in candidates.items():
        for value in values:
            before = tune(name, value)
            cells = [f"{seconds(partial(replay, kernels, calls), device) * 1e6:.0f}" for calls in chosen.values()]
            tune(name, before)
            print(f"| {name} | {value}{' (default)' * (value == before)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(sys.argv[1])
