"""The `egat-medqa` command."""

from .commands import main, script

__all__ = ["main", "script"]
