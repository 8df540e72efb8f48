"""Notes the ops that some work calls."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []  # Each is an op, its arguments and its results.

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.calls.append((op, args, op(*args, **(kwargs or {}))))
        return self.calls[-1][2]

    def names(self):
        return {op.name() for op, *_ in self.calls}

    def ours(self):
        return [call for call in self.calls if call[0].namespace == "egat"]

    def opcheck(self):
        for op, args, _ in self.ours():
            leaves = tree_map_only(torch.Tensor, torch.Tensor.detach, args)
            for leaf in () if op.name().endswith("_backward") else leaves:
                if isinstance(leaf, torch.Tensor) and leaf.is_floating_point():
                    leaf.requires_grad_()
            torch.library.opcheck(op, leaves)
