"""Registers ops with ``torch.library``, as ``torch.ops.egat.<name>``.

The functions returned here go through the dispatcher only when something is watching it. On a small graph that trip
takes longer than the kernels.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .backends import kernels_for
from .backends.base import DryRun
from .backends.fingerprint import fingerprint

LIBRARY = torch.library.Library("egat", "DEF")
# torch.compile's cache on disk knows an op by its name alone, and would pair this code with another release's buffers.
OVERLOAD = "v" + fingerprint(Path(__file__).parent, {".py"})
Op = Callable[..., Sequence[Tensor]]


def _is_watched(first: Tensor) -> bool:
    """By a compiler, a tracer, a tensor subclass or a dispatch mode."""
    return (
        torch.compiler.is_compiling()
        or type(first) is not Tensor
        or first.is_meta
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._is_tracing()
    )


def _register(schema: str, compute: Op, fake: Op) -> Op:
    name, arguments = schema.split("(", 1)
    LIBRARY.define(f"{name}.{OVERLOAD}({arguments}", tags=(torch.Tag.pt2_compliant_tag,))
    op = getattr(getattr(torch.ops.egat, name), OVERLOAD)
    LIBRARY.impl(op, compute, "CompositeExplicitAutograd")
    torch.library.register_fake(op, fake, lib=LIBRARY)
    return op


def define(schema: str, compute: Op, fake: Op) -> Op:
    """An op on indices, with no gradient. Its first argument is a tensor or a list of them."""
    op = _register(schema, compute, fake)

    def call(first: Any, *args: Any) -> Sequence[Tensor]:
        return (op if _is_watched(first[0] if isinstance(first, list) else first) else compute)(first, *args)

    return call


def run_op(op: Op, *args: Any) -> Sequence[Tensor]:
    """Calls an op from the ``forward`` of its own autograd Function."""
    with torch._C._AutoDispatchBelowAutograd():
        return op(*args)


class NoSecondDerivative(torch.autograd.Function):
    """The autograd rule of every backward op."""

    @staticmethod
    def forward(ctx: Any, op: Op, *args: Any) -> tuple[Tensor, ...]:
        return tuple(run_op(op, *args))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        raise NotImplementedError("The fused kernels have no second derivative; use backend='pyg' for one.")


def kernel_op(
    name: str, arguments: str, function: type[torch.autograd.Function] = NoSecondDerivative
) -> Callable[[Op], Op]:
    """Makes ``body(kernels, first_tensor, ...)`` the op ``name(backend, first_tensor, ...) -> Tensor[]``.

    ``function.forward(ctx, op, backend, ...)`` is its autograd rule. Only tensors passed outside a list get gradients.
    The body also serves as the fake implementation, so it must not read a tensor's values when ``kernels.dry``.
    """

    def register(body: Op) -> Op:
        def compute(backend: str, first: Tensor, *args: Any) -> Sequence[Tensor]:
            return body(kernels_for(backend, first.device), first, *args)

        def fake(backend: str, first: Tensor, *args: Any) -> Sequence[Tensor]:
            return body(DryRun(first.device), first, *args)

        op = _register(f"{name}(str backend, {arguments}) -> Tensor[]", compute, fake)
        LIBRARY.impl(op, lambda *args: list(function.apply(op, *args)), "Autograd")

        def call(backend: str, first: Tensor, *args: Any) -> Sequence[Tensor]:
            if _is_watched(first):
                return op(backend, first, *args)
            if torch.is_inference_mode_enabled() or not (torch.is_grad_enabled() or forward_ad._current_level >= 0):
                return compute(backend, first, *args)
            return function.apply(compute, backend, first, *args)

        return call

    return register
