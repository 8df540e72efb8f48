"""A stack of EGAT layers with the merge layer on top."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch_geometric.nn.inits import reset
from torch_geometric.nn.resolver import activation_resolver

from ..checks import INDEX_DTYPES, check_choice, check_count, check_tensor
from ..graph.graph import Graph, as_graph, match_edge_rows
from ..ops.activate import activate
from ..ops.modules import is_plain
from ..ops.products import project
from ..ops.weights import AttentionWeights
from .egat_conv import EGATConv

Activation = str | Callable[[Tensor], Tensor] | None


class _Function(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def _activation(act: Activation) -> nn.Module:
    resolved = nn.Identity() if act is None else activation_resolver(act)
    return resolved if isinstance(resolved, nn.Module) else _Function(resolved)


def _kernel_name(act: nn.Module) -> str | None:
    if is_plain(act, nn.GELU):
        return "gelu" if act.approximate == "none" else None
    return "relu" if is_plain(act, nn.ReLU) else "identity" if is_plain(act, nn.Identity) else None


class _Step(NamedTuple):
    """One layer's call and results."""

    conv: EGATConv
    inputs: tuple[Tensor, Graph, Tensor, Tensor | None]
    edges: Tensor | None
    merged: Tensor


class EGAT(nn.Module):
    """``num_layers`` EGAT layers. Each one's ``merged`` output passes through an MLP, and the results are combined.

    Args:
        in_channels: Width of the node inputs.
        edge_dim: Width of the edge inputs.
        hidden_channels: Width of nodes and edges inside the stack, over all heads together.
        num_layers: Number of layers.
        heads: Number of heads; it must divide ``hidden_channels``.
        merge: How the layers' results combine: ``"mean"``, ``"sum"`` or ``"cat"``.
        dropout: Feature dropout, after every activation.
        act: The activation: a name that PyG knows, a callable, or ``None``.
        return_edges: Also return the last layer's edge features. Otherwise that layer has no edge block.
        independent_heads: The paper's form: each head is a stack of its own, and they meet only in the MLPs.
        **conv_options: Passed to every :class:`EGATConv`.
    """

    def __init__(
        self,
        in_channels: int,
        edge_dim: int,
        hidden_channels: int,
        num_layers: int,
        heads: int = 1,
        *,
        merge: str = "mean",
        dropout: float = 0.0,
        act: Activation = "gelu",
        return_edges: bool = False,
        independent_heads: bool = False,
        **conv_options: Any,
    ) -> None:
        super().__init__()
        hidden_channels, heads = check_count("hidden_channels", hidden_channels), check_count("heads", heads)
        if hidden_channels % heads:
            raise ValueError(f"heads must divide hidden_channels; got {heads} and {hidden_channels}")
        if "update_edges" in conv_options:
            raise ValueError("update_edges is set by the stack; use return_edges")
        self.num_layers = num_layers = check_count("num_layers", num_layers)
        self.merge = check_choice("merge", merge, ("mean", "sum", "cat"))
        self.out_channels = hidden_channels * (num_layers if merge == "cat" else 1)
        self.return_edges, self.undirected = return_edges, conv_options.get("undirected", False)
        self.act, self.dropout = _activation(act), nn.Dropout(dropout)

        self.stacks = heads if independent_heads else 1
        width, inner = hidden_channels // heads, hidden_channels // self.stacks
        # Layer by layer, and within a layer stack by stack.
        self.convs = nn.ModuleList(
            EGATConv(
                inner if layer else in_channels,
                inner if layer else edge_dim,
                width,
                width,
                heads // self.stacks,
                update_edges=return_edges or layer < num_layers - 1,
                **conv_options,
            )
            for layer in range(num_layers)
            for _ in range(self.stacks)
        )
        self.mlps = nn.ModuleList(
            nn.Sequential(
                nn.Linear(2 * hidden_channels, hidden_channels),
                _activation(act),
                nn.Linear(hidden_channels, hidden_channels),
            )
            for _ in range(num_layers)
        )

    def reset_parameters(self) -> None:
        for module in (self.convs, self.mlps, self.act):
            reset(module)

    def _activate(self, act: nn.Module, features: Tensor, drop: bool = True) -> Tensor:
        """In one pass, as far as the modules are ones that the kernels know."""
        name, dropout = _kernel_name(act), self.dropout
        if name is None:
            name, features = "identity", act(features)
        fuses = drop and is_plain(dropout, nn.Dropout)
        out = activate(features, name, dropout.p if fuses else 0.0, dropout.training, backend=self._backend)
        return dropout(out) if drop and not fuses else out

    @property
    def _backend(self) -> str:
        return cast(EGATConv, self.convs[0]).backend

    def _mlp(self, mlp: Any, merged: Tensor) -> Tensor:
        if not is_plain(mlp, nn.Sequential) or len(mlp) != 3:
            return project(mlp, merged, self._backend)
        first, act, last = mlp
        return project(last, self._activate(act, project(first, merged, self._backend), drop=False), self._backend)

    def _layers(
        self, x: Tensor, edge_index: Tensor | Graph, edge_attr: Tensor, edge_type: Tensor | None
    ) -> Iterator[list[_Step]]:
        """Runs the layers, yielding each one's steps: one per stack."""
        check_tensor("x", x, ("N", "in_channels"))
        check_tensor("edge_attr", edge_attr, ("E", "edge_dim"))
        graph = as_graph(edge_index, (x.shape[0], x.shape[0]), x.device, self.undirected)
        graph = match_edge_rows(graph, edge_attr.shape[0], edge_type)
        untyped = graph.with_types(None)
        inputs = [(x, graph, edge_attr, graph.edge_type)] * self.stacks
        for layer in range(self.num_layers):
            steps = []
            for stack in range(self.stacks):
                conv: Any = self.convs[layer * self.stacks + stack]
                nodes, edges, merged = conv(*inputs[stack])
                steps.append(_Step(conv, inputs[stack], edges, merged))
                if layer < self.num_layers - 1:
                    inputs[stack] = (self._activate(self.act, nodes), untyped, self._activate(self.act, edges), None)
            yield steps

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor | Graph,
        edge_attr: Tensor,
        edge_type: Tensor | None = None,
        *,
        nodes: Tensor | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Returns ``[N, out_channels]``; with ``return_edges`` also the last layer's ``[E, hidden_channels]``.

        ``nodes`` lists the rows that are wanted. The result then has only those, and the MLPs skip the others.
        """
        if nodes is not None:
            check_tensor("nodes", nodes, ("K",), INDEX_DTYPES, getattr(x, "device", None))
        results, edges = [], []
        for mlp, steps in zip(self.mlps, self._layers(x, edge_index, edge_attr, edge_type), strict=True):
            merged = _join([step.merged if nodes is None else step.merged.index_select(0, nodes) for step in steps])
            results.append(self._activate(self.act, self._mlp(mlp, merged)))
            edges = [step.edges for step in steps if step.edges is not None]
        out = _join(results) if self.merge == "cat" else sum(results[1:], results[0])
        if self.merge == "mean":
            out = out / self.num_layers
        return (out, _join(edges)) if self.return_edges else out

    def attention(
        self,
        x: Tensor,
        edge_index: Tensor | Graph,
        edge_attr: Tensor,
        edge_type: Tensor | None = None,
        *,
        edges: Tensor | None = None,
    ) -> list[AttentionWeights]:
        """Each layer's :meth:`EGATConv.attention`. A layer with no edge block has no line-graph pairs."""
        layers = []
        for steps in self._layers(x, edge_index, edge_attr, edge_type):
            parts = [step.conv.attention(*step.inputs, edges=edges) for step in steps]
            heads = {name: _join([getattr(part, name) for part in parts]) for name in ("edge", "loop", "line_weight")}
            layers.append(parts[0]._replace(**heads))
        return layers


def _join(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
