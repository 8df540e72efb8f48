"""The ``cpu`` and ``cuda`` back ends: the compiled modules of ``egat_kernels_native``."""

import functools
import importlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor

from ..internals import current_stream
from .cpu_only import DegreeWeights, PlanPairs, UnsortedGcn
from .fingerprint import fingerprint
from .interface import Backend, BackendUnavailable
from .passes import (
    Activate,
    ActivateGrad,
    Aggregate,
    AggregateGrad,
    LineAttention,
    LineAttentionGrad,
    NodeAttention,
    NodeAttentionGrad,
    Plan,
    PlanStats,
)
from .sorted_plan import plan_by_sorting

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


class NativeBackend(Backend):
    """csrc/binding.cpp defines the module's functions. Their kernels are in the files of the same names."""

    def __init__(self, device: torch.device, module: ModuleType) -> None:
        super().__init__(device)
        self.module = module

    def scratch(self, size: int) -> Tensor:
        return self.empty((size,), torch.uint8)

    def stream(self) -> int:
        return 0

    def context(self) -> tuple[int, int, int, Callable[[int], Tensor]]:
        """Where a call runs, and how it gets scratch memory."""
        return torch.get_num_threads(), self.device.index or 0, self.stream(), self.scratch

    def node_attention_forward(self, params: NodeAttention) -> None:
        self.module.node_attention_forward(params, self.context())

    def node_attention_backward(self, params: NodeAttentionGrad) -> None:
        self.module.node_attention_backward(params, self.context())

    def line_attention_forward(self, params: LineAttention) -> None:
        self.module.line_attention_forward(params, self.context())

    def line_attention_backward(self, params: LineAttentionGrad) -> None:
        self.module.line_attention_backward(params, self.context())

    def aggregate_forward(self, params: Aggregate) -> None:
        self.module.aggregate_forward(params, self.context())

    def aggregate_backward(self, params: AggregateGrad) -> None:
        self.module.aggregate_backward(params, self.context())

    def activate_forward(self, params: Activate) -> None:
        self.module.activate_forward(params, self.context())

    def activate_backward(self, params: ActivateGrad) -> None:
        self.module.activate_backward(params, self.context())


class CpuBackend(NativeBackend):
    saves_order = True

    def __init__(self, device: torch.device) -> None:
        if device.type != "cpu":
            raise BackendUnavailable(f"it needs CPU tensors, and these are on {device}")
        super().__init__(device, load(instruction_set()))

    def empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        tensor = torch.empty(size=shape, dtype=dtype, device=self.device)
        if tensor.nbytes > HUGE_PAGE:
            self.module.prefer_huge_pages(tensor.data_ptr(), tensor.nbytes)
        return tensor

    def plan(self, params: Plan) -> PlanStats:
        return PlanStats(*self.module.plan(params, self.context()))

    def plan_pairs(self, params: PlanPairs) -> None:
        self.module.plan_pairs(params, self.context())

    def degree_weights(self, params: DegreeWeights) -> None:
        self.module.degree_weights(params, self.context())

    def unsorted_gcn(self, params: UnsortedGcn) -> None:
        self.module.unsorted_gcn(params, self.context())


class CudaBackend(NativeBackend):
    def __init__(self, device: torch.device) -> None:
        if device.type != "cuda":
            raise BackendUnavailable(f"it needs CUDA tensors, and these are on {device}")
        super().__init__(device, load("cuda"))
        if reason := self.module.why_unavailable(device.index):
            raise BackendUnavailable(f"{reason} (the kernels were built for {self.module.architectures})")

    def stream(self) -> int:
        return current_stream(self.device.index)

    def plan(self, params: Plan) -> PlanStats:
        context = self.context()
        return plan_by_sorting(
            self,
            params,
            lambda sort: self.module.plan_keys(sort, context),
            lambda sort: self.module.plan_rows(sort, context),
        )
