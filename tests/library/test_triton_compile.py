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

from egat_kernels import activate, backends
from egat_kernels.backends.interface import Backend
from egat_kernels.graph.planning import new_plan

from .conftest import KERNEL_BACKENDS
from .layers.calls import standard
from .problems import Problem, skewed_edges, star

triton = pytest.importorskip("triton")

from egat_kernels.backends.triton import TritonBackend, launch  # noqa: E402

pytestmark = pytest.mark.skipif("triton" not in KERNEL_BACKENDS, reason="EGAT_TEST_BACKENDS leaves Triton out")

CPU = torch.device("cpu")
# Heads of 25, 50 and 100 channels are loaded in vectors of 1, 2 and 4.
SHAPES = {
    80: [(25, torch.float32), (50, torch.float16), (100, torch.float32)],
    90: [(width, dtype) for width in (25, 50, 100) for dtype in (torch.float32, torch.bfloat16)],
}


def without_interpreter(*arguments):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    root = Path(__file__).parents[2]
    result = subprocess.run([sys.executable, *arguments], cwd=root, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_cpu_tensors_need_the_interpreter():
    code = """
import pytest, torch
from egat_kernels.backends import BackendUnavailable, get_backend
print(pytest.raises(BackendUnavailable, get_backend, "triton", torch.device("cpu")).value)
"""
    assert "TRITON_INTERPRET=1" in without_interpreter("-c", code)


def test_the_interpreter_needs_no_help_from_the_tests():
    code = """
import os
os.environ["TRITON_INTERPRET"] = "1"
import torch
from egat_kernels import fuse, nn
from tests.library.layers.calls import results, small
layer, args = nn.EGATConv(6, 3, 2, 2, undirected=True), small("gat").inputs(torch.float32)
found = [results(fuse(layer, backend), args) for backend in ("triton", "pyg")]
torch.testing.assert_close(*found, rtol=1e-3, atol=1e-3)
print("agrees")
"""
    if tuple(map(int, triton.__version__.split(".")[:2])) < (3, 7):
        pytest.skip("Triton 3.6's interpreter fails under NumPy 2.4")
    assert without_interpreter("-c", code).strip() == "agrees"


@pytest.mark.parametrize("capability", SHAPES)
def test_kernels_compile_once_and_without_spills(capability):
    report = json.loads(without_interpreter("-m", __name__, str(capability)))
    binaries = report["binaries"]
    modules = [module for name, module in sys.modules.items() if name.startswith(launch.__package__)]
    kernels = {value.name for module in modules for value in vars(module).values() if isinstance(value, launch.Kernel)}
    assert {binary["name"] for binary in binaries} == kernels
    assert [binary for binary in binaries if binary["stack"] or binary["atomics"] or binary["tensor_cores"]] == []
    assert max(binary["registers"] for binary in binaries) <= 128
    assert max(binary["shared"] for binary in binaries) <= 48 * 1024
    assert {"spmm_kernel", "node_forward_kernel", "line_forward_kernel", "line_queries_kernel", "line_keys_kernel"} <= {
        binary["name"] for binary in binaries if binary["loads_16_bytes"]
    }
    assert report["recompiled"] == []


def leaves(value):
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, tuple) else [value]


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
        self.binaries.append(
            {
                "name": name,
                "registers": registers,
                "stack": stack,
                "shared": shared,
                "atomics": bool(re.search(r"\s(?:ATOM|RED)[GS]?\.", listing)),
                "tensor_cores": bool(re.search(r"\sHG?MMA\.", listing)),
                "loads_16_bytes": bool(re.search(r"\sLDG\.E\.128", listing)),
            }
        )
        return name, name, registers, stack, 1024

    def launcher_cls(self, source, metadata):
        assert not any(source.attrs.values()), "the compiler must assume nothing of an argument's value"
        pointers = {torch.float32: "*fp32", torch.bfloat16: "*bf16", torch.float16: "*fp16"}
        pointers |= {torch.int32: "*i32", torch.int64: "*i64"}

        def kind_of(value):
            if isinstance(value, torch.Tensor):
                return pointers[value.dtype]
            if value is None or isinstance(value, triton.language.constexpr):
                return "constexpr"
            return "fp32" if isinstance(value, float) else "i32" if value < 2**31 else "i64"

        def check(x, y, z, stream, function, packed, described, enter, leave, *arguments):
            assert 0 < x < 2**31 and (y, z, stream) == (1, 1, 7)
            assert list(map(kind_of, leaves(arguments))) == leaves(tuple(source.signature.values()))

        return check


def compile_report(capability):
    driver = CompilingDriver(capability)
    triton.runtime.driver.set_active(driver)
    backend = TritonBackend.__new__(TritonBackend)  # The constructor refuses the CPU, but nothing will read a tensor.
    Backend.__init__(backend, CPU)
    backends.FACTORIES["triton"] = lambda device: backend

    def egat(edge_index, nodes, width, dtype, heads=2, **options):
        backend.plan(new_plan(backend, edge_index, [nodes, nodes], False))
        Problem(edge_index, nodes, heads, width, width, **options).solve("triton", dtype)
        activate(
            torch.ones(nodes, width, dtype=dtype, requires_grad=True), "gelu", 0.5, backend="triton"
        ).sum().backward()

    hub = torch.cat([star(600), skewed_edges(601, 99)], dim=1), 601
    for width, dtype in SHAPES[capability]:
        egat(*hub, width, dtype)
        for layer in ("gatv2", "qagnn", *["transformer", "sage-max", "gine"] * (width == 100)):
            layer, arguments = standard(layer, *hub, 2 * width).on(SimpleNamespace(name="triton", device=CPU), dtype)
            layer(*arguments).sum().backward()

    # Views into the scores change their alignment with the number of rows.
    known = len(driver.binaries)
    for nodes, edges in [(0, 0), (1, 0), (1, 1), (2, 1), (16, 16), (17, 32), (33, 47), (50, 4001)]:
        for options in ({}, {"undirected": True, "heads": 3}, {"relations": 3, "loop_fill": "zeros", "slope": 1}):
            egat(skewed_edges(nodes, edges), nodes, *SHAPES[capability][-1], **options)
    return {"binaries": driver.binaries, "recompiled": driver.binaries[known:]}


if __name__ == "__main__":
    print(json.dumps(compile_report(int(sys.argv[1]))))
