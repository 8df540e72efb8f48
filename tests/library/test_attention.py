"""Outputs and every gradient of both blocks, on every back end."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from .problems import NAMES, Problem, assert_close, problems, skewed_edges, star


def test_random_multigraphs_match_the_definition(target):
    @settings(max_examples=target.scaled(120, 40, 6))
    @given(problems(), st.booleans())
    def check(problem, together):
        problem.check(target, route=problem.together if together else problem.apart, literal=True)

    check()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("undirected", [False, True], ids=["directed", "undirected"])
def test_dtypes(target, dtype, undirected):
    target.interpret_only_if(undirected == (dtype == torch.bfloat16))
    nodes = target.scaled(60, 30, 4)
    Problem(
        skewed_edges(nodes, 5 * nodes), nodes, width=25, edge_width=50, undirected=undirected, sharpness=1 / 32
    ).check(target, dtype)


@pytest.mark.parametrize("width", [1, 2, 3, 5, 8, 12, 16, 17, 25, 33, 50, 64, 65, 100, 131, 200, 256])
def test_head_widths(kernel, width):
    kernel.interpret_only_if(width in (1, 131))
    problem = Problem(skewed_edges(6, 24, width), 6, width=width, edge_width=width, sharpness=1 / 64)
    for dtype in kernel.scaled(
        [torch.float32, torch.bfloat16, torch.float16, kernel.precise], [torch.float32, torch.bfloat16], [torch.float32]
    ):
        problem.check(kernel, dtype)


@pytest.mark.parametrize("heads", [1, 5, 8, 13])
def test_head_counts(kernel, heads):
    kernel.interpret_only_if(heads == 5)
    Problem(skewed_edges(6, 20), 6, heads=heads).check(kernel, torch.float32)


@pytest.mark.parametrize("relations", [0, 2], ids=["edges", "table"])
@pytest.mark.parametrize("undirected", [False, True], ids=["directed", "undirected"])
def test_hubs(kernel, undirected, relations):
    """Long enough to split sums into tiles and to need several sorting passes, with small vertices in between."""
    kernel.interpret_only_if(relations and not undirected)
    nodes, edges = kernel.scaled((300, 2500), (100, 800), (20, 100))
    edge_index = (skewed_edges(nodes, edges) + 3) % nodes
    Problem(edge_index, nodes, relations=relations, undirected=undirected).check(kernel)


@pytest.mark.parametrize("undirected", [False, True], ids=["directed", "undirected"])
def test_an_edge_that_dwarfs_its_neighbours_is_left_out_of_its_own_sum(target, undirected):
    """Scores hundreds apart: subtracting the top key from a sum that holds it would leave only rounding error."""
    edge_index = torch.tensor([[0, 0, 1, 1, 2, 2, 3], [0, 1, 0, 1, 0, 2, 3]])
    for seed in range(target.scaled(6, 3, 1)):
        problem = Problem(edge_index, 4, heads=4, undirected=undirected, sharpness=16, seed=seed)
        results = zip(
            NAMES,
            problem.solve(target.name, torch.float32, target.device),
            problem.solve("pyg", route=problem.literal),
            strict=True,
        )
        for name, got, want in results:  # the attention vectors, up to 128, magnify the features' gradient error
            shrink = 1 if name in NAMES[:3] else 1 / 16
            assert_close(got * shrink, want * shrink, torch.float32, name)


@pytest.mark.parametrize("used", [0, 1, 2], ids=NAMES[:3])
def test_outputs_that_nobody_uses(kernel, used):
    problem = Problem(skewed_edges(5, 12), 5)

    def one_output(backend, *leaves):
        return [out if i == used else out.detach() for i, out in enumerate(problem.together(backend, *leaves))]

    actual = problem.solve(kernel.name, kernel.precise, kernel.device, one_output)
    for name, got, want in zip(NAMES, actual, problem.solve("pyg", route=one_output), strict=True):
        assert_close(got, want, kernel.precise, name)


@pytest.mark.parametrize("backend", ["cpu", "pyg"])
@pytest.mark.parametrize("relations", [0, 3])
@pytest.mark.parametrize("undirected", [False, True])
def test_gradcheck(backend, relations, undirected):
    problem = Problem(skewed_edges(4, 7), 4, width=2, edge_width=3, relations=relations, undirected=undirected)
    generator = torch.Generator().manual_seed(0)
    leaves = [torch.randn(t.shape, dtype=torch.float64, generator=generator).requires_grad_() for t in problem.inputs]
    assert torch.autograd.gradcheck(lambda *inputs: tuple(problem.together(backend, *inputs)), leaves)


def test_results_do_not_depend_on_the_number_of_threads():
    problem = Problem(torch.cat([star(9000), skewed_edges(9001, 30000)], dim=1), 9001, heads=4, edge_width=25)
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(problem.solve("cpu", torch.float32))
    finally:
        torch.set_num_threads(before)
    assert all(map(torch.equal, *results))
