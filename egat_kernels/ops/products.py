"""Matrix products, for the cases in which PyTorch's own are slow on a CPU.

* On AMD processors, oneDNN is up to twice as fast in float32; see onednn.py.
* Without instructions for half precision, PyTorch's fallback is 5 to 50 times slower than float32. That sums in float32
  too, so widening the operands and rounding the result computes the same thing.
* A large result is mapped afresh on every call, in small pages. The ``cpu`` back end's buffers are in huge ones.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch_geometric.nn import Linear

from ..backends import cpu_backend
from ..backends.interface import acc_dtype
from ..internals import has_fast_cpu_products, is_batched, is_traced, running_transform
from . import onednn

PLAIN = {Tensor, torch.nn.Parameter}
WIDTH_ATTRIBUTES: dict[type, str] = {torch.nn.Linear: "out_features", Linear: "out_channels"}
LARGE = 1 << 25  # From this many bytes on, glibc never reuses a freed block.
SMALL = 1 << 13  # An input of fewer elements is left to PyTorch, unless it is in slow half precision.
SLOW_DTYPES = {dtype for dtype in (torch.bfloat16, torch.float16) if not has_fast_cpu_products(dtype)}


def autocast_dtype(tensor: Tensor) -> torch.dtype | None:
    """The dtype to which an autocast region would cast this input of a matrix product, if to any."""
    kind = "cpu" if tensor.is_cpu else tensor.device.type
    casts = kind != "meta" and torch.is_autocast_enabled(kind) and tensor.dtype != torch.float64
    return torch.get_autocast_dtype(kind) if casts else None


def autocast(features: Tensor) -> Tensor:
    dtype = autocast_dtype(features)
    return features if dtype is None else features.to(dtype)


def _is_slow(x: Tensor, columns: int | None, use_onednn: bool) -> bool:
    """Whether PyTorch's product of ``x`` with so many columns is one of the slow cases, or if ``None`` could be."""
    if not x.is_cpu or torch.compiler.is_compiling() or type(x) not in PLAIN or x.layout != torch.strided:
        return False
    if running_transform():
        return False
    dtype, size = autocast_dtype(x) or x.dtype, x.numel()
    if dtype not in SLOW_DTYPES:
        if size < SMALL:
            return False
        inner = x.shape[-1]
        columns = columns or max(4 * inner, 256)  # A network is rarely wider than this inside.
        gains = use_onednn and dtype == torch.float32 and onednn.is_worth_it(size // inner, inner, columns)
        if not gains and x.nbytes < LARGE:
            return False
    return not is_traced(x.detach())


def multiply(left: Tensor, right: Tensor, out: Tensor, bias: Tensor | None = None, use_onednn: bool = True) -> Tensor:
    """``out = left @ right + bias``, with no gradient. Operands of three dimensions are batches, and have no bias."""
    casts = torch.is_autocast_enabled(out.device.type)
    with torch.autocast(out.device.type, enabled=False) if casts else contextlib.nullcontext():
        if out.dtype in SLOW_DTYPES and out.is_cpu:
            return out.copy_(multiply(left.float(), right.float(), torch.empty_like(out, dtype=torch.float32), bias))
        if out.dim() == 3:
            return out.copy_(left @ right)
        (rows, inner), columns = left.shape, right.shape[1]
        if use_onednn and out.is_cpu and out.dtype == torch.float32:
            if left.stride(1) != 1 and bias is None and onednn.is_worth_it(inner, rows, columns):
                onednn.multiply_transposed(left.t(), right, out)
                return out
            if out.is_contiguous() and onednn.is_worth_it(rows, inner, columns):
                onednn.multiply(left, right, bias, out)
                return out
        return torch.mm(left, right, out=out) if bias is None else torch.addmm(bias, left, right, out=out)


def _product(left: Tensor, right: Tensor, bias: Tensor | None, use_onednn: bool) -> Tensor:
    """``left @ right + bias``. If half precision is slow, it is summed and left in float32."""
    if left.dtype in SLOW_DTYPES or right.dtype in SLOW_DTYPES:
        left, right, bias = left.float(), right.float(), None if bias is None else bias.float()
    backend = cpu_backend(left.device)
    # Neither a second derivative nor a batch of gradients can pass through `out=`.
    if backend and not (torch.is_grad_enabled() or is_batched(left)):
        return multiply(left, right, backend.empty((left.shape[0], right.shape[1]), left.dtype), bias, use_onednn)
    with torch.autocast("cpu", enabled=False):
        return left @ right if bias is None else torch.addmm(bias, left, right)


class _Linear(torch.autograd.Function):
    """Saves the narrow operands, where casts under autograd would save the wide ones."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, use_onednn: bool) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.use_onednn = use_onednn
        return _product(x, weight.t(), bias, use_onednn).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad
        grad = (grad.float() if grad.dtype in SLOW_DTYPES else grad).contiguous()
        return (
            _product(grad, weight, None, ctx.use_onednn) if wanted[0] else None,
            _product(grad.t(), x, None, ctx.use_onednn) if wanted[1] else None,
            grad.sum(0, dtype=acc_dtype(grad.dtype)) if wanted[2] else None,
            None,
        )


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None, use_onednn: bool = True) -> Tensor:
    """:func:`torch.nn.functional.linear`. Arguments that PyTorch would refuse or broadcast are left to it."""
    if weight.dim() == 2 and input.dim() > 1 and _is_slow(input, weight.shape[0], use_onednn):
        input, weight, bias = autocast(input), autocast(weight), None if bias is None else autocast(bias)
        operands = [weight] if bias is None else [weight, bias]
        fits = input.shape[-1] == weight.shape[1] and (bias is None or bias.shape == weight.shape[:1])
        if fits and all(
            type(t) in PLAIN and t.dtype == input.dtype and t.is_cpu and t.layout == torch.strided for t in operands
        ):
            out = _Linear.apply(input.flatten(0, -2), weight, bias, use_onednn)
            return out if input.dim() == 2 else out.unflatten(0, input.shape[:-1])
    return functional.linear(input, weight, bias)


class fast_products(TorchFunctionMode):
    """A context in which every linear map uses the layers' matrix products. It changes nothing on a GPU."""

    def __init__(self, use_onednn: bool = True) -> None:
        super().__init__()
        self.use_onednn = use_onednn

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is functional.linear and PLAIN.issuperset(types):
            return linear(*args, **(kwargs or {}) | {"use_onednn": self.use_onednn})
        return function(*args, **(kwargs or {}))


def project(module: Callable[[Tensor], Tensor], x: Tensor, backend: str = "fused") -> Tensor:
    """``module(x)``, with :func:`linear` for its linear maps. The module is called, so its hooks and adapters work.

    The ``pyg`` back end is the baseline, so it keeps PyTorch's choice of library.
    """
    width = WIDTH_ATTRIBUTES.get(type(module))
    columns = None if width is None else getattr(module, width)
    if not _is_slow(x, columns, backend != "pyg"):
        return module(x)
    with fast_products(backend != "pyg"):
        return module(x)
