"""PyG's ``GATConv`` on the kernels."""

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric import EdgeIndex

from ..backends.interface import acc_dtype
from ..checks import check_tensor
from ..graph import Graph
from ..graph.adjacency import Adjacency
from ..ops.modules import is_plain_linear
from ..ops.node_attention import AdditiveInputs, additive_attention
from ..ops.scores import can_fold, fold, folds_on
from .attention_conv import LINEAR_FILLS, AttentionConv, Features, Output
from .drop_in import plain_edges

Size = tuple[int | None, int | None] | None


def _node_counts(x_src: Tensor, x_dst: Tensor | None, edge_index: Any, size: Size) -> tuple[int, int]:
    sources, destinations = x_src.shape[0], None if x_dst is None else x_dst.shape[0]
    if size is not None:
        known = (sources, destinations)
        if len(size) != 2 or any(a is not None and b is not None and a != b for a, b in zip(size, known, strict=True)):
            raise ValueError(f"size must match the (source, destination) rows of x, {known}; got {size}")
        destinations = size[1] if destinations is None else destinations
    if destinations is None and isinstance(edge_index, (Graph, EdgeIndex)):
        destinations = edge_index.num_nodes[1] if isinstance(edge_index, Graph) else edge_index.num_cols
    return sources, sources if destinations is None else destinations


class GATConv(AttentionConv, pyg.GATConv):
    """:class:`torch_geometric.nn.GATConv`, with its arguments and state dict, plus ``backend``."""

    # propagate_type: (x: OptPairTensor, alpha: Tensor)
    # edge_updater_type: (alpha: OptPairTensor, edge_attr: OptTensor)

    def _edge_scores(self, edge_attr: Tensor, graph: Graph, adjacency: Adjacency, backend: str, h: Tensor) -> Tensor:
        """``att_edge · lin_edge(edge_attr)`` for every edge and added loop, if possible with no edge projected."""
        att, lin, acc = self.att_edge, self.lin_edge, acc_dtype(h.dtype)
        self._check_vector(att, graph.device)
        if not is_plain_linear(lin):
            projected = self._project_edges(edge_attr, graph, adjacency, backend, h)
            return (projected.unflatten(1, (self.heads, self.out_channels)) * att).sum(2).to(acc)
        check_tensor("lin_edge.weight", lin.weight, (self.heads * self.out_channels, edge_attr.shape[1]))
        per_channel = (lin.weight.t().unflatten(1, (self.heads, self.out_channels)) * att).sum(2)
        edge_attr = self._without_loops(edge_attr, adjacency)
        if isinstance(self.fill_value, str) and self.fill_value in LINEAR_FILLS:
            return self._with_loop_rows((edge_attr @ per_channel).to(acc), graph, adjacency, backend)
        return (self._with_loop_rows(edge_attr, graph, adjacency, backend) @ per_channel).to(acc)

    def forward(
        self,
        x: Features,
        edge_index: Tensor | Graph,
        edge_attr: Tensor | None = None,
        size: Size = None,
        return_attention_weights: bool | None = None,
    ) -> Output:
        att_src, lin = self.att_src, self.lin
        linears = (self.lin_src, self.lin_dst) if lin is None else (lin, lin)
        x_src, x_dst = self._check_nodes(x, linears, att_src)
        counts = _node_counts(x_src, x_dst, edge_index, size)
        backend = self._choose(att_src.device, att_src.dtype, self._unsupported(edge_index, counts))
        graph = self._checked(edge_index, counts, att_src.device)
        if graph is not None:
            has_features = edge_attr is not None and self.lin_edge is not None  # PyG ignores others
            edge_attr = self._check_edges(edge_attr, graph, att_src) if has_features else None
        if backend == "pyg" or graph is None:
            size = counts if isinstance(edge_index, Graph) else size
            return super().forward(x, plain_edges(edge_index), edge_attr, size, return_attention_weights)

        adjacency, residual = self._adjacency(graph, bool(self.add_self_loops)), self._residual(x_dst)
        shared = x is x_src and lin is not None  # One matrix then serves both ends.
        att_dst, width = self.att_dst, self.heads * self.out_channels
        self._check_vector(att_src, graph.device)
        self._check_vector(att_dst, graph.device)
        att = torch.cat([att_src, att_dst]) if shared else att_src
        folded = folds_on(backend) and can_fold(linears[0], x_src, width, (counts[0] + graph.num_edges) * width)
        h_src = fold(linears[0], x_src, att) if folded else self._project(linears[0], x_src)
        h_dst = None if shared or x_dst is None else self._project(linears[1], x_dst, h_src)
        acc = acc_dtype(h_src.dtype)
        edge_score = None if edge_attr is None else self._edge_scores(edge_attr, graph, adjacency, backend, h_src)
        factors, scale = self._scales(graph, adjacency, acc)
        if edge_score is None and scale is None and not return_attention_weights:
            adjacency = self._any_order(edge_index, adjacency)
        inputs = AdditiveInputs(
            x_src=h_src,
            x_dst=h_dst,
            att_src=None if folded else att.to(acc),
            att_dst=None if h_dst is None else att_dst.to(acc),
            edge_score=edge_score,
            scale=scale,
            src=adjacency.src,
            dst=adjacency.dst,
            add_self_loops=adjacency.add_self_loops,
            heads=self.heads,
            shared=shared,
            slope=float(self.negative_slope),
        )
        out, weight = additive_attention(backend, inputs)
        out = self._finish(out, residual)
        return (out, self._weights(weight, factors, graph, adjacency)) if return_attention_weights else out
