"""An activation and dropout, with the kernels' generator. csrc/common/activate.h explains it."""

import torch
from torch import Tensor
from torch.nn import functional

from ..backends.passes import Activation, dropout_scale, dropout_threshold

FUNCTIONS = {Activation.IDENTITY: lambda x: x, Activation.RELU: functional.relu, Activation.GELU: functional.gelu}


# PyTorch has no arithmetic on uint32. Products wrap in the same way in int32, and shifts need a mask.
def _shifted(bits: Tensor, places: int) -> Tensor:
    return (bits >> places).bitwise_and_((1 << 32 - places) - 1)


def _mix(bits: Tensor) -> Tensor:
    bits = _shifted(bits, 16).bitwise_xor_(bits).mul_(0x85EBCA6B - 2**32)
    bits = _shifted(bits, 13).bitwise_xor_(bits).mul_(0xC2B2AE35 - 2**32)
    return _shifted(bits, 16).bitwise_xor_(bits)


def is_kept(seed: Tensor, shape: torch.Size, p: float) -> Tensor:
    row, column = (torch.arange(size, dtype=torch.int32, device=seed.device) for size in shape)
    first_key, second_key = _mix(row + seed[0])[:, None], _mix(row ^ seed[1])[:, None]
    bits = _mix((column + first_key).mul_(0x9E3779B1 - 2**32).bitwise_xor_(second_key))
    return _shifted(bits, 8) >= dropout_threshold(p)


def activate(x: Tensor, kind: Activation, seed: Tensor | None, p: float) -> Tensor:
    out = FUNCTIONS[kind](x)
    return out if seed is None else (out * is_kept(seed, x.shape, p)).mul_(dropout_scale(p))
