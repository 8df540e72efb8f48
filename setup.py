"""Builds csrc/ with CMake and Ninja. The modules link no libtorch, so one build serves every torch version."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pybind11
from setuptools import Extension, find_namespace_packages, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).parent.resolve()
DEFAULT_ARCHITECTURES = "7.5 8.0 9.0+PTX"


def find_nvcc() -> str | None:
    if os.environ.get("EGAT_NO_CUDA", "0") != "0":
        return None
    home = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"
    folders = [str(home), os.environ.get("PATH", "")]
    return shutil.which("nvcc", path=os.pathsep.join(folders if "CUDA_HOME" in os.environ else folders[::-1]))


def visible_architectures(nvcc: str) -> str:
    """Those of this machine's cards, if there are any and this nvcc knows them all."""
    if not shutil.which("nvidia-smi"):
        return ""
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    found = set(re.findall(r"^\d+\.\d$", subprocess.run(query, capture_output=True, text=True).stdout, re.MULTILINE))
    known = subprocess.run([nvcc, "--list-gpu-code"], capture_output=True, text=True).stdout.split()
    usable = found and all(f"sm_{version.replace('.', '')}" in known for version in found)
    return " ".join(sorted(found, key=float)) + "+PTX" if usable else ""


def cuda_architectures(nvcc: str) -> str:
    """``TORCH_CUDA_ARCH_LIST``'s form (``8.0;9.0+PTX``) in CMake's."""
    wanted = os.environ.get("TORCH_CUDA_ARCH_LIST") or visible_architectures(nvcc) or DEFAULT_ARCHITECTURES
    names = []
    for entry in wanted.replace(";", " ").split():
        match = re.fullmatch(r"(\d+)\.(\d[af]?)(\+PTX)?", entry)
        if not match:
            sys.exit(f"TORCH_CUDA_ARCH_LIST must hold versions such as 8.0 or 9.0+PTX; got {entry!r}")
        names.append(match[1] + match[2] + ("" if match[3] else "-real"))
    return ";".join(names)


class CMakeBuild(build_ext):
    def run(self) -> None:
        output = (ROOT if self.inplace else Path(self.build_lib).resolve()) / "egat_kernels_native"
        shutil.rmtree(output, ignore_errors=True)  # an earlier build may have had CUDA
        shutil.rmtree(self.build_temp, ignore_errors=True)  # and its cache names tools of a build environment now gone
        fingerprint = runpy.run_path(str(ROOT / "egat_kernels" / "backends" / "fingerprint.py"))["fingerprint"]
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
            "EGAT_OUTPUT": output,
            "EGAT_FINGERPRINT": fingerprint(ROOT / "csrc"),
        }
        if nvcc := find_nvcc():
            options |= {"CMAKE_CUDA_COMPILER": nvcc, "EGAT_CUDA_ARCHITECTURES": cuda_architectures(nvcc)}
        definitions = [f"-D{name}={value}" for name, value in options.items()]
        jobs = os.environ.get("MAX_JOBS", str(os.cpu_count() or 1))
        try:
            subprocess.run(
                ["cmake", "-S", ROOT / "csrc", "-B", self.build_temp, "-G", "Ninja", *definitions], check=True
            )
            subprocess.run(["cmake", "--build", self.build_temp, "--parallel", jobs], check=True)
        except subprocess.CalledProcessError:
            hint = " If nvcc is the cause, EGAT_NO_CUDA=1 skips CUDA; GPUs then use the Triton kernels." if nvcc else ""
            sys.exit(f"The kernels did not build; the compiler's message is above.{hint}")


setup(
    packages=find_namespace_packages(include=["egat_kernels", "egat_kernels.*"])
    + find_namespace_packages("python", include=["egat_medqa*"]),
    package_dir={
        "egat_kernels": "egat_kernels",
        "egat_medqa": "python/egat_medqa",
        "egat_kernels_native": "egat_kernels_native",
    },
    include_package_data=True,
    ext_modules=[Extension("egat_kernels_native.baseline.kernels", sources=[])],
    cmdclass={"build_ext": CMakeBuild},
)
