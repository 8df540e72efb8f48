"""A stack of EGAT layers with the merge layer on top."""

import copy
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch_geometric.nn.inits import reset
from torch_geometric.nn.resolver import activation_resolver, normalization_resolver

from ..checks import INDEX_DTYPES, check_choice, check_count, check_tensor
from ..graph.graph import Graph
from ..ops.activate import activate
from ..ops.modules import is_plain
from ..ops.products import project
from ..ops.weights import AttentionWeights
from .egat_conv import EGATConv
from .inputs import edge_rows

Activation = str | Callable[[Tensor], Tensor] | None
Batch = tuple[Tensor | None, int | None]  # each node's graph, and the number of graphs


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


def _norms(norm: str | nn.Module | None, width: int, count: int, options: dict[str, Any] | None) -> nn.ModuleList:
    first = normalization_resolver(norm, width, **(options or {}))
    return nn.ModuleList(copy.deepcopy(first) for _ in range(0 if norm is None else count))


class _Step(NamedTuple):
    """One layer's call and results."""

    conv: EGATConv
    inputs: tuple[Tensor, Graph, Tensor, Tensor | None]
    edges: Tensor | None
    merged: Tensor


class EGAT(nn.Module):
    """``num_layers`` EGAT layers. Each one's ``merged`` output passes through an MLP, and the results are combined.

    Args:
        in_channels: Width of the node inputs, or -1 to take it from the first call.
        edge_dim: Width of the edge inputs, or -1 likewise.
        hidden_channels: Width of nodes and edges inside the stack, over all heads together.
        num_layers: Number of layers.
        heads: Number of heads; it must divide ``hidden_channels``.
        out_channels: If given, a last linear map brings the combined results to this width.
        merge: How the layers' results combine: ``"mean"``, ``"sum"`` or ``"cat"``.
        dropout: Feature dropout, after every activation.
        act: The activation: a name that PyG knows, a callable, or ``None``.
        norm: A normalisation: a name that PyG knows, or a module to copy. It comes before the activation of the nodes
            between layers, and before that of each layer's result.
        norm_kwargs: Its arguments, if it is a name.
        attention_dropout: Every layer's ``dropout``.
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
        out_channels: int | None = None,
        merge: str = "mean",
        dropout: float = 0.0,
        act: Activation = "gelu",
        norm: str | nn.Module | None = None,
        norm_kwargs: dict[str, Any] | None = None,
        attention_dropout: float = 0.0,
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
        combined = hidden_channels * (num_layers if merge == "cat" else 1)
        self.out_channels = combined if out_channels is None else check_count("out_channels", out_channels)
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
                dropout=attention_dropout,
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
        self.lin = None if out_channels is None else nn.Linear(combined, self.out_channels)
        self.norms = _norms(norm, inner, (num_layers - 1) * self.stacks, norm_kwargs)
        self.result_norms = _norms(norm, hidden_channels, num_layers, norm_kwargs)
        self.norm_takes_batch = (
            norm is not None and "batch" in inspect.signature(self.result_norms[0].forward).parameters
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A stack that was pickled before it had these options has them off."""
        absent = {name: None for name in ("lin", "norms", "result_norms") if name not in state["_modules"]}
        super().__setstate__(absent | state)

    def reset_parameters(self) -> None:
        for module in self.children():
            reset(module)

    def _normalise(self, norms: nn.ModuleList, number: int, features: Tensor, batch: Batch) -> Tensor:
        if not norms:
            return features
        return norms[number](features, *batch) if self.norm_takes_batch else norms[number](features)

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
        self, x: Tensor, edge_index: Tensor | Graph, edge_attr: Tensor | None, edge_type: Tensor | None, batch: Batch
    ) -> Iterator[list[_Step]]:
        """Runs the layers, yielding each one's steps: one per stack."""
        check_tensor("x", x, ("N", "in_channels"))
        if batch[0] is not None:
            check_tensor("batch", batch[0], (x.shape[0],), INDEX_DTYPES, x.device)
        graph, edge_attr = edge_rows(x, edge_index, edge_attr, edge_type, self.undirected)
        untyped = graph.with_types(None)
        inputs = [(x, graph, edge_attr, graph.edge_type)] * self.stacks
        for layer in range(self.num_layers):
            steps = []
            for stack in range(self.stacks):
                conv: Any = self.convs[layer * self.stacks + stack]
                nodes, edges, merged = conv(*inputs[stack])
                steps.append(_Step(conv, inputs[stack], edges, merged))
                if layer < self.num_layers - 1:
                    nodes = self._normalise(self.norms, layer * self.stacks + stack, nodes, batch)
                    inputs[stack] = (self._activate(self.act, nodes), untyped, self._activate(self.act, edges), None)
            yield steps

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor | Graph,
        edge_attr: Tensor | None = None,
        edge_type: Tensor | None = None,
        batch: Tensor | None = None,
        batch_size: int | None = None,
        nodes: Tensor | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Returns ``[N, out_channels]``; with ``return_edges`` also the last layer's ``[E, hidden_channels]``.

        ``batch`` gives each node's graph and ``batch_size`` their number, for a ``norm`` that goes graph by graph.
        ``nodes`` lists the rows that are wanted. The result then has only those, and with no ``norm`` the MLPs skip
        the others.
        """
        if nodes is not None:
            check_tensor("nodes", nodes, ("K",), INDEX_DTYPES, getattr(x, "device", None))
        early, late = (None, nodes) if self.result_norms else (nodes, None)
        results, edges, graphs = [], [], (batch, batch_size)
        for layer, steps in enumerate(self._layers(x, edge_index, edge_attr, edge_type, graphs)):
            result = self._mlp(self.mlps[layer], _join([_pick(step.merged, early) for step in steps]))
            result = _pick(self._normalise(self.result_norms, layer, result, graphs), late)
            results.append(self._activate(self.act, result))
            edges = [step.edges for step in steps if step.edges is not None]
        out = _join(results) if self.merge == "cat" else sum(results[1:], results[0])
        if self.merge == "mean":
            out = out / self.num_layers
        if self.lin is not None:
            out = project(self.lin, out, self._backend)
        return (out, _join(edges)) if self.return_edges else out

    def attention(
        self,
        x: Tensor,
        edge_index: Tensor | Graph,
        edge_attr: Tensor | None = None,
        edge_type: Tensor | None = None,
        *,
        batch: Tensor | None = None,
        batch_size: int | None = None,
        edges: Tensor | None = None,
    ) -> list[AttentionWeights]:
        """Each layer's :meth:`EGATConv.attention`. A layer with no edge block has no line-graph pairs."""
        layers = []
        for steps in self._layers(x, edge_index, edge_attr, edge_type, (batch, batch_size)):
            parts = [step.conv.attention(*step.inputs, edges=edges) for step in steps]
            heads = {name: _join([getattr(part, name) for part in parts]) for name in ("edge", "loop", "line_weight")}
            layers.append(parts[0]._replace(**heads))
        return layers


def _pick(rows: Tensor, index: Tensor | None) -> Tensor:
    return rows if index is None else rows.index_select(0, index)


def _join(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
