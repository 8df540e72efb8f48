import json
import os
import sys
from pathlib import Path

import pytest
import torch

from egat_medqa import cli
from egat_medqa.model.weights import read_tensors

ROOT = Path(__file__).parents[2]
TRAIN_SCRIPT = str(ROOT / "train_medqa.py")


class Killed(BaseException):
    pass


def run_cli(*arguments):
    with pytest.raises(SystemExit) as stopped:
        cli.main([str(argument) for argument in arguments])
    assert stopped.value.code == 0, stopped.value.code


def cli_error(*arguments):
    """The one line with which the command fails."""
    with pytest.raises(SystemExit) as stopped:
        cli.main([str(argument) for argument in arguments])
    message = stopped.value.code
    assert isinstance(message, str) and message.startswith("error: ") and "\n" not in message, message
    return message


def train(out, *arguments):
    run_cli("train", "--out", out, *arguments)
    return metrics(out)


def metrics(out):
    return json.loads((out / "metrics.json").read_text())


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def last_weights(out):
    """The weights, best weights and optimizer state after the last epoch."""
    return read_tensors(out / "checkpoint.safetensors")[0]


def python(*arguments):
    """Arguments for `subprocess` that run Python on this checkout, with as many threads as this process."""
    paths = os.pathsep.join(filter(None, [str(ROOT / "python"), os.environ.get("PYTHONPATH")]))
    env = os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": str(torch.get_num_threads())}
    return {"args": [sys.executable, *map(str, arguments)], "env": env}


def assert_same_bits(first, second):
    torch.testing.assert_close(last_weights(first), last_weights(second), rtol=0, atol=0)
    assert metrics(first)["train_loss"] == metrics(second)["train_loss"]
