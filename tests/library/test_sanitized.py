"""A seeded share of the sanitizer run; `python -m tests.harness.fuzz 10000` is the whole."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="preloads GCC's sanitizer runtime")
def test_address_and_undefined_behaviour_sanitizers_find_nothing():
    command = [sys.executable, "-m", "tests.harness.fuzz", "120"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-6000:]
    assert "120 graphs, no finding" in done.stdout
