"""Progress bars that suit a terminal and a log file."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(items: Iterable[Any], description: str | None, **options: Any) -> tqdm:
    """A bar that clears itself, or none without a `description`. TQDM_DISABLE=1 turns all of them off."""
    if not description:
        options["disable"] = True
    return tqdm(items, description, leave=False, mininterval=0.1 if sys.stderr.isatty() else 30, **options)
