"""``python -m egat_kernels``: what can run here."""

from importlib import metadata

import torch

from . import __version__
from .backends import available_backends
from .backends.interface import BackendUnavailable
from .backends.native import instruction_set, load


def describe() -> dict[str, str]:
    """Back ends, versions and hardware."""
    # Unlike the package's metadata, torch.__version__ names the CUDA build.
    facts = {"backends": ", ".join(available_backends()), "egat-kernels": __version__, "torch": torch.__version__}
    for package in ("torch-geometric", "triton"):
        facts[package] = next((found.version for found in metadata.distributions(name=package)), "not installed")
    facts["CPU instruction set"] = instruction_set()
    facts["CPU threads"] = str(torch.get_num_threads())
    try:
        facts["compiled GPU architectures"] = load("cuda").architectures
    except BackendUnavailable as error:
        facts["compiled GPU architectures"] = f"none: {error}"
    facts["GPUs"] = ", ".join(torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())) or "none"
    return facts


if __name__ == "__main__":
    for name, value in describe().items():
        print(f"{name}: {value}")
