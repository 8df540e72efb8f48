"""PyG's ``GATConv`` on the kernels."""

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric import EdgeIndex

from ..backends.base import accumulation_dtype
from ..graph import Graph
from ..ops.arcs import Arcs
from ..ops.gat import gat
from ..ops.products import project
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
        destinations = edge_index.size[1] if isinstance(edge_index, Graph) else edge_index.num_cols
    return sources, sources if destinations is None else destinations


class GATConv(AttentionConv, pyg.GATConv):
    """:class:`torch_geometric.nn.GATConv`, with its arguments and state dict, plus ``backend``."""

    # propagate_type: (x: OptPairTensor, alpha: Tensor)
    # edge_updater_type: (alpha: OptPairTensor, edge_attr: OptTensor)

    def _arc_scores(self, edge_attr: Tensor, graph: Graph, arcs: Arcs, backend: str) -> Tensor:
        """``att_edge · lin_edge(edge_attr)`` for every arc and added loop, without projecting the edges."""
        commutes = isinstance(self.fill_value, str) and self.fill_value in LINEAR_FILLS
        rows = edge_attr if commutes else self._with_loop_rows(edge_attr, graph, arcs, backend)
        # Calling the module on a basis, rather than reading its weight, keeps lazy, pruned and adapted layers working.
        folds = rows.shape[1] <= 64 or rows.shape[1] <= rows.shape[0]
        basis = torch.eye(rows.shape[1], dtype=rows.dtype, device=rows.device) if folds else rows
        projected = self.lin_edge(basis)
        self._check_projections([self.att_edge], (projected, basis.shape[0]))
        score = (projected.unflatten(1, (self.heads, -1)) * self.att_edge).sum(2)
        score = (rows @ score if folds else score).to(accumulation_dtype(rows.dtype))
        return self._with_loop_rows(score, graph, arcs, backend) if commutes else score

    def forward(
        self,
        x: Features,
        edge_index: Tensor | Graph,
        edge_attr: Tensor | None = None,
        size: Size = None,
        return_attention_weights: bool | None = None,
    ) -> Output:
        like, lin = self.att_src, self.lin
        linears = (self.lin_src, self.lin_dst) if lin is None else (lin, lin)
        x_src, x_dst = self._check_nodes(x, linears, like)
        counts = _node_counts(x_src, x_dst, edge_index, size)
        backend = self._choose(like, self._obstacle(edge_index, counts))
        graph = self._checked(edge_index, counts, like.device)
        if graph is not None:
            has_features = edge_attr is not None and self.lin_edge is not None  # PyG ignores others
            edge_attr = self._check_edges(edge_attr, graph, like) if has_features else None
        if backend == "pyg" or graph is None:
            size = counts if isinstance(edge_index, Graph) else size
            return super().forward(x, plain_edges(edge_index), edge_attr, size, return_attention_weights)

        arcs, sent = self._arcs(graph, bool(self.add_self_loops)), project(linears[0], x_src)
        received = None if x_dst is None else sent if x_dst is x_src and lin is not None else project(linears[1], x_dst)
        vectors = [like, self.att_dst]
        self._check_projections(vectors, (sent, counts[0]), (None if received is sent else received, counts[1]))
        real = accumulation_dtype(sent.dtype)
        att = (like if received is None else torch.cat(vectors)).to(real)
        arc_score = None if edge_attr is None else self._arc_scores(edge_attr, graph, arcs, backend).to(real)
        factors, scale = self._scales(graph, arcs, real)
        out, weight, *_ = gat(
            backend, sent, None if received is sent else received, att, arc_score, scale, *arcs.flatten(),
            self.negative_slope,
        )  # fmt: skip
        out = self._finish(out, x_dst)
        return (out, self._weights(weight, factors, graph, arcs)) if return_attention_weights else out
