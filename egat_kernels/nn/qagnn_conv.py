"""QA-GNN's layer."""

from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch_geometric.nn.inits import reset

from ..backends import check_name, resolve
from ..backends.csr import CSR
from ..backends.interface import acc_dtype
from ..checks import INDEX_DTYPES, check_count, check_tensor, known
from ..graph.adjacency import Adjacency, identity_csr
from ..graph.graph import Graph, as_graph
from ..graph.planning import group_by
from ..ops.modules import is_plain, is_plain_linear
from ..ops.node_attention import QagnnInputs, qagnn_attention
from ..ops.products import linear, project
from ..reference import node_attention as reference
from ..reference.aggregate import by_head
from .inputs import check_features, relation_csr, typed
from .layer import FusedLayer


class Kinds(NamedTuple):
    """An edge's *kind* is its relation with the types of its two ends. Added loops have a relation of their own."""

    sizes: tuple[int, int]  # the layer's numbers of relations and node types
    edge_type: Tensor | None
    node_type: Tensor
    kind: Tensor  # [edges + loops]
    codes: Tensor  # [rows]: the kind of each row of the table
    table_rows: CSR  # the edges and loops, by row


class QAGNNConv(FusedLayer):
    """The layer of QA-GNN (Yasunaga et al., arXiv 2104.06378), with its MLP and residual. docs/layers.md has the maths.

    Args:
        channels: Width of the input and the output.
        num_node_types: Node types lie below this.
        num_relations: Edge types lie below this.
        heads: Number of heads; it must divide ``channels``.
        backend: ``"fused"``, ``"cpu"``, ``"cuda"``, ``"triton"``, or ``"pyg"``, which projects every edge.
    """

    def __init__(
        self, channels: int, num_node_types: int, num_relations: int, heads: int = 4, *, backend: str = "fused"
    ) -> None:
        super().__init__(node_dim=0)
        channels, heads = check_count("channels", channels), check_count("heads", heads)
        if channels % heads:
            raise ValueError(f"heads must divide channels; got {heads} and {channels}")
        self.channels, self.heads, self.backend = channels, heads, check_name(backend)
        self.num_node_types = num_node_types = check_count("num_node_types", num_node_types)
        self.num_relations = num_relations = check_count("num_relations", num_relations)
        half = (channels + 1) // 2
        self.lin_type = nn.Linear(num_node_types, half)
        self.mlp_score = nn.Sequential(nn.Linear(1, half), nn.GELU(), nn.Linear(half, half))
        self.mlp_relation = nn.Sequential(
            nn.Linear(num_relations + 1 + 2 * num_node_types, channels), nn.ReLU(), nn.Linear(channels, channels)
        )
        self.lin_query = nn.Linear(channels + 2 * half, channels)
        self.lin_key = nn.Linear(2 * channels + half, channels, bias=False)  # The softmax would cancel a bias.
        self.lin_message = nn.Linear(2 * channels + half, channels)
        self.mlp = nn.Sequential(
            nn.Linear(channels, channels, bias=False),  # So would the batch norm.
            nn.BatchNorm1d(channels),
            nn.ReLU(inplace=True),
            nn.Linear(channels, channels),
        )

    def reset_parameters(self) -> None:
        for module in self.children():
            reset(module)

    def plan(self, edge_index: Tensor | Graph, edge_type: Tensor | None, node_type: Tensor) -> Graph:
        """A Graph that also holds the node types, for ``forward(x, graph, None, None)`` of layers of this shape."""
        check_tensor("node_type", node_type, ("N",), INDEX_DTYPES)
        graph = as_graph(edge_index, (node_type.shape[0], node_type.shape[0]), node_type.device)
        graph = typed(graph, edge_type, self.num_relations).to(graph.device)  # The caller's Graph stays as it is.
        graph.node_types = self._plan_kinds(graph, node_type)
        return graph

    def _plan_kinds(self, graph: Graph, node_type: Tensor) -> Kinds:
        check_tensor("node_type", node_type, (graph.num_nodes[0],), INDEX_DTYPES, graph.device)
        types = self.num_node_types
        node_type = group_by(node_type, types, "node_type").index.long()
        relation = pad(relation_csr(graph).index, (0, graph.num_nodes[0]), value=self.num_relations)
        src, dst = node_type.index_select(0, graph.src.index), node_type.index_select(0, graph.dst.index)
        kind = dst.add(src, alpha=types).add_(relation.long(), alpha=types * types)
        possible = (self.num_relations + 1) * types * types
        # Under a compiler, a small table is always used whole, so that one program serves every number of edges.
        if (torch.compiler.is_compiling() and possible <= 4096) or possible <= known(kind.shape[0]):
            codes, row = torch.arange(possible, device=graph.device), kind
        else:  # A row per edge makes the smaller table.
            codes, row = kind, torch.arange(kind.shape[0], device=graph.device)
        table_rows = group_by(row, codes.shape[0], "edge_type")
        return Kinds((self.num_relations, types), graph.edge_type, node_type, kind, codes, table_rows)

    def _kinds(self, graph: Graph, node_type: Tensor | None) -> Kinds:
        if node_type is not None:
            return self._plan_kinds(graph, node_type)
        kinds = cast(Kinds | None, graph.node_types)
        if kinds is None or kinds.edge_type is not graph.edge_type:
            raise ValueError("node_type is needed, unless edge_index comes from QAGNNConv.plan and keeps its types")
        if kinds.sizes != (self.num_relations, self.num_node_types):
            raise ValueError(f"edge_index was planned for {kinds.sizes} (relations, node types), unlike this layer")
        return kinds

    def _encode(self, codes: Tensor, dtype: torch.dtype) -> Tensor:
        """For each kind, one-hot: its relation, its source's type and its destination's."""
        types, relations = self.num_node_types, self.num_relations + 1
        hot = [codes // (types * types), codes // types % types + relations, codes % types + (relations + types)]
        rows = torch.zeros(codes.shape[0], relations + 2 * types, dtype=dtype, device=codes.device)
        return rows.scatter(1, torch.stack(hot, dim=1), 1.0)

    def _per_edge(
        self, x: Tensor, graph: Graph, kinds: Kinds, score: Tensor, mask: Tensor | None, backend: str
    ) -> Tensor:
        """The equations as they stand: a key and a message are projected for every edge."""
        src, dst = graph.src.index.long(), graph.dst.index.long()
        relation = project(self.mlp_relation, self._encode(kinds.kind, x.dtype), backend)
        nodes = torch.cat([x, self.lin_type(_one_hot(kinds.node_type, self.num_node_types, x.dtype))], dim=1)
        query = project(self.lin_query, torch.cat([nodes, project(self.mlp_score, score, backend)], dim=1), backend)
        key = project(self.lin_key, torch.cat([nodes.index_select(0, dst), relation], dim=1), backend)
        message = project(self.lin_message, torch.cat([nodes.index_select(0, src), relation], dim=1), backend)
        queries = query * (self.channels // self.heads) ** -0.5
        if backend == "pyg":
            query, key, message = (by_head(rows, self.heads) for rows in (queries.index_select(0, src), key, message))
            return reference.qagnn_attention(Adjacency(graph.src, graph.dst, True), query, key, message, mask)[0]
        # To the kernels, every edge is then a kind of its own, and nodes add nothing to keys and messages.
        table, nothing = torch.cat([key, message], dim=1), key.new_zeros(1, 2 * self.channels).expand(x.shape[0], -1)
        return self._attend(graph, queries, nothing, table, identity_csr(src.shape[0], x.device), mask, backend)

    def _is_plain(self) -> bool:
        """Whether the maps are as they were built, so that they can be split and composed."""
        biased: list[nn.Module] = [self.lin_type, self.lin_query, self.lin_message]
        for mlp, kind in ((self.mlp_score, nn.GELU), (self.mlp_relation, nn.ReLU)):
            layers = list(mlp) if is_plain(mlp, nn.Sequential) else []
            if len(layers) != 3 or not is_plain(layers[1], kind):
                return False
            biased += layers[::2]
        return is_plain_linear(self.lin_key) and all(is_plain_linear(module, bias=True) for module in biased)

    def _attend(
        self, graph: Graph, queries: Tensor, nodes: Tensor, table: Tensor, rows: CSR, mask: Tensor | None, backend: str
    ) -> Tensor:
        count, width = graph.num_nodes[0], self.channels
        for part, shape in (
            (queries, (count, width)),
            (nodes, (count, 2 * width)),
            (table, (rows.num_rows, 2 * width)),
        ):
            check_tensor("a projection's output", part, shape, (nodes.dtype,), graph.device)
        return qagnn_attention(
            backend, QagnnInputs(queries, nodes, table, mask, graph.src, graph.dst, rows, self.heads)
        )[0]

    def _by_kind(
        self, x: Tensor, graph: Graph, kinds: Kinds, score: Tensor, mask: Tensor | None, backend: str
    ) -> Tensor:
        """The same sums, with each linear map split into a part per node and a part per kind of edge."""
        width, half, types = self.channels, self.lin_type.out_features, self.num_node_types
        # Composing the small maps first leaves the large products only the columns that they need.
        type_map = self.lin_type.weight + self.lin_type.bias.unsqueeze(1)
        score_in, activation, score_out = cast(Any, self.mlp_score)
        typed_x = torch.cat([x, _one_hot(kinds.node_type, types, x.dtype)], dim=1)
        from_x, from_type, from_score = self.lin_query.weight.split_with_sizes([width, half, half], dim=1)
        to_query = torch.cat([from_x, linear(from_type, type_map.t()), linear(from_score, score_out.weight.t())], dim=1)
        scored_x = torch.cat([typed_x, activation(project(score_in, score)).to(x.dtype)], dim=1)
        scale = (width // self.heads) ** -0.5
        queries = linear(
            scored_x, to_query * scale, self.lin_query.bias.addmv(from_score, score_out.bias, beta=scale, alpha=scale)
        )

        both = torch.cat([self.lin_key.weight, self.lin_message.weight])
        from_x, from_type, from_relation = both.split_with_sizes([width, half, width], dim=1)
        nodes = linear(typed_x, torch.cat([from_x, from_type @ type_map], dim=1))
        relations = project(self.mlp_relation, self._encode(kinds.codes, x.dtype))
        table = linear(relations, from_relation, pad(self.lin_message.bias, (width, 0)))
        return self._attend(graph, queries, nodes, table, kinds.table_rows, mask, backend)

    def _mask(self, graph: Graph, dtype: torch.dtype) -> Tensor | None:
        if not self.explain or self._edge_mask is None:
            return None
        check_tensor("edge_mask", self._edge_mask, (graph.num_edges,), device=graph.device)
        mask = self._edge_mask.sigmoid() if self._apply_sigmoid else self._edge_mask
        return pad(mask.to(dtype), (0, graph.num_nodes[0]), value=1.0).unsqueeze(1).expand(-1, self.heads)

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor | Graph,
        edge_type: Tensor | None,
        node_type: Tensor | None,
        node_score: Tensor | None = None,
    ) -> Tensor:
        """Returns ``[N, channels]``.

        Args:
            x: ``[N, channels]``.
            edge_index: ``[2, E]``, or a :class:`Graph`.
            edge_type: ``[E]``; ``None`` takes a Graph's own.
            node_type: ``[N]``; ``None`` takes those of a Graph from :meth:`plan`.
            node_score: ``[N]`` or ``[N, 1]``, each node's relevance; zero by default.
        """
        matrix = next(self.parameters())
        check_tensor("x", x, ("N", self.channels))
        check_features("x", x, self.channels, matrix)
        nodes, backend = x.shape[0], resolve(self.backend, matrix.device, matrix.dtype)
        if node_score is None:
            node_score = x.new_zeros(nodes)
        column = isinstance(node_score, Tensor) and node_score.dim() == 2
        check_tensor("node_score", node_score, (nodes, 1)[: 1 + column], device=x.device)
        graph = typed(as_graph(edge_index, (nodes, nodes), x.device), edge_type, self.num_relations)
        score, mask = node_score.to(x.dtype).reshape(nodes, 1), self._mask(graph, acc_dtype(x.dtype))
        messages = self._by_kind if backend != "pyg" and self._is_plain() else self._per_edge
        return x + project(self.mlp, messages(x, graph, self._kinds(graph, node_type), score, mask, backend), backend)

    def __repr__(self) -> str:
        sizes = f"{self.channels}, {self.num_node_types}, {self.num_relations}"
        return f"{type(self).__name__}({sizes}, heads={self.heads}, backend={self.backend!r})"


def _one_hot(index: Tensor, size: int, dtype: torch.dtype) -> Tensor:
    """Unlike PyTorch's, it does not check the range, which would wait for the device."""
    return (index.unsqueeze(1) == torch.arange(size, device=index.device)).to(dtype)
