"""Inputs on which graph libraries are known to fail."""

import os

import pytest
import torch

from egat_kernels import Graph, graph_attention, line_attention
from egat_kernels.nn import EGATConv

from . import oracle
from .problems import NAMES, Problem, assert_close, on_grid, skewed_edges, star


def layer(target, *widths, **options):
    torch.manual_seed(0)
    return EGATConv(*widths, backend=target.name, **options).to(target.device)


@pytest.mark.parametrize("nodes", [4, 0])
@pytest.mark.parametrize("undirected", [False, True])
def test_no_edges(target, nodes, undirected):
    conv = layer(target, 3, 2, 5, 4, 2, undirected=undirected)
    x, e = (torch.randn(rows, width, device=target.device, requires_grad=True) for rows, width in ((nodes, 3), (0, 2)))
    outputs = conv(x, torch.zeros(2, 0, dtype=torch.long, device=target.device), e)
    torch.testing.assert_close(outputs[0], conv.lin_node(x))
    assert outputs[1].shape == (0, 8)
    assert outputs[2].shape == (nodes, 18)
    sum(out.sum() for out in outputs).backward()
    assert all(leaf.grad.isfinite().all() for leaf in (x, e, *conv.parameters()))


def test_a_real_loop_keeps_its_feature(target):
    problem = Problem(torch.tensor([[0, 0, 1], [0, 1, 0]]), 2)
    problem.check(target, literal=True)
    before = problem.solve(target.name, target.precise, target.device)
    problem.inputs[1][0] += 1
    after = problem.solve(target.name, target.precise, target.device)
    assert not torch.allclose(before[1][0], after[1][0])
    assert not torch.allclose(before[2][1], after[2][1])


def test_unsorted_and_repeated_edges_keep_their_rows(target):
    problem = Problem(torch.tensor([[1, 0, 0], [2, 1, 1]]), 3)
    problem.check(target, literal=True)
    new_edges = problem.solve(target.name, target.precise, target.device)[2]
    assert_close(new_edges[1:], problem.inputs[1][1:], target.precise)  # nothing enters node 0


def test_a_star_too_large_for_a_line_graph(kernel):
    leaves = kernel.scaled(100_000, 1500, 100)
    problem = Problem(star(leaves), leaves + 1, heads=1, width=4, edge_width=4)
    sampled = torch.tensor([0, leaves // 2, leaves - 1])  # edges out of the hub
    problem.grads = [torch.zeros_like(grad) for grad in problem.grads]
    problem.grads[2][sampled] = 1
    results = problem.solve(kernel.name, torch.float32, kernel.device)

    x, e, *att = problem.leaves()
    keys = torch.cat([e[leaves:].expand(3, -1, -1, -1), e[sampled, None]], dim=1)
    vias = torch.cat([x[:1].expand(3, leaves, -1, -1), (x[:1] + x[sampled + 1])[:, None] / 2], dim=1)
    logits = (e[sampled, None] * att[3] + keys * att[4] + vias * att[5]).sum(-1)
    rows = (torch.nn.functional.leaky_relu(logits, problem.slope).softmax(1)[..., None] * keys).sum(1)
    assert_close(results[2][sampled], rows.detach(), torch.float32)
    for name, got, want in zip(
        NAMES[3:], results[3:], torch.autograd.grad(rows.sum(), [x, e, *att], materialize_grads=True), strict=True
    ):
        assert_close(got, want, torch.float32, name)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_many_equal_weights_sum_to_one_in_half_precision(target, dtype):
    target.interpret_only_if(dtype == torch.bfloat16)
    count = target.scaled(70_000, 5000, 600)
    edge_index = torch.stack([torch.arange(1, count + 1), torch.zeros(count, dtype=torch.long)]).to(target.device)
    x, e = (torch.ones(rows, 1, 2, dtype=dtype, device=target.device) for rows in (count + 1, count))
    att = torch.zeros(1, 2, device=target.device)
    for out in graph_attention(x, edge_index, e, att, att, att, backend=target.name):
        assert_close(out[0], torch.ones(1, 2), torch.float16)


@pytest.mark.parametrize("undirected", [False, True])
def test_each_row_is_normalised_by_its_own_maximum(target, undirected):
    problem = Problem(
        torch.tensor([[1, 2, 0, 4, 5, 3, 7, 8, 6], [0, 0, 1, 3, 3, 4, 6, 6, 7]]), 9, 1, 2, 2, undirected=undirected
    )
    for features in problem.inputs[:2]:
        features[:, 0, 0] += torch.tensor([10_000, 0, -10_000]).repeat_interleave(3)
    for att in problem.inputs[2:]:
        att[0, 0] = 1
    results = problem.solve(target.name, torch.float32, target.device)
    assert all(result.isfinite().all() for result in results)
    for got, want in zip(results[:3], problem.solve("pyg", route=problem.literal), strict=False):
        assert_close(got[..., 1], want[..., 1], torch.float32)


def test_a_hub_gives_equal_bits_on_every_call(kernel):
    leaves = kernel.scaled(3000, 600, 16)
    problem = Problem(torch.cat([star(leaves), skewed_edges(leaves, leaves)], dim=1), leaves + 1, relations=3)
    problem.inputs = [tensor + torch.rand_like(tensor) for tensor in problem.inputs]
    with kernel.tuned(leaves < 100):
        first = problem.solve(kernel.name, torch.float32, kernel.device)
        for _ in range(kernel.scaled(50, 3, 1)):
            assert all(map(torch.equal, first, problem.solve(kernel.name, torch.float32, kernel.device)))


LAYOUTS = {
    "transposed": lambda t: t.transpose(0, -1).contiguous().transpose(0, -1),
    "every other row": lambda t: t.repeat_interleave(2, dim=0)[::2],
    "misaligned": lambda t: torch.cat([t.new_zeros(1), t.flatten()])[1:].view(t.shape),
    "padded rows": lambda t: torch.nn.functional.pad(t.flatten(1), (0, 3))[:, :-3].view(t.shape),
    "expanded": lambda t: t[:1].expand(t.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strides_do_not_matter(target, layout):
    target.interpret_only_if(layout in ("misaligned", "padded rows"))
    problem = Problem(skewed_edges(5, 14), 5, width=8, edge_width=40)
    problem.edge_index = problem.edge_index.int().t().contiguous().t()

    def results(finish):
        leaves = problem.leaves(torch.float32, target.device)
        outputs = problem.together(target.name, *(finish(LAYOUTS[layout](leaf)) for leaf in leaves))
        ones = [finish(out.new_ones(()).expand(out.shape)) for out in outputs]  # the gradient of .sum()
        return [*outputs, *torch.autograd.grad(outputs, leaves, ones)]

    copies = results(lambda t: t.clone(memory_format=torch.contiguous_format))
    for name, got, want in zip(NAMES, results(lambda t: t), copies, strict=True):
        assert_close(got.detach(), want.detach(), torch.float32, name)


def test_row_offsets_beyond_32_bits(kernel):
    """The rows lie 2**30 elements apart, and the memory between them is never touched."""
    problem = Problem(torch.tensor([[0, 1, 2, 2], [1, 2, 0, 1]]), 4)

    def spread(backend, x, e, *att):
        storage = x.new_empty(3 * 2**30 + 64)
        views = [storage.as_strided(t.shape, (2**30, t.shape[2], 1), start) for t, start in ((x, 0), (e, 32))]
        with torch.no_grad():
            views[0].copy_(x), views[1].copy_(e)
        return problem.together(backend, *views, *att)

    if kernel.emulated and kernel.name == "triton":
        pytest.skip("the interpreter copies a tensor's whole storage")
    leaves = problem.leaves(torch.float16, kernel.device)
    assert all(map(torch.equal, spread(kernel.name, *leaves), problem.together(kernel.name, *leaves)))


@pytest.mark.skipif("EGAT_HUGE" not in os.environ, reason="needs 19 GB: set EGAT_HUGE=1")
def test_more_than_two_billion_elements(kernel):
    """Many copies of a 3-cycle: the last copy's results must equal the first's."""
    if kernel.emulated:
        pytest.skip("too slow without the hardware")
    problem = Problem(torch.tensor([[0, 1, 2], [1, 2, 0]]), 3, heads=2, width=1, edge_width=512, sharpness=1 / 256)
    copies = 2**31 // (3 * 1024) + 1000
    x, e, *att = (leaf.detach() for leaf in problem.leaves(torch.bfloat16, kernel.device))
    e = e.repeat(copies, 1, 1).requires_grad_()
    edge_index = (problem.edge_index[:, None] + 3 * torch.arange(copies)[:, None]).flatten(1).to(kernel.device)
    out = line_attention(x.repeat(copies, 1, 1), edge_index, e, *att[3:], negative_slope=0.25, backend=kernel.name)
    (grad,) = torch.autograd.grad(out, e, e.detach())
    problem.grads = [torch.zeros_like(problem.grads[0]), torch.zeros_like(problem.grads[1]), problem.inputs[1]]
    expected = problem.solve("pyg", route=problem.literal)
    assert e.numel() > 2**31
    for got, want in ((out.detach(), expected[2]), (grad, expected[4])):
        assert torch.equal(got[-3:], got[:3])
        assert_close(got[-3:], want, torch.bfloat16)


def test_in_place_activations(target):
    conv, edge_index = layer(target, 3, 2, 4, 4, 2), skewed_edges(5, 12).to(target.device)
    x, e = torch.randn(5, 3, device=target.device), torch.randn(12, 2, device=target.device)
    grads = [
        torch.autograd.grad(sum(act(out).sum() for out in conv(x, edge_index, e)), list(conv.parameters()))
        for act in (torch.relu, torch.relu_)
    ]
    torch.testing.assert_close(*grads)


@pytest.mark.parametrize("poison", [torch.nan, torch.inf, -torch.inf])
@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("operand", [0, 1], ids=["node", "edge"])
@pytest.mark.parametrize("hubs", [False, True], ids=["tiles", "hubs"])
def test_a_value_that_is_not_finite_is_neither_hidden_nor_spread(kernel, poison, undirected, operand, hubs):
    kernel.interpret_only_if(operand == 1 and undirected == (poison != poison) and (poison != poison or not hubs))
    component = torch.tensor([[0, 1, 2, 1, 3], [1, 2, 0, 1, 1]]).repeat(1, 3 if hubs else 1)
    problem = Problem(torch.cat([component, component + 4], dim=1), 8, undirected=undirected)
    with kernel.tuned(hubs):
        clean = problem.solve(kernel.name, torch.float32, kernel.device)
        problem.inputs[operand][0, 0, 1] = poison
        results = problem.solve(kernel.name, torch.float32, kernel.device)
    expected = problem.solve("pyg", route=problem.literal)
    for name, got, before in zip(NAMES[:5], results, clean, strict=False):
        half = len(got) // 2
        assert_close(got[half:], before[half:], torch.float32, f"{name} of the other component")
        assert_close(got[:, 1], before[:, 1], torch.float32, f"{name} of the other head")
    assert not all(out.isfinite().all() for out in results[:3])
    if poison != poison:
        for got, want in zip(results[:3], expected, strict=False):
            assert got.cpu()[want.isnan()].isnan().all()


def test_attention_weights_match_the_definition():
    for undirected in (False, True):
        conv = EGATConv(3, 2, 4, 5, 2, undirected=undirected).double()
        edge_index, generator = skewed_edges(6, 15, seed=3), torch.Generator().manual_seed(0)
        x, attr = on_grid(6, 3, generator=generator), on_grid(15, 2, generator=generator)
        weights = conv.attention(x, Graph(edge_index, 6, undirected=undirected), attr, edges=torch.tensor([7, 2, 7]))
        h, e = conv.lin_node(x).view(6, 2, 4), conv.lin_edge(attr).view(15, 2, 5)
        edges = list(map(tuple, edge_index.t().tolist()))
        for i in range(6):
            want = oracle.node_row(i, h, edges, e, conv.att_dst, conv.att_src, conv.att_edge, 0.2, "mean", undirected)[
                0
            ]
            arcs = [p + 15 * (edges[p][1] != i) for p, _ in oracle.arriving(edges, i, undirected)]
            torch.testing.assert_close(torch.cat([weights.edge[arcs], weights.loop[i, None]])[: len(want)], want)
        assert set(weights.line_query.tolist()) == {2, 7}
        for p in (2, 7):
            att = conv.line_att_dst, conv.line_att_src, conv.line_att_via
            keys = [*oracle.line_keys(p, edges, undirected), (p, -1)]
            want = dict(zip(keys, oracle.line_row(p, h, edges, e, *att, 0.2, "mean", undirected)[0], strict=True))
            key, via, weight = (field[weights.line_query == p] for field in weights[3:])
            torch.testing.assert_close(
                dict(zip(zip(key.tolist(), via.tolist(), strict=True), weight, strict=True)), want
            )


def test_attention_of_a_hub_edge_costs_one_row():
    leaves = 100_000
    weights = EGATConv(1, 1, 1, 1).attention(
        torch.ones(leaves + 1, 1), star(leaves), torch.ones(2 * leaves, 1), edges=torch.tensor([5])
    )
    assert weights.line_weight.shape == (leaves + 1, 1)
    assert weights.line_weight.sum().item() == pytest.approx(1, abs=2e-3)
