"""``pytest benchmarks``: time and peak memory of every contender on every case, once their results agree."""

import functools
from collections.abc import Callable
from typing import Any

import psutil
import pytest
import torch
from torch import Tensor

from . import egat_cases, layer_cases
from .measure import Workload, disagreement, finished, peak_bytes, tolerance

GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda", 0) if GPU else torch.device("cpu")
DTYPES = {"float32": torch.float32} | ({"bfloat16": torch.bfloat16} if GPU else {})
OURS = ["cuda", "triton"] if GPU else ["cpu"]
# A workload's peers are known only once it is built, so the tests name them by their position.
PEERS = ["pyg", "pyg2", "pyg3"]
EAGER_ONLY = {"pyg-sparse"}
CONTENDERS = [*OURS, "floor", *(peer + form for peer in PEERS for form in ("", "-compiled"))]
CASES: dict[str, Callable[..., Workload]] = egat_cases.CASES | (egat_cases.GPU_CASES if GPU else {}) | layer_cases.CASES


def free_bytes() -> int:
    if GPU:
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(DEVICE)[0]
    return psutil.virtual_memory().available


@functools.lru_cache(maxsize=1)
def prepared(case: str, dtype: str) -> tuple[Workload, list[Tensor] | None]:
    """The workload, and its first peer's results if that fits in memory."""
    torch.compiler.reset()
    workload = CASES[case](DEVICE, DTYPES[dtype])
    assert len(workload.peers) <= len(PEERS), f"{case} has more peers than PEERS has places"
    if workload.peer_bytes > free_bytes():
        return workload, None
    try:
        return workload, [result.detach() for result in workload.step(next(iter(workload.peers)), checking=True)()]
    except torch.OutOfMemoryError:
        return workload, None


def name_in(workload: Workload, contender: str) -> str | None:
    """What the workload calls a contender, if it has it."""
    place = contender.removesuffix("-compiled")
    if place not in PEERS:
        return contender if contender != "floor" or workload.floor else None
    name = dict(zip(PEERS, workload.peers, strict=False)).get(place)
    if name is None or place == contender:
        return name
    return None if name in EAGER_ONLY else f"{name}-compiled"


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("case", CASES)
def test_speed(benchmark: Any, case: str, dtype: str, contender: str) -> None:
    workload, reference = prepared(case, dtype)
    name, peer = name_in(workload, contender), contender not in (*OURS, "floor")
    if name is None:
        pytest.skip("the case has no such contender")
    if peer and reference is None:
        pytest.skip(f"PyG does not fit: it needs {workload.peer_bytes / 1e9:,.0f} GB or more for {case}")

    step = workload.step(name)
    results = (workload.step(name, checking=True) if workload.is_random else step)()
    error = None if name == "floor" or reference is None else disagreement(results, reference)
    # A peer that sums in bfloat16 can be far off. Its row shows by how much.
    if not (peer and dtype == "bfloat16"):
        assert all(result.isfinite().all() for result in results)
        assert error is None or error < tolerance(DTYPES[dtype])
    del results

    benchmark.group = f"{case}, {dtype}"
    benchmark.extra_info.update(
        contender=name, peer=peer, error=error, note=workload.note, peak_bytes=peak_bytes(step, DEVICE)
    )
    benchmark(finished(step, DEVICE))
