"""Float32 products by oneDNN, forced here whatever the CPU, and in blocks that small matrices fill."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.utils import parametrizations

from egat_kernels import fast_products, fuse
from egat_kernels.ops import onednn, products

from .layers.calls import LAYERS, assert_all_close, results, standard
from .problems import skewed_edges

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this PyTorch has no oneDNN")


@pytest.fixture(autouse=True)
def shapes(monkeypatch):
    """The shapes of the blocks that oneDNN has multiplied."""
    seen, add = [], onednn.add_convolution
    monkeypatch.setattr(onednn, "add_convolution", lambda *args: (seen.append(args[1].shape), add(*args)))
    for name, value in {"IS_FASTER": True, "MIN_PRODUCT": 16, "MAX_BLOCK": 1}.items():
        monkeypatch.setattr(onednn, name, value)
    monkeypatch.setattr(products, "SMALL", 1)
    return seen


@settings(max_examples=25)
@given(
    st.integers(128, 2500),
    st.sampled_from([1, 7, 40]),
    st.sampled_from([1, 9, 33]),
    st.booleans(),
    st.sampled_from(["dense", "sliced", "transposed", "expanded", "3-D"]),
)
def test_it_errs_no_more_than_pytorchs_product(shapes, rows, inner, columns, bias, layout):
    torch.manual_seed(rows)
    module, x = torch.nn.Linear(inner, columns, bias), torch.randn(rows, inner)
    x = {
        "sliced": x.repeat(1, 2)[:, :inner],
        "transposed": x.t().contiguous().t(),
        "expanded": x[:1].expand(rows, -1),
        "3-D": x[: rows // 2 * 2].view(2, -1, inner),
    }.get(layout, x)
    shapes.clear()
    ours = results(module, (x.requires_grad_(),), forward=lambda x: products.project(module, x))
    assert len(shapes) >= 2
    plain, exact = results(module, (x,)), results(module.double(), (x.double(),))
    for got, theirs, want in zip(ours, plain, exact, strict=True):
        assert (got - want).norm() <= 3 * (theirs - want).norm() + 1e-6 * want.norm() + 1e-4


def test_batches_of_changing_size_use_few_shapes():
    heights = {height for rows in range(3000, 6000) for height in onednn._blocks(rows, 200, 200)[:-1]}
    assert len(heights) <= 40


@pytest.mark.parametrize("name", LAYERS)
def test_every_layer_uses_it_and_pyg_does_not(shapes, name, monkeypatch):
    monkeypatch.setattr("egat_kernels.nn.rgcn_conv.MOST_SUMS", -1)
    call = standard(name, skewed_edges(300, 2000) + torch.tensor([[0], [300]]), 600)
    layer, args = fuse(standard(name, call.args[1], 600).reference).float(), call.inputs(torch.float32)
    expected = results(fuse(layer, "pyg"), args)
    assert not shapes
    found = results(fuse(layer), args)
    assert shapes
    assert_all_close(found, expected, torch.float16)
    assert all(map(torch.equal, found, results(layer, args)))


def test_inference_mode_and_a_lower_precision_for_convolutions(shapes, request):
    module, x = torch.nn.Linear(8, 8), torch.randn(500, 8)
    with torch.inference_mode():
        torch.testing.assert_close(products.project(module, x), module(x))
    used = len(shapes)
    torch.backends.mkldnn.conv.fp32_precision = "bf16"
    request.addfinalizer(lambda: setattr(torch.backends.mkldnn.conv, "fp32_precision", "none"))
    assert torch.equal(products.project(module, x), module(x))
    assert len(shapes) == used > 0


def test_hooks_adapters_and_the_switch(shapes):
    module, x = parametrizations.weight_norm(torch.nn.Linear(8, 8)), torch.randn(500, 8)
    module = torch.nn.Sequential(module, torch.nn.Tanh(), torch.nn.Linear(8, 3))
    module[0].register_forward_hook(lambda _, __, out: 2 * out)
    expected = module(x)
    with fast_products():
        torch.testing.assert_close(module(x), expected)
        used = len(shapes)
        with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
            assert torch.equal(module(x), expected)
    assert len(shapes) == used > 0
