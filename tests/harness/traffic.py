"""``python -m tests.harness.traffic``: one layer's CUDA traffic and launches, counted in the CPU harness."""

from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import torch
from torch import Tensor

from benchmarks import graphs
from egat_kernels import Graph, backends
from egat_kernels.nn import EGATConv

from .. import harness


class Traffic(NamedTuple):
    pairs: int
    launches: int
    bytes: int  # of feature rows that the kernels ask for, whether or not a cache then serves them
    least_bytes: int  # each input, output and gradient touched once per pass


def count(step: Callable[[], object]) -> tuple[int, int]:
    """The launches and bytes of some work on ``backend="cuda"``."""
    with mock.patch.dict(backends.FACTORIES, cuda=harness.EmulatedCuda):
        before = [harness.counter(name) for name in ("launches", "bytes")]
        step()
    return harness.counter("launches") - before[0], harness.counter("bytes") - before[1]


def measure_traffic(edge_index: Tensor, nodes: int, heads: int = 4, width: int = 50) -> Traffic:
    """Forward and backward in float32, given a Graph; the projections are not counted."""
    edges, graph = edge_index.shape[1], Graph(edge_index, nodes)
    conv, x, edge_attr = (
        EGATConv(1, 1, width, width, heads, backend="cuda"),
        torch.randn(nodes, 1),
        torch.randn(edges, 1),
    )
    launches, moved = count(lambda: sum(out.sum() for out in conv(x, graph, edge_attr)).backward())
    # Forward: read h and e, write the three outputs. Backward: read h, e and three gradients, write two.
    least = 4 * heads * width * (7 * nodes + 5 * edges)
    return Traffic(graphs.Edges(edge_index, nodes, edge_index[0], 0).pairs(), launches, moved, least)


if __name__ == "__main__":
    for name, edges in (("8 questions", graphs.medqa(8)), ("32 molecules", graphs.molecules(32))):
        found = measure_traffic(edges.edge_index, edges.nodes)
        excess = found.bytes / found.least_bytes
        print(f"{name}: {found.launches} launches, {found.bytes / 1e6:.0f} MB, {excess:.1f}× the least")
