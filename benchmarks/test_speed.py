"""``pytest benchmarks``: time and peak memory of every contender on every case, once their results agree."""

import functools

import psutil
import pytest
import torch

from . import egat_cases, layer_cases
from .measure import disagreement, finished, peak_bytes, tolerance

GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda", 0) if GPU else torch.device("cpu")
DTYPES = {"float32": torch.float32} | ({"bfloat16": torch.bfloat16} if GPU else {})
OURS = ["cuda", "triton"] if GPU else ["cpu"]
CONTENDERS = [*OURS, "floor", "pyg", "pyg-compiled", "pyg-sparse"]
CASES = egat_cases.CASES | (egat_cases.GPU_CASES if GPU else {}) | layer_cases.CASES


def free_bytes():
    if GPU:
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(DEVICE)[0]
    return psutil.virtual_memory().available


@functools.lru_cache(maxsize=1)
def prepared(case, dtype):
    """The workload, and PyG's results if it fits in memory."""
    torch.compiler.reset()
    workload = CASES[case](DEVICE, DTYPES[dtype])
    if workload.peer_bytes > free_bytes():
        return workload, None
    return workload, [result.detach() for result in workload.step(next(iter(workload.peers)))()]


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("case", CASES)
def test_speed(benchmark, case, dtype, contender):
    workload, reference = prepared(case, dtype)
    if contender not in OURS and contender.removesuffix("-compiled") not in (
        *workload.peers,
        workload.floor and "floor",
    ):
        pytest.skip("the case has no such contender")
    if contender.startswith("pyg") and reference is None:
        pytest.skip(f"PyG would need about {workload.peer_bytes / 1e9:,.0f} GB for {case}")

    step = workload.step(contender)
    results = step()
    assert all(result.isfinite().all() for result in results)
    checked = contender != "floor" and reference is not None
    if checked:
        assert disagreement(results, reference) < tolerance(DTYPES[dtype])
    del results

    benchmark.group = f"{case}, {dtype}"
    benchmark.extra_info.update(
        contender=contender, checked=checked, note=workload.note, peak_bytes=peak_bytes(step, DEVICE)
    )
    benchmark(finished(step, DEVICE))
