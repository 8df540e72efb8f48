"""The ops as citizens of PyTorch: registration, autocast, compilation, second derivatives, DDP, threads."""

import copy
import io
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from egat_kernels import Graph
from egat_kernels.nn import EGAT, EGATConv

from .problems import Problem, assert_close, skewed_edges, star
from .recorder import Recorder


def batch(nodes, edges, device="cpu"):
    generator = torch.Generator().manual_seed(edges)
    x, e = torch.randn(nodes, 3, generator=generator), torch.randn(edges, 2, generator=generator)
    return x.to(device), skewed_edges(nodes, edges).to(device), e.to(device)


def model(backend="fused", **options):
    torch.manual_seed(0)
    return EGAT(3, 2, 8, 2, heads=2, backend=backend, **options)


def gradients(module, out):
    return torch.autograd.grad(out.float().square().sum(), list(module.parameters()))


@pytest.mark.parametrize(("undirected", "relations"), [(False, 0), (False, 3), (True, 3)])
@pytest.mark.parametrize("route", ["together", "apart"])
def test_opcheck(kernel, undirected, relations, route):
    if kernel.emulated:
        pytest.skip("registration is the same for every back end")
    problem = Problem(skewed_edges(5, 12), 5, relations=relations, undirected=undirected)
    with Recorder() as recorder:
        problem.solve(kernel.name, torch.float32, kernel.device, getattr(problem, route))
    assert {"egat::plan", "egat::egat_attention", "egat::egat_attention_backward"} <= recorder.names()
    recorder.opcheck()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_autocast(target, dtype):
    problem = Problem(skewed_edges(5, 12), 5)
    leaves = problem.leaves(torch.float32, target.device)
    with torch.autocast(target.device.type, dtype):
        outputs = problem.apart(target.name, *leaves)
        grads = torch.autograd.grad(outputs, leaves, [grad.to(target.device, dtype) for grad in problem.grads])
    assert [t.dtype for t in (*outputs, *grads)] == [dtype] * 3 + [torch.float32] * 8
    for got, want in zip((*outputs, *grads), problem.solve("pyg"), strict=True):
        assert_close(got.detach(), want, dtype)


@pytest.mark.parametrize("planned", [False, True], ids=["edge_index", "Graph"])
@pytest.mark.parametrize("table", [False, True], ids=["edges", "table"])
@torch._dynamo.config.patch(error_on_recompile=True)
def test_compiles_once_for_changing_graphs(kernel, planned, table):
    if kernel.emulated:
        pytest.skip("the ops are opaque to the compiler, whichever back end runs them")
    torch.compiler.reset()
    stack = model(kernel.name).to(kernel.device)
    compiler = "inductor" if not planned and not table else "aot_eager"
    compiled = torch.compile(stack, backend=compiler, fullgraph=True, dynamic=True)
    for nodes, edges in ((9, 31), (14, 57), (6, 11), (40, 400)):
        x, edge_index, e = batch(nodes, edges, kernel.device)
        edge_type = edge_index[0] % 5 if table else None
        e = e[:5].clone() if table else e
        inputs = (
            (x, Graph(edge_index, nodes, edge_type=edge_type, num_relations=5), e)
            if planned
            else (x, edge_index, e, edge_type)
        )
        got, want = compiled(*inputs), stack(*inputs)
        torch.testing.assert_close((got, gradients(stack, got)), (want, gradients(stack, want)), rtol=1e-4, atol=1e-4)


def test_pyg_has_a_second_derivative():
    problem = Problem(skewed_edges(3, 5), 3, heads=1, width=2, edge_width=2)
    torch.manual_seed(0)
    leaves = [torch.randn_like(tensor).requires_grad_() for tensor in problem.inputs]
    assert torch.autograd.gradgradcheck(lambda *inputs: tuple(problem.together("pyg", *inputs)), leaves)


@pytest.mark.parametrize("options", [{}, {"independent_heads": True}, {"merge": "cat"}], ids=str)
@pytest.mark.usefixtures("process_group")
def test_ddp_finds_no_unused_parameter(options):
    parallel = torch.nn.parallel.DistributedDataParallel(model(**options))
    for _ in range(2):
        parallel(*batch(6, 20)).sum().backward()
    assert all(parameter.grad is not None for parameter in parallel.parameters())


def test_inference_mode_copies_and_checkpointing():
    stack, (x, edge_index, e) = model(), batch(8, 30)
    want = stack(x, edge_index, e)
    with torch.inference_mode():
        graph = Graph(edge_index, 8)
        assert torch.equal(stack(x, graph, e), want)
    assert torch.equal(copy.deepcopy(stack)(x, copy.deepcopy(graph), e), want)
    again = checkpoint(stack, x, graph, e, use_reentrant=False)
    assert all(map(torch.equal, gradients(stack, again), gradients(stack, want)))
    saved, other = io.BytesIO(), EGAT(3, 2, 8, 2, heads=2)
    torch.save(stack.state_dict(), saved)
    saved.seek(0)
    other.load_state_dict(torch.load(saved, weights_only=True))
    assert torch.equal(other(x, edge_index, e), want)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
def test_editing_edge_index_in_place(dtype):
    """It changes the next call, but neither a Graph made before nor a backward pass still to come."""
    stack, (x, edge_index, e) = model(), batch(8, 30)
    edge_index = edge_index.to(dtype)
    graph, before = Graph(edge_index, 8), stack(x, edge_index, e)
    edge_index[1] = 7
    assert torch.equal(stack(x, edge_index, e), stack(x, edge_index.clone(), e))
    assert not torch.equal(stack(x, edge_index, e), before)
    assert all(map(torch.equal, gradients(stack, stack(x, graph, e)), gradients(stack, before)))


def test_calls_from_several_threads():
    stack, batches = model(), [batch(200 + i, 3000 + i) for i in range(12)]

    def step(inputs):
        return torch.cat([grad.flatten() for grad in gradients(stack, stack(*inputs))])

    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(step, batches)), list(map(step, batches)), rtol=1e-4, atol=1e-3)


def _plan_and_run(edges):
    x, edge_index, e = batch(300, edges)
    graph = Graph(edge_index, 300)
    return graph, model()(x, graph, e).detach()


def test_data_loader_workers_can_plan_and_run():
    sizes = [40_000, 50]
    expected = list(map(_plan_and_run, sizes))  # the parent's thread pool exists before the workers fork
    loader = torch.utils.data.DataLoader(sizes, batch_size=None, num_workers=2, collate_fn=_plan_and_run, timeout=120)
    for (graph, out), (want_graph, want) in zip(loader, expected, strict=True):
        assert torch.equal(graph.edge_index, want_graph.edge_index)
        torch.testing.assert_close(out, want)


def test_replays_of_a_compiled_model_serve_graphs_with_other_degrees(kernel):
    """All have the same sizes, so on a GPU one capture serves them all. Only the later ones have a hub."""
    kernel.interpret_only_if(False)
    torch.compiler.reset()
    stack, leaves = model(kernel.name).to(kernel.device), 600
    options = {"mode": "reduce-overhead"} if kernel.device.type == "cuda" else {"backend": "aot_eager"}
    compiled = torch.compile(stack, fullgraph=True, **options)
    x, _, e = batch(leaves + 1, 2 * leaves, kernel.device)
    chain = torch.stack([torch.arange(2 * leaves) // 2, torch.arange(2 * leaves) // 2 + 1])
    for edge_index in [chain] * kernel.scaled(3, 1, 1) + [star(leaves), star(leaves).flip(1)]:
        for edges in (edge_index.to(kernel.device), Graph(edge_index.to(kernel.device), leaves + 1)):
            torch.compiler.cudagraph_mark_step_begin()
            results = [(out.clone(), gradients(stack, out)) for out in (compiled(x, edges, e), stack(x, edges, e))]
            torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


def test_a_step_can_be_captured_in_a_cuda_graph(kernel):
    if kernel.device.type != "cuda":
        pytest.skip("needs a GPU")
    device = torch.device("cuda", torch.cuda.device_count() - 1)  # not the current one, where there are several
    conv, (x, edge_index, e) = EGATConv(3, 2, 4, 4, 2, backend=kernel.name).to(device), batch(200, 3000, device)
    graph, captured, stream = Graph(edge_index, 200), torch.cuda.CUDAGraph(), torch.cuda.Stream(device)

    def step():
        return gradients(conv, torch.cat([out.flatten() for out in conv(x, graph, e)]))

    plain = step()
    torch.cuda.synchronize(device)
    with torch.cuda.stream(stream):
        torch.testing.assert_close(step(), plain)
    with torch.cuda.device(device), torch.cuda.graph(captured, stream=stream):  # a sync or another stream fails here
        results = step()
    e.mul_(2)
    captured.replay()
    torch.cuda.synchronize(device)
    torch.testing.assert_close(results, step())
