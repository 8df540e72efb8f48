"""The optimizer and its learning rates."""

import math
from typing import Any

import torch

from ..config import TrainingSettings
from ..model.scorer import QAModel


def build_optimizer(model: QAModel, settings: TrainingSettings) -> torch.optim.Optimizer:
    """Each group of parameters keeps its rate before warm-up and decay as `peak_lr`."""
    groups: dict[tuple[bool, bool], dict[str, Any]] = {}
    # A checkpoint numbers the parameters in this order, with the encoder's last.
    for name, parameter in sorted(model.named_parameters(), key=lambda item: item[0].startswith("encoder.")):
        in_encoder = name.startswith("encoder.")
        decays = settings.decay_biases or (parameter.dim() > 1 and not name.endswith("bias"))
        lr, weight_decay = settings.encoder_lr if in_encoder else settings.lr, settings.weight_decay * decays
        new_group = {"params": [], "lr": lr, "peak_lr": lr, "weight_decay": weight_decay}
        groups.setdefault((in_encoder, decays), new_group)["params"].append(parameter)
    if settings.optimizer == "radam":
        return torch.optim.RAdam(list(groups.values()), decoupled_weight_decay=True)
    return torch.optim.AdamW(list(groups.values()), foreach=True)


def lr_factor(settings: TrainingSettings, update: int, updates: int) -> float:
    """The share of the peak rates for one of a run's `updates`, counted from 0. It has no state to save."""
    warmup = settings.warmup_steps
    if update < warmup:
        return (update + 1) / (warmup + 1)
    elapsed = (update - warmup) / (updates - warmup)
    return {"none": 1.0, "linear": 1 - elapsed, "cosine": (1 + math.cos(math.pi * elapsed)) / 2}[settings.lr_decay]
