"""PyG's ``RGCNConv`` on the kernels."""

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch.nn.functional import embedding

from ..backends.csr import CSR
from ..backends.interface import acc_dtype
from ..checks import INDEX_DTYPES, check_tensor, known
from ..graph.adjacency import Adjacency
from ..graph.degrees import degree_weights
from ..graph.graph import Graph, derive
from ..graph.planning import group_by
from ..graph.relation_pairs import plan_pairs
from ..ops.aggregate import AggregateInputs, aggregate
from ..ops.products import autocast, linear
from ..ops.rgcn import RgcnInputs, rgcn
from .drop_in import DropIn, add
from .inputs import check_features, plain_edges, relation_csr, typed

# In multiply-adds, as timed on a CPU: clearing a row, the Python around a product, and finding an edge's pair.
ROW_COST, PRODUCT_COST, EDGE_COST = 1 << 10, 1 << 20, 1 << 12
MOST_SUMS = 1 << 23  # Beyond this many elements, the zeros of pairs that do not occur cost too much memory.


class RGCNConv(DropIn, pyg.RGCNConv):
    """:class:`torch_geometric.nn.RGCNConv`, with its arguments and state dict, plus ``backend``.

    ``edge_type`` may be left out if ``edge_index`` is a Graph that has types.
    """

    # propagate_type: (x: Tensor, edge_type_ptr: OptTensor)

    aggregations = ("mean", "add", "sum")

    def _check_nodes(self, name: str, x: Tensor | None, width: int) -> Tensor | None:
        """Features, ids of featureless nodes, or ``None`` where every node is its own id."""
        if x is not None and not (isinstance(x, Tensor) and x.dtype in INDEX_DTYPES):
            check_features(name, x, width, self.weight)
            return x
        if self.num_blocks is not None:
            raise ValueError(f"{name} must hold features, not ids or None, in a layer with num_blocks")
        if x is None:
            return None
        check_tensor(name, x, ("N",), INDEX_DTYPES, self.weight.device)
        return group_by(x, width, name).index if width > 0 else x

    def _matrices(self) -> Tensor:
        """``[relations, blocks, in / blocks, out / blocks]``."""
        matrices, blocks = self.weight, self.num_blocks or 1
        if self.num_bases is not None:
            matrices = (self.comp @ matrices.flatten(1)).unflatten(1, matrices.shape[1:])
        matrices = matrices.unsqueeze(1) if self.num_blocks is None else matrices
        shape = (self.num_relations, blocks, self.in_channels_l // blocks, self.out_channels // blocks)
        check_tensor("weight", matrices, shape)
        return matrices

    def _look_up(
        self, ids: Tensor | None, graph: Graph, adjacency: Adjacency, weight: Tensor | None, backend: str
    ) -> Tensor:
        """With featureless nodes, an edge's message is a row of its relation's matrix."""

        def by_row() -> CSR:
            sources = adjacency.src.index[: adjacency.dst.nnz]
            row = relation_csr(graph).index.long() * self.in_channels_l + (sources if ids is None else ids[sources])
            return group_by(row, self.num_relations * self.in_channels_l, "x")

        rows = derive(graph, f"rows {self.flow} {self.num_relations}", by_row, typed=True) if ids is None else by_row()
        table = self._matrices().reshape(-1, self.out_channels)
        return aggregate(backend, AggregateInputs(table, weight, rows, adjacency.dst))[0]

    def _is_dense(self, adjacency: Adjacency) -> bool:
        """Whether one product over all (destination, relation) pairs beats one per relation over those that occur."""
        if self.num_blocks is not None or torch.compiler.is_compiling():  # One program must serve every graph.
            return False
        rows, relations = self.num_relations * adjacency.dst.num_rows, self.num_relations
        cost = rows * (self.in_channels_l * self.out_channels + ROW_COST)
        return (
            cost <= relations * PRODUCT_COST + adjacency.dst.nnz * EDGE_COST and rows * self.in_channels_l <= MOST_SUMS
        )

    def _weights(self, graph: Graph, adjacency: Adjacency, by_pair: CSR) -> Tensor | None:
        """Each edge's share in its pair's mean, times its edge mask; ``None`` for ones."""
        acc = acc_dtype(self.weight.dtype)
        mask = self._mask(graph, adjacency, acc)
        if self.aggr != "mean":
            return mask
        grouped = Adjacency(adjacency.src, by_pair)
        shares = derive(graph, f"shares {self.flow} {acc}", lambda: degree_weights(grouped, False, acc), typed=True)
        return shares if mask is None else shares * mask

    def _all_pairs(self, x: Tensor, graph: Graph, adjacency: Adjacency, backend: str) -> Tensor:
        """Sums for every (destination, relation) pair, and one product."""
        nodes, relations = adjacency.dst.num_rows, self.num_relations

        def group() -> CSR:
            pair = relation_csr(graph).index.add(adjacency.dst.index[: adjacency.dst.nnz], alpha=relations)
            return group_by(pair, nodes * relations, "edge_type")

        by_pair = derive(graph, f"all pairs {self.flow} {relations}", group, typed=True)
        weight, matrix = self._weights(graph, adjacency, by_pair), self._matrices().reshape(-1, self.out_channels)
        sums = aggregate(backend, AggregateInputs(autocast(x), weight, adjacency.src, by_pair))[0]
        return linear(sums.view(nodes, matrix.shape[0]), matrix.t())

    def _aggregate(self, x: Tensor | None, graph: Graph, backend: str) -> Tensor:
        adjacency, features = self._adjacency(graph), x if x is not None and x.is_floating_point() else None
        if features is not None and self._is_dense(adjacency):
            return self._all_pairs(features, graph, adjacency, backend)
        pairs = derive(graph, f"pairs {self.flow}", lambda: plan_pairs(adjacency.dst, relation_csr(graph)), typed=True)
        weight = self._weights(graph, adjacency, pairs.edges_by_pair)
        if features is None:
            return self._look_up(x, graph, adjacency, weight, backend)
        matrices = self._matrices()
        if relation_csr(graph).num_rows < self.num_relations:  # A Graph's types may stop short of the layer's.
            matrices = matrices[: relation_csr(graph).num_rows]
        inputs = RgcnInputs(autocast(features), autocast(matrices), weight, pairs.offsets, adjacency.src, *pairs[:2])
        return rgcn(backend, inputs)[0]

    def forward(
        self,
        x: Tensor | tuple[Tensor | None, Tensor] | None,
        edge_index: Tensor | Graph,
        edge_type: Tensor | None = None,
    ) -> Tensor:
        matrices, root = self.weight, self.root
        paired = isinstance(x, tuple)
        x_src, x_dst = x if isinstance(x, tuple) else (x, x)
        x_src = self._check_nodes("x[0]" if paired else "x", x_src, self.in_channels_l)
        root_width = -1 if root is None else known(root.shape[0])
        if paired or root_width not in (-1, self.in_channels_l):
            x_dst = self._check_nodes("x[1]" if paired else "x", x_dst, root_width)
        sources, destinations = (self.in_channels_l if side is None else side.shape[0] for side in (x_src, x_dst))
        backend, graph = self._route(edge_index, (sources, destinations), matrices.device, matrices.dtype)
        if graph is not None:
            graph = typed(graph, edge_type, self.num_relations)
        if backend == "pyg" or graph is None:
            types = edge_index.edge_type if isinstance(edge_index, Graph) and edge_type is None else edge_type
            return super().forward(x, plain_edges(edge_index), None if types is None else types.long())

        out = self._aggregate(x_src, graph, backend)
        if root is not None:
            if x_dst is None:
                out = add(out, root[:destinations])
            else:
                out = add(out, linear(x_dst, root.t()) if x_dst.is_floating_point() else embedding(x_dst, root))
        return add(out, self.bias)
