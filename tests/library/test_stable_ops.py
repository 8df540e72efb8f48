"""Registered ops keep their names, schemas and results, so that saved programs and compiled caches stay right."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_leaves

from egat_kernels import Graph, activate, fuse
from egat_kernels.nn import EGAT, EGATConv
from egat_kernels.ops.blocks import Blocks, attend_unprojected

from .layers.calls import LAYERS, results, small, with_dropout
from .problems import Problem, skewed_edges
from .recorder import Recorder

HERE = Path(__file__).parent


def record_every_op():
    with Recorder() as recorder, pytest.MonkeyPatch.context() as patch:
        patch.setattr("egat_kernels.nn.rgcn_conv.MOST_SUMS", -1)
        for name in LAYERS:
            call = small(name, **with_dropout(name))
            results(fuse(call.reference), call.inputs())
        call = small("gcn")
        x, edge_index, _ = call.inputs()
        for edges in (edge_index, Graph(edge_index, 9)):
            results(fuse(call.reference), (x, edges))
        activate(torch.ones(3, 4, requires_grad=True), "gelu", 0.5).sum().backward()
        problem = Problem(skewed_edges(5, 12), 5)
        for route in (problem.together, problem.apart):
            problem.solve("cpu", route=route)
        x, edge_index, edge_attr = small("gat").inputs()
        conv = EGATConv(6, 3, 3, 4, 2).double()
        results(conv, (x, edge_index, edge_attr))
        blocks = Blocks((conv.att_dst, conv.att_src, conv.att_edge), None, 0.2)
        sum(
            map(torch.sum, attend_unprojected(x, Graph(edge_index, 9), edge_attr, conv.lin_edge.weight, blocks, "cpu"))
        ).backward()
    return recorder


def describe_ops():
    """A line for each op's schema, and one for the dtypes and shapes of each call's results."""
    lines = set()
    for op, _, found in record_every_op().ours():
        shapes = " ".join(f"{str(t.dtype).removeprefix('torch.')}{list(t.shape)}" for t in tree_leaves(found))
        lines |= {str(op._schema), f"{op.name()}: {shapes}"}
    return sorted(lines)


def test_ops_are_as_released():
    """Lines may be added for a new op. An op whose lines would change needs a new name, and the old one must stay."""
    assert describe_ops() == (HERE / "released_ops.txt").read_text().splitlines()
    registered = {name for name in torch._C._dispatch_get_all_op_names() if name.startswith("egat::")}
    assert registered == {re.match(r"egat::\w+", line)[0] for line in describe_ops()}


def test_the_ops_that_no_other_test_checks_pass_opcheck():
    recorder = record_every_op()
    recorder.calls = [call for call in recorder.calls if re.match("egat::(activation|egat_node)", call[0].name())]
    assert len(recorder.calls) == 4
    recorder.opcheck()


def test_ops_that_read_back_stay_out_of_cuda_graphs_and_no_other_has_host_values():
    unsafe = {op.name() for op, *_ in record_every_op().ours() if torch.Tag.cudagraph_unsafe in op.tags}
    assert unsafe == {"egat::plan", "egat::plan_pairs", "egat::rgcn", "egat::rgcn_backward"}
    planned = torch.ops.egat.plan(torch.zeros(2, 7, dtype=torch.long, device="meta"), [3, 3], False, "edge_index")
    assert {tensor.device.type for tensor in planned} == {"meta"}


def test_an_exported_program_loads_after_the_sources_have_changed(tmp_path):
    torch.manual_seed(0)
    model = EGAT(3, 2, 8, 2, heads=2)
    inputs, larger = ((torch.randn(n, 3), skewed_edges(n, e), torch.randn(e, 2)) for n, e in ((6, 20), (40, 900)))
    nodes, edges = torch.export.Dim.DYNAMIC, torch.export.Dim.DYNAMIC
    program = torch.export.export(model, inputs, dynamic_shapes=({0: nodes}, {1: edges}, {0: edges}))
    torch.export.save(program, tmp_path / "model.pt2")
    torch.save((larger, model(*larger)), tmp_path / "expected.pt")

    code = f"""
import pathlib, shutil, sys, torch
shutil.copytree({str(HERE.parents[1] / "egat_kernels")!r}, "egat_kernels")
with open("egat_kernels/registry.py", "a") as file:
    file.write("# A later release.")
sys.path.append({str(HERE.parents[1])!r})
import egat_kernels
assert pathlib.Path.cwd() in pathlib.Path(egat_kernels.__file__).resolve().parents
inputs, expected = torch.load("expected.pt")
torch.testing.assert_close(torch.export.load("model.pt2").module()(*inputs), expected)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_private_names_of_torch_and_triton_appear_in_one_file():
    private = re.compile(r"\b(torch|forward_ad)(\.\w+)*\._[A-Za-z]|triton\.(runtime|compiler)")
    files = [path.name for path in (HERE.parents[1] / "egat_kernels").rglob("*.py") if private.search(path.read_text())]
    assert files == ["internals.py"]
