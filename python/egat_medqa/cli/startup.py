"""Shortens the start and the end of a command, which has over 3,000 modules to import.

All of it changes the whole process, so nothing happens where the commands are called from another program.
"""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_UNUSED_IN_ANSWERS = ("accelerate", "pandas", "scipy", "sklearn")
"""Optional packages that transformers or PyG imports wherever they are installed."""

_owns_process = False


def own_process() -> None:
    global _owns_process
    _owns_process = True
    # Triton's bindings report objects that are still frozen at the end as leaks.
    atexit.register(gc.unfreeze)


@contextmanager
def loading() -> Iterator[None]:
    """A block whose objects last until the command ends, so the garbage collector need never look at them."""
    if not _owns_process:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def answering() -> Iterator[None]:
    """The whole of a command that only answers and prints. If it ends well, so does the process, with no teardown."""
    if not _owns_process:
        yield
        return
    for name in _UNUSED_IN_ANSWERS:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    yield
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    os._exit(0)
