"""Runs the CUDA kernels where there is no GPU: the same sources and launch logic, compiled for the CPU."""

import ctypes
import functools
import importlib.util
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pybind11
from filelock import FileLock

from egat_kernels.backends.native import CudaBackend, NativeBackend

HERE = Path(__file__).parent
SANITIZE = "EGAT_SANITIZE" in os.environ


def build(target, sanitize):
    """Brings a module up to date and returns its file."""
    folder = (
        HERE.parents[1] / "build" / f"harness-{'sanitized' if sanitize else 'plain'}-{sys.implementation.cache_tag}"
    )
    folder.mkdir(parents=True, exist_ok=True)
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    environment["PATH"] = sysconfig.get_path("scripts") + os.pathsep + environment["PATH"]
    configure = [
        "cmake",
        "-S",
        HERE,
        "-B",
        folder,
        "-G",
        "Ninja",
        "-DCMAKE_BUILD_TYPE=Release",
        f"-DEGAT_SANITIZE={sanitize}",
    ]
    configure += [f"-Dpybind11_DIR={pybind11.get_cmake_dir()}", f"-DPython_EXECUTABLE={sys.executable}"]
    with FileLock(folder / "lock"):
        for command in (configure, ["cmake", "--build", folder, "--target", target]):
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"the harness did not build:\n{done.stdout}{done.stderr}")
    return next((folder / "egat_kernels_native" / target).glob("kernels.*"))


@functools.cache
def load(target):
    spec = importlib.util.spec_from_file_location(f"harness_{target}.kernels", build(target, SANITIZE))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def counter(name):
    """`bytes` of features moved and `launches` so far; the `device` and `stream` of the last launch."""
    return ctypes.c_int64.in_dll(ctypes.CDLL(load("emulated").__file__), f"harness_{name}").value


class EmulatedCuda(CudaBackend):
    def __init__(self, device):
        NativeBackend.__init__(self, device, load("emulated"))

    def stream(self):
        return 0


# With this tuning, a few dozen edges make hubs of several chunks, span several tiles and sort in several passes.
SMALLEST = {
    "hub_degree": 4,
    "sum_chunk": 1,
    "sweep_chunk": 2,
    "tile_threads": 32,
    "sort_run": 2,
    "sort_fan": 2,
    "score_parts": 1,
}
