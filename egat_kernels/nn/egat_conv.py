"""One EGAT layer."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.inits import glorot, reset

from ..backends import check_name, resolve
from ..checks import check_choice, check_count, check_tensor
from ..graph.graph import Graph, as_graph, match_edge_rows
from ..graph.planning import MAX_EDGES
from ..internals import is_traced
from ..ops.blocks import FILLS, Blocks, attend, attend_unprojected, check_slope
from ..ops.modules import is_plain_linear
from ..ops.products import autocast_dtype, project
from ..ops.scores import can_fold, fold, folds_on
from ..ops.weights import AttentionWeights, attention_weights

# A layer with no edge block projects sums in place of edges if that saves enough, as timed on a CPU. A node's sums cost
# as much as this many edges, the extra calls as much as this many multiply-adds, and narrower heads gain nothing.
EDGES_PER_NODE, MIN_SAVED, MIN_WIDTH = 3, 1 << 25, 16


class EGATConv(MessagePassing):
    """Edge-featured graph attention (Chen and Chen, arXiv 2101.07671): updates nodes and edges side by side.

    Args:
        in_channels: Width of the node inputs.
        edge_dim: Width of the edge inputs.
        out_channels: Node output width per head, ``C``.
        edge_out_channels: Edge output width per head, ``Ce``.
        heads: Number of heads, ``H``.
        negative_slope: LeakyReLU's slope, from 0 to 1.
        loop_fill: A virtual loop's edge feature: the ``"mean"`` over the node's edges, or ``"zeros"``.
        via_fill: The node through which an edge attends to itself: the ``"mean"`` of its ends, or ``"zeros"``.
        undirected: Each edge is listed once and joins both ways; see :func:`~egat_kernels.unique_edges`.
        update_edges: If false there is no edge block and none of its parameters, and the edge output is ``None``.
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
        backend: str = "fused",
    ) -> None:
        super().__init__(node_dim=0)  # a MessagePassing, so that PyG's explainers hand it their edge masks
        self.in_channels = check_count("in_channels", in_channels)
        self.edge_dim = check_count("edge_dim", edge_dim)
        self.out_channels = check_count("out_channels", out_channels)
        self.edge_out_channels = check_count("edge_out_channels", edge_out_channels)
        self.heads = check_count("heads", heads)
        self.negative_slope = check_slope(negative_slope)
        self.loop_fill = check_choice("loop_fill", loop_fill, FILLS)
        self.via_fill = check_choice("via_fill", via_fill, FILLS)
        self.undirected, self.update_edges, self.backend = undirected, update_edges, check_name(backend)

        def vector(channels: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(self.heads, channels))

        self.lin_node = nn.Linear(self.in_channels, self.heads * self.out_channels, bias=False)
        self.lin_edge = nn.Linear(self.edge_dim, self.heads * self.edge_out_channels, bias=False)
        self.att_dst, self.att_src, self.att_edge = (
            vector(self.out_channels),
            vector(self.out_channels),
            vector(self.edge_out_channels),
        )
        if update_edges:
            self.line_att_dst, self.line_att_src = vector(self.edge_out_channels), vector(self.edge_out_channels)
            self.line_att_via = vector(self.out_channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for parameter in self.parameters(recurse=False):
            glorot(parameter)
        for linear in (self.lin_node, self.lin_edge):
            if (
                type(linear) is not nn.Linear or linear.bias is not None
            ):  # A module of the user's starts in its own way.
                reset(linear)
            else:
                glorot(linear.weight)

    def _check(
        self, x: Tensor, edge_index: Tensor | Graph, edge_attr: Tensor, edge_type: Tensor | None
    ) -> tuple[Graph, Blocks]:
        node = self.att_dst, self.att_src, self.att_edge
        line = (self.line_att_dst, self.line_att_src, self.line_att_via) if self.update_edges else None
        blocks = Blocks(node, line, self.negative_slope, self.loop_fill, self.via_fill)
        device, dtype = node[0].device, node[0].dtype
        for name, features, width in (("x", x, self.in_channels), ("edge_attr", edge_attr, self.edge_dim)):
            check_tensor(name, features, ("rows", width), device=device)
            if features.dtype != dtype and autocast_dtype(features) is None:
                raise TypeError(f"{name} must have the layer's dtype, {dtype}; got {features.dtype}")
        blocks.check(self.heads, self.out_channels, self.edge_out_channels, device)
        graph = as_graph(edge_index, (x.shape[0], x.shape[0]), device, self.undirected)
        return match_edge_rows(graph, edge_attr.shape[0], edge_type), blocks

    def _project(self, name: str, features: Tensor, channels: int) -> Tensor:
        out = project(getattr(self, name), features, self.backend)
        check_tensor(f"{name}'s output", out, (features.shape[0], self.heads * channels), device=features.device)
        return out

    def _project_both(self, x: Tensor, edge_attr: Tensor) -> tuple[Tensor, Tensor]:
        return self._project("lin_node", x, self.out_channels), self._project(
            "lin_edge", edge_attr, self.edge_out_channels
        )

    def _sums_before_projecting(self, backend: str, graph: Graph, edge_attr: Tensor) -> bool:
        """Whether projecting each node's sums of edge inputs is exact, and quicker than projecting the edges."""
        if (
            self.update_edges
            or backend == "pyg"
            or graph.undirected
            or graph.relation is not None
            or is_traced(edge_attr)
        ):
            return False
        shape = self.heads * self.edge_out_channels, self.edge_dim
        saved = (graph.num_edges - EDGES_PER_NODE * graph.num_nodes[1]) * shape[0] * shape[1]
        if saved < MIN_SAVED or graph.num_edges * self.heads > MAX_EDGES or self.edge_out_channels < MIN_WIDTH:
            return False
        is_wide = edge_attr.itemsize >= 4 and autocast_dtype(edge_attr) is None
        lin = self.lin_edge
        return is_wide and is_plain_linear(lin) and lin.weight.shape == shape and lin.weight.dtype == edge_attr.dtype

    def _can_fold(self, backend: str, x: Tensor, edge_attr: Tensor) -> bool:
        if not folds_on(backend):
            return False
        width, edge_width = self.heads * self.out_channels, self.heads * self.edge_out_channels
        channels = x.shape[0] * width + edge_attr.shape[0] * edge_width
        return can_fold(self.lin_node, x, width, channels) and can_fold(self.lin_edge, edge_attr, edge_width, channels)

    def forward(
        self, x: Tensor, edge_index: Tensor | Graph, edge_attr: Tensor, edge_type: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None, Tensor]:
        """Returns the new nodes ``[N, H·C]``, the new edges ``[E, H·Ce]`` and ``merged`` ``[N, H·C + H·Ce]``.

        With ``edge_type``, or a Graph that has types, ``edge_attr`` may be a table with a row per relation.
        """
        backend, mask = self.backend, None
        if self.explain and self._edge_mask is not None:
            if backend not in ("fused", "pyg"):
                raise NotImplementedError(f"edge masks need the line graph, which backend={backend!r} never builds")
            backend, mask = "pyg", self._edge_mask.sigmoid() if self._apply_sigmoid else self._edge_mask
        graph, blocks = self._check(x, edge_index, edge_attr, edge_type)
        backend = resolve(backend, x.device, x.dtype)
        if self._sums_before_projecting(backend, graph, edge_attr):
            h = self._project("lin_node", x, self.out_channels)
            check_tensor("lin_node's output", h, h.shape, (edge_attr.dtype,))
            new_x, merged = attend_unprojected(h, graph, edge_attr, self.lin_edge.weight, blocks, backend)
            return new_x, None, merged
        if folded := self._can_fold(backend, x, edge_attr):
            att_x, att_edges = blocks.stacked(x.dtype)
            h, e = fold(self.lin_node, x, att_x), fold(self.lin_edge, edge_attr, att_edges)
        else:
            h, e = self._project_both(x, edge_attr)
        new_x, merged, new_edges = attend(h, graph, e, self.heads, blocks, backend, mask, folded, merge=True)
        return new_x, new_edges if self.update_edges else None, merged

    def attention(
        self,
        x: Tensor,
        edge_index: Tensor | Graph,
        edge_attr: Tensor,
        edge_type: Tensor | None = None,
        *,
        edges: Tensor | None = None,
    ) -> AttentionWeights:
        """The weights that ``forward`` uses: node attention for all edges, line-graph attention for ``edges`` only."""
        graph, blocks = self._check(x, edge_index, edge_attr, edge_type)
        h, e = self._project_both(x, edge_attr)
        return attention_weights(h, graph, e, self.heads, blocks, edges)

    def __repr__(self) -> str:
        widths = f"{self.in_channels}, {self.edge_dim}, {self.out_channels}, {self.edge_out_channels}"
        return f"{type(self).__name__}({widths}, heads={self.heads}, backend={self.backend!r})"
