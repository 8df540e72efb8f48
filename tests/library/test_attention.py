"""Outputs and every gradient of both blocks, on every back end."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from egat_kernels.backends.csr import UNKNOWN_DEGREE
from egat_kernels.graph import planning

from .problems import NAMES, Problem, assert_close, problems, skewed_edges, star, with_degrees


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
    """Long enough for several chunks and sorting passes, with small vertices in between."""
    kernel.interpret_only_if(relations and not undirected)
    nodes, edges = kernel.scaled((300, 2500), (100, 800), (20, 100))
    edge_index = (skewed_edges(nodes, edges) + 3) % nodes
    with kernel.tuned(values=kernel.scaled({"hub_degree": 70}, {"hub_degree": 70}, None)):
        Problem(edge_index, nodes, relations=relations, undirected=undirected).check(kernel)


# Where some back end changes its method: a vector, a stretch, a tile, a piece, a chunk, a counted sort, or a hub.
BORDERS = [2, 16, 32, 64, 80, 128, 160, 256, 320, 512]


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("undirected", [False, True], ids=["directed", "undirected"])
def test_degrees_on_both_sides_of_each_border(kernel, border, undirected):
    kernel.interpret_only_if(False)
    near = [border - 1, border, border + 1]
    degrees = [(0, 0), *zip(near, near[::-1], strict=True), (border, 0), (1, border), (0, border), (border + 2, 3)]
    edge_index, nodes = with_degrees([(into, 0) for into, _ in degrees] if undirected else degrees)
    widths = {"width": 2, "edge_width": 33 if border in (80, 512) else 17 if border == 160 else 3}
    Problem(edge_index, nodes, 1, **widths, undirected=undirected, sharpness=1 / 8).check(kernel, torch.float32)


def test_random_multigraphs_in_which_most_vertices_are_hubs(kernel):
    @settings(max_examples=kernel.scaled(10, 40, 3))
    @given(problems(max_nodes=4, max_edges=40))
    def check(problem):
        problem.check(kernel)

    with kernel.tuned():
        check()


@pytest.mark.parametrize("hint", [1, 5, UNKNOWN_DEGREE])
def test_the_largest_degree_is_only_a_hint(kernel, hint, monkeypatch):
    kernel.interpret_only_if(hint == 5)
    plan = planning.plan
    monkeypatch.setattr(planning, "plan", lambda *args: [csr._replace(max_degree=hint) for csr in plan(*args)])
    with kernel.tuned():
        Problem(skewed_edges(6, kernel.scaled(900, 100, 30)), 6, relations=2).check(kernel)


@pytest.mark.parametrize("hubs", [False, True], ids=["tiles", "hubs"])
@pytest.mark.parametrize("undirected", [False, True], ids=["directed", "undirected"])
@pytest.mark.parametrize("large", ["attention vectors", "features"])
def test_gradients_at_scores_near_ten_thousand(kernel, large, undirected, hubs):
    """Nearly every row gives one term all its weight, and rounding that fails to cancel is magnified by 1e4."""
    kernel.interpret_only_if(large == "features" and undirected == hubs)
    checked = 0
    for seed in range(60):
        nodes, edges = (4, kernel.scaled(700, 60, 30)) if hubs else (10, 40)
        problem = Problem(skewed_edges(nodes, edges, seed), nodes, 1, undirected=undirected, seed=seed)
        generator = torch.Generator().manual_seed(seed)
        for tensors in (problem.inputs, problem.grads):
            tensors[:] = [torch.randn(t.shape, generator=generator).double() for t in tensors]
        problem.grads[0].zero_(), problem.grads[1].zero_()
        for tensor in problem.inputs[:2] if large == "features" else problem.inputs[2:]:
            tensor *= 4096 if edges < 100 else 65536
        exact = problem.solve("pyg")[3:5]

        def error(backend, device="cpu", exact=exact, problem=problem):
            found = problem.solve(backend, torch.float32, device)[3:5]
            return (
                max((got.cpu() - want).abs().max() for got, want in zip(found, exact, strict=True))
                / exact[1].abs().max()
            )

        if error("pyg") > 1e-6:  # Two scores nearly tie, and float32 cannot hold their difference.
            continue
        with kernel.tuned(hubs):
            assert error(kernel.name, kernel.device) < 1e-5
        if (checked := checked + 1) == kernel.scaled(8, 4, 1):
            return
    pytest.fail("too few of the seeds had no near ties")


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
