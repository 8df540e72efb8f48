"""The package's description of itself, and how the build finds CUDA."""

import os
import re
import shutil
import subprocess
import sysconfig

import pytest

import egat_kernels

from .manual import ROOT

CMAKE = shutil.which("cmake", path=sysconfig.get_path("scripts")) or "cmake"


def test_one_version_everywhere():
    version = egat_kernels.__version__
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()
    assert re.findall(r"^## (\d\S*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)[0] == version


@pytest.mark.parametrize(
    ("cards", "environment", "expected"),
    [
        (None, {}, "75-real;80-real;90"),
        ("9.0\n8.0\n9.0", {}, "80-real;90"),
        ("12.0", {}, "75-real;80-real;90"),
        ("9.0", {"TORCH_CUDA_ARCH_LIST": "8.0+PTX; 9.0a"}, "80;90a-real"),
        ("9.0", {"EGAT_NO_CUDA": "1"}, ""),
        ("9.0", {"EGAT_NO_CUDA": "0"}, "90"),
        (None, {"TORCH_CUDA_ARCH_LIST": "Hopper"}, "must hold versions"),
    ],
)
def test_the_architectures_that_are_built(tmp_path, cards, environment, expected):
    for name, output in {"nvcc": "sm_75\nsm_80\nsm_90", "nvidia-smi": cards}.items():
        if output:
            (tmp_path / name).write_text(f"#!/bin/sh\necho '{output}'\n")
            (tmp_path / name).chmod(0o755)
    script = tmp_path / "show.cmake"
    script.write_text(f'include("{ROOT}/csrc/find_cuda.cmake")\nmessage("${{EGAT_CUDA_ARCHITECTURES}}")')
    environment = {"PATH": os.fspath(tmp_path)} | environment
    done = subprocess.run([CMAKE, "-P", script], env=environment, capture_output=True, text=True, timeout=60)
    assert expected in done.stderr if "must" in expected else done.stderr.strip() == expected
