"""Compiles and launches kernels.

Kernels take records, which are named tuples. ``triton.jit`` specialises on whether each integer is 1 or a multiple of
16 and on each pointer's alignment, all of which change from graph to graph, and ``do_not_specialize`` does not reach
into a tuple. So a kernel is compiled by ``warmup`` on stand-ins that have none of those properties, and the compiled
kernel is launched with the real arguments. It learns the alignment of its rows from ``tl.multiple_of``.
"""

from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...internals import triton_driver

INTERPRETED = bool(triton.knobs.runtime.interpret)
# No loop here is long enough to gain from pipelining through shared memory.
OPTIONS = {"num_stages": 1, "maxnreg": 128, "enable_fp_fusion": True}


def cdiv(size: int, block: int) -> int:
    return -(-size // block)


def variant_of(argument: Any) -> object:
    """All that the machine code depends on: dtypes, constants, and whether an integer needs 64 bits."""
    if type(argument) is int:
        return argument >= 2**31
    if isinstance(argument, tuple):
        return tuple(map(variant_of, argument))
    if isinstance(argument, Tensor):
        return argument.dtype
    return argument.value if isinstance(argument, tl.constexpr) else type(argument)


def _stand_in(argument: Any) -> Any:
    if type(argument) is int:
        return 2**32 + 3 if argument >= 2**31 else 3
    if isinstance(argument, tuple):
        return type(argument)(*map(_stand_in, argument))
    if isinstance(argument, Tensor):
        return torch.empty(2, dtype=argument.dtype, device="cpu")[1:]
    return argument


class Kernel:
    """A kernel on a one-dimensional grid, the only axis that can hold more than 65,535 programs."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.name, self.function = function.__name__, triton.jit(function)
        self.compiled: dict[object, Any] = {}

    def __call__(self, programs: int, warps: int, *arguments: Any) -> None:
        """Launches on the current device's current stream."""
        if programs == 0:
            return
        if INTERPRETED:
            self.function[(programs,)](*arguments)
            return
        key = triton_driver().get_current_device(), warps, variant_of(arguments)
        if key not in self.compiled:
            self.compiled[key] = self.function.warmup(*map(_stand_in, arguments), grid=(1,), num_warps=warps, **OPTIONS)
        self.compiled[key][programs, 1, 1](*arguments)
