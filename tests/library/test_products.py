"""The library's own linear map, forced here whatever the CPU and the size."""

import pytest
import torch
from torch.autograd import forward_ad

from egat_kernels.ops import products

HALVES = [torch.bfloat16, torch.float16]
pytestmark = pytest.mark.parametrize("dtype", [*HALVES, torch.float64], ids=str)


@pytest.fixture(autouse=True)
def _slow(monkeypatch):
    monkeypatch.setattr(products, "SLOW_DTYPES", set(HALVES))
    monkeypatch.setattr(products, "LARGE", 0)
    monkeypatch.setattr(products, "SMALL", 0)
    torch.manual_seed(0)


def results(forward, module, x):
    """The output, its gradients, and a second derivative."""
    out = forward(x)
    leaves = [x, *module.parameters()]
    grads = torch.autograd.grad(out, leaves, torch.linspace(-1, 1, out.numel()).view_as(out).to(out), create_graph=True)
    return [out, *grads, *torch.autograd.grad(grads[0].sum(), module.weight)]


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("autocast", [False, True])
def test_equals_pytorchs(dtype, bias, autocast):
    stored = torch.float32 if autocast and dtype in HALVES else dtype
    module = torch.nn.Linear(40, 9, bias).to(stored)
    x = torch.randn(33, 40).to(stored).requires_grad_()
    cast = torch.autocast("cpu", dtype if dtype in HALVES else None, enabled=autocast)
    got = results(cast(lambda x: products.project(module, x)), module, x)
    assert got[0].grad_fn.name() == "_LinearBackward"
    for ours, want in zip(got, results(cast(module), module, x), strict=True):
        step = torch.finfo(dtype).eps
        torch.testing.assert_close(ours, want, rtol=2 * step, atol=step)


def test_a_first_derivative_alone(dtype):
    module, x = torch.nn.Linear(40, 9).to(dtype), torch.randn(33, 40).to(dtype).requires_grad_()
    got, want = (
        torch.autograd.grad(out.sum(), [x, *module.parameters()]) for out in (products.project(module, x), module(x))
    )
    torch.testing.assert_close(got, want)


def test_hooks_run(dtype):
    module, x = torch.nn.Linear(4, 3).to(dtype), torch.randn(5, 4).to(dtype)
    want = products.project(module, x) * 2
    module.register_forward_hook(lambda _, __, out: out * 2)
    assert torch.equal(products.project(module, x), want)


def test_forward_mode(dtype):
    module, (x, tangent) = torch.nn.Linear(4, 3).to(dtype), torch.randn(2, 5, 4).to(dtype)
    with forward_ad.dual_level():
        got = forward_ad.unpack_dual(products.project(module, forward_ad.make_dual(x, tangent))).tangent
    torch.testing.assert_close(got, tangent @ module.weight.t())


def test_mixed_dtypes_are_still_refused(dtype):
    with pytest.raises(RuntimeError, match="dtype"):
        products.project(torch.nn.Linear(4, 3), torch.randn(5, 4).to(dtype))
