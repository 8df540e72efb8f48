"""Ties what was built to its sources. The build runs this file too, so it imports nothing of the package."""

import hashlib
import sys
from pathlib import Path


def fingerprint(sources: Path) -> str:
    """A hash of the source files under a folder."""
    digest = hashlib.sha256()
    for path in sorted(sources.rglob("*")):
        if path.suffix in (".h", ".cpp", ".cu", ".cuh"):
            digest.update(path.relative_to(sources).as_posix().encode() + b"\0" + path.read_bytes() + b"\0")
    return digest.hexdigest()[:16]


if __name__ == "__main__":
    print(fingerprint(Path(sys.argv[1])), end="")
