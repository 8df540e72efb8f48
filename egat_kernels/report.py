"""Which of a model's message-passing layers run on the kernels."""

from itertools import chain
from typing import NamedTuple

import torch
from tabulate import tabulate
from torch.nn import Module
from torch_geometric.nn import MessagePassing

from .backends import BackendUnavailable, kernels_for
from .convert import DROP_INS, modules_of
from .nn.layer import FusedLayer


class LayerReport(NamedTuple):
    """One message-passing layer.

    Attributes:
        name: Its path in the model, as ``named_modules`` gives it.
        layer: The name of its class.
        kernels: ``"cpu"``, ``"cuda"`` or ``"triton"``; ``None`` if it does not run on the kernels.
        reason: Why it does not.
    """

    name: str
    layer: str
    kernels: str | None
    reason: str | None


class FusionReport(tuple[LayerReport, ...]):
    """A :class:`LayerReport` for each layer. It prints as a table."""

    def __repr__(self) -> str:
        if not self:
            return "The model has no message-passing layers."
        rows = [(name or "(the model)", layer, kernels or "no", reason) for name, layer, kernels, reason in self]
        table = tabulate(rows, ["Name", "Layer", "Kernels", "Why not"], disable_numparse=True)
        return f"{table}\n{sum(row.kernels is not None for row in self)} of {len(self)} layers run on the kernels."


def _why_not_fused(layer: MessagePassing) -> str:
    if type(layer) in DROP_INS:
        return "fuse has not converted it"
    if parent := next((kind for kind in DROP_INS if isinstance(layer, kind)), None):
        return f"fuse leaves subclasses of {parent.__name__} alone"
    return "there is no drop-in for it"


def _status(layer: MessagePassing) -> tuple[str | None, str | None]:
    if not isinstance(layer, FusedLayer):
        return None, _why_not_fused(layer)
    if layer.backend == "pyg":
        return None, "backend='pyg'"
    if reason := layer.why_no_kernels():
        return None, f"there is no kernel for {reason}"
    tensors = (tensor for tensor in chain(layer.parameters(), layer.buffers()) if tensor.is_floating_point())
    first = next(tensors, torch.empty(0))
    try:
        return kernels_for(layer.backend, first.device, first.dtype), None
    except BackendUnavailable as error:
        return None, str(error)


def fusion_report(model: Module) -> FusionReport:
    """Says for each message-passing layer whether it runs on the kernels, on the device where it is, and if not why.

    It judges the layers, not their inputs: a single call may still take PyG's code, as under ``torch.func``.
    """
    layers = [(name, module) for name, module in modules_of(model) if isinstance(module, MessagePassing)]
    return FusionReport(LayerReport(name, type(layer).__name__, *_status(layer)) for name, layer in layers)
