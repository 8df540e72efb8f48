"""The layers under PyTorch's own machinery."""

import pytest
import torch

from egat_kernels import Graph, fuse

from ..problems import assert_close
from ..recorder import Recorder
from .calls import LAYERS, assert_all_close, results, small, with_dropout

every_layer = pytest.mark.parametrize("name", LAYERS)


@every_layer
def test_every_op_passes_opcheck(kernel, name):
    if kernel.emulated:
        pytest.skip("registration is the same for every back end")
    call = small(name, **with_dropout(name))
    with Recorder() as recorder:
        layer, args = call.on(kernel)
        results(layer, args)
        if name == "gcn":  # without weights, other ops serve
            results(layer, args[:2])
            results(layer, (args[0], Graph(args[1], 9)))
    assert any(name.startswith("egat::") and name.endswith("_backward") for name in recorder.names())
    recorder.opcheck()


@every_layer
def test_compiles_whole_and_once_for_any_number_of_edges(kernel, name):
    if kernel.emulated:
        pytest.skip("what is traced is the same for every back end")
    torch.compiler.reset()
    layer, _ = small(name).on(kernel)
    backend = "inductor" if kernel.device.type == "cuda" else "aot_eager"
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend=backend)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for edges in (24, 40, 15):
            args = small(name, edges).inputs(kernel.precise, kernel.device)
            assert_all_close(results(layer, args, forward=compiled), results(layer, args), kernel.precise)


@every_layer
def test_compiles_with_a_graph(name):
    torch.compiler.reset()
    call = small(name)
    layer, (x, edge_index, *rest) = fuse(small(name).reference), call.inputs()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    actual = results(layer, (x, Graph(edge_index, 9), *rest), forward=compiled)
    assert_all_close(actual, call.expected(), torch.float64)


def test_compiles_with_dropout_and_attention_weights():
    torch.compiler.reset()
    call = small("gat", dropout=0.5)
    compiled = torch.compile(fuse(small("gat", dropout=0.5).reference), fullgraph=True, backend="aot_eager")
    _, (edge_index, weight) = compiled(*call.args, return_attention_weights=True)
    _, (expected_index, undropped) = call.reference.eval()(*call.args, return_attention_weights=True)
    assert torch.equal(edge_index, expected_index)
    assert 0 < (weight == 0).float().mean() < 1
    assert_close(weight, 2 * undropped * (weight != 0), torch.float64)


@every_layer
def test_autocast(fast_kernel, name):
    call = small(name)
    layer, args = call.on(fast_kernel, torch.float32)

    def cast(module):
        return results(module, args, forward=torch.autocast(fast_kernel.device.type, torch.bfloat16)(module))

    exact = call.expected()
    floor = max(want.norm() for want in exact) / 1000
    for got, theirs, want in zip(cast(layer), cast(call.reference.to(fast_kernel.device).float()), exact, strict=True):
        assert got.dtype == theirs.dtype
        assert (got.cpu() - want).norm() <= 3 * (theirs.cpu() - want).norm() + want.norm() / 100 + floor


@every_layer
def test_a_graph_is_not_planned_or_read_again(name):
    call = small(name, **with_dropout(name))
    layer, (x, edge_index, *rest) = fuse(call.reference), call.inputs()
    args = x, Graph(edge_index, 9), *rest
    if name == "rgcn":
        args = x, Graph(edge_index, 9, edge_type=rest[0])
    if name == "qagnn":
        args = x, layer.plan(edge_index, *rest[:2]), None, None, rest[2]
    results(layer, args)
    with Recorder() as recorder:
        results(layer, args)
    waits = {"egat::plan", "egat::plan_pairs", "aten::nonzero", "aten::_local_scalar_dense"}
    called = recorder.names()
    assert any(name.startswith("egat::") for name in called) and not waits & called


@every_layer
def test_frozen_parameters_and_no_grad(name):
    call = small(name)
    layer, expected = fuse(small(name).reference).requires_grad_(False), call.expected()
    actual = results(layer, call.inputs())
    assert_all_close(actual, expected[: len(actual)], torch.float64)
    with torch.inference_mode():
        assert_close(layer(*call.args), expected[0], torch.float64)


@every_layer
@pytest.mark.usefixtures("process_group")
def test_distributed_data_parallel_finds_every_parameter_used(name):
    call = small(name)
    model = torch.nn.parallel.DistributedDataParallel(fuse(call.reference))
    for _ in range(2):
        model.zero_grad()
        model(*call.args).square().sum().backward()
        assert all(parameter.grad is not None for parameter in model.parameters())
