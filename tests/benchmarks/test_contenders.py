"""Which contenders get a row in the benchmarks' table. The timer is a mock."""

from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from benchmarks import test_speed as speed
from benchmarks.conftest import body
from benchmarks.measure import Workload


class Scaled(torch.nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return x * self.factor


def workload(ours=1.0, native=1.0, dtype=torch.float32):
    arguments = (torch.ones(4, dtype=dtype, device=speed.DEVICE, requires_grad=True),)
    factors = {"pyg": 1.0, "pyg-sparse": 1.0, "pyg-native": native}
    peers = {name: lambda factor=factor: (Scaled(factor), arguments) for name, factor in factors.items()}
    return Workload(lambda backend: Scaled(ours), arguments, peers)


@pytest.fixture
def row_of(monkeypatch):
    def run(contender, dtype, **factors):
        monkeypatch.setitem(speed.CASES, "scaled", lambda device, dtype: workload(dtype=dtype, **factors))
        monkeypatch.setitem(speed.DTYPES, dtype, getattr(torch, dtype))
        benchmark = mock.Mock(extra_info={})
        speed.test_speed(benchmark, "scaled", dtype, contender)
        benchmark.assert_called_once()
        return benchmark.extra_info

    yield run
    speed.prepared.cache_clear()


def test_every_peer_is_timed_eager_and_compiled_but_the_sparse_one():
    names = [speed.name_in(workload(), contender) for contender in speed.CONTENDERS]
    peers = ["pyg", "pyg-compiled", "pyg-sparse", "pyg-native", "pyg-native-compiled"]
    assert list(filter(None, names)) == [*speed.OURS, *peers]


@pytest.mark.parametrize("factor", [2.0, torch.nan])
def test_an_inaccurate_peer_keeps_its_row_in_bfloat16(row_of, factor):
    row = row_of("pyg3", "bfloat16", native=factor)
    assert row["contender"] == "pyg-native"
    assert row["error"] == pytest.approx(factor - 1, nan_ok=True)


@pytest.mark.parametrize(("contender", "dtype"), [(speed.OURS[0], "bfloat16"), ("pyg3", "float32")])
def test_any_other_disagreement_fails(row_of, contender, dtype):
    with pytest.raises(AssertionError, match=r"1\.0 <"):
        row_of(contender, dtype, ours=2.0, native=2.0)


def test_speed_ups_are_over_the_fastest_eager_and_the_fastest_compiled_peer():
    seconds = {"cuda": 0.001, "pyg": 0.02, "pyg-compiled": 0.005, "pyg-native": 0.01, "pyg-native-compiled": 0.006}
    common = {"group": "case", "note": "note", "peak_bytes": 2e6, "error": 1e-6}
    rows = [
        common | {"contender": name, "peer": name != "cuda", "stats": SimpleNamespace(median=time, q1=time, q3=time)}
        for name, time in seconds.items()
    ]
    assert body(rows).splitlines()[2] == "| case (note) | cuda | 1.00 | 1.00–1.00 | 2.0 | 1e-06 | 10.00× | 5.00× |"
