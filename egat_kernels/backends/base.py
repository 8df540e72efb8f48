"""What the ops see of a kernel back end."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor


class BackendUnavailable(RuntimeError):
    """A back end that was asked for by name cannot run here."""


def accumulation_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float64 else torch.float32


class Kernels(ABC):
    """One back end on one device."""

    dry = False

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @abstractmethod
    def run(self, call: object) -> None:
        """Carries out one record of :mod:`.primitives`, on the device's current stream."""

    def empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return torch.empty(size=shape, dtype=dtype, device=self.device)  # by name, it parses faster

    def zeros(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return self.empty(shape, dtype).zero_()


class DryRun(Kernels):
    """Allocates and computes nothing else: with it, an op's own code gives its output shapes to the compiler."""

    dry = True

    def run(self, call: object) -> None:
        pass
