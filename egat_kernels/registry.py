"""Registers ops with ``torch.library``, as ``torch.ops.egat.<name>``."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .backends import kernels_for
from .backends.base import DryRun

LIBRARY = torch.library.Library("egat", "DEF")


def define(schema: str, compute: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    name = LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    LIBRARY.impl(name, compute, "CompositeExplicitAutograd")
    torch.library.register_fake(f"egat::{name}", fake, lib=LIBRARY)
    return getattr(torch.ops.egat, name).default


def run_op(op: Any, *args: Any) -> list[Tensor]:
    """Calls an op from the ``forward`` of its own autograd Function."""
    with torch._C._AutoDispatchBelowAutograd():
        return op(*args)


class NoSecondDerivative(torch.autograd.Function):
    """The autograd rule of every backward op."""

    @staticmethod
    def forward(ctx: Any, op: Any, *args: Any) -> tuple[Tensor, ...]:
        return tuple(run_op(op, *args))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        raise NotImplementedError("The fused kernels have no second derivative; use backend='pyg' for one.")


def kernel_op(
    name: str, arguments: str, function: type[torch.autograd.Function] = NoSecondDerivative
) -> Callable[[Callable[..., list[Tensor]]], Any]:
    """Makes ``body(kernels, first_tensor, ...)`` the op ``name(backend, first_tensor, ...) -> Tensor[]``.

    ``function.forward(ctx, op, backend, ...)`` is its autograd rule. Only tensors passed outside a list get gradients.
    The body also serves as the fake implementation, so it must not read a tensor's values when ``kernels.dry``.
    """

    def register(body: Callable[..., list[Tensor]]) -> Any:
        @functools.wraps(body)
        def compute(backend: str, first: Tensor, *args: Any) -> list[Tensor]:
            return body(kernels_for(backend, first.device), first, *args)

        def fake(backend: str, first: Tensor, *args: Any) -> list[Tensor]:
            return body(DryRun(first.device), first, *args)

        op = define(f"{name}(str backend, {arguments}) -> Tensor[]", compute, fake)
        LIBRARY.impl(name, lambda *args: list(function.apply(op, *args)), "Autograd")
        return op

    return register
