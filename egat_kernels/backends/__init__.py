"""Chooses a back end for a device."""

import contextlib
import functools
import warnings
from collections.abc import Callable

import torch

from ..internals import running_transform
from .interface import Backend, BackendUnavailable, require_fallback
from .native import CpuBackend, CudaBackend

NAMES = ("fused", "cpu", "cuda", "triton", "pyg")


def _triton(device: torch.device) -> Backend:
    try:
        from .triton import TritonBackend  # Importing Triton is slow, and it exists on Linux only.
    except ImportError as error:
        raise BackendUnavailable(f"Triton did not load ({error})") from error
    return TritonBackend(device)


FACTORIES: dict[str, Callable[[torch.device], Backend]] = {"cpu": CpuBackend, "cuda": CudaBackend, "triton": _triton}
FASTEST_FIRST = {"cpu": ("cpu",), "cuda": ("cuda", "triton")}


def check_name(backend: str) -> str:
    if backend not in NAMES:
        raise ValueError(f"backend must be one of {', '.join(NAMES)}; got {backend!r}")
    return backend


@functools.cache
def get_backend(backend: str, device: torch.device) -> Backend:
    if backend == "fused":
        backend = kernels_for(backend, device, torch.float32)
    try:
        return FACTORIES[backend](device)
    except BackendUnavailable as error:
        raise BackendUnavailable(f"backend={backend!r} cannot run: {error}") from error


def kernels_for(backend: str, device: torch.device, dtype: torch.dtype) -> str:
    """The kernel back end that ``backend`` means for such tensors. If none can run, the error says why."""
    reasons = []
    for name in FASTEST_FIRST.get(device.type, ()) if backend == "fused" else (backend,):
        try:
            get_backend(name, device)
            if dtype == torch.float64 and name != "cpu":
                raise BackendUnavailable(f"backend={name!r} cannot run: it has no float64 kernels")
            return name
        except BackendUnavailable as error:
            reasons.append(str(error))
    raise BackendUnavailable("; ".join(reasons) or f"there are no kernels for {device.type} tensors")


@functools.cache
def fastest_backend(device: torch.device) -> Backend | None:
    """The kernel back end that ``"fused"`` prefers on this device, if any can run."""
    with contextlib.suppress(BackendUnavailable):
        return get_backend("fused", device)
    return None


def cpu_backend(device: torch.device) -> CpuBackend | None:
    """The ``cpu`` back end, if it can run on this device."""
    backend = fastest_backend(device) if device.type == "cpu" else None
    return backend if isinstance(backend, CpuBackend) else None


@functools.cache
def _resolve(backend: str, device: torch.device, dtype: torch.dtype) -> str:
    if check_name(backend) == "pyg" or device.type == "meta":  # There the ops give shapes, and no kernel runs.
        return backend
    try:
        kernels_for(backend, device, dtype)
    except BackendUnavailable as error:
        if backend != "fused":
            raise
        warnings.warn(f"No fused kernel can run on {device}, so the slower pyg back end does: {error}", stacklevel=2)
        return "pyg"
    return backend


@torch.compiler.assume_constant_result
def resolve(backend: str, device: torch.device, dtype: torch.dtype, unsupported: str | None = None) -> str:
    """``backend`` if it can serve this call, else for ``"fused"`` ``"pyg"``. A named kernel back end raises instead.

    ``unsupported`` names something about the call for which there is no kernel.
    """
    if (unsupported := unsupported or running_transform()) is None:
        return _resolve(backend, device, dtype)
    require_fallback(check_name(backend), unsupported)
    return "pyg"


def available_backends() -> list[str]:
    """The values of ``backend`` that work on this machine."""
    devices = [torch.device("cpu"), *(torch.device("cuda", i) for i in range(torch.cuda.device_count()))]

    def works(name: str, device: torch.device) -> bool:
        try:
            get_backend(name, device)
        except BackendUnavailable:
            return False
        return True

    return [name for name in NAMES if name not in FACTORIES or any(works(name, device) for device in devices)]
