"""PyG's ``TransformerConv`` on the kernels."""

from functools import partial
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor

from ..backends.interface import acc_dtype
from ..graph.sparse import has_feature_values
from ..ops.modules import is_plain_linear
from ..ops.node_attention import DotInputs, dot_attention
from ..ops.products import linear, project
from .attention_conv import AttentionConv, Output
from .drop_in import add
from .inputs import Features, check_nodes, edge_features, plain_edges, sides


class TransformerConv(AttentionConv, pyg.TransformerConv):
    """:class:`torch_geometric.nn.TransformerConv`, with its arguments and state dict, plus ``backend``."""

    # propagate_type: (query: Tensor, key: Tensor, value: Tensor, edge_attr: OptTensor)

    def _query(self, x_dst: Tensor) -> Tensor:
        """The queries over the root of their width. A plain map's weights are fewer to scale than its results."""
        lin, factor = self.lin_query, self.out_channels**-0.5
        if not is_plain_linear(lin, bias=True):
            return self._project(lin, x_dst) * factor
        return self._project(partial(linear, weight=lin.weight * factor, bias=lin.bias * factor), x_dst)

    def _with_root(self, out: Tensor, x_dst: Tensor) -> Tensor:
        root = project(self.lin_skip, x_dst)
        if self.lin_beta is None:
            return add(out, root)
        beta = self.lin_beta(torch.cat([out, root, out - root], dim=-1)).sigmoid()
        return beta * root + (1 - beta) * out

    def forward(
        self,
        x: Features,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Output:
        x_src, x_dst = sides(x)
        if x_dst is None:
            raise ValueError("x[1] cannot be None: the queries come from the destinations' features")
        unsupported = None
        if isinstance(x_src, Tensor) and x_src.dim() > 2:
            unsupported = "an x with more than two dimensions"
        else:
            check_nodes(x, self.lin_key, self.lin_query)
        if self.lin_edge is None and (edge_attr is not None or has_feature_values(edge_index)):
            unsupported = "edge features in a layer without edge_dim"
        backend, graph = self._route(
            edge_index, (x_src.shape[0], x_dst.shape[0]), x_src.device, x_src.dtype, unsupported
        )
        if graph is not None and self.lin_edge is not None:
            edge_attr = self._check_edges(edge_features(graph, edge_attr), graph)
        if backend == "pyg" or graph is None:
            return super().forward(x, plain_edges(edge_index), edge_attr, return_attention_weights)

        query = self._query(x_dst)
        key, value = (self._project(lin, x_src, query) for lin in (self.lin_key, self.lin_value))
        edges = None if edge_attr is None else self._project(self.lin_edge, edge_attr, query)
        adjacency, returns_weights = self._adjacency(graph), isinstance(return_attention_weights, bool)
        _, scale = self._scales(graph, adjacency, acc_dtype(query.dtype))
        if edges is None and scale is None and not returns_weights:
            adjacency = self._any_order(edge_index, adjacency)
        inputs = DotInputs(query, key, value, edges, scale, *adjacency[:2], self.heads)
        out, weight = dot_attention(backend, inputs)
        out = self._join_heads(out)
        if self.root_weight:
            out = self._with_root(out, x_dst)
        if not returns_weights:
            return out
        weight = weight.to(query.dtype)
        if graph.matrix is not None and graph.matrix.layout is None:
            return out, edge_index.set_value(weight, layout="coo")
        return out, (plain_edges(edge_index), weight)
