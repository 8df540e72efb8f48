"""What ``SAGEConv``, ``GINConv`` and ``GINEConv`` share: a sum, a mean or a maximum over each node's neighbours."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import MaxAggregation, MeanAggregation

from ..backends.csr import CSR
from ..backends.interface import acc_dtype
from ..checks import FEATURE_DTYPES, check_tensor
from ..graph.adjacency import Adjacency, identity_csr
from ..graph.degrees import degree_weights
from ..graph.graph import Graph, derive
from ..ops.aggregate import AggregateInputs, MaxInputs, ReluInputs, aggregate, max_aggregate, relu_aggregate
from .drop_in import AGGREGATIONS, DropIn
from .inputs import entry_weights


def why_unsupported(x: Any) -> str | None:
    """What makes this an input that PyG takes and the kernels do not, if anything."""
    if not isinstance(x, Tensor):
        return None
    if x.dim() > 2:
        return "an x with more than two dimensions"
    if x.dtype not in FEATURE_DTYPES or x.layout != torch.strided:
        return "an x that is sparse or not of floating-point numbers"
    return None


class AggregationConv(DropIn):
    aggregations = tuple(AGGREGATIONS)

    def _edge_weights(self, graph: Graph, adjacency: Adjacency, acc: torch.dtype) -> Tensor | None:
        """``[E, 1]``: an edge mask or the values of one of PyTorch's sparse matrices, or ``None`` for ones."""
        if graph.matrix is None or graph.matrix.layout is None or not self.fuse:
            return self._mask(graph, adjacency, acc)
        values = entry_weights(graph)
        return None if values is None else values.to(acc).unsqueeze(1)

    def _aggregate(self, x: Tensor, graph: Graph, backend: str, edge_term: Tensor | None = None) -> Tensor:
        """The aggregation of the messages ``x[source]``, or ``ReLU(x[source] + edge_term)``."""
        check_tensor("x", x, (graph.num_nodes[0], "channels"), device=graph.device)
        adjacency, acc, kind = self._adjacency(graph), acc_dtype(x.dtype), AGGREGATIONS[self.aggr]
        weight, (src, dst, _) = self._edge_weights(graph, adjacency, acc), adjacency
        if (weight is not None) + (edge_term is not None) + (kind is MaxAggregation) > 1:
            # The kernels have no policy for two of these at once, so each message is formed first.
            each_edge = identity_csr(graph.num_edges, graph.device)
            x = self._sum(x, None, src, each_edge, edge_term, backend)
            x, src, weight, edge_term = x if weight is None else (x * weight).to(x.dtype), each_edge, None, None
        if kind is MaxAggregation:
            return max_aggregate(backend, MaxInputs(x, src, dst, graph.matrix is None or not self.fuse))[0]
        if kind is MeanAggregation:
            shares = derive(graph, f"mean {self.flow} {acc}", lambda: degree_weights(adjacency, False, acc))
            weight = shares if weight is None else weight * shares
        return self._sum(x, weight, src, dst, edge_term, backend)

    @staticmethod
    def _sum(x: Tensor, weight: Tensor | None, src: CSR, dst: CSR, edge_term: Tensor | None, backend: str) -> Tensor:
        if edge_term is None:
            return aggregate(backend, AggregateInputs(x, weight, src, dst))[0]
        return relu_aggregate(backend, ReluInputs(x, edge_term, weight, src, dst))[0]
