"""One EGAT layer."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, pad
from torch_geometric.nn import Linear
from torch_geometric.nn.inits import glorot, reset, zeros

from ..backends import check_name, resolve
from ..backends.interface import acc_dtype
from ..checks import check_choice, check_count, check_fraction, check_tensor
from ..graph.graph import Graph, per_edge
from ..graph.planning import MAX_EDGES
from ..internals import is_traced
from ..ops.blocks import FILLS, Blocks, attend, attend_unprojected
from ..ops.modules import is_plain_linear
from ..ops.products import autocast, autocast_dtype, project
from ..ops.scores import can_fold, fold, folds_on
from ..ops.weights import AttentionWeights, attention_weights, listed_weights
from .inputs import check_features, edge_rows
from .layer import FusedLayer

# A layer with no edge block projects sums in place of edges if that saves enough, as timed on a CPU. A node's sums cost
# as much as this many edges, the extra calls as much as this many multiply-adds, and narrower heads gain nothing.
EDGES_PER_NODE, MIN_SAVED, MIN_WIDTH = 3, 1 << 25, 16


def _check_width(name: str, value: int) -> int:
    return -1 if value == -1 else check_count(name, value)


def _linear(in_channels: int, out_channels: int) -> nn.Module:
    if in_channels == -1:
        return Linear(-1, out_channels, bias=False, weight_initializer="glorot")
    return nn.Linear(in_channels, out_channels, bias=False)


def _extra(residual: Any, features: Tensor, bias: Tensor | None, backend: str) -> Tensor | None:
    """What a residual map and a bias add to an output, if anything."""
    mapped = None if residual is None else project(residual, features, backend)
    return mapped if bias is None else autocast(bias) if mapped is None else mapped + autocast(bias)


class EGATConv(FusedLayer):
    """Edge-featured graph attention (Chen and Chen, arXiv 2101.07671): updates nodes and edges side by side.

    Args:
        in_channels: Width of the node inputs, or -1 to take it from the first call.
        edge_dim: Width of the edge inputs, or -1 likewise.
        out_channels: Node output width per head, ``C``.
        edge_out_channels: Edge output width per head, ``Ce``.
        heads: Number of heads, ``H``.
        negative_slope: LeakyReLU's slope, from 0 to 1.
        loop_fill: A virtual loop's edge feature: the ``"mean"`` over the node's edges, or ``"zeros"``.
        via_fill: The node through which an edge attends to itself: the ``"mean"`` of its ends, or ``"zeros"``.
        undirected: Each edge is listed once and joins both ways; see :func:`~egat_kernels.unique_edges`.
        update_edges: If false there is no edge block and none of its parameters, and the edge output is ``None``.
        dropout: The probability that a weight of node attention is dropped in training.
        bias: Adds a learnt vector to the new nodes, and another to the new edges.
        residual: Adds a linear map of the nodes' inputs to the new nodes, and likewise for the edges.
        backend: ``"fused"``, ``"cpu"``, ``"cuda"``, ``"triton"`` or ``"pyg"``.
    """

    def __init__(
        self,
        in_channels: int,
        edge_dim: int,
        out_channels: int,
        edge_out_channels: int,
        heads: int = 1,
        *,
        negative_slope: float = 0.2,
        loop_fill: str = "mean",
        via_fill: str = "mean",
        undirected: bool = False,
        update_edges: bool = True,
        dropout: float = 0.0,
        bias: bool = False,
        residual: bool = False,
        backend: str = "fused",
    ) -> None:
        super().__init__(node_dim=0)
        self.in_channels = _check_width("in_channels", in_channels)
        self.edge_dim = _check_width("edge_dim", edge_dim)
        self.out_channels = check_count("out_channels", out_channels)
        self.edge_out_channels = check_count("edge_out_channels", edge_out_channels)
        self.heads = check_count("heads", heads)
        self.negative_slope = check_fraction("negative_slope", negative_slope)
        self.loop_fill = check_choice("loop_fill", loop_fill, FILLS)
        self.via_fill = check_choice("via_fill", via_fill, FILLS)
        self.dropout = check_fraction("dropout", dropout)
        self.undirected, self.update_edges, self.backend = undirected, update_edges, check_name(backend)

        def vector(channels: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(self.heads, channels))

        width, edge_width = self.heads * self.out_channels, self.heads * self.edge_out_channels
        self.lin_node: Any = _linear(self.in_channels, width)
        self.lin_edge: Any = _linear(self.edge_dim, edge_width)
        self.att_dst, self.att_src = vector(self.out_channels), vector(self.out_channels)
        self.att_edge = vector(self.edge_out_channels)
        if update_edges:
            self.line_att_dst, self.line_att_src = vector(self.edge_out_channels), vector(self.edge_out_channels)
            self.line_att_via = vector(self.out_channels)
        self.res_node = _linear(self.in_channels, width) if residual else None
        self.res_edge = _linear(self.edge_dim, edge_width) if residual and update_edges else None
        self.bias_node = nn.Parameter(torch.empty(width)) if bias else None
        self.bias_edge = nn.Parameter(torch.empty(edge_width)) if bias and update_edges else None
        self.reset_parameters()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A layer that was pickled before it had these options has them off."""
        held = state["_modules"].keys() | state["_parameters"].keys()
        absent = {name: None for name in ("res_node", "res_edge", "bias_node", "bias_edge") if name not in held}
        super().__setstate__({"dropout": 0.0} | absent | state)

    def reset_parameters(self) -> None:
        for name, parameter in self.named_parameters(recurse=False):
            (zeros if name.startswith("bias") else glorot)(parameter)
        for linear in (self.lin_node, self.lin_edge, self.res_node, self.res_edge):
            if type(linear) is nn.Linear and linear.bias is None:
                glorot(linear.weight)
            elif linear is not None:  # Any other module starts in its own way.
                reset(linear)

    def _check(self, x: Tensor, edge_index: Any, edge_attr: Any, edge_type: Any) -> tuple[Graph, Tensor, Blocks]:
        node = self.att_dst, self.att_src, self.att_edge
        line = (self.line_att_dst, self.line_att_src, self.line_att_via) if self.update_edges else None
        blocks = Blocks(node, line, self.negative_slope, self.loop_fill, self.via_fill)
        # A lazy map knows its width from its first call on.
        check_features("x", x, getattr(self.lin_node, "in_channels", self.in_channels), node[0], "rows")
        blocks.check(self.heads, self.out_channels, self.edge_out_channels, x.device)
        graph, edge_attr = edge_rows(x, edge_index, edge_attr, edge_type, self.undirected)
        check_features("edge_attr", edge_attr, getattr(self.lin_edge, "in_channels", self.edge_dim), node[0], "rows")
        return graph, edge_attr, blocks

    def _project(self, name: str, features: Tensor, channels: int) -> Tensor:
        out = project(getattr(self, name), features, self.backend)
        check_tensor(f"{name}'s output", out, (features.shape[0], self.heads * channels), device=features.device)
        return out

    def _project_both(self, x: Tensor, edge_attr: Tensor) -> tuple[Tensor, Tensor]:
        h = self._project("lin_node", x, self.out_channels)
        return h, self._project("lin_edge", edge_attr, self.edge_out_channels)

    def _sums_before_projecting(self, backend: str, graph: Graph, edge_attr: Tensor) -> bool:
        """Whether projecting each node's sums of edge inputs is exact, and quicker than projecting the edges."""
        if self.update_edges or graph.undirected or graph.relation is not None:
            return False
        if backend == "pyg" or is_traced(edge_attr):
            return False
        shape = self.heads * self.edge_out_channels, edge_attr.shape[1]
        saved = (graph.num_edges - EDGES_PER_NODE * graph.num_nodes[1]) * shape[0] * shape[1]
        if saved < MIN_SAVED or graph.num_edges * self.heads > MAX_EDGES or self.edge_out_channels < MIN_WIDTH:
            return False
        is_wide = edge_attr.itemsize >= 4 and autocast_dtype(edge_attr) is None
        lin = self.lin_edge
        return is_wide and is_plain_linear(lin) and lin.weight.shape == shape and lin.weight.dtype == edge_attr.dtype

    def _can_fold(self, backend: str, x: Tensor, edge_attr: Tensor) -> bool:
        if not folds_on(backend, x.device):
            return False
        width, edge_width = self.heads * self.out_channels, self.heads * self.edge_out_channels
        channels = x.shape[0] * width + edge_attr.shape[0] * edge_width
        return can_fold(self.lin_node, x, width, channels) and can_fold(self.lin_edge, edge_attr, edge_width, channels)

    def _with_extras(
        self, x: Tensor, graph: Graph, edge_attr: Tensor, new_x: Tensor, new_edges: Any, merged: Tensor
    ) -> tuple[Tensor, Tensor | None, Tensor]:
        if (extra := _extra(self.res_node, x, self.bias_node, self.backend)) is not None:
            new_x, merged = new_x + extra, merged + pad(extra, (0, self.heads * self.edge_out_channels))
        if (extra := _extra(self.res_edge, edge_attr, self.bias_edge, self.backend)) is not None:
            new_edges = new_edges + (extra if self.res_edge is None else per_edge(graph, extra))
        return new_x, new_edges if self.update_edges else None, merged

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor | Graph,
        edge_attr: Tensor | None = None,
        edge_type: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        """Returns the new nodes ``[N, H·C]``, the new edges ``[E, H·Ce]`` and ``merged`` ``[N, H·C + H·Ce]``.

        Args:
            x: ``[N, in_channels]``.
            edge_index: ``[2, E]``, a :class:`Graph`, or a sparse matrix with a row per destination.
            edge_attr: ``[E, edge_dim]``, or ``[E]`` for a width of 1; by default a sparse matrix's values. With
                ``edge_type``, or a Graph that has types, it may be a table with a row per relation.
            edge_type: ``[E]``, each edge's row of the table.
            return_attention_weights: Return ``(outputs, (edge_index, weight))``, with node attention after dropout.
                That ``edge_index`` lists the edges, if undirected the reverses of all but loops, and the virtual loops.
        """
        mask = None
        if self.explain and self._edge_mask is not None:
            mask = self._edge_mask.sigmoid() if self._apply_sigmoid else self._edge_mask
        graph, edge_attr, blocks = self._check(x, edge_index, edge_attr, edge_type)
        backend = resolve(self.backend, x.device, x.dtype, None if mask is None else "edge masks on the line graph")
        if self.training and self.dropout:
            ones = x.new_ones(graph.dst.index.shape[0], self.heads, dtype=acc_dtype(x.dtype))
            blocks = blocks._replace(scale=dropout(ones, self.dropout))

        is_plain = blocks.scale is None and not return_attention_weights
        if is_plain and self._sums_before_projecting(backend, graph, edge_attr):
            h = self._project("lin_node", x, self.out_channels)
            check_tensor("lin_node's output", h, h.shape, (edge_attr.dtype,))
            new_x, merged = attend_unprojected(h, graph, edge_attr, self.lin_edge.weight, blocks, backend)
            return self._with_extras(x, graph, edge_attr, new_x, None, merged)
        if folded := not return_attention_weights and self._can_fold(backend, x, edge_attr):
            att_x, att_edges = blocks.stacked(x.dtype)
            h, e = fold(self.lin_node, x, att_x), fold(self.lin_edge, edge_attr, att_edges)
        else:
            h, e = self._project_both(x, edge_attr)
        new_x, merged, new_edges = attend(h, graph, e, self.heads, blocks, backend, mask, folded, merge=True)
        outputs = self._with_extras(x, graph, edge_attr, new_x, new_edges, merged)
        return (outputs, listed_weights(h, graph, e, self.heads, blocks)) if return_attention_weights else outputs

    def attention(
        self,
        x: Tensor,
        edge_index: Tensor | Graph,
        edge_attr: Tensor | None = None,
        edge_type: Tensor | None = None,
        *,
        edges: Tensor | None = None,
    ) -> AttentionWeights:
        """The weights before any dropout: node attention for all edges, line-graph attention for ``edges`` only."""
        graph, edge_attr, blocks = self._check(x, edge_index, edge_attr, edge_type)
        h, e = self._project_both(x, edge_attr)
        return attention_weights(h, graph, e, self.heads, blocks, edges)

    def __repr__(self) -> str:
        widths = f"{self.in_channels}, {self.edge_dim}, {self.out_channels}, {self.edge_out_channels}"
        return f"{type(self).__name__}({widths}, heads={self.heads}, backend={self.backend!r})"
