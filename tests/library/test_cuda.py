"""What can be known of the CUDA back end beyond its results: resources, traffic, launches, streams and tuning."""

import operator
import re
import subprocess
from pathlib import Path

import pytest
import torch
import triton

from benchmarks import graphs
from benchmarks.gpu_kernels import CUDA_CANDIDATES
from egat_kernels import BackendUnavailable, Graph, backends
from egat_kernels.backends import native
from egat_kernels.nn import EGATConv, GATConv
from egat_kernels.ops import scores

from .. import harness
from ..harness.traffic import count, measure_traffic
from .conftest import GPU, KERNEL_BACKENDS, Target
from .plans import assert_same_plans
from .problems import Problem, skewed_edges, star

pytestmark = pytest.mark.skipif("cuda" not in KERNEL_BACKENDS, reason="EGAT_TEST_BACKENDS leaves cuda out")
in_harness = pytest.mark.skipif(GPU, reason="the harness is used only where there is no GPU")
CUDA = Target("cuda")


def test_no_kernel_spills_or_needs_more_than_128_registers():
    try:
        module = native.load("cuda")
    except BackendUnavailable as error:
        pytest.skip(str(error))
    cuobjdump = Path(triton.__file__).parent / "backends" / "nvidia" / "bin" / "cuobjdump"
    report = subprocess.run(
        [cuobjdump, "--dump-resource-usage", module.__file__], capture_output=True, text=True, check=True
    ).stdout
    assert set(re.findall(r"arch = sm_(\d+)", report)) == set(re.findall(r"\d+", module.architectures))
    kernels = re.findall(r"Function (\S+):\s+REG:(\d+) STACK:(\d+) SHARED:(\d+) LOCAL:(\d+)", report)
    assert len(kernels) > 100
    limits = (128, 0, 48 * 1024, 0)
    assert [name for name, *used in kernels if any(map(operator.gt, map(int, used), limits))] == []


@pytest.mark.parametrize("end", [0, -1], ids=["least", "most"])
def test_tuning_changes_no_result(end):
    values = {name: candidates[end] for name, candidates in CUDA_CANDIDATES.items()} | {"hub_degree": 16}
    with CUDA.tuned(values=values):
        for undirected in (False, True):
            Problem(skewed_edges(12, 150), 12, 4, 25, 50, 2, undirected=undirected, sharpness=1 / 32).check(CUDA)
    with pytest.raises(ValueError, match="tile_threads must run from 32"):
        backends.get_backend("cuda", CUDA.device).module.tune("tile_threads", 33)


@in_harness
def test_launches_go_to_the_given_device_and_stream(monkeypatch):
    kernels = backends.get_backend("cuda", CUDA.device)
    monkeypatch.setattr(kernels, "device", torch.device("cpu", 3))
    monkeypatch.setattr(kernels, "stream", lambda: 0xABC0)
    Problem(skewed_edges(4, 6), 4).check(CUDA)
    assert (harness.counter("device"), harness.counter("stream")) == (3, 0xABC0)


@in_harness
def test_the_traffic_of_eight_questions():
    batch = graphs.medqa(8)
    traffic = measure_traffic(batch.edge_index, batch.nodes)
    assert traffic.launches <= 10
    assert 1 < round(traffic.bytes / traffic.least_bytes, 1) <= 2.2


@in_harness
def test_a_hubs_traffic_grows_with_its_edges_not_with_its_pairs():
    small, large = (measure_traffic(star(leaves), leaves + 1, heads=1) for leaves in (600, 6000))
    assert large.pairs > 90 * small.pairs
    assert large.bytes < 11 * small.bytes


@in_harness
@pytest.mark.parametrize(("layer", "folded", "most"), [("egat", False, 10), ("egat", True, 7), ("gat", True, 4)])
def test_launches_without_hubs(layer, folded, most, monkeypatch):
    monkeypatch.setattr(scores, "MIN_FOLDED", 0 if folded else 2**62)
    conv = EGATConv(3, 3, 4, 4, 2, backend="cuda") if layer == "egat" else GATConv(3, 4, 2, backend="cuda")
    inputs = torch.randn(9, 3), Graph(skewed_edges(9, 40), 9), torch.randn(40, 3)
    launches, _ = count(lambda: sum(out.sum() for out in conv(*inputs)).backward())
    assert 0 < launches <= most


@in_harness
def test_planning_takes_two_launches():
    backend = backends.get_backend("cuda", CUDA.device)
    assert count(lambda: assert_same_plans(backend, skewed_edges(9, 40), [9, 9], True))[0] == 2
