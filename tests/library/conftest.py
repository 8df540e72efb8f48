import os
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

from egat_kernels import backends
from egat_kernels.backends.base import Kernels

from ..harness import EmulatedCuda, interpreter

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
            interpreter.speed_up(patch)
        yield


@pytest.fixture(scope="session", autouse=True)
def _poisoned_buffers():
    """Fills fresh buffers, so that a kernel that skips an output or reads scratch too early fails."""
    allocate = Kernels.empty

    def poisoned(self, shape, dtype):
        return allocate(self, shape, dtype).fill_(
            torch.nan if dtype.is_floating_point else 255 if dtype == torch.uint8 else -(2**30)
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Kernels, "empty", poisoned)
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
def data_dir():
    if "EGAT_DATA" not in os.environ:
        pytest.skip("EGAT_DATA does not name a folder of real data")
    return Path(os.environ["EGAT_DATA"])
