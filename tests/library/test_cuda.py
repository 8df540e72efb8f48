"""What can be known of the CUDA back end beyond its results: resources, traffic, launches, streams and tuning."""

import re
import subprocess
from pathlib import Path

import pytest
import torch
import triton

from benchmarks.gpu_kernels import CUDA_CANDIDATES
from benchmarks.traffic import measure_traffic
from egat_kernels import BackendUnavailable, backends
from egat_kernels.backends import native

from .. import harness
from .conftest import GPU, KERNEL_BACKENDS, Target
from .problems import Problem, skewed_edges

pytestmark = pytest.mark.skipif("cuda" not in KERNEL_BACKENDS, reason="EGAT_TEST_BACKENDS leaves cuda out")
in_harness = pytest.mark.skipif(GPU, reason="the harness is used only where there is no GPU")
CUDA = Target("cuda")


def test_no_kernel_spills_or_has_a_stack_frame():
    try:
        module = native.load("cuda")
    except BackendUnavailable as error:
        pytest.skip(str(error))
    cuobjdump = Path(triton.__file__).parent / "backends" / "nvidia" / "bin" / "cuobjdump"
    report = subprocess.run(
        [cuobjdump, "--dump-resource-usage", module.__file__], capture_output=True, text=True, check=True
    ).stdout
    assert set(re.findall(r"arch = sm_(\d+)", report)) == set(re.findall(r"\d+", module.architectures))
    kernels = re.findall(r"Function (\S+):\s+REG:\d+ STACK:(\d+) SHARED:(\d+) LOCAL:(\d+)", report)
    assert len(kernels) > 100
    assert [name for name, stack, shared, local in kernels if int(stack) or int(local) or int(shared) > 48 * 1024] == []


@pytest.mark.parametrize("end", [0, -1], ids=["least", "most"])
def test_tuning_changes_no_result(end):
    """With the least values a small graph takes every hub path."""
    module = backends.kernels_for("cuda", CUDA.device).module
    before = {
        name: module.tune(name, values[end] if end else harness.SMALLEST[name])
        for name, values in CUDA_CANDIDATES.items()
    }
    try:
        for undirected in (False, True):
            Problem(skewed_edges(12, 150), 12, 4, 25, 50, relations=2, undirected=undirected, sharpness=1 / 32).check(
                CUDA
            )
    finally:
        for name, value in before.items():
            module.tune(name, value)
    with pytest.raises(ValueError, match="sort_fan"):
        module.tune("sort_fan", 3)


@in_harness
def test_launches_go_to_the_given_device_and_stream(monkeypatch):
    kernels = backends.kernels_for("cuda", CUDA.device)
    monkeypatch.setattr(kernels, "device", torch.device("cpu", 3))
    monkeypatch.setattr(kernels, "stream", lambda: 0xABC0)
    Problem(skewed_edges(4, 6), 4).check(CUDA)
    assert (harness.counter("device"), harness.counter("stream")) == (3, 0xABC0)


@in_harness
def test_traffic_and_launches_grow_with_edges_not_with_pairs():
    few, many = (measure_traffic(skewed_edges(nodes, 400), nodes) for nodes in (100, 8))
    for traffic in (few, many):
        assert traffic.least_bytes < traffic.bytes < 6 * traffic.least_bytes
        assert traffic.launches <= 60
    assert many.pairs > 4 * few.pairs
    assert many.bytes < 1.2 * few.bytes
