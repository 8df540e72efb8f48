"""The derivatives that no kernel has. Autograd takes them from an op's twin in plain PyTorch."""

from collections.abc import Callable, Sequence
from itertools import compress

import torch
from torch import Tensor

from .backends.interface import acc_dtype

Tensors = Sequence[Tensor | None]


def vector_jacobian(
    function: Callable[[Tensors], Tensors], inputs: Tensors, wanted: Sequence[bool], grads: Tensors
) -> list[Tensor | None]:
    """The gradients of the ``wanted`` inputs, given those of the function's results. They follow the grad mode."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Each input gets a node of its own, since one may be another, or may have been computed from it.
        inputs = [t.view_as(t) if want and t is not None else t for t, want in zip(inputs, wanted, strict=True)]
        pairs = [
            (result, grad)
            for result, grad in zip(function(inputs), grads, strict=True)
            if result is not None and result.requires_grad and grad is not None
        ]
    sources = [tensor for tensor in compress(inputs, wanted) if tensor is not None]
    results, grads = [result for result, _ in pairs], [grad for _, grad in pairs]
    found = iter(torch.autograd.grad(results, sources, grads, create_graph=create_graph, allow_unused=True))
    return [next(found) if want else None for want in wanted]


def widened(tensor: Tensor | None) -> Tensor | None:
    """In the dtype in which the kernels would sum it."""
    return tensor.to(acc_dtype(tensor.dtype)) if tensor is not None and tensor.is_floating_point() else tensor
