"""The ``triton`` back end: the GPU path that needs no nvcc. Its files mirror those of the same names in csrc/."""

import contextlib

import torch

from ...internals import triton_driver
from ..interface import Backend, BackendUnavailable
from ..passes import (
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
from ..sorted_plan import plan_by_sorting
from .activate import activate
from .aggregate import aggregate_backward, aggregate_forward
from .launch import INTERPRETED
from .line_attention_backward import line_attention_backward
from .line_attention_forward import line_attention_forward
from .node_attention_backward import node_attention_backward
from .node_attention_forward import node_attention_forward
from .plan import plan_keys, plan_rows
from .scores import scores_backward, scores_forward


class TritonBackend(Backend):
    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        if INTERPRETED and device.type in ("cpu", "cuda"):
            return
        if device.type != "cuda":
            raise BackendUnavailable(
                f"it needs CUDA tensors, or CPU tensors and TRITON_INTERPRET=1 set before Triton is imported; "
                f"these are on {device}"
            )
        try:
            with torch.cuda.device(device):
                target = triton_driver().get_current_target()
        except Exception as error:  # Starting the driver builds a C extension, which can fail in many ways.
            raise BackendUnavailable(
                f"Triton did not start ({error}); it needs a GPU driver, a C compiler and Python's headers"
            ) from error
        if target.backend != "cuda":
            raise BackendUnavailable(f"its kernels are written for NVIDIA cards, and Triton targets {target.backend}")

    def on_device(self) -> contextlib.AbstractContextManager[object]:
        """Triton launches on the current device."""
        return torch.cuda.device(self.device) if self.device.type == "cuda" else contextlib.nullcontext()

    def plan(self, params: Plan) -> PlanStats:
        with self.on_device():
            return plan_by_sorting(self, params, plan_keys, plan_rows)

    def node_attention_forward(self, params: NodeAttention) -> None:
        with self.on_device():
            scores_forward(params.projections)
            node_attention_forward(self, params)

    def node_attention_backward(self, params: NodeAttentionGrad) -> None:
        with self.on_device():
            node_attention_backward(self, params)
            scores_backward(self, params.projections)

    def line_attention_forward(self, params: LineAttention) -> None:
        with self.on_device():
            scores_forward(params.projections)
            line_attention_forward(self, params)

    def line_attention_backward(self, params: LineAttentionGrad) -> None:
        with self.on_device():
            line_attention_backward(self, params)
            scores_backward(self, params.projections)

    def aggregate_forward(self, params: Aggregate) -> None:
        with self.on_device():
            aggregate_forward(self, params)

    def aggregate_backward(self, params: AggregateGrad) -> None:
        with self.on_device():
            aggregate_backward(self, params)

    def activate_forward(self, params: Activate) -> None:
        with self.on_device():
            activate(params, None, params.out)

    def activate_backward(self, params: ActivateGrad) -> None:
        with self.on_device():
            activate(params.forward, params.grad_out, params.grad_x)
