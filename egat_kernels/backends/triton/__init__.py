"""The ``triton`` back end: the GPU path that needs no nvcc."""

from collections.abc import Callable
from typing import Any

import torch
import triton

from .. import primitives
from ..base import BackendUnavailable, Kernels
from . import gather, head_dots, line_scores, line_sort, softmax, sweep
from .launch import INTERPRETED

LAUNCHERS: dict[type, Callable[[Kernels, Any], None]] = {
    primitives.HeadDots: head_dots.head_dots,
    primitives.HeadDotsBackward: head_dots.head_dots_backward,
    primitives.Gather: gather.gather,
    primitives.Softmax: softmax.softmax,
    primitives.SoftmaxBackward: softmax.softmax_backward,
    primitives.TopKeys: line_scores.top_keys,
    primitives.LineFactors: line_scores.line_factors,
    primitives.LineSort: line_sort.line_sort,
    primitives.LineMerge: line_scores.line_merge,
    primitives.LineMergeBackward: line_scores.line_merge_backward,
    primitives.Sweep: sweep.sweep,
}


class TritonKernels(Kernels):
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
                target = triton.runtime.driver.active.get_current_target()
        except Exception as error:  # starting the driver builds a C extension, which can fail in many ways
            raise BackendUnavailable(
                f"Triton did not start ({error}); it needs a GPU driver, a C compiler and Python's headers"
            ) from error
        if target.backend != "cuda":
            raise BackendUnavailable(f"its kernels are written for NVIDIA cards, and Triton targets {target.backend}")

    def run(self, call: object) -> None:
        launcher = LAUNCHERS[type(call)]
        if self.device.type == "cpu" or self.device.index == torch.cuda.current_device():
            launcher(self, call)
        else:
            with torch.cuda.device(self.device):
                launcher(self, call)
