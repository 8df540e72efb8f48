"""The ``cpu`` and ``cuda`` back ends: the compiled modules of ``egat_kernels_native``."""

import functools
import importlib
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor

from .base import BackendUnavailable, Kernels
from .fingerprint import fingerprint

HUGE_PAGE = 1 << 21


@functools.cache
def load(name: str) -> ModuleType:
    """The module for one instruction set, or ``"cuda"``.

    It is installed beside this package, not inside it, so that a checkout's unbuilt copy of the package finds it too.
    """
    try:
        module = importlib.import_module(f"egat_kernels_native.{name}.kernels")
    except ImportError as error:
        need = " with nvcc on the PATH" if name == "cuda" else ""
        raise BackendUnavailable(f"the {name} kernels did not load ({error}); run `pip install .`{need}") from error
    checkout = Path(__file__).parents[2]
    sources = checkout / "csrc"
    if (sources / "modules.cmake").exists() and module.fingerprint != fingerprint(sources):
        # Not BackendUnavailable: falling back to PyG would hide that the build is stale.
        raise RuntimeError(f"{module.__file__} was built from other sources than {sources}; run `pip install .` again")
    return module


def instruction_set() -> str:
    """Follows PyTorch's choice, which ``ATEN_CPU_CAPABILITY`` can lower."""
    return {"AVX512": "avx512", "AVX2": "avx2"}.get(torch.backends.cpu.get_cpu_capability(), "baseline")


class NativeKernels(Kernels):
    def __init__(self, device: torch.device, module: ModuleType) -> None:
        super().__init__(device)
        self.module = module

    def scratch(self, size: int) -> Tensor:
        return self.empty((size,), torch.uint8)

    def stream(self) -> int:
        return 0

    def run(self, call: object) -> None:
        kernel = getattr(self.module, type(call).__name__)
        kernel(call, torch.get_num_threads(), self.device.index or 0, self.stream(), self.scratch)


class CpuKernels(NativeKernels):
    def __init__(self, device: torch.device) -> None:
        if device.type != "cpu":
            raise BackendUnavailable(f"it needs CPU tensors, and these are on {device}")
        super().__init__(device, load(instruction_set()))

    def empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        tensor = Kernels.empty(self, shape, dtype)
        if tensor.nbytes > HUGE_PAGE:
            self.module.prefer_huge_pages(tensor.data_ptr(), tensor.nbytes)
        return tensor


class CudaKernels(NativeKernels):
    def __init__(self, device: torch.device) -> None:
        if device.type != "cuda":
            raise BackendUnavailable(f"it needs CUDA tensors, and these are on {device}")
        super().__init__(device, load("cuda"))
        if obstacle := self.module.obstacle(device.index):
            raise BackendUnavailable(f"{obstacle} (the kernels were built for {self.module.architectures})")

    def stream(self) -> int:
        return torch._C._cuda_getCurrentRawStream(
            self.device.index
        )  # as Triton does; a Stream object costs a launch's time
