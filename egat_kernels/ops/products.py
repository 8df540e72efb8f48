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

from ..backends import cpu_backend
from ..backends.interface import acc_dtype
from ..internals import has_fast_cpu_products, in_func_transform

PLAIN = {Tensor, torch.nn.Parameter}
LARGE = 1 << 25  # bytes; from here on, glibc never reuses a freed block
SLOW_DTYPES = {dtype for dtype in (torch.bfloat16, torch.float16) if not has_fast_cpu_products(dtype)}


def autocast_dtype(tensor: Tensor) -> torch.dtype | None:
    """The dtype to which an autocast region would cast this input of a matrix product, if to any."""
    kind = "cpu" if tensor.is_cpu else tensor.device.type
    casts = kind != "meta" and torch.is_autocast_enabled(kind) and tensor.dtype != torch.float64
    return torch.get_autocast_dtype(kind) if casts else None


def autocast(features: Tensor) -> Tensor:
    dtype = autocast_dtype(features)
    return features if dtype is None else features.to(dtype)


def _is_slow(x: Tensor) -> bool:
    if not x.is_cpu or torch.compiler.is_compiling() or type(x) not in PLAIN or x.layout != torch.strided:
        return False
    is_narrow = (autocast_dtype(x) or x.dtype) in SLOW_DTYPES
    return (is_narrow or x.nbytes >= LARGE) and not in_func_transform()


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
    acc, backend = acc_dtype(left.dtype), cpu_backend(left.device)
    out = None  # a second derivative cannot pass through `out=`
    if backend and not torch.is_grad_enabled():
        out = backend.empty((left.shape[0], right.shape[1]), acc)
    with torch.autocast("cpu", enabled=False):
        if bias is None:
            return torch.mm(left.to(acc), right.to(acc), out=out)
        return torch.addmm(bias.to(acc), left.to(acc), right.to(acc), out=out)


class _Linear(torch.autograd.Function):
    """Saves the narrow operands, where casts under autograd would save the wide ones."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.save_for_forward(x, weight)
        return _product(x, weight.t(), bias).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), wide, wanted = ctx.saved_tensors, grad.to(acc_dtype(grad.dtype)), ctx.needs_input_grad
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
