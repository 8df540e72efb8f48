"""The Triton kernels outside the interpreter: compiled ahead of time, as really launched.

Run as a module, this file launches the kernels through a driver that compiles for a named card and runs nothing.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from egat_kernels.backends.base import Kernels
from egat_kernels.backends.primitives import (
    LoopFill,
    LoopRule,
)

from .conftest import KERNEL_BACKENDS
from .problems import Problem, on_grid, skewed_edges, star

triton = pytest.importorskip("triton")

from egat_kernels.backends.triton import TritonKernels, launch  # noqa: E402

from .test_triton import ABSENT, CPU, GATHERS, ROOT, gather_call, plan_of, softmax_calls  # noqa: E402

pytestmark = pytest.mark.skipif("triton" not in KERNEL_BACKENDS, reason="EGAT_TEST_BACKENDS leaves Triton out")


def without_interpreter(*arguments):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    result = subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_cpu_tensors_need_the_interpreter():
    code = """
import pytest, torch
from egat_kernels.backends import BackendUnavailable, kernels_for
print(pytest.raises(BackendUnavailable, kernels_for, "triton", torch.device("cpu")).value)
"""
    assert "TRITON_INTERPRET=1" in without_interpreter("-c", code)


@pytest.mark.parametrize("capability", [80, 90])
def test_kernels_compile_once_and_without_spills(capability):
    report = json.loads(without_interpreter("-m", __name__, str(capability)))
    modules = [module for name, module in sys.modules.items() if name.startswith(launch.__package__)]
    every_kernel = {
        value.name for module in modules for value in vars(module).values() if isinstance(value, launch.Kernel)
    }
    assert {binary["name"] for binary in report["binaries"]} == every_kernel
    assert [binary for binary in report["binaries"] if binary["stack"] or binary["atomics"]] == []
    assert max(binary["shared"] for binary in report["binaries"]) <= 48 * 1024
    assert report["recompiled"] == []


class CompilingDriver:
    """Stands where Triton's CUDA driver does. It keeps what each binary uses, and checks each launch's arguments."""

    def __init__(self, capability):
        self.target, self.binaries = triton.backends.compiler.GPUTarget("cuda", capability, 32), []
        self.utils = SimpleNamespace(
            load_binary=self.load_binary,
            unload_module=lambda module: None,
            get_device_properties=lambda device: {"max_shared_mem": 99 * 1024},
        )

    def get_current_target(self):
        return self.target

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 7

    def load_binary(self, name, cubin, shared, device):
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            Path(file.name).write_bytes(cubin)
            command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", "--dump-sass", file.name]
            listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", listing).groups())
        atomics = len(re.findall(r"\s(?:ATOM|RED)G?\.", listing))
        self.binaries.append(
            {"name": name, "registers": registers, "stack": stack, "shared": shared, "atomics": atomics}
        )
        return name, name, registers, stack, 1024

    def launcher_cls(self, source, metadata):
        def check(x, y, z, stream, function, packed, described, enter, leave, *arguments):
            assert 0 < x < 2**31 and (y, z, stream) == (1, 1, 7)
            for (name, kind), value in zip(source.signature.items(), arguments, strict=True):
                assert kind == "constexpr" or isinstance(value, (int, float) if kind == "fp32" else int), name
            for (index,), [(_, alignment)] in source.attrs.items():
                assert arguments[index] % alignment == 0

        return check


def compile_report(capability):
    from egat_kernels import backends

    driver = CompilingDriver(capability)
    triton.runtime.driver.set_active(driver)
    kernels = TritonKernels.__new__(TritonKernels)  # the constructor refuses the CPU, but nothing will read a tensor
    Kernels.__init__(kernels, CPU)
    backends.FACTORIES["triton"] = lambda device: kernels

    def step(edge_index, nodes, dtype=torch.float32, **options):
        Problem(edge_index, nodes, **options).solve("triton", dtype)

    hub = torch.cat([star(2100), skewed_edges(2101, 99)], dim=1), 2101
    step(*hub, heads=4, width=50, edge_width=50)
    step(*hub, heads=2, width=100, edge_width=100, dtype=torch.bfloat16 if capability == 80 else torch.float32)
    options = {"heads": 4, "width": 25, "edge_width": 25, "relations": 3, "undirected": True, "loop_fill": "zeros"}
    step(*hub, dtype=torch.float16 if capability == 80 else torch.bfloat16, **options)

    generator = torch.Generator().manual_seed(0)

    def draw(*shape, dtype=torch.float32):
        return on_grid(*shape, generator=generator).to(dtype)

    plan = plan_of()
    for options in GATHERS[4::2]:
        kernels.run(gather_call(draw, plan.dst, options, heads=4, width=50))
    for call in softmax_calls(draw, plan, LoopRule.REPLACE, LoopFill.GIVEN, 4, ABSENT[capability == 80].split()):
        kernels.run(call)

    # With two heads, views into the scores change their alignment with the number of rows.
    known = len(driver.binaries)
    for nodes, edges in [(0, 0), (1, 0), (1, 1), (2, 1), (16, 16), (17, 32), (33, 47), (50, 4001)]:
        step(
            skewed_edges(nodes, edges),
            nodes,
            heads=2,
            width=100,
            edge_width=100,
            dtype=torch.bfloat16 if capability == 80 else torch.float32,
        )
    return {"binaries": driver.binaries, "recompiled": driver.binaries[known:]}


if __name__ == "__main__":
    print(json.dumps(compile_report(int(sys.argv[1]))))
