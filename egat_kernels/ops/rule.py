"""One autograd rule for the ops under the PyG-style layers."""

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
    weights: bool = False,
) -> Callable[..., Sequence[Tensor]]:
    """Registers ``egat::<name>`` and ``egat::<name>_backward``; ``tensors`` are the arguments that get gradients.

    ``forward(kernels, *tensors, *options)`` returns the output; with ``weights``, also the attention weights and then
    whatever else it keeps. ``backward(kernels, *tensors, *options, wanted, kept, *grads)`` gets all that follows the
    output as ``kept``, and returns a gradient for each of ``tensors``, or ``None`` for one that is not ``wanted``.
    Returns the function to call, as ``function(backend, *tensors, *options)``.
    """
    count, outputs = tensors.count(",") + 1, 1 + weights

    def wanted_gradients(kernels: Kernels, *args: Any) -> list[Tensor]:
        wanted = args[-2 - outputs]
        return [grad for grad, want in zip(backward(kernels, *args), wanted, strict=True) if want and grad is not None]

    grads = "Tensor grad, Tensor? grad_weight" if weights else "Tensor grad"
    arguments = f"{tensors}, {options}"
    backward_op = kernel_op(f"{name}_backward", f"{arguments}, bool[] wanted, Tensor[] kept, {grads}")(wanted_gradients)

    class Rule(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, op: Any, backend: str, *inputs: Any) -> tuple[Tensor, ...]:
            results = run_op(op, backend, *inputs)
            ctx.backend, ctx.options, ctx.shape = backend, inputs[count:], results[0].shape
            ctx.save_for_backward(*inputs[:count], *results[1:])
            ctx.mark_non_differentiable(*results[outputs:])
            ctx.set_materialize_grads(False)
            return tuple(results)

        @staticmethod
        def backward(ctx: Any, grad: Tensor | None, *others: Tensor | None) -> tuple[Tensor | None, ...]:
            saved, wanted = ctx.saved_tensors, list(ctx.needs_input_grad[2 : 2 + count])
            if grad is None:
                grad = saved[0].new_zeros(ctx.shape)
            inputs = (*saved[:count], *ctx.options, wanted, list(saved[count:]), grad, *others[:weights])
            found = iter(backward_op(ctx.backend, *inputs))
            return None, None, *(next(found) if want else None for want in wanted), *[None] * len(ctx.options)

    Rule.__name__ = Rule.__qualname__ = name
    return kernel_op(name, arguments, Rule)(forward)
