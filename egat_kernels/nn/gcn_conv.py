"""PyG's ``GCNConv`` on the kernels."""

from typing import NamedTuple, cast

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch.nn.functional import pad

from ..backends.interface import acc_dtype
from ..checks import FEATURE_DTYPES, INDEX_DTYPES, check_tensor
from ..graph.adjacency import Adjacency
from ..graph.degrees import degree_weights
from ..graph.graph import Graph, derive
from ..ops.aggregate import AggregateInputs, aggregate
from ..ops.gcn_norm import GcnNormInputs, gcn_norm
from ..ops.products import project
from ..ops.unsorted_gcn import UnsortedGcnInputs, unsorted_gcn
from .drop_in import DropIn, Messages, add, check_features, is_sparse, plain_edges, plan_edges

# Up to this many channels of nodes and edges in all, a CPU sums along unsorted edges faster than it plans.
MOST_UNSORTED = 1 << 22


def _move_loops(weight: Tensor, adjacency: Adjacency, fill: float) -> Tensor:
    """Appends the virtual loops' weights: that of the node's last real loop, which is zeroed, or else ``fill``."""
    is_loop = adjacency.is_loop()
    number = torch.arange(1, adjacency.dst.nnz + 1, device=weight.device) * is_loop
    last = number.new_zeros(adjacency.num_loops).scatter_reduce(
        0, adjacency.dst.index[: adjacency.dst.nnz].long(), number, "amax"
    )
    return torch.cat([weight.masked_fill(is_loop, 0), pad(weight, (1, 0), value=fill).index_select(0, last)])


def _promoted(dtype: torch.dtype, edge_weight: object) -> torch.dtype:
    """The dtype of PyG's messages."""
    return torch.promote_types(dtype, edge_weight.dtype) if isinstance(edge_weight, Tensor) else dtype


class _Cached(NamedTuple):
    """The plan of PyG's cache."""

    edge_index: Tensor  # This is the cache's own tensor, by which a cache that has been replaced is noticed.
    graph: Graph
    weight: Tensor  # [edges, 1]. Unlike the cache's weights, these are not rounded to half precision.


class GCNConv(DropIn, pyg.GCNConv):
    """:class:`torch_geometric.nn.GCNConv`, with its arguments and state dict, plus ``backend``."""

    # propagate_type: (x: Tensor, edge_weight: OptTensor)

    _cached_edge_index: tuple[Tensor, Tensor] | None
    _cached_plan: _Cached | None = None

    def _plan(self, x: Tensor, edge_index: Tensor | Graph, edge_weight: Tensor | None) -> Graph:
        nodes = x.shape[self.node_dim]
        graph = plan_edges(edge_index, (nodes, nodes), x.device)
        if edge_weight is not None:
            column = isinstance(edge_weight, Tensor) and edge_weight.dim() == 2
            dtypes = (*FEATURE_DTYPES, *INDEX_DTYPES, torch.bool)
            check_tensor("edge_weight", edge_weight, (graph.num_edges, 1)[: 1 + column], dtypes, x.device)
        return graph

    def _from_cache(self, x: Tensor, edge_index: Tensor | Graph, edge_weight: Tensor | None, backend: str) -> _Cached:
        """The first call's edges and normalised weights. They lie in PyG's own cache, which every back end shares."""
        cache, planned = self._cached_edge_index, self._cached_plan
        if cache is None:
            graph = self._plan(x, edge_index, edge_weight)
            adjacency = self._adjacency(graph, bool(self.add_self_loops))
            messages = Messages(graph, adjacency)
            weight = messages.to_pyg(self._normalised(graph, adjacency, edge_weight, acc_dtype(x.dtype), backend))
            edges, dtype = messages.edge_index(graph), _promoted(x.dtype, edge_weight)
            self._cached_edge_index = edges, weight.view(-1).to(dtype)
        elif planned is None or planned.edge_index is not cache[0] or planned.graph.num_nodes[0] != x.shape[0]:
            edges, weight = cache
        else:
            self._plan(x, planned.graph, None)  # This checks the device.
            return planned
        self._cached_plan = planned = _Cached(edges, self._plan(x, edges, weight), weight.reshape(-1, 1))
        return planned

    def _normalised(
        self, graph: Graph, adjacency: Adjacency, edge_weight: Tensor | None, acc: torch.dtype, backend: str
    ) -> Tensor:
        if edge_weight is None:  # `improved` does not reach an unweighted graph's loops in PyG either
            return derive(
                graph, f"gcn {self.flow} {adjacency.add_self_loops} {acc}", lambda: degree_weights(adjacency, True, acc)
            )
        weight = edge_weight.to(acc).reshape(-1)
        if adjacency.add_self_loops:
            weight = _move_loops(weight, adjacency, 2.0 if self.improved else 1.0)
        return gcn_norm(backend, GcnNormInputs(weight.unsqueeze(1), adjacency.src, adjacency.dst))[0]

    def _needs_no_plan(self, x: Tensor, edge_index: Tensor | Graph) -> bool:
        if torch.compiler.is_compiling() or type(edge_index) is not Tensor or not self.normalize or self.explain:
            return False
        check_tensor("edge_index", edge_index, (2, "E"), INDEX_DTYPES, x.device)
        (nodes, width), bias = x.shape, self.bias
        fits = bias is None or (bias.shape == (width,) and bias.dtype == x.dtype and bias.is_cpu)
        return fits and x.itemsize >= 4 and 0 < (nodes + edge_index.shape[1]) * width <= MOST_UNSORTED

    def _sum_unsorted(self, x: Tensor, edge_index: Tensor) -> Tensor:
        edges = edge_index.clone() if torch.is_grad_enabled() else edge_index
        inputs = UnsortedGcnInputs(x, self.bias, edges, bool(self.add_self_loops), self.flow != "source_to_target")
        return unsorted_gcn("cpu", inputs)[0]

    def forward(self, x: Tensor, edge_index: Tensor | Graph, edge_weight: Tensor | None = None) -> Tensor:
        if isinstance(x, (tuple, list)):
            raise ValueError("x must be a single tensor: GCNConv does not support bipartite message passing")
        lin, stacked = self.lin, isinstance(x, Tensor) and x.dim() > 2
        if type(lin) is pyg.Linear and not stacked:  # Another module may take other inputs.
            check_features("x", x, lin.in_channels, lin.weight)
        elif not isinstance(x, Tensor):
            raise TypeError(f"x must be a tensor; got {type(x).__name__}")
        cache = self._cached_edge_index if self.normalize else None
        cached, given_weight = self.normalize and (self.cached or cache is not None), cache[1] if cache else edge_weight
        unsupported = "an x with more than two dimensions" if stacked else self._unsupported(edge_index)
        backend = self._choose(x.device, _promoted(x.dtype, given_weight), unsupported)
        if backend == "pyg":
            if not is_sparse(edge_index) and self._cached_edge_index is None:
                self._plan(x, edge_index, edge_weight)
            return super().forward(x, plain_edges(edge_index), edge_weight)

        projected = project(lin, x)
        check_tensor("lin's output", projected, (x.shape[0], "channels"), device=x.device)
        if backend == "cpu" and edge_weight is None and not cached and self._needs_no_plan(projected, edge_index):
            return self._sum_unsorted(projected, cast(Tensor, edge_index))

        dtype = _promoted(projected.dtype, given_weight)
        acc, weight = acc_dtype(dtype), edge_weight
        if acc != acc_dtype(projected.dtype):
            projected = projected.to(acc)
        if cached:
            _, graph, weight = self._from_cache(projected, edge_index, edge_weight, backend)
        else:
            graph = self._plan(x, edge_index, edge_weight)
        adjacency = self._adjacency(graph, bool(self.normalize and self.add_self_loops and not cached))
        if self.normalize and not cached:
            weight = self._normalised(graph, adjacency, edge_weight, acc, backend)
        elif weight is not None:
            weight = weight.to(acc).reshape(-1, 1)
        mask = self._mask(graph, adjacency, acc)
        if mask is not None:
            weight = mask if weight is None else weight * mask
        return add(aggregate(backend, AggregateInputs(projected, weight, *adjacency))[0].to(dtype), self.bias)
