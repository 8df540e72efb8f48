"""``python -m benchmarks.gpu_kernels``: each pass's bandwidth beside a plain copy's, and a sweep of the tuning.

The calls of one EGAT layer's step are recorded and replayed, from a CUDA graph so that Python's time does not count.
"""

import copy
import statistics
import sys
import time
import timeit
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any
from unittest import mock

import torch

from egat_kernels.backends import get_backend
from egat_kernels.backends.interface import Backend
from egat_kernels.ops import scores

from . import graphs
from .egat_cases import egat
from .measure import finished

CUDA_CANDIDATES = {
    "hub_degree": (128, 256, 512, 1024),
    "sum_chunk": (32, 64, 128, 256),
    "sweep_chunk": (16, 32, 64),
    "tile_threads": (128, 192, 256, 320),
    "sort_run": (32, 64, 128),
    "sort_fan": (4, 8, 16, 32),
    "score_parts": (512, 1024, 2048, 4096),
}
PASSES = [name for name in vars(Backend) if name.endswith(("_forward", "_backward"))]
FEATURE_FIELDS = ("value", "out", "pooled", "grad_out", "grad_pooled", "grad_value")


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


def feature_bytes(params: Any) -> int:
    """Each feature operand of a pass, once."""
    tensors = [getattr(params, name, None) for name in FEATURE_FIELDS]
    tensors += [params.forward.value] if hasattr(params, "forward") else []
    return sum(tensor.nbytes for tensor in tensors if tensor is not None)


def tuner(name: str, backend: Any) -> tuple[Mapping[str, Sequence[int]], Callable[[str, int], int]]:
    """The values to try, and a function that sets one and returns the value before."""
    if name != "triton":
        return (CUDA_CANDIDATES, backend.module.tune) if name == "cuda" else ({}, lambda name, value: value)
    from egat_kernels.backends.triton.tuning import CANDIDATES, TUNING

    def tune(name: str, value: int) -> int:
        before = getattr(TUNING, name)
        setattr(TUNING, name, value)
        return before

    return CANDIDATES, tune


def record_passes(backend: Backend, step: Callable[[], object]) -> list[tuple[str, Any]]:
    """Runs a step, and returns the name and the arguments of each pass that it called."""
    recorder = mock.Mock(wraps=copy.copy(backend))
    with mock.patch.multiple(backend, **{name: getattr(recorder, name) for name in PASSES}):
        step()
    return [(name, args[0]) for name, args, _ in recorder.method_calls]


def replay(backend: Backend, calls: list[tuple[str, Any]]) -> None:
    for name, params in calls:
        getattr(backend, name)(params)


def print_folding(name: str, device: torch.device) -> None:
    """Whole steps, the host's time included, with the scores folded into the projections and not."""
    print("\n| Questions | Folded, µs | Not folded, µs |\n|--:|--:|--:|")
    for questions in (2, 8, 32, 128):
        step = finished(egat(partial(graphs.medqa, questions), device, torch.float32, planned=True).step(name), device)
        cells = []
        for least in (0, 2**62):
            with mock.patch.object(scores, "MIN_FOLDED", least):
                cells.append(f"{statistics.median(timeit.repeat(step, number=1, repeat=15)) * 1e6:.0f}")
        print(f"| {questions} | {' | '.join(cells)} |")


def main(name: str) -> None:
    device = torch.device("cpu") if name == "cpu" else torch.device("cuda", 0)
    backend, source = get_backend(name, device), torch.zeros(2**28, dtype=torch.uint8, device=device)
    copy_rate = 2 * source.nbytes / seconds(partial(torch.empty_like(source).copy_, source), device)
    print(f"A copy moves {copy_rate / 1e9:.0f} GB/s, counting reads and writes.")

    recorded = {}
    for graph, make_graph in (
        ("128 questions", partial(graphs.medqa, 128)),
        ("knowledge graph", graphs.knowledge_graph),
    ):
        for dtype in (torch.float32, torch.bfloat16):
            calls = record_passes(backend, egat(make_graph, device, dtype, planned=True).step(name))
            recorded |= {graph: calls} if dtype == torch.float32 else {}
            print(f"\n| {graph}, {dtype} | µs | Feature MB | Share of copy bandwidth |\n|---|--:|--:|--:|")
            for call in calls:
                taken, size = seconds(partial(replay, backend, [call]), device), feature_bytes(call[1])
                print(f"| {call[0]} | {taken * 1e6:.0f} | {size / 1e6:.1f} | {size / taken / copy_rate:.0%} |")
    if name == "cpu":
        return

    print_folding(name, device)
    candidates, tune = tuner(name, backend)
    print(f"\n| Parameter | Value | {' | '.join(f'{graph}, µs' for graph in recorded)} |\n|---|--:|--:|--:|")
    for parameter, values in candidates.items():
        for value in values:
            before = tune(parameter, value)
            cells = [f"{seconds(partial(replay, backend, calls), device) * 1e6:.0f}" for calls in recorded.values()]
            tune(parameter, before)
            print(f"| {parameter} | {value}{' (default)' * (value == before)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(sys.argv[1])
