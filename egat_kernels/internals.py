"""Every use of PyTorch's and Triton's private names. Each has no public form, or only one as slow as a small kernel."""

import importlib
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module as globally


def is_traced(tensor: Tensor) -> bool:
    """Whether a compiler, a tensor subclass or a dispatch mode must see the ops called on this tensor."""
    return (
        torch.compiler.is_compiling()
        or type(tensor) is not Tensor
        or tensor.is_meta
        or torch._C._len_torch_dispatch_stack() > 0
    )


@torch.compiler.assume_constant_result
def running_transform() -> str | None:
    """The name of anything that is now running and can follow only PyTorch's own ops."""
    if torch._C._are_functorch_transforms_active():
        return "the transforms of torch.func"
    if forward_ad._current_level >= 0:
        return "forward-mode differentiation"
    if (is_tracing := torch._C._is_tracing()) or torch.compiler.is_compiling():
        return "ONNX export" if torch.onnx.is_in_onnx_export() else "torch.jit.trace" if is_tracing else None
    return None


def is_batched(grad: Tensor | None) -> bool:
    """Whether a gradient stands for many, as in a backward pass under ``vmap`` or with ``is_grads_batched``."""
    functorch = torch._C._functorch
    return grad is not None and (functorch.is_legacy_batchedtensor(grad) or functorch.is_functorch_wrapped_tensor(grad))


def current_stream(device_index: int) -> int:
    """The handle of a CUDA device's current stream."""
    return torch._C._cuda_getCurrentRawStream(device_index)


def triton_driver() -> Any:
    """It knows the current device, and what Triton compiles for."""
    return importlib.import_module("triton.runtime").driver.active  # Importing Triton is slow, and only Linux has it.


def has_own_hooks(module: nn.Module) -> bool:
    return bool(
        module._forward_pre_hooks or module._forward_hooks or module._backward_pre_hooks or module._backward_hooks
    )


def has_global_hooks() -> bool:
    forward = globally._global_forward_pre_hooks or globally._global_forward_hooks
    return bool(forward or globally._global_backward_pre_hooks or globally._global_backward_hooks)


def has_fast_cpu_products(dtype: torch.dtype) -> bool:
    """Whether this processor has instructions for matrix products in bfloat16 or float16."""
    name = {torch.bfloat16: "bf16", torch.float16: "fp16"}[dtype]
    return torch.backends.mkldnn.is_available() and getattr(torch.ops.mkldnn, f"_is_mkldnn_{name}_supported")()


def add_convolution(out: Tensor, image: Tensor, kernel: Tensor, bias: Tensor | None) -> None:
    """Adds oneDNN's 2-D convolution to ``out``. The public function would return it in new memory."""
    torch.ops.mkldnn._convolution_pointwise_.binary(
        out, image, kernel, bias, [0, 0], [1, 1], [1, 1], 1, "add", None, None, [], None
    )
