"""``python -m benchmarks.gpu_pack``: packs the data and the wheels that the GPU check needs on an offline machine."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACK = ROOT / "gpu-pack"
MIB = 2**20
DATA_FILES = (
    "ddb/ddb_names.json",
    "ddb/ddb_relas.json",
    "medqa/phrases_no_exclude_dev.jsonl",
    *(f"planetoid/Cora/raw/ind.cora.{part}" for part in ("allx", "ally", "graph", "test.index", "tx", "ty", "x", "y")),
)
# The training stages import these, and a machine that is set up for PyTorch tends to lack them.
TRAINING = ("chardet>=7", "clevercsv", "platformdirs", "pooch", "pydantic>=2")
# These travel as a set, because a pytest-benchmark that is older than its pytest can fail every timing.
TESTING = ("pytest", "pytest-benchmark", "pytest-xdist")
PLATFORMS = ("manylinux2014_x86_64", *(f"manylinux_2_{glibc}_x86_64" for glibc in range(17, 29)))


def wheels_in(pack: Path, python: str) -> Path:
    return pack / f"wheels-{python}"


def download(folder: Path, python: str) -> None:
    """Fetches the packages with all that they depend on, so that no version on the other machine can be too old."""
    target = ["--python-version", python, "--implementation", "cp", *(f"--platform={name}" for name in PLATFORMS)]
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
    if subprocess.run([*pip, *target, "--dest", folder, *TRAINING, *TESTING]).returncode:
        sys.exit(f"pip could not download the wheels for Python {python}; its message is above.")


def checkout_bytes() -> int:
    """The size of the files that git tracks or does not ignore."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    return sum(path.stat().st_size for name in names if (path := ROOT / name).is_file())


def write_pack(pack: Path, data: Path, python: str, room: float) -> int:
    """Replaces the folder ``pack`` and returns its size. If that would exceed ``room`` bytes, nothing changes."""
    if missing := [name for name in DATA_FILES if not (data / name).is_file()]:
        sys.exit(f"{data} lacks {missing[0]}")
    with tempfile.TemporaryDirectory() as scratch:
        fresh = Path(scratch) / "pack"
        for name in DATA_FILES:
            (fresh / "data" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(data / name, fresh / "data" / name)
        download(wheels_in(fresh, python), python)
        size = sum(path.stat().st_size for path in fresh.rglob("*") if path.is_file())
        if size > room:
            sys.exit(f"The pack takes {size / MIB:.1f} MiB, and the checkout leaves {max(room, 0) / MIB:.1f} MiB.")
        if pack.exists():
            shutil.rmtree(pack)
        shutil.move(fresh, pack)
    return size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("EGAT_DATA"), help="the real data, or EGAT_DATA")
    parser.add_argument("--python", default="3.12", help="the other machine's version of Python")
    parser.add_argument("--limit", type=float, default=64, help="the most MiB for the pack and the checkout together")
    options = parser.parse_args()
    if options.data is None:
        parser.error("name the folder of real data with --data or EGAT_DATA")
    checkout = checkout_bytes()
    size = write_pack(PACK, options.data, options.python, options.limit * MIB - checkout)
    print(f"{PACK} takes {size / MIB:.1f} MiB, and {(size + checkout) / MIB:.1f} MiB with the checkout.")


if __name__ == "__main__":
    main()
