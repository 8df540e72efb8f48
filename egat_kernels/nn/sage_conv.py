"""PyG's ``SAGEConv`` on the kernels."""

import torch_geometric.nn as pyg
from torch import Tensor
from torch.nn.functional import normalize

from ..graph import Graph
from ..graph.sparse import is_sparse
from ..ops.modules import is_plain, is_plain_linear
from ..ops.products import autocast, linear, project
from .aggregation_conv import AggregationConv, why_unsupported
from .drop_in import AGGREGATIONS, add
from .inputs import Features, Size, check_nodes, node_counts, plain_edges, sides, size_for_pyg


class SAGEConv(AggregationConv, pyg.SAGEConv):
    """:class:`torch_geometric.nn.SAGEConv`, with its arguments and state dict, plus ``backend``."""

    # propagate_type: (x: OptPairTensor)

    def _projects_first(self, x: Tensor) -> bool:
        """Whether ``lin_l`` may come before the aggregation, and narrows the rows enough for that to pay."""
        lin = self.lin_l
        if 2 * self.out_channels > x.shape[1] or AGGREGATIONS[self.aggr] is pyg.MaxAggregation:
            return False
        return is_plain_linear(lin, bias=True) or is_plain_linear(lin)

    def forward(self, x: Features, edge_index: Tensor | Graph, size: Size = None) -> Tensor:
        x_src, x_dst = sides(x)
        unsupported, counts = why_unsupported(x_src) or why_unsupported(x_dst), (0, 0)
        if unsupported is None:
            is_known = self.project or self.aggr in self.aggregations  # Another aggregation may change the width.
            first = self.lin if self.project else self.lin_l if is_known else None
            check_nodes(x, first, self.lin_r if self.root_weight else None)
            # PyG does not hold the destinations' features against a matrix unless it uses them.
            counted = x_dst if self.root_weight or not is_sparse(edge_index) else None
            counts = node_counts(x_src, counted, edge_index, size)
        backend, graph = self._route(edge_index, counts, x_src.device, x_src.dtype, unsupported)
        if backend == "pyg" or graph is None:
            return super().forward(x, plain_edges(edge_index), size_for_pyg(edge_index, size))

        if self.project:
            x_src = project(self.lin, x_src).relu()
        # With a root weight every row of x meets a weight anyway, so one that is infinite does no new harm.
        if self.root_weight and x_src is x_dst and self._projects_first(x_src):
            out, bias = self._aggregate(linear(x_src, self.lin_l.weight), graph, backend), self.lin_l.bias
            out = add(out, None if bias is None else autocast(bias))
        else:
            out = project(self.lin_l, self._aggregate(x_src, graph, backend))
        if self.root_weight and x_dst is not None:
            root = project(self.lin_r, x_dst)
            # Only a plain map's result is sure to be free to overwrite.
            out = add(out, root) if is_plain(self.lin_l, pyg.Linear) else out + root
        return normalize(out, dim=-1) if self.normalize else out
