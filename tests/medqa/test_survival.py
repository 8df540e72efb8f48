"""Kills, full disks and races. EGAT_KILLS=20 runs the full number of kills."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from egat_medqa import storage

from .helpers import Killed, assert_same_bits, python, run_cli, train

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and signals")

KILLS = int(os.environ.get("EGAT_KILLS", "2"))

# Imports once, then forks a process for each line of arguments and prints its id, and later its exit status.
LAUNCHER = """
import json, os, resource, sys, transformers
import chardet, egat_medqa.train.loop, torch._dynamo
from egat_medqa.cli import main
transformers.BertModel, transformers.BertTokenizer, transformers.AutoModel, transformers.AutoTokenizer
chardet.detect("é".encode())
for line in sys.stdin:
    cache, file_limit, commands = json.loads(line)
    children = []
    for arguments in commands:
        if (pid := os.fork()) == 0:
            os.environ["EGAT_CACHE"], sys.stdout = cache, sys.stderr
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
            main(arguments)
        children.append(pid)
    print(children[0], flush=True)
    sys.stdin.readline()  # the children stay unreaped until now, so that their ids cannot be reused
    print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in children]), flush=True)
"""


@pytest.fixture(scope="module")
def launch():
    """Runs commands side by side in their own processes, and returns their exit statuses."""
    with subprocess.Popen(**python("-c", LAUNCHER), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def run(cache, *commands, kill_when=None, file_limit=-1):
            print(json.dumps([cache, file_limit, commands], default=str), file=server.stdin, flush=True)
            pid = int(server.stdout.readline())
            if kill_when:
                kill_when(psutil.Process(pid))
                os.kill(pid, signal.SIGKILL)
            print(file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        yield lambda cache, *commands, **how: run(cache, *([str(a) for a in c] for c in commands), **how)


def after_work(seconds):
    """Waits for processor time, which a busy machine does not stretch."""

    def wait(process):
        while process.status() != psutil.STATUS_ZOMBIE and sum(process.cpu_times()[:2]) < seconds:
            time.sleep(0.002)

    return wait


def arrays(cache):
    return {str(file.relative_to(cache)): np.load(file).tobytes() for file in cache.rglob("*.npy")}


@pytest.mark.parametrize("command", ["prepare", "train"])
def test_a_kill_at_a_random_moment_changes_nothing(launch, small, tmp_path, command):
    def arguments(folder):
        if command == "prepare":
            return ["prepare", *small[:8]]
        model = ["--fine-tune", "--gnn", "qagnn", "--optimizer", "radam", "--checkpoint-seconds", 0]
        return ["train", *small, *model, "--resume", "--out", folder / "run"]

    whole, work = tmp_path / "whole", []

    def measure(process):
        after_work(1e9)(process)
        work.append(sum(process.cpu_times()[:2]))

    assert launch(whole / "cache", arguments(whole), kill_when=measure) == [0]
    rng, statuses = random.Random(0), []
    for attempt in range(KILLS):
        # One moment in each share of the run, which ends with the interpreter's shutdown.
        folder, moment = tmp_path / str(attempt), work[0] * 0.8 * (attempt + rng.random()) / KILLS
        statuses += launch(folder / "cache", arguments(folder), kill_when=after_work(moment))
        assert launch(folder / "cache", arguments(folder)) == [0]
        assert arrays(folder / "cache") == arrays(whole / "cache") != {}
        if command == "train":
            assert_same_bits(folder / "run", whole / "run")
    assert -signal.SIGKILL in statuses


@pytest.mark.parametrize(("room", "cached"), [(1_000, True), (100_000, False), (100_000, True)])
def test_a_disk_that_fills_loses_nothing(launch, small, small_run, tmp_path, room, cached):
    """No file can grow past `room`, which stops the record, an array of the cache, or the run's assets."""
    arguments = ["train", *small, "--resume", "--out", tmp_path / "run"]
    assert launch(storage.cache_root() if cached else tmp_path / "cache", arguments, file_limit=room) == [1]
    assert not list(tmp_path.rglob("*.partial"))
    run_cli(*arguments)
    assert_same_bits(tmp_path / "run", small_run)


def test_a_full_disk_keeps_the_last_checkpoint(launch, small_run, tmp_path):
    out = shutil.copytree(small_run, tmp_path / "run")
    assert launch(storage.cache_root(), ["train", "--resume", "--epochs", 3, "--out", out], file_limit=20_000) == [1]
    assert_same_bits(out, small_run)


def test_two_runs_share_an_empty_cache(launch, small, small_run, tmp_path):
    assert launch(tmp_path / "cache", *(["train", *small, "--out", tmp_path / name] for name in "ab")) == [0, 0]
    for name in "ab":
        assert_same_bits(tmp_path / name, small_run)


@pytest.mark.parametrize("writes", [0, 1, 2, 5, 8, 9, 15, 16, 17, 19])
def test_resume_after_a_stop_at_any_write(small, small_run, tmp_path, monkeypatch, writes):
    """The run writes its record, its assets, 14 checkpoints, the weights, two files of predictions and the metrics."""
    budget, real_replace = iter(range(writes)), storage.Path.replace

    def replace(source, target):
        if tmp_path in source.parents and next(budget, None) is None:
            raise Killed
        return real_replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(storage.Path, "replace", replace)
        train(tmp_path, *small, "--checkpoint-seconds", 0)
    train(tmp_path, *small, "--resume")
    assert_same_bits(tmp_path, small_run)
