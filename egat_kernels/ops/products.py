"""Matrix products, for the two cases in which PyTorch's own are slow on a CPU.

* Without instructions for half precision, its fallback is 5 to 50 times slower than float32. That sums in float32 too,
  so widening the operands and rounding the result computes the same thing.
* A large result is mapped afresh on every call, in small pages. The ``cpu`` back end's buffers are in huge ones.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ..backends import cpu_kernels
from ..backends.base import accumulation_dtype

PLAIN = {Tensor, torch.nn.Parameter}
LARGE = 1 << 25  # bytes; from here on, glibc never reuses a freed block


def _lacks(name: str) -> bool:
    return not (torch.backends.mkldnn.is_available() and getattr(torch.ops.mkldnn, f"_is_mkldnn_{name}_supported")())


SLOW_DTYPES = {dtype for dtype, name in ((torch.bfloat16, "bf16"), (torch.float16, "fp16")) if _lacks(name)}


def autocast(features: Tensor) -> Tensor:
    """Casts as an autocast region would cast a matrix product's input."""
    kind = "cpu" if features.is_cpu else "cuda" if features.is_cuda else None
    if kind and torch.is_autocast_enabled(kind) and features.dtype != torch.float64:
        return features.to(torch.get_autocast_dtype(kind))
    return features


def _is_slow(x: Tensor) -> bool:
    if not x.is_cpu or torch.compiler.is_compiling() or type(x) not in PLAIN or x.layout != torch.strided:
        return False
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
    is_narrow = dtype in SLOW_DTYPES and x.dtype != torch.float64
    return (is_narrow or x.nbytes >= LARGE) and not torch._C._are_functorch_transforms_active()


def multiply(left: Tensor, right: Tensor, out: Tensor) -> None:
    """``out = left @ right``, with no gradient."""
    if out.dtype in SLOW_DTYPES and out.is_cpu:
        left, right = left.float(), right.float()
    if out.dim() == 2 and left.dtype == out.dtype:
        torch.mm(left, right, out=out)
    else:
        with torch.autocast(out.device.type, enabled=False):
            out.copy_(left @ right)


def _product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """``left @ right + bias``, summed in the accumulation dtype and left in it."""
    real, kernels = accumulation_dtype(left.dtype), cpu_kernels(left.device)
    out = None  # a second derivative cannot pass through `out=`
    if kernels and not torch.is_grad_enabled():
        out = kernels.empty((left.shape[0], right.shape[1]), real)
    with torch.autocast("cpu", enabled=False):
        if bias is None:
            return torch.mm(left.to(real), right.to(real), out=out)
        return torch.addmm(bias.to(real), left.to(real), right.to(real), out=out)


class _Linear(torch.autograd.Function):
    """Saves the narrow operands, where casts under autograd would save the wide ones."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.save_for_forward(x, weight)
        return _product(x, weight.t(), bias).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), wide, wanted = ctx.saved_tensors, grad.to(accumulation_dtype(grad.dtype)), ctx.needs_input_grad
        return (
            _product(wide, weight) if wanted[0] else None,
            _product(wide.t(), x) if wanted[1] else None,
            wide.sum(0) if wanted[2] else None,
        )

    @staticmethod
    def jvp(ctx: Any, x_tangent: Tensor, weight_tangent: Tensor, bias_tangent: Tensor | None) -> Tensor:
        x, weight = ctx.saved_tensors
        return linear(x_tangent, weight) + linear(x, weight_tangent, bias_tangent)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """:func:`torch.nn.functional.linear`."""
    if _is_slow(input) and input.dim() == weight.dim() == 2:
        input, weight, bias = autocast(input), autocast(weight), None if bias is None else autocast(bias)
        if input.dtype == weight.dtype and input.shape[1] == weight.shape[1] and type(weight) in PLAIN:
            return _Linear.apply(input, weight, bias)
    return functional.linear(input, weight, bias)


class _Redirect(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        plain = function is functional.linear and PLAIN.issuperset(types)
        return (linear if plain else function)(*args, **(kwargs or {}))


def project(module: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """``module(x)``, with :func:`linear` for its linear maps. The module is called, so its hooks and adapters work."""
    if not _is_slow(x):
        return module(x)
    with _Redirect():
        return module(x)
