"""What the subclasses of PyG's layers share: choosing between the kernels and PyG's code, and checking inputs."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import MeanAggregation, MessagePassing, SumAggregation
from torch_geometric.typing import SparseTensor

from ..backends import check_name, resolve
from ..backends.csr import CSR
from ..checks import check_tensor, plain_int
from ..graph.adjacency import Adjacency, renumbered
from ..graph.graph import Graph, as_graph, derive
from ..internals import has_own_hooks
from ..ops.products import autocast_dtype

STAGES = ("propagate", "message", "aggregate", "edge_update")
HOOKS = tuple(f"_{stage}_forward{when}_hooks" for stage in STAGES for when in ("", "_pre"))
WIDTHS = ("out_channels", "heads", "edge_dim", "in_channels_l")
COUNTS = (*WIDTHS, "in_channels", "num_relations", "num_bases", "num_blocks")
AGGREGATIONS = {"add": SumAggregation, "sum": SumAggregation, "mean": MeanAggregation}
MIN_RENUMBERED = 1 << 15
METHODS = ("message", "aggregate", "update", "edge_update", "explain_message")


def is_sparse(edge_index: object) -> bool:
    return (
        edge_index.layout != torch.strided if isinstance(edge_index, Tensor) else isinstance(edge_index, SparseTensor)
    )


def typed(graph: Graph, edge_type: Tensor | None, num_relations: int) -> Graph:
    """The graph with ``edge_type``, or else with its own types, which must lie below ``num_relations``."""
    if edge_type is None and graph.edge_type is None:
        raise ValueError("edge_type is needed, unless edge_index is a Graph that has types")
    if edge_type is not None and edge_type is not graph.edge_type:
        return graph.with_types(edge_type, num_relations)
    if relation_csr(graph).num_rows <= num_relations:
        return graph
    return graph.with_types(graph.edge_type, num_relations)


def relation_csr(graph: Graph) -> CSR:
    """The edges of a graph from :func:`typed`, by relation."""
    assert graph.relation is not None
    return graph.relation


def check_features(name: str, x: Tensor, width: int, weight: Tensor, rows: int | str = "N") -> None:
    """``x`` must suit a linear map with this ``weight``. A ``width`` below 1 is PyG's way to leave it open."""
    if rows == "N" and isinstance(x, Tensor) and x.layout != torch.strided and x.dim() == 2:
        return  # PyG's projections take sparse features
    dtypes = (weight.dtype,) if autocast_dtype(weight) is None else (torch.float32, torch.bfloat16, torch.float16)
    check_tensor(name, x, (rows, width if width > 0 else "channels"), dtypes, weight.device)


def plan_edges(edge_index: Tensor | Graph, size: tuple[int, int], device: torch.device) -> Graph:
    return as_graph(edge_index.as_tensor() if isinstance(edge_index, EdgeIndex) else edge_index, size, device)


def plain_edges(edge_index: Any) -> Any:
    """What PyG's own code takes. It accepts int32 too, but PyTorch's scatter then gives wrong gradients."""
    if isinstance(edge_index, Graph):
        return edge_index.edge_index
    return edge_index.long() if isinstance(edge_index, Tensor) and edge_index.dtype == torch.int32 else edge_index


def add(out: Tensor, term: Tensor | None) -> Tensor:
    """``out + term``, in the memory of ``out`` unless the dtype must grow."""
    if term is None:
        return out
    return out.add_(term) if out.dtype == term.dtype else out + term


def _plain_counts(value: Any) -> Any:
    return tuple(map(plain_int, value)) if isinstance(value, tuple) else plain_int(value)


class Messages:
    """Maps between the kernels' messages and PyG's, which leave out the real loops when virtual ones are added."""

    def __init__(self, graph: Graph, adjacency: Adjacency) -> None:
        self.adjacency, self.kept = adjacency, None
        if adjacency.replaces_loops:
            self.kept = derive(graph, "messages", self._find_kept)
        self.count = adjacency.num_messages if self.kept is None else self.kept.shape[0]

    def _find_kept(self) -> Tensor:
        is_kept = torch.nn.functional.pad(~self.adjacency.is_loop(), (0, self.adjacency.num_loops), value=True)
        return is_kept.nonzero().view(-1)  # This waits for the device.

    def to_pyg(self, rows: Tensor) -> Tensor:
        return rows if self.kept is None else rows.index_select(0, self.kept)

    def edge_index(self, graph: Graph) -> Tensor:
        """The edges as PyG lists them."""
        ends = [self.to_pyg(side.index[: self.adjacency.num_messages]) for side in (graph.src, graph.dst)]
        return torch.stack(ends).long()

    def from_pyg(self, rows: Tensor) -> Tensor:
        if self.kept is None:
            return rows
        return rows.new_zeros(self.adjacency.num_messages, rows.shape[1]).index_copy(0, self.kept, rows)


class DropIn(MessagePassing):
    """Listed before the PyG layer among a drop-in's bases.

    PyG generates code from type comments in a layer's source, which it finds by the class's name. A drop-in has its
    parent's name, so it must repeat those comments.
    """

    backend: str
    sums: ClassVar[tuple[str, ...]] = ("add", "sum")  # the values of `aggr` that the kernels have
    overridden: ClassVar[tuple[str, ...]] = ()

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

    @classmethod
    def adopt(cls, layer: Any) -> None:
        """Changes the class of an instance of the PyG parent, and generates the code that ``__init__`` would have."""
        bound = vars(layer).pop("propagate", None)  # PyG would take it for a sign that the class has no code yet
        layer.__class__ = cls
        vars(layer).update({name: plain_int(value) for name, value in vars(layer).items() if name in COUNTS})
        layer._set_jittable_templates()
        if bound is not None:
            layer.propagate = bound

    def _unsupported(self, edge_index: Any, size: tuple[int, int] = (0, 0)) -> str | None:
        """What keeps this call off the kernels, if anything."""
        if self.flow != "source_to_target" and size[0] != size[1]:
            # PyG reads x[0] at edge_index[1], yet returns a row per row of x[0], so the sides have no one meaning.
            return "flow='target_to_source' between sides of different lengths"
        if is_sparse(edge_index):
            return "a sparse matrix as edge_index"
        if self.aggr not in self.sums:
            return f"aggr={self.aggr!r}"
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

    def _checked(self, edge_index: Any, size: tuple[int, int], device: torch.device) -> Graph | None:
        """The checked edges, unless they come in a form that only PyG's code takes."""
        if is_sparse(edge_index) or (self.flow != "source_to_target" and size[0] != size[1]):
            return None
        return plan_edges(edge_index, size, device)

    def _choose(self, device: torch.device, dtype: torch.dtype, unsupported: str | None) -> str:
        """The back end for a call."""
        if unsupported is None:
            return resolve(self.backend, device, dtype)
        if check_name(self.backend) not in ("fused", "pyg"):
            raise NotImplementedError(
                f"backend={self.backend!r} has no kernel for {unsupported}; backend='fused' runs PyG's code for it"
            )
        return "pyg"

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
