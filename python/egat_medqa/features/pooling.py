"""How the states of a text's tokens become one vector."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers.utils import cached_file

from ..errors import InputError

_MODES = {
    "mean": "mean",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean",  # the same, once the vector is scaled to length 1
    "cls": "cls",
    "cls_token": "cls",
    "max": "max",
    "max_tokens": "max",
    "lasttoken": "last",
}
"""This project's names for those of sentence-transformers."""


def pool(states: Tensor, attention_mask: Tensor, mode: str) -> Tensor:
    """[texts, tokens, width] to [texts, width], up to a factor for each text. Padding is on the right."""
    if mode == "cls":
        return states[:, 0]
    if mode == "last":
        return states[torch.arange(len(states), device=states.device), attention_mask.sum(1) - 1]
    if mode == "max":
        return states.masked_fill(attention_mask.unsqueeze(-1) == 0, -torch.inf).amax(1)
    return (states * attention_mask.unsqueeze(-1)).sum(1)


def configured_pooling(source: str) -> str:
    """The mode in a model's sentence-transformers configuration, or the mean if it has none."""

    def read(name: str) -> Any:
        file = cached_file(source, name, _raise_exceptions_for_missing_entries=False)
        return file and json.loads(Path(file).read_bytes())

    advice = "choose one with --encoder-pooling"
    try:
        folders = [module["path"] for module in read("modules.json") or () if module["type"].endswith("Pooling")]
        if not folders:
            return "mean"
        settings = read(f"{folders[0]}/config.json")
        # Older files have a switch for each mode, and newer ones name theirs.
        switches = [key for key, is_on in settings.items() if is_on and key.startswith("pooling_mode_")]
        named = settings.get("pooling_mode") or [key.removeprefix("pooling_mode_") for key in switches]
        mode = named if isinstance(named, str) else " and ".join(named)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"cannot read how {source!r} pools its tokens; {advice}") from error
    if mode not in _MODES:
        raise InputError(f"{source!r} pools its tokens by {mode or 'no mode'}, which is not supported; {advice}")
    return _MODES[mode]
