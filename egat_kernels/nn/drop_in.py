"""What the subclasses of PyG's layers share: choosing between the kernels and PyG's code, and checking inputs."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import is_sparse

from ..backends import check_name, resolve
from ..checks import check_tensor
from ..graph import Graph, as_graph, derive
from ..ops.arcs import Arcs

STAGES = ("propagate", "message", "aggregate", "edge_update")
HOOKS = tuple(f"_{stage}_forward{when}_hooks" for stage in STAGES for when in ("", "_pre"))
WIDTHS = ("out_channels", "heads", "edge_dim", "in_channels_l")
METHODS = ("message", "aggregate", "update", "edge_update", "explain_message")


def typed(graph: Graph, edge_type: Tensor | None, num_relations: int) -> Graph:
    """The graph with ``edge_type``, or else with its own types, which must lie below ``num_relations``."""
    if edge_type is None and graph.edge_type is None:
        raise ValueError("edge_type is needed, unless edge_index is a Graph that has types")
    if edge_type is not None and edge_type is not graph.edge_type:
        return graph.with_types(edge_type, num_relations)
    if graph.plan.feature.size <= num_relations:
        return graph
    return graph.with_types(graph.edge_type, num_relations)


def check_features(name: str, x: Tensor, width: int, like: Tensor, rows: int | str = "N") -> None:
    """``x`` must suit a linear map with weights ``like``. A ``width`` below 1 is PyG's way to leave it open."""
    if rows == "N" and isinstance(x, Tensor) and x.layout != torch.strided and x.dim() == 2:
        return  # PyG's projections take sparse features
    casts = like.dtype != torch.float64 and torch.is_autocast_enabled(like.device.type)
    dtypes = (torch.float32, torch.bfloat16, torch.float16) if casts else (like.dtype,)
    check_tensor(name, x, (rows, width if width > 0 else "channels"), dtypes, like.device)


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


class Messages:
    """Maps between the kernels' arcs and PyG's messages, which leave out the real loops when virtual ones are added."""

    def __init__(self, graph: Graph, arcs: Arcs) -> None:
        self.arcs, self.kept = arcs, None
        if arcs.replaces_loops:
            self.kept = derive(graph, "messages", self._find_kept)
        self.count = arcs.count if self.kept is None else self.kept.shape[0]

    def _find_kept(self) -> Tensor:
        is_kept = torch.nn.functional.pad(~self.arcs.is_loop(), (0, self.arcs.loops), value=True)
        return is_kept.nonzero().view(-1)  # waits for the device

    def select(self, per_arc: Tensor) -> Tensor:
        return per_arc if self.kept is None else per_arc.index_select(0, self.kept)

    def spread(self, per_message: Tensor) -> Tensor:
        if self.kept is None:
            return per_message
        return per_message.new_zeros(self.arcs.count, per_message.shape[1]).index_copy(0, self.kept, per_message)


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
        super().__init__(*args, **kwargs)
        self.backend = check_name(backend)

    @classmethod
    def adopt(cls, layer: Any) -> None:
        """Changes the class of an instance of the PyG parent, and generates the code that ``__init__`` would have."""
        bound = vars(layer).pop("propagate", None)  # PyG would take it for a sign that the class has no code yet
        layer.__class__ = cls
        layer._set_jittable_templates()
        if bound is not None:
            layer.propagate = bound

    def _obstacle(self, edge_index: Any, size: tuple[int, int] = (0, 0)) -> str | None:
        """What keeps this call off the kernels, if anything."""
        if self.flow != "source_to_target" and size[0] != size[1]:
            # PyG reads x[0] at edge_index[1], yet returns a row per row of x[0], so the sides have no one meaning.
            return "flow='target_to_source' between sides of different lengths"
        if is_sparse(edge_index):
            return "a sparse matrix as edge_index"
        if self.aggr not in self.sums:
            return f"aggr={self.aggr!r}"
        for width in WIDTHS:
            if self.__dict__.get(width) == 0:
                return f"{width}=0"
        if self.overridden:
            return f"a subclass's own {self.overridden[0]}()"
        for hooks in HOOKS:
            if getattr(self, hooks):
                return "hooks inside message passing"
        return None

    def _checked(self, edge_index: Any, size: tuple[int, int], device: torch.device) -> Graph | None:
        """The checked edges, unless they come in a form that only PyG's code takes."""
        if is_sparse(edge_index) or (self.flow != "source_to_target" and size[0] != size[1]):
            return None
        return plan_edges(edge_index, size, device)

    def _choose(self, like: Tensor, obstacle: str | None) -> str:
        """The back end for a call."""
        if obstacle is None:
            return resolve(self.backend, like.device, like.dtype)
        if check_name(self.backend) not in ("fused", "pyg"):
            raise NotImplementedError(
                f"backend={self.backend!r} has no kernel for {obstacle}; backend='fused' runs PyG's code for it"
            )
        return "pyg"

    def _arcs(self, graph: Graph, looped: bool = False) -> Arcs:
        arcs = Arcs(graph.plan.src, graph.plan.dst, looped)
        return arcs if self.flow == "source_to_target" else arcs.reverse

    def _mask(self, graph: Graph, arcs: Arcs, dtype: torch.dtype) -> Tensor | None:
        """An explainer's edge mask as ``[arcs + loops, 1]``, if one is set."""
        if not self.explain:
            return None
        messages = Messages(graph, arcs)
        ones = torch.ones(messages.count, 1, dtype=dtype, device=graph.device)
        return messages.spread(self.explain_message(ones, min(graph.size)).to(dtype))

    def __repr__(self) -> str:
        text = super().__repr__()
        return text if self.backend == "fused" else f"{text[:-1]}, backend={self.backend!r})"
