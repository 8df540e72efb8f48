"""PyG's ``GATv2Conv`` on the kernels."""

import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric.utils import is_sparse

from ..backends.base import accumulation_dtype
from ..graph import Graph
from ..ops.gatv2 import gatv2
from .attention_conv import AttentionConv, Features, Output
from .drop_in import plain_edges, plan_edges


class GATv2Conv(AttentionConv, pyg.GATv2Conv):
    """:class:`torch_geometric.nn.GATv2Conv`, with its arguments and state dict, plus ``backend``."""

    def forward(
        self,
        x: Features,
        edge_index: Tensor | Graph,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Output:
        like = self.att
        backend = self._choose(like, self._obstacle(edge_index))
        x_src, x_dst = self._check_nodes(x, (self.lin_l, self.lin_r), like)
        if x_dst is None:
            raise ValueError("x[1] cannot be None: GATv2 scores need the features of both ends")
        if edge_attr is not None and self.lin_edge is None:
            raise ValueError("edge_attr was given, but the layer was built with edge_dim=None")
        if not is_sparse(edge_index):
            graph = plan_edges(edge_index, (x_src.shape[0], x_dst.shape[0]), like.device)
            edge_attr = None if edge_attr is None else self._check_edges(edge_attr, graph, like)
        if backend == "pyg":
            return super().forward(x, plain_edges(edge_index), edge_attr, return_attention_weights)

        arcs, h_src = self._arcs(graph, bool(self.add_self_loops)), self.lin_l(x_src)
        h_dst = h_src if self.share_weights and x_dst is x_src else self.lin_r(x_dst)
        ends = (h_src, h_dst) if self.flow == "source_to_target" else (h_dst, h_src)
        edges = None if edge_attr is None else self.lin_edge(self._with_loop_rows(edge_attr, graph, arcs, backend))
        real = accumulation_dtype(h_src.dtype)
        factors, scale = self._scales(graph, arcs, real)
        out, weight = gatv2(backend, *ends, edges, like.to(real), scale, *arcs.flatten(), self.negative_slope)
        out = self._finish(out, x_dst)
        return (out, self._weights(weight, factors, graph, arcs)) if return_attention_weights else out
