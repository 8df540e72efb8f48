"""The sweep's cells for the command line: one epoch of `egat-medqa train` on MedQA, with the default settings."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .data import real_config


def time_command(gnn: str, threads: int) -> dict[str, dict[str, float]]:
    """By back end, the epoch's `seconds` as the run reports them, and the whole command's on prepared data."""
    config = real_config()

    def run(*arguments: str) -> float:
        command = [sys.executable, "-m", "egat_medqa", *arguments, "--data", config.data, "--kg", str(config.kg)]
        start = time.perf_counter()
        subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": str(threads)}, check=True, capture_output=True)
        return time.perf_counter() - start

    run("prepare")
    seconds, whole, losses = {}, {}, []
    for backend in ("cpu", "pyg"):
        with tempfile.TemporaryDirectory() as out:
            whole[backend] = run("train", "--gnn", gnn, "--backend", backend, "--epochs", "1", "--out", out)
            metrics = json.loads(Path(out, "metrics.json").read_bytes())
        seconds[backend] = metrics["epoch_seconds"][0]
        losses += metrics["train_loss"]
    if not math.isclose(*losses, abs_tol=1e-3):
        raise AssertionError(f"{gnn}: the losses differ: {losses}")
    return {"seconds": seconds, "command_seconds": whole}
