"""Turns a model's PyG layers into the fused ones, and back."""

import warnings
from typing import Any, TypeVar

from torch.nn import Module

from . import nn
from .backends import check_name
from .nn.drop_in import change_class

Model = TypeVar("Model", bound=Module)

FUSED = (nn.GATConv, nn.GATv2Conv, nn.TransformerConv, nn.GCNConv, nn.RGCNConv, nn.SAGEConv, nn.GINConv, nn.GINEConv)
ORIGINALS: dict[type, type] = {kind: kind.__bases__[-1] for kind in FUSED}
DROP_INS = {original: kind for kind, original in ORIGINALS.items()}
OWN_LAYERS = (nn.EGATConv, nn.QAGNNConv)


def modules_of(model: Module) -> list[tuple[str, Any]]:
    if not isinstance(model, Module):
        raise TypeError(f"model must be a torch.nn.Module; got {type(model).__name__}")
    return list(model.named_modules())


def fuse(model: Model, backend: str = "fused") -> Model:
    """Makes every layer in ``model`` that has a drop-in run on ``backend``, and returns ``model``.

    The layers change class in place, so their parameters, hooks and names stay as they are, and with them optimisers
    and checkpoints. Layers that are fused already switch to ``backend``. Subclasses, which may compute something else,
    are left alone. It warns if there is nothing to convert or to switch.
    """
    layers = [module for _, module in modules_of(model) if type(module) in (*DROP_INS, *ORIGINALS, *OWN_LAYERS)]
    check_name(backend)
    for layer in layers:
        if type(layer) in DROP_INS:
            change_class(layer, DROP_INS[type(layer)])
        layer.backend = backend
    if not layers:
        warnings.warn("fuse found no layer to convert; egat_kernels.fusion_report(model) says why.", stacklevel=2)
    return model


def unfuse(model: Model) -> Model:
    """Turns the drop-ins in ``model`` into PyG's own layers, in place, and returns ``model``.

    ``EGATConv`` and ``QAGNNConv``, which PyG lacks, switch to ``backend="pyg"``. Subclasses are left alone.
    """
    for _, module in modules_of(model):
        if type(module) in ORIGINALS:
            change_class(module, ORIGINALS[type(module)])
        elif type(module) in OWN_LAYERS:
            module.backend = "pyg"
    return model
