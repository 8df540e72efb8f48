"""What the ops see of a kernel back end: a method per pass and direction, each one native call."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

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


class BackendUnavailable(RuntimeError):
    """A back end that was asked for by name cannot run here."""


def require_fallback(backend: str, unsupported: str) -> None:
    """Refuses to leave the kernels, if they were asked for by name."""
    if backend not in ("fused", "pyg"):
        raise NotImplementedError(
            f"backend={backend!r} has no kernel for {unsupported}; backend='fused' runs plain PyTorch for it"
        )


def means_cpu(backend: str, device: torch.device) -> bool:
    """Whether this name stands for the CPU's kernels."""
    return backend == "cpu" or (backend == "fused" and device.type != "cuda")


def acc_dtype(dtype: torch.dtype) -> torch.dtype:
    """The dtype in which features of this dtype are summed."""
    return torch.float64 if dtype == torch.float64 else torch.float32


class Backend(ABC):
    """One back end on one device. Passes run on the device's current stream, and only ``plan`` waits for it."""

    is_fake = False
    saves_order = False  # The CPU sorts at every vertex and keeps the result. A GPU sorts its few hubs again.

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return torch.empty(size=shape, dtype=dtype, device=self.device)  # Given by name, the size parses faster.

    def zeros(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return self.empty(shape, dtype).zero_()

    @abstractmethod
    def plan(self, params: Plan) -> PlanStats: ...

    @abstractmethod
    def node_attention_forward(self, params: NodeAttention) -> None: ...

    @abstractmethod
    def node_attention_backward(self, params: NodeAttentionGrad) -> None: ...

    @abstractmethod
    def line_attention_forward(self, params: LineAttention) -> None: ...

    @abstractmethod
    def line_attention_backward(self, params: LineAttentionGrad) -> None: ...

    @abstractmethod
    def aggregate_forward(self, params: Aggregate) -> None: ...

    @abstractmethod
    def aggregate_backward(self, params: AggregateGrad) -> None: ...

    @abstractmethod
    def activate_forward(self, params: Activate) -> None: ...

    @abstractmethod
    def activate_backward(self, params: ActivateGrad) -> None: ...


class FakeBackend(Backend):
    """Allocates as the named back end does and computes nothing, so an op's own code gives a compiler its shapes."""

    is_fake = True

    def __init__(self, device: torch.device, name: str = "") -> None:
        super().__init__(device)
        self.saves_order = means_cpu(name, device)

    def plan(self, params: Plan) -> PlanStats:
        return PlanStats(True, True, [csr.max_degree for csr in params.csrs])

    def _skip(self, params: object) -> None:
        pass

    node_attention_forward = node_attention_backward = _skip
    line_attention_forward = line_attention_backward = _skip
    aggregate_forward = aggregate_backward = _skip
    activate_forward = activate_backward = _skip
