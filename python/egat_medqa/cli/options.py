"""Turns the fields of `Config` into command-line flags, so that a setting is declared once."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer
from pydantic import BaseModel

from ..config import PRESETS, flag

_PRESET: Any = Annotated[
    Literal[tuple(PRESETS)] | None,
    typer.Option(help="Start from these settings; other flags replace them.", show_default="laptop"),
]


def with_settings(*groups: type[BaseModel], without: tuple[str, ...] = ()) -> Callable[[Callable[..., None]], Any]:
    """Give a command `--preset` and a flag for each field. Its `settings` parameter gets what the user chose."""
    flags: dict[str, Any] = {"preset": _PRESET}
    for group in groups:
        for name, field in group.model_fields.items():
            opposite = "--fine-tune" if name == "freeze_encoder" else flag(f"no_{name}")
            is_switch = field.annotation is bool
            default = (flag(name) if field.default else opposite)[2:] if is_switch else field.default
            option = typer.Option(
                f"{flag(name)}/{opposite}" if is_switch else flag(name),
                help=field.description,
                show_default=default is not None and str(default),
            )
            if name not in without:
                flags[name] = Annotated[field.annotation | None, option]  # type: ignore[operator]

    def decorate(command: Callable[..., None]) -> Any:
        @functools.wraps(command)
        def wrapper(**values: Any) -> None:
            chosen = {name: value for name in flags if (value := values.pop(name)) is not None}
            command(settings=PRESETS[chosen.pop("preset", "laptop")] | chosen, **values)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        added = [
            inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=a) for n, a in flags.items()
        ]
        wrapper.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in (*own, *added)}
        return wrapper

    return decorate
