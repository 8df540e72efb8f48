"""The error that a user can fix, and the way that users' text reaches a terminal."""

from pathlib import Path


class InputError(ValueError):
    """A bad file, folder or setting. The command line prints it as one line, without a traceback."""

    @classmethod
    def at(cls, path: Path, line: int, cause: str) -> "InputError":
        return cls(f"{path}, line {line}: {cause}")


def printable(text: str) -> str:
    """Return `text` on one line, with control characters spelled out so that a terminal never obeys them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))
