"""PyG's ``GATConv`` on the kernels."""

import torch
import torch_geometric.nn as pyg
from torch import Tensor

from ..backends.interface import acc_dtype
from ..checks import check_tensor
from ..graph import Graph
from ..graph.adjacency import Adjacency
from ..ops.modules import is_plain_linear
from ..ops.node_attention import AdditiveInputs, additive_attention
from ..ops.scores import can_fold, fold, folds_on
from .attention_conv import LINEAR_FILLS, AttentionConv, Output
from .inputs import Features, Size, check_nodes, edge_features, node_counts, plain_edges, sides, size_for_pyg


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
        check_nodes(x, *linears, att_src.device)
        x_src, x_dst = sides(x)
        counts = node_counts(x_src, x_dst, edge_index, size)
        backend, graph = self._route(edge_index, counts, att_src.device, att_src.dtype)
        if graph is not None:
            edge_attr = None if self.lin_edge is None else edge_features(graph, edge_attr)  # PyG ignores it too.
            edge_attr = None if edge_attr is None else self._check_edges(edge_attr, graph)
        if backend == "pyg" or graph is None:
            size = size_for_pyg(edge_index, size)
            return super().forward(x, plain_edges(edge_index), edge_attr, size, return_attention_weights)

        adjacency, residual = self._adjacency(graph, bool(self.add_self_loops)), self._residual(x_dst)
        shared = x is x_src and lin is not None  # One matrix then serves both ends.
        att_dst, width = self.att_dst, self.heads * self.out_channels
        self._check_vector(att_src, graph.device)
        self._check_vector(att_dst, graph.device)
        att = torch.cat([att_src, att_dst]) if shared else att_src
        folded = folds_on(backend, graph.device) and can_fold(
            linears[0], x_src, width, (counts[0] + graph.num_edges) * width
        )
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
