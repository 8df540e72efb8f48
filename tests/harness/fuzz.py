"""``python -m tests.harness.fuzz [FIRST] END``: the CPU and CUDA kernels under ASan and UBSan, on a graph per seed.

Even seeds run both EGAT blocks and odd ones another layer. Every result is also compared with PyG's.
"""

import os
import random
import subprocess
import sys

import torch
import torch_geometric.nn as pyg
from tqdm import tqdm

from egat_kernels import activate, backends, fuse
from egat_kernels.nn import EGATConv, QAGNNConv, egat_conv
from egat_kernels.ops import scores

from ..library.conftest import Target
from ..library.plans import assert_same_plans
from ..library.problems import Problem, skewed_edges
from . import SANITIZE, SMALLEST, EmulatedCuda, build, load


def sanitized_environment():
    runtimes = [
        subprocess.check_output(["c++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    # Python and PyTorch keep memory until they exit; no card is used. Fresh scratch memory is filled with NaNs.
    return os.environ | {
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0:malloc_fill_byte=255:max_malloc_fill_size=32768",
        "EGAT_SANITIZE": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }


def check_egat(dice, edge_index, nodes, heads, width):
    fills = ["mean", "zeros"]
    options = {"relations": dice.choice([0, 0, 1, 5]), "loop_fill": dice.choice(fills), "via_fill": dice.choice(fills)}
    problem = Problem(
        edge_index, nodes, heads, dice.randint(1, 9), width, undirected=dice.random() < 0.3, sharpness=1 / 32, **options
    )
    dtype = dice.choice([torch.float32, torch.float32, torch.bfloat16, torch.float16])
    problem.check([Target("cpu"), Target("cuda")], dtype)


def check_layer(dice, edge_index, nodes, heads, width):
    x, edges = torch.randn(nodes, 3), edge_index.shape[1]
    edge_type, loops = torch.randint(3, (edges,)), dice.random() < 0.7
    build_layer, inputs = dice.choice(
        [
            (lambda: pyg.GATConv(3, width, heads, edge_dim=2, add_self_loops=loops), [torch.randn(edges, 2)]),
            (lambda: pyg.GATv2Conv(3, width, heads, edge_dim=2, add_self_loops=loops), [torch.randn(edges, 2)]),
            (lambda: pyg.GCNConv(3, width, add_self_loops=loops), [torch.rand(edges).add(0.5).requires_grad_()]),
            (lambda: pyg.GCNConv(3, width, add_self_loops=loops), []),
            (lambda: pyg.TransformerConv(3, width, heads, edge_dim=2), [torch.randn(edges, 2)]),
            (lambda: pyg.SAGEConv(3 * heads, 9, dice.choice(["mean", "max"])), []),
            (lambda: pyg.GINEConv(torch.nn.Tanh()), [torch.randn(edges, 3 * heads, requires_grad=True)]),
            (lambda: pyg.RGCNConv(3, width, 3, num_blocks=dice.choice([None, 1])), [edge_type]),
            (lambda: EGATConv(3, 2, width, width, heads, update_edges=loops), [torch.randn(edges, 2)]),
            (lambda: QAGNNConv(heads * 3, 2, 3, heads).eval(), [edge_type, torch.randint(2, (nodes,))]),
        ]
    )
    layer, results = build_layer(), []
    x = x.repeat(1, heads) if isinstance(layer, (QAGNNConv, pyg.SAGEConv, pyg.GINEConv)) else x
    for backend in ("pyg", "cpu", "cuda"):
        layer = fuse(layer, backend)
        layer.backend = backend
        out = layer(x.requires_grad_(), edge_index, *inputs)
        out = torch.cat([part.flatten() for part in out if part is not None]) if isinstance(out, tuple) else out
        results.append([out, *torch.autograd.grad(out.sin().sum(), x)])
    for result in results[1:]:
        torch.testing.assert_close(result, results[0], rtol=1e-3, atol=1e-3)


def check_activate(dice, rows, width):
    x, act, results = torch.randn(rows, width, requires_grad=True), dice.choice(["gelu", "relu"]), []
    for backend in ("pyg", "cpu", "cuda"):
        with torch.random.fork_rng():
            out = activate(x, act, 0.3, backend=backend)
        results.append([out, *torch.autograd.grad(out.sum(), x)])
    torch.testing.assert_close(results[1:], results[:1] * 2)


def check_plan(edge_index, nodes, undirected):
    assert_same_plans(backends.get_backend("cuda", torch.device("cpu")), edge_index, [nodes, nodes], undirected)


def check_graph(seed):
    dice = random.Random(seed)
    torch.manual_seed(seed)
    large = seed % 50 < 2  # beyond the CPU kernels' tiles, which are fixed
    nodes = dice.randint(1, 12)
    edge_index = skewed_edges(nodes, dice.randint(300, 700) if large else dice.randint(0, 40), seed)
    heads, width = dice.choice([1, 1, 2, 3, 4, 5]), dice.choice([*range(1, 10), *range(1, 10), 16, 25, 33, 50, 70])
    for name, least in SMALLEST.items():
        load("emulated").tune(name, least << dice.randint(2 * large, 3))
    scores.MIN_FOLDED = dice.choice([0, 1 << 22])
    egat_conv.MIN_SAVED, egat_conv.MIN_WIDTH = dice.choice([-(2**62), 2**62]), 0
    check_plan(edge_index, nodes, dice.random() < 0.3)
    check_activate(dice, nodes, heads * width)
    (check_layer if seed % 2 else check_egat)(dice, edge_index, nodes, heads, width)


def main(seeds):
    if not SANITIZE:  # the sanitizer's runtime must be loaded before Python starts
        for target in ("emulated", "checked"):
            build(target, sanitize=True)
        os.execve(sys.executable, [sys.executable, "-m", __spec__.name, *sys.argv[1:]], sanitized_environment())
    torch.set_num_threads(1)
    backends.FACTORIES["cuda"] = EmulatedCuda
    backends.get_backend("cpu", torch.device("cpu")).module = load("checked")
    for seed in tqdm(seeds, mininterval=10):
        try:
            check_graph(seed)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    print(f"{len(seeds)} graphs, no finding")


if __name__ == "__main__":
    main(range(*map(int, sys.argv[1:])))
