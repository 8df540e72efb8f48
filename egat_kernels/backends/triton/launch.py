"""Compiles and launches kernels.

``triton.jit`` specialises on whether each integer is 1 or a multiple of 16 and on each pointer's alignment, all of
which change from graph to graph. Kernels here are compiled from an explicit signature instead, in which nothing
depends on the graph. That also lets 8-byte alignment count, and takes less host time per launch.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.compiler import ASTSource

INTERPRETED = bool(triton.knobs.runtime.interpret)
POINTER_TYPES = {
    torch.float32: "*fp32",
    torch.bfloat16: "*bf16",
    torch.float16: "*fp16",
    torch.int32: "*i32",
    torch.int64: "*i64",
}


def cdiv(size: int, block: int) -> int:
    return -(-size // block)


def power_of_two(size: int) -> int:
    """The smallest that is at least ``size``."""
    return 1 << max(size - 1, 0).bit_length()


def row_stride(features: Tensor | None) -> int:
    if features is None:
        return 0
    # PyTorch leaves the stride of a lone row arbitrary.
    return features.stride(0) if features.shape[0] > 1 else math.prod(features.shape[1:])


def alignment(rows: Tensor | None) -> int:
    """In bytes, of every row. Unlike the first row's alone, it is the same for all views into one buffer."""
    return 1 if rows is None else math.gcd(16, rows.data_ptr(), row_stride(rows) * rows.itemsize)


class Variant(NamedTuple):
    """Everything that a kernel's machine code depends on."""

    warps: int
    dtypes: tuple[torch.dtype | None, ...]
    alignments: tuple[int, ...]
    constants: tuple[Any, ...]


class Kernel:
    """A kernel on a one-dimensional grid, the only axis that can hold more than 65,535 programs.

    Its parameters are pointers (``tl.tensor``, possibly None), then numbers (``tl.int32``, ``tl.float32``), then
    constants. Only the pointers named in ``aligned`` get vector loads and stores. ``registers`` is a budget per
    thread, for a kernel that ptxas would otherwise spill to reach an occupancy of its own choosing.
    """

    def __init__(self, function: Callable[..., None], aligned: tuple[str, ...], registers: int | None) -> None:
        kinds = {name: parameter.annotation for name, parameter in inspect.signature(function).parameters.items()}
        self.name, self.aligned, self.function = function.__name__, aligned, triton.jit(function)
        self.registers = registers
        self.pointers = [name for name, kind in kinds.items() if kind is tl.tensor]
        self.numbers = {name: str(kind) for name, kind in kinds.items() if isinstance(kind, tl.dtype)}
        self.constants = [name for name, kind in kinds.items() if kind is tl.constexpr]
        if list(kinds) != [*self.pointers, *self.numbers, *self.constants]:
            raise TypeError(f"{self.name} must take pointers, then numbers, then constants")
        self.compiled: dict[tuple[int, Variant], Any] = {}

    def variant(self, warps: int, arguments: dict[str, Any]) -> Variant:
        return Variant(
            warps,
            tuple([None if (tensor := arguments[name]) is None else tensor.dtype for name in self.pointers]),
            tuple([alignment(arguments[name]) for name in self.aligned]),
            tuple([arguments[name] for name in self.constants]),
        )

    def compile(self, variant: Variant) -> Any:
        """For the current device."""
        dtypes = dict(zip(self.pointers, variant.dtypes, strict=True))
        signature = {name: "constexpr" if dtype is None else POINTER_TYPES[dtype] for name, dtype in dtypes.items()}
        signature |= {name: "i32" if kind == "int32" else kind for name, kind in self.numbers.items()}
        signature |= dict.fromkeys(self.constants, "constexpr")
        constants = dict.fromkeys(name for name, dtype in dtypes.items() if dtype is None)
        constants.update(zip(self.constants, variant.constants, strict=True))
        hints = {
            (self.pointers.index(name),): [["tt.divisibility", size]]
            for name, size in zip(self.aligned, variant.alignments, strict=True)
            if dtypes[name] is not None
        }
        # One stage: no loop here is long enough to gain from pipelining through shared memory.
        options = {"num_warps": variant.warps, "num_stages": 1, "maxnreg": self.registers}
        return triton.compile(ASTSource(self.function, signature, constants, hints), options=options)

    def __call__(self, programs: int, warps: int, /, **arguments: Any) -> None:
        """Launches on the current device's current stream."""
        if programs == 0:
            return
        if INTERPRETED:
            with np.errstate(all="ignore"):  # masked lanes divide by zero, as they do on a card
                self.function[(programs,)](**arguments)
            return
        driver = triton.runtime.driver.active
        device, variant = key = driver.get_current_device(), self.variant(warps, arguments)
        compiled = self.compiled.get(key)
        if compiled is None:
            compiled = self.compiled[key] = self.compile(variant)
        # Given a tensor and not an address, Triton would ask the driver about each one.
        addresses = [None if (tensor := arguments[name]) is None else tensor.data_ptr() for name in self.pointers]
        numbers = [arguments[name] for name in self.numbers]
        compiled[programs, 1, 1](*addresses, *numbers, *variant.constants, stream=driver.get_current_stream(device))


def kernel(*aligned: str, registers: int | None = None) -> Callable[[Callable[..., None]], Kernel]:
    return lambda function: Kernel(function, aligned, registers)
