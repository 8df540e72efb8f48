"""The activation and dropout pass."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from egat_kernels import activate
from egat_kernels.nn import EGAT

from .problems import assert_close, skewed_edges

FUNCTIONS = {"gelu": functional.gelu, "relu": functional.relu, "identity": torch.clone}


def with_gradient(function, x, seed=0):
    torch.manual_seed(seed)
    x = x.detach().requires_grad_()
    out = function(x)
    return out.detach(), *torch.autograd.grad(out, x, torch.linspace(-1, 2, x.numel()).view(x.shape).to(x))


def test_every_back_end_drops_the_same_elements_of_pytorchs_activation(target):
    dtypes = [torch.float32, torch.bfloat16, torch.float16, target.precise]

    @settings(max_examples=target.scaled(100, 40, 10) if target.device.type == "cpu" else 20)
    @given(
        st.sampled_from(list(FUNCTIONS)),
        st.sampled_from([0.0, 0.2, 0.9, 1.0]),
        st.sampled_from(dtypes),
        st.integers(0, 9),
        st.sampled_from([1, 3, 4, 17, 50, 64]),
        st.integers(0, 99),
    )
    def check(act, p, dtype, rows, width, seed):
        generator = torch.Generator().manual_seed(seed)
        x = (3 * torch.randn(rows, width + 3, generator=generator)).to(target.device, dtype)[:, seed % 2 :][:, :width]
        found = with_gradient(lambda x: activate(x, act, p, backend=target.name), x, seed)
        factor = with_gradient(lambda x: activate(x, "identity", p, backend="pyg"), torch.ones_like(x).double(), seed)[
            0
        ]
        for got, want in zip(found, with_gradient(lambda x: FUNCTIONS[act](x) * factor, x.double()), strict=True):
            assert got.dtype == dtype
            assert_close(got, want, dtype)

    check()


def test_gelu_is_as_exact_as_pytorchs_and_hides_no_nan(kernel):
    x = torch.cat([torch.linspace(-12, 12, 4089), torch.tensor([0, 1e-30, 1e30, -1e30, 1e4, torch.inf, torch.nan])])
    x = x.view(-1, 64).to(kernel.device)
    out, grad = with_gradient(lambda x: activate(x, backend=kernel.name), x)
    exact = with_gradient(functional.gelu, x.double())
    torch.testing.assert_close(out.flatten()[:-2].double(), exact[0].flatten()[:-2], rtol=3e-7, atol=6e-7)
    torch.testing.assert_close(grad.flatten()[:-2].double(), exact[1].flatten()[:-2], rtol=1e-6, atol=1e-6)
    assert out[-1, -2] == torch.inf
    for act in FUNCTIONS:
        assert activate(x, act, 0.5, backend=kernel.name)[-1, -1].isnan()


@pytest.mark.parametrize("p", [0.1, 0.5])
def test_masks_have_the_right_rate_and_no_pattern(p):
    torch.manual_seed(0)
    first, second = ((activate(torch.ones(2000, 500), "identity", p) == 0).double() - p for _ in range(2))
    first, second = (mask / (p * (1 - p)) ** 0.5 for mask in (first, second))  # Each element now has variance 1.
    shifted = [first.roll(shift, dim) for dim in (0, 1) for shift in (1, 2, 16)]
    for mean in (first.mean(), *((first * other).mean() for other in (second, *shifted))):
        assert mean.abs() * 1000 < 4
    for dim in (0, 1):
        assert (first.sum(dim).var() / first.shape[dim]).item() == pytest.approx(1, abs=0.2)
    between_rows = (first @ first.t() / 500**0.5).fill_diagonal_(0)
    assert between_rows.abs().max() < 9  # Two equal rows would give 22.


def test_masks_follow_the_seed_and_none_is_stored(kernel):
    x = torch.randn(20, 30, device=kernel.device, requires_grad=True)

    def draws(seed):
        torch.manual_seed(seed)
        return torch.stack([activate(x, "identity", 0.5, backend=kernel.name) for _ in range(2)])

    assert torch.equal(draws(1), draws(1))
    assert not torch.equal(draws(1), draws(2)) and not torch.equal(*draws(1))
    out = activate(x, "gelu", 0.5, backend=kernel.name)
    assert [t.numel() for t in out.grad_fn.saved_tensors] == [600, 2]
    assert activate(x, "identity", 0.5, training=False, backend=kernel.name) is x


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_draws_the_same_mask_again(kernel, reentrant):
    x, grads = torch.randn(9, 20, device=kernel.device, requires_grad=True), []

    def twice(x):
        return activate(activate(x, "gelu", 0.5, backend=kernel.name), "gelu", 0.5, backend=kernel.name)

    for forward in (twice, lambda x: checkpoint(twice, x, use_reentrant=reentrant)):
        torch.manual_seed(0)
        x.grad = None
        forward(x).square().sum().backward()
        grads.append(x.grad)
    assert torch.equal(*grads)


def test_each_replay_of_a_cuda_graph_draws_a_mask_that_its_backward_pass_shares(kernel):
    if kernel.device.type != "cuda":
        pytest.skip("needs a GPU")
    x, captured = torch.ones(64, 64, device=kernel.device, requires_grad=True), torch.cuda.CUDAGraph()

    def step():
        out = activate(x, "identity", 0.5, backend=kernel.name)
        return out.detach(), *torch.autograd.grad(out.sum(), x)

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        step()
    with torch.cuda.graph(captured, stream=stream):
        out, grad = step()
    masks = []
    for _ in range(2):
        captured.replay()
        assert torch.equal(out, grad)
        masks.append(out.clone())
    assert not torch.equal(*masks)


def test_it_compiles():
    torch.compiler.reset()
    x = torch.randn(9, 20)
    out, grad = with_gradient(torch.compile(lambda x: activate(x, "gelu", 0.5), fullgraph=True, backend="aot_eager"), x)
    torch.testing.assert_close(out, functional.gelu(x) * 2 * (out != 0))
    assert 0 < (out == 0).sum() < x.numel() and (grad[out == 0] == 0).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.ones(3),), "x must have shape"),
        ((torch.ones(1, 3), "elu"), "act must be"),
        ((torch.ones(1, 3), "relu", 1.5), "dropout must"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        activate(*arguments)


@pytest.mark.parametrize("act", ["gelu", "relu", "prelu", torch.nn.GELU("tanh")], ids=str)
def test_the_stack_calls_modules_that_the_pass_does_not_know(act):
    torch.manual_seed(0)
    stack, inputs = (
        EGAT(3, 2, 8, 2, 2, act=act, dropout=0.5),
        (torch.randn(6, 3), skewed_edges(6, 20), torch.randn(20, 2)),
    )
    expected, calls = stack.eval()(*inputs), []
    hooked = [stack.act, stack.dropout, stack.mlps[0], stack.mlps[1][1]]
    for module in hooked:
        module.register_forward_hook(lambda module, *_: calls.append(module))
    torch.testing.assert_close(stack(*inputs), expected)
    assert set(calls) == set(hooked)


def test_the_stacks_dropout_module_decides_whether_it_drops():
    stack, inputs = EGAT(3, 2, 8, 1, dropout=0.5).eval(), (torch.randn(60, 3), skewed_edges(6, 20), torch.randn(20, 2))
    assert (stack(*inputs) != 0).all()
    stack.dropout.train().p = 0.75
    assert (stack(*inputs) == 0).float().mean().item() == pytest.approx(0.75, abs=0.1)
