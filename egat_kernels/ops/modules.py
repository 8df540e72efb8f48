"""When a layer may read a submodule's weights in place of calling it. Otherwise it calls it on the real input."""

from typing import Any

from torch import Tensor, nn
from torch_geometric.nn import Linear

from ..internals import has_global_hooks, has_own_hooks


def is_plain(module: Any, *kinds: type) -> bool:
    """Whether calling the module runs the ``forward`` of exactly one of these classes, and nothing else."""
    return (
        type(module) in kinds and "forward" not in module.__dict__ and not (has_own_hooks(module) or has_global_hooks())
    )


def is_plain_linear(module: Any, bias: bool = False) -> bool:
    """Whether it multiplies by its ``weight``, adds a bias exactly if ``bias``, and does nothing else."""
    if not is_plain(module, nn.Linear, Linear):
        return False
    return type(module.weight) in (nn.Parameter, Tensor) and (module.bias is not None) == bias
