"""Weights as safetensors files. Nothing is pickled."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from ..errors import InputError
from ..storage import atomic, check_format

FORMAT = 1

Weights = dict[str, Tensor]


def copy_weights(model: nn.Module) -> Weights:
    return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in model.state_dict().items()}


def write_tensors(path: Path, tensors: Weights, notes: Any = None) -> None:
    with atomic(path) as partial:
        try:
            save_file(tensors, partial, {"egat_medqa": json.dumps({"format": FORMAT, "notes": notes})})
        except SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from error


def read_tensors(path: Path) -> tuple[Weights, Any]:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["egat_medqa"])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
    check_format(path, header["format"], FORMAT)
    return tensors, header["notes"]


def load_weights(model: nn.Module, weights: Weights, path: Path) -> None:
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(f"{path} does not fit the run's settings: {error}") from error
