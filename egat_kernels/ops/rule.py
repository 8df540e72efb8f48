"""The autograd rule of every op that has a gradient."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..backends.base import Kernels
from ..registry import kernel_op, run_op


def differentiable_op(
    name: str,
    tensors: str,
    options: str,
    forward: Callable[..., list[Tensor]],
    backward: Callable[..., Sequence[Tensor | None]],
    *,
    outputs: int = 1,
    weights: bool = False,
) -> Callable[..., Sequence[Tensor]]:
    """Registers ``egat::<name>`` and ``egat::<name>_backward``; ``tensors`` are the arguments that get gradients.

    ``forward(kernels, *tensors, *options)`` returns its ``outputs`` and then whatever it keeps; with ``weights``, the
    first of those is the attention weights, which get a gradient too.
    ``backward(kernels, *tensors, *options, wanted, kept, *grads)`` returns a gradient for each of ``tensors``, or
    ``None`` for one that is not ``wanted``. The ``grads`` of unused results are ``None``, but never a lone output's.
    Returns the function to call, as ``function(backend, *tensors, *options)``.
    """
    count, differentiable = tensors.count(",") + 1, outputs + weights

    def wanted_gradients(kernels: Kernels, *args: Any) -> list[Tensor]:
        wanted = args[-2 - differentiable]
        return [grad for grad, want in zip(backward(kernels, *args), wanted, strict=True) if want and grad is not None]

    grads = ", ".join(f"Tensor? grad_{result}" for result in range(differentiable))
    arguments = f"{tensors}, {options}"
    backward_op = kernel_op(f"{name}_backward", f"{arguments}, bool[] wanted, Tensor[] kept, {grads}")(wanted_gradients)

    class Rule(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, op: Any, backend: str, *inputs: Any) -> tuple[Tensor, ...]:
            results = run_op(op, backend, *inputs)
            ctx.backend, ctx.options, ctx.shape = backend, inputs[count:], results[0].shape
            ctx.save_for_backward(*inputs[:count], *results[outputs:])
            ctx.mark_non_differentiable(*results[differentiable:])
            ctx.set_materialize_grads(False)
            return tuple(results)

        @staticmethod
        def backward(ctx: Any, grad: Tensor | None, *others: Tensor | None) -> tuple[Tensor | None, ...]:
            saved, wanted = ctx.saved_tensors, list(ctx.needs_input_grad[2 : 2 + count])
            if grad is None and outputs == 1:
                grad = saved[0].new_zeros(ctx.shape)
            inputs = (*saved[:count], *ctx.options, wanted, list(saved[count:]), grad, *others[: differentiable - 1])
            found = iter(backward_op(ctx.backend, *inputs))
            return None, None, *(next(found) if want else None for want in wanted), *[None] * len(ctx.options)

    Rule.__name__ = Rule.__qualname__ = name
    return kernel_op(name, arguments, Rule)(forward)
