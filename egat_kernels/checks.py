"""Argument checks. They read shapes, dtypes and devices only, so they never wait for a device."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

FEATURE_DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
INDEX_DTYPES = (torch.int64, torch.int32)


def known(size: Any) -> Any:
    """A size as a check needs it. Under ``torch.jit.trace`` it is a tensor, and only the example is checked."""
    if type(size) is not Tensor:
        return size
    with warnings.catch_warnings(action="ignore", category=torch.jit.TracerWarning):
        return int(size)


def check_tensor(
    name: str,
    tensor: Tensor,
    shape: Sequence[int | str],
    dtypes: Collection[torch.dtype] = FEATURE_DTYPES,
    device: torch.device | None = None,
) -> None:
    """A string in ``shape`` names a size that is free."""
    if not isinstance(tensor, Tensor) or tensor.layout != torch.strided:
        raise TypeError(f"{name} must be a dense tensor; got {getattr(tensor, 'layout', type(tensor).__name__)}")
    sizes: Sequence[int] = tensor.shape
    if sizes and type(sizes[0]) is Tensor:
        sizes, shape = list(map(known, sizes)), list(map(known, shape))
    fits = len(sizes) == len(shape)
    for want, size in zip(shape, sizes):  # noqa: B905
        if type(want) is not str and want != size:
            fits = False
    if not fits:
        raise ValueError(f"{name} must have shape [{', '.join(map(str, shape))}]; got {list(tensor.shape)}")
    if tensor.dtype not in dtypes:
        raise TypeError(f"{name} must have dtype {' or '.join(map(str, dtypes))}; got {tensor.dtype}")
    if device is not None and tensor.device != device:
        raise ValueError(f"{name} must be on {device}, like the other inputs; got {tensor.device}")


def check_choice(name: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def check_fraction(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must lie in [0, 1]; got {value}")
    return float(value)


def plain_int(value: Any) -> Any:
    """A NumPy integer or an integer tensor of one element as an ``int``; anything else as it is."""
    if isinstance(value, Tensor):
        is_integer = value.numel() == 1 and not (value.is_floating_point() or value.dtype == torch.bool)
        return int(value) if is_integer else value
    return int(value) if isinstance(value, np.integer) else value


def check_count(name: str, value: int, least: int = 1) -> int:
    count = value if type(value) is int else plain_int(known(value) if torch.jit.is_tracing() else value)
    if isinstance(count, bool) or not isinstance(count, (int, torch.SymInt)) or count < least:
        raise ValueError(f"{name} must be an integer of at least {least}; got {value!r}")
    return value if torch.jit.is_tracing() else cast(int, count)
