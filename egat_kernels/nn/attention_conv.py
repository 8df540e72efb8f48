"""What ``GATConv``, ``GATv2Conv`` and ``TransformerConv`` share: edge features, dropout, and the output."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import dropout
from torch_geometric.utils import scatter

from ..backends.interface import acc_dtype
from ..checks import FEATURE_DTYPES, check_choice, check_tensor
from ..graph.adjacency import Adjacency, identity_csr
from ..graph.graph import Graph, derive
from ..ops.aggregate import AggregateInputs, aggregate
from ..ops.modules import is_plain_linear
from ..ops.products import project
from .drop_in import DropIn, add
from .inputs import check_rows
from .messages import Messages

LINEAR_FILLS = ("mean", "add", "sum")
FILLS = (*LINEAR_FILLS, "min", "max", "amin", "amax", "mul", "any")
Output = Tensor | tuple[Tensor, Any]


class AttentionConv(DropIn):
    def _check_edges(self, edge_attr: Any, graph: Graph) -> Tensor:
        if isinstance(edge_attr, Tensor) and edge_attr.dim() == 1:
            edge_attr = edge_attr.unsqueeze(1)
        check_rows("edge_attr", edge_attr, self.lin_edge, graph.device, graph.num_edges)
        return edge_attr

    def _check_vector(self, att: Tensor, device: torch.device) -> None:
        """The kernels trust their shapes, which a replaced parameter or submodule could have changed."""
        check_tensor("an attention vector", att, (1, self.heads, self.out_channels), device=device)

    def _project(self, linear: Any, x: Tensor, other: Tensor | None = None) -> Tensor:
        """``linear(x)``, checked. It must have the dtype of ``other``, if that is given."""
        out, dtypes = project(linear, x), FEATURE_DTYPES if other is None else (other.dtype,)
        check_tensor("a projection's output", out, (x.shape[0], self.heads * self.out_channels), dtypes, x.device)
        return out

    def _with_loop_rows(self, rows: Tensor, graph: Graph, adjacency: Adjacency, backend: str) -> Tensor:
        """Appends a row for each added loop. As in PyG, a reduction is by ``edge_index[1]`` whatever the flow."""
        if not adjacency.add_self_loops:
            return rows
        fill, shape = self.fill_value, (adjacency.num_loops, rows.shape[1])
        if fill is None or isinstance(fill, (int, float)):
            return torch.cat([rows, rows.new_full(shape, 1.0 if fill is None else fill)])
        if isinstance(fill, Tensor):
            if fill.dim() > 2 or any(n not in (1, m) for n, m in zip(fill.shape[::-1], shape[::-1], strict=False)):
                raise ValueError(f"fill_value must broadcast to {list(shape)}; got shape {list(fill.shape)}")
            return torch.cat([rows, fill.to(rows).expand(shape)])
        check_choice("fill_value", fill, FILLS)
        if fill in LINEAR_FILLS:
            acc, each_edge = acc_dtype(rows.dtype), identity_csr(graph.num_edges, graph.device)
            shares = derive(
                graph, f"fill {fill} {acc}", lambda: _shares(graph, ~adjacency.is_loop(), fill, acc, backend)
            )
            (reduced,) = aggregate(backend, AggregateInputs(rows, shares, each_edge, graph.dst))
        else:
            nodes = graph.num_nodes[1]  # Real loops go to a spare row.
            index = graph.dst.index[: graph.num_edges].long().masked_fill(adjacency.is_loop(), nodes)
            reduced = scatter(rows, index, 0, nodes + 1, fill)
        return torch.cat([rows, reduced[: adjacency.num_loops]])

    def _without_loops(self, edge_attr: Tensor, adjacency: Adjacency) -> Tensor:
        """Zeroes the features of the real loops that PyG discards. A weight of zero would not hide an infinite one."""
        return edge_attr.masked_fill(adjacency.is_loop().unsqueeze(1), 0) if adjacency.replaces_loops else edge_attr

    def _project_edges(
        self, edge_attr: Tensor, graph: Graph, adjacency: Adjacency, backend: str, other: Tensor
    ) -> Tensor:
        """``lin_edge``'s output for every edge and added loop."""
        rows = self._with_loop_rows(self._without_loops(edge_attr, adjacency), graph, adjacency, backend)
        if is_plain_linear(self.lin_edge):
            return self._project(self.lin_edge, rows, other)
        messages = Messages(graph, adjacency)  # Any other module could tell its input from the one that PyG gives it.
        return messages.from_pyg(self._project(self.lin_edge, messages.to_pyg(rows), other))

    def _residual(self, x_dst: Tensor | None) -> Tensor | None:
        """Submodules are called in PyG's order, in which this is first, so that they draw the same random numbers."""
        res = self.res
        return None if res is None or x_dst is None else project(res, x_dst)

    def _scales(self, graph: Graph, adjacency: Adjacency, dtype: torch.dtype) -> tuple[Tensor | None, Tensor | None]:
        """Dropout's factors, and their product with the edge mask: ``[messages, H]``, or ``None`` for ones."""
        factors, mask = None, self._mask(graph, adjacency, dtype)
        if self.training and self.dropout != 0:
            # Drawn in PyG's shape, so that a seed drops the same edges. Compiled code has other random numbers anyway.
            messages = Messages(graph, Adjacency(*adjacency[:2]) if torch.compiler.is_compiling() else adjacency)
            rows = adjacency.num_messages if messages.kept is None else messages.count
            ones = torch.ones(rows, self.heads, dtype=dtype, device=graph.device)
            factors = messages.from_pyg(dropout(ones, self.dropout))
        if mask is None:
            return factors, factors
        return factors, mask.expand(-1, self.heads) if factors is None else factors * mask

    def _join_heads(self, out: Tensor) -> Tensor:
        return out if self.concat or self.heads == 1 else out.unflatten(1, (self.heads, self.out_channels)).mean(1)

    def _finish(self, out: Tensor, residual: Tensor | None) -> Tensor:
        return add(add(self._join_heads(out), residual), self.bias)

    def _weights(self, weight: Tensor, factors: Tensor | None, graph: Graph, adjacency: Adjacency) -> Any:
        """The edges as PyG lists them, and their weights after dropout. A matrix holds those as its values."""
        messages = Messages(graph, adjacency)
        weight = messages.to_pyg(weight if factors is None else weight * factors).to(next(self.parameters()).dtype)
        if graph.matrix is None:
            return messages.edge_index(), weight
        matrix = graph.matrix.with_entries(messages.edge_index(), weight)
        return matrix if graph.matrix.layout is None else (matrix, weight)


def _shares(graph: Graph, counts: Tensor, fill: str, dtype: torch.dtype, backend: str) -> Tensor:
    """``[E, 1]``: each edge's share in the sum or the mean over the edges into its node that count."""
    shares = counts.to(dtype).unsqueeze(1)
    if fill != "mean":
        return shares
    (totals,) = aggregate(
        backend, AggregateInputs(shares, None, identity_csr(graph.num_edges, graph.device), graph.dst)
    )
    return shares / totals.clamp_(min=1).index_select(0, graph.dst.index[: graph.num_edges])
