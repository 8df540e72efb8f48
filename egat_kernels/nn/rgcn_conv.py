"""PyG's ``RGCNConv`` on the kernels."""

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch.nn.functional import embedding

from .. import planning
from ..backends.base import accumulation_dtype
from ..backends.primitives import Groups
from ..checks import INDEX_DTYPES, check_tensor
from ..graph import Graph, derive
from ..ops.arcs import Arcs
from ..ops.degrees import degree_weights
from ..ops.pairs import plan_pairs
from ..ops.products import autocast, linear
from ..ops.rgcn import rgcn
from ..ops.sums import weighted_sum
from .drop_in import DropIn, add, check_features, plain_edges, typed

# In multiply-adds, as timed on a CPU: clearing a row, the Python around a product, and finding an arc's pair.
ROW_COST, PRODUCT_COST, ARC_COST = 1 << 10, 1 << 20, 1 << 12
MOST_SUMS = 1 << 23  # elements; beyond this, the zeros of pairs that do not occur cost too much memory


class RGCNConv(DropIn, pyg.RGCNConv):
    """:class:`torch_geometric.nn.RGCNConv`, with its arguments and state dict, plus ``backend``.

    ``edge_type`` may be left out if ``edge_index`` is a Graph that has types.
    """

    # propagate_type: (x: Tensor, edge_type_ptr: OptTensor)

    sums = ("mean", "add", "sum")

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
        return planning.group(x, width, name)[0] if width > 0 else x

    def _matrices(self) -> Tensor:
        """``[relations, blocks, in / blocks, out / blocks]``."""
        matrices, blocks = self.weight, self.num_blocks or 1
        if self.num_bases is not None:
            matrices = (self.comp @ matrices.flatten(1)).unflatten(1, matrices.shape[1:])
        matrices = matrices.unsqueeze(1) if self.num_blocks is None else matrices
        shape = (self.num_relations, blocks, self.in_channels_l // blocks, self.out_channels // blocks)
        check_tensor("weight", matrices, shape)
        return matrices

    def _look_up(self, ids: Tensor | None, graph: Graph, arcs: Arcs, weight: Tensor | None, backend: str) -> Tensor:
        """With featureless nodes, an edge's message is a row of its relation's matrix."""

        def by_row() -> Groups:
            senders = arcs.senders.key[: arcs.edges]
            row = graph.plan.feature.key.long() * self.in_channels_l + (senders if ids is None else ids[senders])
            return Groups(*planning.group(row, self.num_relations * self.in_channels_l, "x"))

        rows = derive(graph, f"rows {self.flow}", by_row, typed=True) if ids is None else by_row()
        table = self._matrices().reshape(-1, self.out_channels)
        return weighted_sum(backend, table, weight, *Arcs(rows, arcs.receivers).flatten())[0]

    def _is_dense(self, arcs: Arcs) -> bool:
        """Whether one product over all (receiver, relation) pairs beats one per relation over the pairs that occur."""
        if self.num_blocks is not None or torch.compiler.is_compiling():  # one program must serve every graph
            return False
        rows, relations = self.num_relations * arcs.receivers.size, self.num_relations
        cost = rows * (self.in_channels_l * self.out_channels + ROW_COST)
        return cost <= relations * PRODUCT_COST + arcs.edges * ARC_COST and rows * self.in_channels_l <= MOST_SUMS

    def _weights(self, graph: Graph, arcs: Arcs, by_pair: Groups) -> Tensor | None:
        """Each arc's share in its pair's mean, times its edge mask; ``None`` for ones."""
        real = accumulation_dtype(self.weight.dtype)
        mask = self._mask(graph, arcs, real)
        if self.aggr != "mean":
            return mask
        grouped = Arcs(arcs.senders, by_pair)
        shares = derive(graph, f"shares {self.flow} {real}", lambda: degree_weights(grouped, False, real), typed=True)
        return shares if mask is None else shares * mask

    def _all_pairs(self, x: Tensor, graph: Graph, arcs: Arcs, backend: str) -> Tensor:
        """Sums for every (receiver, relation) pair, and one product."""
        nodes, relations = arcs.receivers.size, self.num_relations

        def group() -> Groups:
            pair = graph.plan.feature.key.add(arcs.receivers.key[: arcs.edges], alpha=relations)
            return Groups(*planning.group(pair, nodes * relations, "edge_type"))

        by_pair = derive(graph, f"all pairs {self.flow} {relations}", group, typed=True)
        weight, matrix = self._weights(graph, arcs, by_pair), self._matrices().reshape(-1, self.out_channels)
        sums = weighted_sum(backend, autocast(x), weight, *Arcs(arcs.senders, by_pair).flatten())[0]
        return linear(sums.view(nodes, matrix.shape[0]), matrix.t())

    def _aggregate(self, x: Tensor | None, graph: Graph, backend: str) -> Tensor:
        arcs, features = self._arcs(graph), x if x is not None and x.is_floating_point() else None
        if features is not None and self._is_dense(arcs):
            return self._all_pairs(features, graph, arcs, backend)
        pairs = derive(graph, f"pairs {self.flow}", lambda: plan_pairs(arcs.receivers, graph.plan.feature), typed=True)
        weight = self._weights(graph, arcs, pairs.arcs)
        if features is None:
            return self._look_up(x, graph, arcs, weight, backend)
        matrices = autocast(self._matrices())
        return rgcn(backend, autocast(features), matrices, weight, list(arcs.senders), pairs.flatten())[0]

    def forward(
        self,
        x: Tensor | tuple[Tensor | None, Tensor] | None,
        edge_index: Tensor | Graph,
        edge_type: Tensor | None = None,
    ) -> Tensor:
        like, root = self.weight, self.root
        paired = isinstance(x, tuple)
        x_src, x_dst = x if isinstance(x, tuple) else (x, x)
        x_src = self._check_nodes("x[0]" if paired else "x", x_src, self.in_channels_l)
        root_width = -1 if root is None else root.shape[0]
        if paired or root_width not in (-1, self.in_channels_l):
            x_dst = self._check_nodes("x[1]" if paired else "x", x_dst, root_width)
        sources, destinations = (self.in_channels_l if side is None else side.shape[0] for side in (x_src, x_dst))
        backend = self._choose(like, self._obstacle(edge_index, (sources, destinations)))
        graph = self._checked(edge_index, (sources, destinations), like.device)
        if graph is not None:
            graph = typed(graph, edge_type, self.num_relations)
        if backend == "pyg" or graph is None:
            types = graph.edge_type if graph is not None and edge_type is None else edge_type
            return super().forward(x, plain_edges(edge_index), None if types is None else types.long())

        out = self._aggregate(x_src, graph, backend)
        if root is not None:
            if x_dst is None:
                out = add(out, root[:destinations])
            else:
                out = add(out, linear(x_dst, root.t()) if x_dst.is_floating_point() else embedding(x_dst, root))
        return add(out, self.bias)
