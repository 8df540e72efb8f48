"""What the subclasses of PyG's layers share: changing class, and choosing between the kernels and PyG's code."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch_geometric.nn import MaxAggregation, MeanAggregation, MessagePassing, SumAggregation

from ..backends import check_name, resolve
from ..checks import plain_int
from ..graph.adjacency import Adjacency, renumbered
from ..graph.graph import Graph, as_graph, derive
from ..graph.sparse import is_sparse
from ..internals import has_own_hooks, running_transform
from .layer import FusedLayer
from .messages import Messages

STAGES = ("propagate", "message", "aggregate", "message_and_aggregate", "edge_update")
HOOKS = tuple(f"_{stage}_forward{when}_hooks" for stage in STAGES for when in ("", "_pre"))
METHODS = ("message", "aggregate", "message_and_aggregate", "update", "edge_update", "explain_message")
WIDTHS = ("out_channels", "heads", "edge_dim", "in_channels_l")
COUNTS = (*WIDTHS, "in_channels", "num_relations", "num_bases", "num_blocks")
AGGREGATIONS = {"add": SumAggregation, "sum": SumAggregation, "mean": MeanAggregation, "max": MaxAggregation}
# Given a module as `aggr`, PyG keeps its text.
AGGREGATIONS |= {str(kind()): kind for kind in AGGREGATIONS.values()}
MIN_RENUMBERED = 1 << 15


def add(out: Tensor, term: Tensor | None) -> Tensor:
    """``out + term``, in the memory of ``out`` unless the dtype must grow."""
    if term is None:
        return out
    return out.add_(term) if out.dtype == term.dtype else out + term


def _plain_counts(value: Any) -> Any:
    return tuple(map(plain_int, value)) if isinstance(value, tuple) else plain_int(value)


def change_class(layer: Any, kind: type[MessagePassing]) -> None:
    """Turns a layer into a drop-in or back, and generates the code that the new class's ``__init__`` would have."""
    attributes = vars(layer)
    bound = attributes.pop("propagate", None)  # PyG would take it for a sign that the class has no code yet.
    is_generated = getattr(bound, "__func__", None) is type(layer).propagate
    layer.__class__ = layer.inspector._cls = kind
    layer._set_jittable_templates()
    if bound is not None and not is_generated:
        layer.propagate = bound
    attributes.update({name: plain_int(value) for name, value in attributes.items() if name in COUNTS})
    for name in ("backend", "_cached_plan"):
        attributes.pop(name, None)


class DropIn(FusedLayer):
    """Listed before the PyG layer among a drop-in's bases.

    PyG generates code from type comments in a layer's source, which it finds by the class's name. A drop-in has its
    parent's name, so it must repeat those comments.
    """

    aggregations: ClassVar[tuple[str, ...]] = ("add", "sum")  # The kernels have these values of `aggr`.
    overridden: ClassVar[tuple[str, ...]] = ()
    fuse: bool

    # PyG replaces these on each class with generated code that ignores edge masks, and keeps what the class had before
    # for explaining. Inheriting the parent's generated code would lose the masks.
    propagate = MessagePassing.propagate
    edge_updater = MessagePassing.edge_updater

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        original = next((base for base in cls.__mro__ if base.__module__.startswith("torch_geometric.")), cls)
        cls.overridden += tuple(name for name in METHODS if getattr(cls, name) is not getattr(original, name))
        cls.overridden += tuple(name for name in ("propagate", "edge_updater") if name in vars(cls))

    def __init__(self, *args: Any, backend: str = "fused", **kwargs: Any) -> None:
        counts = {name: _plain_counts(value) for name, value in kwargs.items() if name in COUNTS}
        super().__init__(*map(_plain_counts, args[:3]), *args[3:], **kwargs | counts)
        self.backend = check_name(backend)

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """A class's code is generated from its first instance, whose ``aggr`` must not deny the others sparse input."""
        fuse, self.fuse = self.fuse, self.inspector.implements("message_and_aggregate")
        super()._set_jittable_templates(raise_on_error)
        self.fuse = fuse

    def why_no_kernels(self) -> str | None:
        if self.aggr not in self.aggregations:
            return f"aggr={self.aggr!r}"
        if self.node_dim not in (0, -2):
            return f"node_dim={self.node_dim}"
        attributes = self.__dict__
        for width in WIDTHS:
            if attributes.get(width) == 0:
                return f"{width}=0"
        if self.overridden:
            return f"a subclass's own {self.overridden[0]}()"
        for method in METHODS:
            if method in attributes:
                return f"a {method}() that was set on the layer"
        aggregation = self.aggr_module
        if type(aggregation) is not AGGREGATIONS[self.aggr] or has_own_hooks(aggregation):
            return "a replaced or hooked aggr_module"
        for hooks in HOOKS:
            if attributes[hooks]:
                return "hooks inside message passing"
        return None

    def _why_edges_unsupported(self, edge_index: Any, size: tuple[int, int]) -> str | None:
        """Why only PyG's code can read these edges, if that is so."""
        if transform := running_transform():
            return transform
        if self.node_dim not in (0, -2):
            return self.why_no_kernels()
        if self.flow != "source_to_target" and size[0] != size[1]:
            # PyG reads x[0] at edge_index[1], yet returns a row per row of x[0], so the sides have no one meaning.
            return "flow='target_to_source' between sides of different lengths"
        if (self.explain or self.flow != "source_to_target") and is_sparse(edge_index):
            return "a sparse matrix with an edge mask or with flow='target_to_source'"
        return None

    def _route(
        self,
        edge_index: Any,
        size: tuple[int, int],
        device: torch.device,
        dtype: torch.dtype,
        unsupported: str | None = None,
    ) -> tuple[str, Graph | None]:
        """The back end for a call, and the checked edges unless PyG's code must judge them.

        ``unsupported`` names an input of a form that only PyG's code takes.
        """
        unsupported = unsupported or self._why_edges_unsupported(edge_index, size)
        backend = resolve(self.backend, device, dtype, unsupported or self.why_no_kernels())
        if unsupported or (backend == "pyg" and is_sparse(edge_index)):
            return backend, None
        return backend, as_graph(edge_index, size, device)

    def _adjacency(self, graph: Graph, add_self_loops: bool = False) -> Adjacency:
        if self.flow == "source_to_target":
            return Adjacency(graph.src, graph.dst, add_self_loops)
        return Adjacency(graph.dst, graph.src, add_self_loops)

    def _any_order(self, edge_index: object, adjacency: Adjacency) -> Adjacency:
        """For a call that takes and returns nothing per edge. Renumbering pays if a large Graph is used again."""
        if not isinstance(edge_index, Graph) or torch.compiler.is_compiling() or edge_index.num_edges < MIN_RENUMBERED:
            return adjacency
        src, dst, _ = derive(edge_index, f"renumbered {self.flow}", lambda: renumbered(adjacency))
        return Adjacency(src, dst, adjacency.add_self_loops)

    def _mask(self, graph: Graph, adjacency: Adjacency, dtype: torch.dtype) -> Tensor | None:
        """An explainer's edge mask as ``[messages, 1]``, if one is set."""
        if not self.explain:
            return None
        messages = Messages(graph, adjacency)
        ones = torch.ones(messages.count, 1, dtype=dtype, device=graph.device)
        return messages.from_pyg(self.explain_message(ones, min(graph.num_nodes)).to(dtype))

    def __repr__(self) -> str:
        text = super().__repr__()
        return text if self.backend == "fused" else f"{text[:-1]}, backend={self.backend!r})"
