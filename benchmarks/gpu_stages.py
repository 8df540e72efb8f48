"""What the GPU check runs, in which order, and with what share of the time."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

SECONDS = 560
SANITIZERS = ("memcheck", "racecheck", "initcheck", "synccheck")
HEADLINE = "speed-headline"
PYTHON = (sys.executable, "-m")
PLUGINS = ("no:cacheprovider", "benchmark", "xdist", "benchmarks.failures")
PYTEST = (*PYTHON, "pytest", "-q", "--tb=short", "--disable-warnings", *(f"-p{name}" for name in PLUGINS))
# Some twenty processes share the cores while the checks run.
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Stage:
    """One process.

    Attributes:
        environment: The variables that it gets besides the check's own.
        must_finish: Whether the check fails if this runs out of time.
        prints_tables: Whether its output is Markdown. Other stages may write tables to ``<name>.md`` beside their log.
    """

    name: str
    command: tuple[str | Path, ...]
    environment: Mapping[str, str] = field(default_factory=dict)
    must_finish: bool = True
    prints_tables: bool = False


class Phase(NamedTuple):
    """Stages that run side by side. The shares of all phases add up to ``SECONDS``."""

    share: float
    stages: list[Stage]


def allowance(ahead: Sequence[Phase], seconds_left: float) -> float:
    """The time for the first of the phases ahead. What one does not use goes to the later ones, in proportion."""
    shares = sum(phase.share for phase in ahead)
    return seconds_left * ahead[0].share / shares if shares else seconds_left


def _tests(backend: str, gpu: bool) -> list[Stage]:
    environment = ONE_THREAD | {"EGAT_TEST_BACKENDS": backend}
    workers = str(max(1, min(6, (os.cpu_count() or 1) // 4)))
    # A test that hangs prints its stack before the stage is stopped.
    stacks = ("-o", "faulthandler_timeout=90", "-o", "faulthandler_exit_on_timeout=false")
    command = (*PYTEST, "tests/library", "-m", "device", "-n", workers, *stacks)
    stages = [Stage(f"tests-{backend}", command, environment | ({"EGAT_HUGE": "1"} if gpu else {}))]
    for tool in SANITIZERS if gpu and shutil.which("compute-sanitizer") else ():
        sanitizer = ("compute-sanitizer", "--tool", tool, "--error-exitcode", "1")
        hubs = (*PYTEST, "tests/library/test_attention.py", "-k", f"hubs and {backend}")
        # With torch's cache, an overrun lands unseen in a neighbour's block, and a reused block counts as written.
        added = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
        if tool == "initcheck":
            added["EGAT_TEST_POISON"] = "0"  # A buffer that the tests fill with NaN counts as written too.
        stages.append(Stage(f"{tool}-{backend}", (*sanitizer, *hubs), environment | added))
    return stages


def setup_phases(root: Path, site: Path, wheels: Sequence[Path]) -> list[Phase]:
    """They install the pack's wheels and the checkout into ``site``."""
    pip = (*PYTHON, "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--no-compile", "--target")
    build = Phase(150, [Stage("build", (*pip, site, root))])
    return [Phase(15, [Stage("wheels", (*pip, site, *wheels))]), build] if wheels else [build]


def work_phases(scratch: Path, logs: Path, gpu: bool) -> list[Phase]:
    """Anything timed has a phase to itself. Phases with no share run only if the others leave time."""
    backends = ("cuda", "triton") if gpu else ("cpu",)
    checks = [Stage("versions", (*PYTHON, "egat_kernels"))]
    for backend in backends:
        checks += _tests(backend, gpu)
    for backend in (*backends, "pyg"):
        options = ("--backend", backend, "--epochs", "2", "--out", scratch / f"run-{backend}")
        environment = ONE_THREAD | {"EGAT_CACHE": str(scratch / "cache")}
        checks.append(Stage(f"train-{backend}", (sys.executable, "train_medqa.py", *options), environment))

    def timing(share: float, name: str, selection: str) -> Phase:
        options = ("-k", selection, f"--benchmark-max-time={0.5 if name == HEADLINE else 0.1}")
        command = (*PYTEST, "benchmarks", *options, f"--table={logs / name}.md")
        return Phase(share, [Stage(name, command, must_finish=name == HEADLINE)])

    def kernels(backend: str) -> Phase:
        command = (*PYTHON, "benchmarks.gpu_kernels", backend)
        return Phase(30, [Stage(f"kernels-{backend}", command, must_finish=False, prints_tables=True)])

    return [
        # The headline cases are sized for a GPU, so a rehearsal times the smallest case like them.
        timing(150, HEADLINE, f"{'headline' if gpu else 'egat-medqa-2'} and float32"),
        Phase(145, checks),
        *map(kernels, backends),
        timing(40, "speed-eager", "(medqa or kg or (headline and bfloat16)) and not compiled"),
        timing(0, "speed-compiled-egat", "(headline and bfloat16) or ((egat-medqa-128 or egat-kg) and float32)"),
        timing(0, "speed-compiled-layers", "kg and float32 and not (egat-kg or stack)"),
        timing(0, "speed-compiled-stack", "stack-medqa-128 or stack-medqa-64"),
        timing(0, "speed-other-graphs", "not (medqa or kg or headline or compiled)"),
    ]
