"""PyG's ``GCNConv`` on the kernels."""

from typing import Any, NamedTuple, cast

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch.nn.functional import pad
from torch_geometric.nn.conv.gcn_conv import gcn_norm as pyg_gcn_norm
from torch_geometric.typing import SparseTensor

from ..backends import resolve
from ..backends.interface import acc_dtype, means_cpu
from ..checks import INDEX_DTYPES, check_tensor
from ..graph.adjacency import Adjacency
from ..graph.degrees import degree_weights
from ..graph.graph import Graph, as_graph, derive, from_csrs
from ..graph.sparse import is_sparse
from ..internals import running_transform
from ..ops.aggregate import AggregateInputs, aggregate
from ..ops.gcn_norm import GcnNormInputs, gcn_norm
from ..ops.products import project
from ..ops.unsorted_gcn import UnsortedGcnInputs, unsorted_gcn
from .drop_in import DropIn, add
from .inputs import WEIGHT_DTYPES, check_rows, entry_weights, num_destinations, plain_edges
from .messages import Messages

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

    edge_index: Any  # This is the cache's own object, by which a cache that has been replaced is noticed.
    graph: Graph
    weight: Tensor | None  # Unlike the cache's weights, these are not rounded to half precision.


class GCNConv(DropIn, pyg.GCNConv):
    """:class:`torch_geometric.nn.GCNConv`, with its arguments and state dict, plus ``backend``."""

    # propagate_type: (x: Tensor, edge_weight: OptTensor)

    _cached_edge_index: tuple[Tensor, Tensor | None] | None
    _cached_adj_t: Any
    _cached_plan: _Cached | None = None

    def _plan(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None) -> tuple[Graph, Tensor | None]:
        """The checked edges and their weights. A matrix has its own."""
        nodes = x.shape[self.node_dim]
        is_square = self.normalize or self.flow != "source_to_target"
        graph = as_graph(edge_index, (nodes, nodes if is_square else num_destinations(edge_index, nodes)), x.device)
        if graph.matrix is not None:
            return graph, entry_weights(graph)
        if edge_weight is not None:
            column = isinstance(edge_weight, Tensor) and edge_weight.dim() == 2
            check_tensor("edge_weight", edge_weight, (graph.num_edges, 1)[: 1 + column], WEIGHT_DTYPES, x.device)
        return graph, edge_weight

    def _pygs_cache(self, edge_index: Any) -> tuple[Any, Tensor | None] | None:
        if not isinstance(edge_index, SparseTensor):
            return self._cached_edge_index
        return None if self._cached_adj_t is None else (self._cached_adj_t, None)

    def _cache_matrix(self, x: Tensor, matrix: Any) -> None:
        """PyG's cache holds a matrix as a matrix, so PyG's code makes it."""
        options = {"improved": self.improved, "add_self_loops": self.add_self_loops, "dtype": x.dtype}
        if isinstance(matrix, SparseTensor):
            self._cached_adj_t = pyg_gcn_norm(matrix, **options)
        else:
            matrix = matrix.coalesce() if matrix.is_sparse else matrix.to_sparse_csr()
            self._cached_edge_index = pyg_gcn_norm(matrix, num_nodes=x.shape[0], **options)

    def _from_cache(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None, backend: str) -> _Cached:
        """The first call's edges and normalised weights. They lie in PyG's own cache, which every back end shares."""
        if self._pygs_cache(edge_index) is None and is_sparse(edge_index):
            self._plan(x, edge_index, None)
            self._cache_matrix(x, edge_index)
        cache, planned = self._pygs_cache(edge_index), self._cached_plan
        if cache is None:
            graph, _ = self._plan(x, edge_index, edge_weight)
            adjacency = self._adjacency(graph, bool(self.add_self_loops))
            messages = Messages(graph, adjacency)
            weight = messages.to_pyg(self._normalised(graph, adjacency, edge_weight, acc_dtype(x.dtype), backend))
            cache = messages.edge_index(), weight
            self._cached_edge_index = cache[0], weight.view(-1).to(_promoted(x.dtype, edge_weight))
        elif planned is not None and planned.edge_index is cache[0] and planned.graph.num_nodes[0] == x.shape[0]:
            self._plan(x, planned.graph, planned.weight)  # This checks the device.
            return planned
        graph, weights = self._plan(x, *cache)
        planned = _Cached(cache[0], from_csrs(False, graph.src, graph.dst), weights)
        self._cached_plan = planned
        return planned

    def _normalised(
        self, graph: Graph, adjacency: Adjacency, edge_weight: Tensor | None, acc: torch.dtype, backend: str
    ) -> Tensor:
        matrix, fill = graph.matrix, 2.0 if self.improved else 1.0
        # PyG adds its loops to the diagonal of one of PyTorch's matrices, and replaces that of a SparseTensor.
        adds_to_loops = matrix is not None and matrix.layout is not None and adjacency.replaces_loops
        # In PyG, `improved` does not reach the loops of an unweighted edge_index.
        if edge_weight is None and (matrix is None or not (self.improved or adds_to_loops)):
            return derive(
                graph, f"gcn {self.flow} {adjacency.add_self_loops} {acc}", lambda: degree_weights(adjacency, True, acc)
            )
        weight = torch.ones(graph.num_edges, device=graph.device) if edge_weight is None else edge_weight
        weight = weight.to(acc).reshape(-1)
        if adjacency.add_self_loops and matrix is None:
            weight = _move_loops(weight, adjacency, fill)
        elif adjacency.add_self_loops:
            weight = weight if adds_to_loops else weight.masked_fill(adjacency.is_loop(), 0)
            weight = pad(weight, (0, adjacency.num_loops), value=fill)
        return gcn_norm(backend, GcnNormInputs(weight.unsqueeze(1), adjacency.src, adjacency.dst))[0]

    def _needs_no_plan(self, x: Tensor, edge_index: Tensor | Graph) -> bool:
        if torch.compiler.is_compiling() or type(edge_index) is not Tensor or not self.normalize or self.explain:
            return False
        check_tensor("edge_index", edge_index, (2, "E"), INDEX_DTYPES, x.device)
        (nodes, width), bias = x.shape, self.bias
        fits = bias is None or (bias.shape == (width,) and bias.dtype == x.dtype and bias.is_cpu)
        return fits and x.itemsize >= 4 and 0 < (nodes + edge_index.shape[1]) * width <= MOST_UNSORTED

    def _sum_unsorted(self, x: Tensor, edge_index: Tensor, backend: str) -> Tensor:
        edges = edge_index.clone() if torch.is_grad_enabled() else edge_index
        inputs = UnsortedGcnInputs(x, self.bias, edges, bool(self.add_self_loops), self.flow != "source_to_target")
        return unsorted_gcn(backend, inputs)[0]

    def forward(self, x: Tensor, edge_index: Tensor | Graph, edge_weight: Tensor | None = None) -> Tensor:
        if isinstance(x, (tuple, list)):
            raise ValueError("x must be a single tensor: GCNConv does not support bipartite message passing")
        lin, stacked = self.lin, isinstance(x, Tensor) and x.dim() > 2
        if type(lin) is pyg.Linear and not stacked:  # Another module may take other inputs.
            check_rows("x", x, lin, None)
        elif not isinstance(x, Tensor):
            raise TypeError(f"x must be a tensor; got {type(x).__name__}")
        cache, is_matrix = self._pygs_cache(edge_index) if self.normalize else None, is_sparse(edge_index)
        edge_weight = None if is_matrix and not self.explain else edge_weight
        cached, given_weight = self.normalize and (self.cached or cache is not None), cache[1] if cache else edge_weight
        unsupported = (
            "an x with more than two dimensions" if stacked else self._why_edges_unsupported(edge_index, (0, 0))
        )
        backend = resolve(
            self.backend, x.device, _promoted(x.dtype, given_weight), unsupported or self.why_no_kernels()
        )
        if backend == "pyg":
            if not (is_matrix or cache or running_transform()):
                self._plan(x, edge_index, edge_weight)
            return super().forward(x, plain_edges(edge_index), edge_weight)

        projected = project(lin, x)
        check_tensor("lin's output", projected, (x.shape[0], "channels"), device=x.device)
        is_plain = edge_weight is None and not (cached or is_matrix)
        if is_plain and means_cpu(backend, x.device) and self._needs_no_plan(projected, edge_index):
            return self._sum_unsorted(projected, cast(Tensor, edge_index), backend)

        dtype = _promoted(projected.dtype, given_weight)
        acc = acc_dtype(dtype)
        if acc != acc_dtype(projected.dtype):
            projected = projected.to(acc)
        if cached:
            _, graph, weight = self._from_cache(projected, edge_index, edge_weight, backend)
        else:
            graph, weight = self._plan(x, edge_index, edge_weight)
        adjacency = self._adjacency(graph, bool(self.normalize and self.add_self_loops and not cached))
        if self.normalize and not cached:
            weight = self._normalised(graph, adjacency, weight, acc, backend)
        elif weight is not None:
            weight = weight.to(acc).reshape(-1, 1)
        mask = self._mask(graph, adjacency, acc)
        if mask is not None:
            weight = mask if weight is None else weight * mask
        return add(aggregate(backend, AggregateInputs(projected, weight, *adjacency))[0].to(dtype), self.bias)
