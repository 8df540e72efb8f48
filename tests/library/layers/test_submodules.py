"""Layers whose submodules a user has wrapped, hooked or replaced, and inputs that PyG discards."""

import copy

import pytest
import torch
import torch_geometric.nn as pyg
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.utils import parametrizations, prune

from egat_kernels import fuse
from egat_kernels.nn import EGATConv

from ..problems import assert_close, skewed_edges
from .calls import DROP_INS, LAYERS, Call, assert_all_close, randn, randomised, results, small, standard
from .test_against_pyg import calls_of


def with_bias(lin):
    lin.bias = torch.nn.Parameter(randn(len(lin.weight)))


def with_own_forward(lin):
    lin.forward = torch.nn.Sequential(copy.deepcopy(lin).requires_grad_(False), torch.nn.Tanh()).forward


class Centred(torch.nn.Module):
    """Its rows depend on each other, so it shows whether it is given exactly the rows that PyG gives it."""

    def forward(self, x):
        return x - x.sum(0) / max(len(x), 1)


CHANGES = {
    "none": lambda lin: None,
    "bias": with_bias,
    "hook": lambda lin: lin.register_forward_hook(lambda module, inputs, output: output.tanh()),
    "pre-hook": lambda lin: lin.register_forward_pre_hook(lambda module, inputs: inputs[0].sin()),
    "MLP": lambda lin: torch.nn.Sequential(
        lin, torch.nn.Tanh(), torch.nn.Linear(len(lin.weight), len(lin.weight))
    ).double(),
    "statistics": lambda lin: torch.nn.Sequential(lin, Centred()),
    "dropout": lambda lin: torch.nn.Sequential(torch.nn.Dropout(0.3), lin),
    "parametrisation": parametrizations.weight_norm,
}


def change(layer, path, name):
    made = CHANGES[name](layer.get_submodule(path))
    if isinstance(made, torch.nn.Module):
        layer.set_submodule(path, made)


def linear_maps(layer):
    return [path for path, module in layer.named_modules() if type(module) in (pyg.Linear, torch.nn.Linear)]


@st.composite
def own_calls(draw, name):
    edge_index = skewed_edges(5, 12, draw(st.integers(0, 99)))
    if name == "qagnn":
        return standard(name, edge_index, 5)
    return Call(randomised(EGATConv(4, 3, 2, 3, 2, backend="pyg")), (randn(5, 4), edge_index, randn(12, 3)))


@pytest.mark.parametrize("name", [*LAYERS, "egat"])
def test_changed_submodules_and_discarded_inputs(fast_kernel, name):
    # Another device or dtype would draw other random numbers than the reference.
    is_cpu = fast_kernel.name == "cpu"
    changes = st.sampled_from([name for name in CHANGES if is_cpu or name != "dropout"])
    calls = calls_of(name, 0.4 * is_cpu) if name in DROP_INS else own_calls(name)

    @settings(max_examples=100 if is_cpu else 15)
    @given(calls, st.sampled_from([torch.inf, -torch.inf, torch.nan]), st.data())
    def check(call, poison, data):
        layer, (_, edge_index, *rest) = call.reference, call.args
        for path in linear_maps(layer):
            change(layer, path, data.draw(changes))
        if name == "rgcn":  # It has no linear map, and its only submodule is its aggregation.
            layer.register_forward_hook(lambda module, inputs, output: output.tanh())
        if name.startswith("gat") and layer.add_self_loops and rest[0] is not None:
            rest[0][edge_index[0] == edge_index[1]] = poison
        assert all(result.isfinite().all() for result in call.expected())
        call.check(fast_kernel)

    check()


@pytest.mark.parametrize("name", ["gat", "gatv2"])
@pytest.mark.parametrize("compiled", [False, True])
def test_an_infinite_feature_on_a_loop_that_is_replaced(name, compiled):
    torch.compiler.reset()
    call = standard(name, torch.tensor([[0, 1, 2, 1], [1, 2, 0, 1]]), 3)
    call.args[2][3] = torch.inf
    layer = fuse(copy.deepcopy(call.reference))
    forward = torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer
    assert_all_close(results(layer, call.inputs(), forward=forward), call.expected(), torch.float64)


def test_gcn_ignores_the_weights_of_all_but_a_nodes_last_loop():
    call = standard("gcn", torch.tensor([[0, 0, 1, 0], [0, 1, 0, 0]]), 2)
    expected = results(fuse(call.reference), call.inputs())
    call.args[2][0] = torch.nan
    assert_all_close(results(call.reference, call.inputs()), expected, torch.float64)


@pytest.mark.parametrize("name", [name for name in LAYERS if name != "rgcn"])
@pytest.mark.parametrize("how", ["own forward", "pruned", "global hook"])
def test_other_ways_to_change_a_linear_map(name, how, request):
    call = small(name)
    layer = call.reference
    for path in linear_maps(layer):
        if how == "own forward":
            with_own_forward(layer.get_submodule(path))
        if how == "pruned":
            prune.l1_unstructured(layer.get_submodule(path), "weight", 0.5).weight_orig.data.mul_(2)
    if how == "global hook":
        hook = torch.nn.modules.module.register_module_forward_hook(
            lambda module, inputs, output: output.tanh() if isinstance(module, (pyg.Linear, torch.nn.Linear)) else None
        )
        request.addfinalizer(hook.remove)
    fused = fuse(copy.copy(layer), "cpu")(*call.args)
    assert_close(fused, layer(*call.args), torch.float64)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in LAYERS if name != "rgcn"])
def test_quantised_linear_maps(name):
    call = small(name)
    layer, args = call.reference.float(), [tensor.detach() for tensor in call.inputs(torch.float32)]
    for path in linear_maps(layer):
        lin = layer.get_submodule(path)
        layer.set_submodule(path, torch.nn.Linear(*lin.weight.shape[::-1], bias=lin.bias is not None))
    layer = torch.ao.quantization.quantize_dynamic(layer, {torch.nn.Linear})
    expected = layer(*args)
    torch.testing.assert_close(fuse(layer, "cpu")(*args), expected, rtol=0, atol=2e-2 if name == "qagnn" else 1e-5)


@pytest.mark.parametrize("name", DROP_INS)
@pytest.mark.parametrize("how", ["hooked", "replaced", "update"])
def test_an_aggregation_of_the_users(name, how):
    call = small(name)
    layer = call.reference
    if how == "hooked":
        layer.aggr_module.register_forward_hook(lambda module, inputs, output: output.tanh())
    elif how == "replaced":
        layer.aggr_module = pyg.MinAggregation()
    else:
        layer.update = torch.tanh
    expected = layer(*call.args)
    assert torch.equal(fuse(layer)(*call.args), expected)
    with pytest.raises(NotImplementedError, match=r"aggr_module|update\(\)"):
        fuse(layer, "cpu")(*call.args)
