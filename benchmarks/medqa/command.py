"""The sweep's cells for the command line: one epoch of `egat-medqa train` on MedQA's own questions."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .data import real_config

DATA_FLAGS = ("--fact-questions", "0", "--no-negation")


def time_command(gnn: str, backend: str, threads: int) -> dict[str, float]:
    """The epoch's `seconds` as the run reports them, its `loss`, and the whole `command`'s time on prepared data."""
    config = real_config()
    with tempfile.TemporaryDirectory() as out:
        options = ["--gnn", gnn, "--backend", backend, "--epochs", "1", "--out", out, "--no-steering", *DATA_FLAGS]
        command = [sys.executable, "-m", "egat_medqa", "train", *options, "--data", config.data, "--kg", str(config.kg)]
        start = time.perf_counter()
        subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": str(threads)}, check=True, capture_output=True)
        whole = time.perf_counter() - start
        metrics = json.loads(Path(out, "metrics.json").read_bytes())
    return {"seconds": metrics["epoch_seconds"][0], "loss": metrics["train_loss"][0], "command": whole}


@functools.cache
def prepare() -> None:
    config = real_config()
    command = [sys.executable, "-m", "egat_medqa", "prepare", "--data", config.data, "--kg", str(config.kg)]
    subprocess.run([*command, *DATA_FLAGS], check=True, capture_output=True)
