"""PyG's ``GINConv`` and ``GINEConv`` on the kernels."""

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch.nn.functional import pad

from ..backends.interface import acc_dtype
from ..checks import check_tensor
from ..graph import Graph
from ..ops.aggregate import AggregateInputs, aggregate
from ..ops.products import project
from .aggregation_conv import AggregationConv, why_unsupported
from .inputs import (
    WEIGHT_DTYPES,
    Features,
    Size,
    check_nodes,
    edge_features,
    node_counts,
    plain_edges,
    sides,
    size_for_pyg,
)


class IsomorphismConv(AggregationConv):
    def _route_nodes(
        self, x: Features, edge_index: Any, size: Size, dtype: torch.dtype | None = None, unsupported: str | None = None
    ) -> tuple[str, Graph | None]:
        x_src, x_dst = sides(x)
        unsupported, counts = unsupported or why_unsupported(x_src) or why_unsupported(x_dst), (0, 0)
        if unsupported is None:
            check_nodes(x, None, None, self.eps.device)
            counts = node_counts(x_src, x_dst, edge_index, size)
        dtype = x_src.dtype if dtype is None else torch.promote_types(x_src.dtype, dtype)
        return self._route(edge_index, counts, x_src.device, dtype, unsupported)

    def _finish(self, out: Tensor, x_dst: Tensor | None) -> Tensor:
        return project(self.nn, out if x_dst is None else torch.addcmul(out, x_dst, 1 + self.eps))


class GINConv(IsomorphismConv, pyg.GINConv):
    """:class:`torch_geometric.nn.GINConv`, with its arguments and state dict, plus ``backend``."""

    # propagate_type: (x: OptPairTensor)

    def forward(self, x: Features, edge_index: Tensor | Graph, size: Size = None) -> Tensor:
        backend, graph = self._route_nodes(x, edge_index, size)
        if backend == "pyg" or graph is None:
            return super().forward(x, plain_edges(edge_index), size_for_pyg(edge_index, size))
        (x_src, x_dst), eps = sides(x), self.eps
        is_plain_sum = self.aggr in ("add", "sum") and graph.matrix is None and not self.explain
        if not (is_plain_sum and x_src is x_dst and eps.dtype == x_src.dtype and eps.shape == (1,)):
            return self._finish(self._aggregate(x_src, graph, backend), x_dst)
        # A node's own term is a virtual loop with the weight 1 + eps, which saves a pass over the features each way.
        loops = eps.to(acc_dtype(eps.dtype)).expand(x_src.shape[0], 1)
        weight = pad(loops, (0, 0, graph.num_edges, 0)) + 1
        return project(self.nn, aggregate(backend, AggregateInputs(x_src, weight, *self._adjacency(graph, True)))[0])


class GINEConv(IsomorphismConv, pyg.GINEConv):
    """:class:`torch_geometric.nn.GINEConv`, with its arguments and state dict, plus ``backend``."""

    # propagate_type: (x: OptPairTensor, edge_attr: OptTensor)

    def _check_edges(self, edge_attr: Tensor | None, graph: Graph, x: Tensor) -> Tensor:
        if edge_attr is None:
            raise ValueError("edge_attr is needed, unless edge_index is a sparse matrix that has features as values")
        lin = self.lin
        if lin is None or type(lin) is pyg.Linear:  # Another module may take other inputs.
            width = x.shape[1] if lin is None else lin.in_channels if lin.in_channels > 0 else "channels"
            shape = (width,) if edge_attr.dim() == 1 else (1 if edge_attr.shape[0] == 1 else graph.num_edges, width)
            check_tensor("edge_attr", edge_attr, shape, WEIGHT_DTYPES, x.device)
        return edge_attr

    def forward(self, x: Features, edge_index: Tensor | Graph, edge_attr: Any = None, size: Size = None) -> Tensor:
        (x_src, x_dst), lin = sides(x), self.lin
        is_term = lin is None and isinstance(edge_attr, Tensor)
        unsupported = "an edge_attr with more than two dimensions" if is_term and edge_attr.dim() > 2 else None
        backend, graph = self._route_nodes(x, edge_index, size, edge_attr.dtype if is_term else None, unsupported)
        if graph is not None:
            edge_attr = self._check_edges(edge_features(graph, edge_attr), graph, x_src)
        if backend == "pyg" or graph is None:
            return super().forward(x, plain_edges(edge_index), edge_attr, size_for_pyg(edge_index, size))

        term = edge_attr if lin is None else project(lin, edge_attr)
        if term.shape != (graph.num_edges, x_src.shape[1]) or term.dtype != x_src.dtype:
            dtype, width = torch.promote_types(x_src.dtype, term.dtype), max(x_src.shape[1], term.shape[-1])
            if x_src.shape[1] != 1 and term.shape[-1] != 1:  # PyG broadcasts.
                check_tensor("x", x_src, ("N", term.shape[-1]))
            x_src, term = x_src.to(dtype).expand(-1, width), term.to(dtype).expand(graph.num_edges, width)
        check_tensor("lin's output", term, term.shape, device=x_src.device)
        return self._finish(self._aggregate(x_src, graph, backend, term), x_dst)
