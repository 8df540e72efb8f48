"""Turns a model's PyG layers into the fused ones."""

from typing import TypeVar

import torch_geometric.nn as pyg
from torch.nn import Module

from . import nn
from .backends import check_name
from .nn.drop_in import DropIn

Model = TypeVar("Model", bound=Module)

DROP_INS: dict[type, type[DropIn]] = {
    pyg.GATConv: nn.GATConv,
    pyg.GATv2Conv: nn.GATv2Conv,
    pyg.GCNConv: nn.GCNConv,
    pyg.RGCNConv: nn.RGCNConv,
}


def fuse(model: Model, backend: str = "fused") -> Model:
    """Makes every ``GATConv``, ``GATv2Conv``, ``GCNConv`` and ``RGCNConv`` in ``model`` run on ``backend``.

    The layers change class in place, so their parameters, hooks and names stay as they are, and with them optimisers
    and checkpoints. Layers that are fused already switch to ``backend``. Subclasses, which may compute something else,
    are left alone. Returns ``model``.
    """
    if not isinstance(model, Module):
        raise TypeError(f"model must be a torch.nn.Module; got {type(model).__name__}")
    check_name(backend)
    for module in model.modules():
        if type(module) in DROP_INS:
            DROP_INS[type(module)].adopt(module)
        if type(module) in (*DROP_INS.values(), nn.EGATConv, nn.QAGNNConv):
            module.backend = backend  # type: ignore[assignment]
    return model
