"""PyG's ``GATv2Conv`` on the kernels."""

import torch_geometric.nn as pyg
from torch import Tensor

from ..backends.interface import acc_dtype
from ..graph import Graph
from ..graph.sparse import has_feature_values
from ..ops.node_attention import Gatv2Inputs, gatv2_attention
from .attention_conv import AttentionConv, Output
from .inputs import Features, check_nodes, edge_features, plain_edges, sides


class GATv2Conv(AttentionConv, pyg.GATv2Conv):
    """:class:`torch_geometric.nn.GATv2Conv`, with its arguments and state dict, plus ``backend``."""

    # propagate_type: (x: PairTensor, alpha: Tensor)
    # edge_updater_type: (x: PairTensor, edge_attr: OptTensor)

    def forward(
        self,
        x: Features,
        edge_index: Tensor | Graph,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Output:
        att = self.att
        check_nodes(x, self.lin_l, self.lin_r, att.device)
        x_src, x_dst = sides(x)
        if x_dst is None:
            raise ValueError("x[1] cannot be None: GATv2 scores need the features of both ends")
        if self.lin_edge is None and (edge_attr is not None or has_feature_values(edge_index)):
            raise ValueError("edge_attr was given, but the layer was built with edge_dim=None")
        backend, graph = self._route(edge_index, (x_src.shape[0], x_dst.shape[0]), att.device, att.dtype)
        if graph is not None and (edge_attr := edge_features(graph, edge_attr)) is not None:
            edge_attr = self._check_edges(edge_attr, graph)
        if backend == "pyg" or graph is None:
            return super().forward(x, plain_edges(edge_index), edge_attr, return_attention_weights)

        self._check_vector(att, graph.device)
        residual = self._residual(x_dst)
        adjacency, h_src = self._adjacency(graph, bool(self.add_self_loops)), self._project(self.lin_l, x_src)
        h_dst = h_src if self.share_weights and x is x_src else self._project(self.lin_r, x_dst, h_src)
        acc, edges = acc_dtype(h_src.dtype), None
        if edge_attr is not None:
            edges = self._project_edges(edge_attr, graph, adjacency, backend, h_src)
        factors, scale = self._scales(graph, adjacency, acc)
        if edges is None and scale is None and not return_attention_weights:
            adjacency = self._any_order(edge_index, adjacency)
        inputs = Gatv2Inputs(h_src, h_dst, edges, att.to(acc), scale, *adjacency, slope=float(self.negative_slope))
        out, weight = gatv2_attention(backend, inputs)
        out = self._finish(out, residual)
        return (out, self._weights(weight, factors, graph, adjacency)) if return_attention_weights else out
