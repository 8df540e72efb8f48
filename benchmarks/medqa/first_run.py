"""Wall time of a first default run from an empty cache, and of the whole `ask` command on that run.

python -m benchmarks.medqa.first_run CHECKOUT... [--runs FOLDER] [--repeats N]

Each checkout needs its native module built in place. The commands inherit OMP_NUM_THREADS, and the encoder should
have been downloaded. A run that is already in --runs is not trained again. The checkouts take turns at `ask`.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .data import real_config

QUESTION = "A man has a severe headache with nausea and vomiting after a skull fracture. What is the diagnosis?"
OPTIONS = ("Epidural hematoma", "Migraine", "Bacterial meningitis", "Ischemic stroke")


def seconds(checkout: Path, cache: Path, *arguments: str | Path) -> float:
    paths = os.pathsep.join([str(checkout), str(checkout / "python")])
    # An installed package has its bytecode, so a checkout may write its own.
    env = os.environ | {"PYTHONPATH": paths, "EGAT_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "egat_medqa", *arguments], cwd=checkout, env=env, capture_output=True)
    if done.returncode:
        sys.exit(f"{checkout}: {done.stderr.decode(errors='replace')}")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", nargs="+", type=lambda name: Path(name).resolve())
    parser.add_argument("--runs", type=Path, help="keep the runs here, numbered in the order of the checkouts")
    parser.add_argument("--repeats", type=int, default=7, help="timed calls of ask, after one that is not")
    options, config = parser.parse_args(), real_config()
    data = ["--data", Path(config.data).resolve(), "--kg", Path(str(config.kg)).resolve()]
    asked = ["-q", QUESTION, *(part for option in OPTIONS for part in ("-o", option))]
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.runs or Path(scratch)).resolve()
        cases = [(path, Path(scratch, f"cache-{i}"), folder / str(i)) for i, path in enumerate(options.checkouts)]
        for checkout, cache, run in cases:
            if not run.exists():
                print(
                    f"{checkout}: first run {seconds(checkout, cache, 'train', *data, '--out', run):.1f} s", flush=True
                )
        rounds = [
            [seconds(checkout, cache, "ask", run, *asked) for checkout, cache, run in cases]
            for _ in range(options.repeats + 1)
        ]
    for checkout, times in zip(options.checkouts, zip(*rounds[1:], strict=True), strict=True):
        print(f"{checkout}: ask {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})")


if __name__ == "__main__":
    main()
