import contextlib
import gc
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

from benchmarks.gpu_kernels import tuner
from egat_kernels import backends
from egat_kernels.backends.interface import Backend
from egat_kernels.backends.native import CpuBackend

from ..harness import SMALLEST, EmulatedCuda, interpreter

GPU = torch.cuda.is_available()
KERNEL_BACKENDS = os.environ.get("EGAT_TEST_BACKENDS", "cpu,cuda,triton").split(",")


@dataclass(frozen=True)
class Target:
    """A back end and where its tensors live. With no GPU, cuda runs in the harness and triton in its interpreter."""

    name: str

    @property
    def emulated(self):
        return self.name in ("cuda", "triton") and not GPU

    @property
    def device(self):
        return torch.device("cuda", 0) if self.name in ("cuda", "triton") and GPU else torch.device("cpu")

    @property
    def precise(self):
        """The most precise dtype that it has."""
        return torch.float64 if self.name in ("cpu", "pyg") else torch.float32

    def interpret_only_if(self, wanted):
        """Triton's interpreter takes a second for the smallest step, so it runs one case of a kind."""
        if self.scaled(False, False, not wanted):
            pytest.skip("too slow for the interpreter, which runs a case like it")

    @contextlib.contextmanager
    def tuned(self, wanted=True, values=None):
        """Sets tuning values, by default those with which a small graph has hubs. The CPU has none."""
        values = values or {"cuda": SMALLEST, "triton": interpreter.SMALLEST}.get(self.name, {})
        _, tune = tuner(self.name, backends.get_backend(self.name, self.device))
        before = {name: tune(name, value) for name, value in values.items() if wanted}
        try:
            yield
        finally:
            for name, value in before.items():
                tune(name, value)

    def scaled(self, full, harness, interpreter):
        """A size or a number of examples: the full one on hardware, less where the GPU is emulated."""
        return full if not self.emulated else harness if self.name == "cuda" else interpreter


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"kernel", "target"} & set(item.fixturenames) or item.path.stem.startswith(("test_cuda", "test_triton")):
            item.add_marker("device")


@pytest.fixture(scope="session", autouse=True)
def _emulated_gpu():
    with pytest.MonkeyPatch.context() as patch:
        if not GPU:
            patch.setitem(backends.FACTORIES, "cuda", EmulatedCuda)
            interpreter.adapt(patch)
        yield


@pytest.fixture(scope="session", autouse=True)
def _poisoned_buffers():
    """Fills fresh buffers, so that a kernel that skips an output or reads scratch too early fails."""

    def poisoned(allocate):
        return lambda self, shape, dtype: allocate(self, shape, dtype).fill_(
            torch.nan if dtype.is_floating_point else 255 if dtype == torch.uint8 else -(2**30)
        )

    with pytest.MonkeyPatch.context() as patch:
        if os.environ.get("EGAT_TEST_POISON") != "0":  # It would hide such reads from compute-sanitizer's initcheck.
            for backend in (Backend, CpuBackend):
                patch.setattr(backend, "empty", poisoned(backend.empty))
        yield


@pytest.fixture(scope="session", params=KERNEL_BACKENDS)
def kernel(request):
    """Every kernel back end."""
    return Target(request.param)


@pytest.fixture(scope="session", params=[*KERNEL_BACKENDS, *["pyg"] * ("cpu" in KERNEL_BACKENDS)])
def target(request):
    """Every back end."""
    return Target(request.param)


@pytest.fixture(scope="session")
def process_group(tmp_path_factory):
    """A group that outlives every DDP wrapper.

    A wrapper that is the group's last owner joins gloo's threads with the GIL held, while they may be waiting for it.
    """
    store = tmp_path_factory.mktemp("gloo") / "store"
    torch.distributed.init_process_group("gloo", init_method=store.as_uri(), rank=0, world_size=1)
    yield
    gc.collect()
    torch.distributed.destroy_process_group()


@pytest.fixture(scope="session")
def data_dir():
    if "EGAT_DATA" not in os.environ:
        pytest.skip("EGAT_DATA does not name a folder of real data")
    return Path(os.environ["EGAT_DATA"])
