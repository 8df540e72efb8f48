"""The state of an unfinished run."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..model.weights import Weights, copy_weights, load_weights, read_tensors, write_tensors


@dataclass
class Progress:
    """How far a run is. The order and the dropout follow from the seed and the position, so no generator is saved."""

    step: int = 0
    """Updates done in the unfinished epoch; the sums below are that epoch's too."""
    loss_sum: float = 0.0
    seconds: float = 0.0
    batching_seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)
    """One entry for each finished epoch."""

    def best_epoch(self) -> int:
        """The first epoch with the best dev accuracy, from 0."""
        return max(range(len(self.history)), key=lambda epoch: self.history[epoch]["dev_accuracy"])

    def epochs_since_best(self) -> int:
        return len(self.history) - 1 - self.best_epoch()


def save_checkpoint(
    path: Path, model: nn.Module, optimizer: torch.optim.Optimizer, scaler: Any, best: Weights, progress: Progress
) -> None:
    """Everything is in one file, so a kill leaves the previous state or this one, never a mixture."""
    groups = {"model": copy_weights(model), "best": best}
    groups |= {str(index): state for index, state in optimizer.state_dict()["state"].items()}
    tensors = {f"{group}/{name}": t.contiguous() for group, members in groups.items() for name, t in members.items()}
    write_tensors(path, tensors, {"progress": asdict(progress), "scaler": scaler and scaler.state_dict()})


def load_checkpoint(
    path: Path, model: nn.Module, optimizer: torch.optim.Optimizer, scaler: Any
) -> tuple[Weights, Progress]:
    """Restore the model, optimizer and loss scaler, and return the best weights so far and the progress."""
    tensors, notes = read_tensors(path)
    groups: dict[str, Weights] = {"best": {}}
    for key, tensor in tensors.items():
        group, name = key.split("/", 1)
        groups.setdefault(group, {})[name] = tensor
    load_weights(model, groups["model"], path)
    state = {int(group): members for group, members in groups.items() if group.isdigit()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    if scaler and notes["scaler"]:
        scaler.load_state_dict(notes["scaler"])
    return groups["best"], Progress(**notes["progress"])
