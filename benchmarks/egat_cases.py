"""Benchmarks of the EGAT layer and stack."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from egat_kernels import Graph
from egat_kernels.nn import EGAT, EGATConv
from egat_kernels.ops.blocks import Blocks, op_inputs
from egat_kernels.ops.egat import egat_reference
from egat_kernels.ops.products import project
from egat_kernels.reference.line_attention import line_graph

from . import graphs
from .measure import Arguments, Workload


def features(rows: int, width: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    return torch.randn(rows, width, generator=torch.Generator().manual_seed(rows)).to(device, dtype).requires_grad_()


class TorchDropout(nn.Dropout):
    """A stack calls a subclass as it is, so the peer gets PyTorch's own dropout."""


class NativePrecision(EGATConv):
    """The ``pyg`` back end without its widening to float32, as a PyG user would write the layer for half precision."""

    def forward(self, x: Tensor, graph: Any, edge_attr: Tensor, edge_type: Tensor | None = None) -> Any:
        node = self.att_dst, self.att_src, self.att_edge
        line = (self.line_att_dst, self.line_att_src, self.line_att_via) if self.update_edges else None
        h, e, blocks = self.lin_node(x), self.lin_edge(edge_attr), Blocks(node, line, self.negative_slope)
        inputs = op_inputs(h, e, blocks.stacked(h.dtype), graph, None, self.heads, blocks, merge=True)
        new_x, merged, new_edges = egat_reference(inputs, graph=graph)
        return new_x, new_edges if self.update_edges else None, merged


def egat(
    make_graph: Callable[[], graphs.Edges],
    device: torch.device,
    dtype: torch.dtype,
    *,
    layers: int = 0,
    dropout: float = 0.0,
    heads: int = 4,
    head_width: int = 50,
    planned: bool = False,
) -> Workload:
    """One layer, or a stack of ``layers``. Unless ``planned``, ours plans on every call; PyG's line graph is ready."""
    edges, width = make_graph().to(device), heads * head_width
    x, edge_attr = (features(rows, width, device, dtype) for rows in (edges.nodes, edges.edge_index.shape[1]))

    side_by_side = features(edges.nodes, 2 * width, device, dtype) if layers else x

    def module(backend: str) -> nn.Module:
        if layers:
            return EGAT(width, width, width, layers, heads, dropout=dropout, backend=backend)
        return EGATConv(width, width, head_width, head_width, heads, backend=backend)

    def pyg() -> tuple[nn.Module, Arguments]:
        graph = Graph(edges.edge_index, edges.nodes)
        line_graph(graph)
        model = module("pyg")
        if layers:
            model.dropout = TorchDropout(dropout)
        return model, (x, graph, edge_attr)

    def pyg_native() -> tuple[nn.Module, Arguments]:
        model, arguments = pyg()
        for conv in model.modules():
            if isinstance(conv, EGATConv):
                conv.__class__ = NativePrecision
        return model, arguments

    def projections(model: Any) -> list[Tensor]:
        if not layers:
            return [project(model.lin_node, x), project(model.lin_edge, edge_attr)]
        # The last layer's edges need no projection, but its nodes' sums of them do.
        nodes, links, merged = x, edge_attr, []
        for conv, mlp in zip(model.convs, model.mlps, strict=True):
            nodes = project(conv.lin_node, nodes)
            if conv.update_edges:
                links = project(conv.lin_edge, links)
            else:
                merged.append(project(conv.lin_edge, nodes))
            merged.append(project(mlp[2], project(mlp[0], side_by_side)))
        return [links, *merged]

    return Workload(
        module,
        (x, Graph(edges.edge_index, edges.nodes) if planned else edges.edge_index, edge_attr),
        peers={"pyg": pyg} | ({"pyg-native": pyg_native} if dtype.itemsize == 2 else {}),
        floor=projections,
        floor_inputs=[side_by_side] * bool(layers),
        is_random=dropout > 0,
        peer_bytes=edges.pairs() * (4 * width + 16 * heads) * (3 + max(layers - 1, 1)),
        note=f"{edges.nodes:,} nodes, {edges.edge_index.shape[1]:,} edges, {edges.pairs():,} pairs",
    )


CASES = {
    "egat-medqa-2": partial(egat, partial(graphs.medqa, 2)),
    "egat-medqa-8": partial(egat, partial(graphs.medqa, 8)),
    "egat-common-32": partial(egat, partial(graphs.medqa, 32, common_neighbours=True)),
    "egat-kg": partial(egat, graphs.knowledge_graph),
    "egat-star-30k": partial(egat, partial(graphs.star, 30_000)),
    "egat-star-300k": partial(egat, partial(graphs.star, 300_000)),
    "stack-medqa-8": partial(egat, partial(graphs.medqa, 8), layers=5, dropout=0.2),
}
# Sizes for a GPU. The smaller stacks are there for cards on which PyG's largest does not fit.
GPU_CASES = {
    "headline-128": partial(egat, partial(graphs.medqa, 128), planned=True),
    "headline-2": partial(egat, partial(graphs.medqa, 2), planned=True),
    "egat-medqa-128": partial(egat, partial(graphs.medqa, 128)),
    "stack-medqa-64": partial(egat, partial(graphs.medqa, 64), layers=5),
    "stack-medqa-128": partial(egat, partial(graphs.medqa, 128), layers=5),
    "stack-kg": partial(egat, graphs.knowledge_graph, layers=5),
}
