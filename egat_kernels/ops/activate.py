"""``torch.ops.egat.activation_dropout``: an activation and dropout in one pass each way, with no stored mask."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..backends import resolve
from ..backends.interface import Backend
from ..backends.passes import Activate, ActivateGrad, Activation, dense_rows, dropout_scale, dropout_threshold
from ..checks import check_choice, check_fraction, check_tensor
from ..reference import activate as reference
from ..registry import Incoming, differentiable_op

ACTIVATIONS = {kind.name.lower(): kind for kind in Activation}


class ActivateInputs(NamedTuple):
    x: Tensor
    seed: Tensor | None  # None for no dropout
    kind: int
    p: float


def _params(inputs: ActivateInputs) -> Activate:
    x, seed, kind, p = inputs
    return Activate(kind=kind, x=dense_rows(x), seed=seed, threshold=dropout_threshold(p), scale=dropout_scale(p))


def _backward(backend: Backend, inputs: ActivateInputs, incoming: Incoming) -> list[Tensor | None]:
    grad_x = backend.empty(inputs.x.shape, inputs.x.dtype)
    backend.activate_backward(
        ActivateGrad(forward=_params(inputs), grad_out=dense_rows(incoming.grads[0]), grad_x=grad_x)
    )
    return [grad_x, None]


def _reference(inputs: ActivateInputs) -> list[Tensor]:
    return [reference.activate(inputs.x, Activation(inputs.kind), inputs.seed, inputs.p)]


@differentiable_op(ActivateInputs, _backward, _reference)
def activation_dropout(backend: Backend, inputs: ActivateInputs) -> list[Tensor]:
    params = _params(inputs)
    params.out = backend.empty(inputs.x.shape, inputs.x.dtype)
    backend.activate_forward(params)
    return [params.out]


def activate(
    x: Tensor, act: str = "gelu", dropout: float = 0.0, training: bool = True, *, backend: str = "fused"
) -> Tensor:
    """``dropout(act(x))`` in one pass, with no stored mask.

    The mask follows from two numbers drawn from PyTorch's generator for ``x``'s device. It is the same on every back
    end, but is not the one that ``torch.nn.functional.dropout`` would draw.

    Args:
        x: ``[rows, channels]``.
        act: ``"gelu"``, ``"relu"`` or ``"identity"``.
        dropout: The probability that an element is zeroed.
        training: If false, nothing is dropped.
        backend: ``"fused"``, ``"cpu"``, ``"cuda"``, ``"triton"`` or ``"pyg"``.
    """
    check_tensor("x", x, ("rows", "channels"))
    check_fraction("dropout", dropout)
    kind, backend = ACTIVATIONS[check_choice("act", act, ACTIVATIONS)], resolve(backend, x.device, x.dtype)
    # The seed stays on the device, so each replay of a CUDA graph draws a new one.
    seed = torch.randint(-(2**31), 2**31, (2,), dtype=torch.int32, device=x.device) if training and dropout else None
    if backend == "pyg" or (seed is None and kind == Activation.IDENTITY):
        return reference.activate(x, kind, seed, dropout)
    return activation_dropout(backend, ActivateInputs(x, seed, int(kind), float(dropout)))[0]
