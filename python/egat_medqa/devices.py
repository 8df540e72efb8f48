"""Where a model runs."""

import torch

from egat_kernels import available_backends

from .errors import InputError


def device_for(backend: str) -> torch.device:
    """A GPU if there is one, unless `backend` is the CPU's kernels."""
    if backend not in available_backends():
        raise InputError(f"--backend {backend} cannot run here; these can: {', '.join(available_backends())}")
    return torch.device("cuda" if torch.cuda.is_available() and backend != "cpu" else "cpu")
