"""``python -m benchmarks.gpu_check``: builds, tests and times both GPU back ends, with no network, within a deadline.

Every stage is a process of its own, so one that fails, crashes or runs out of time takes no other with it.
``results.md`` is rewritten as each ends. With no GPU it rehearses the same stages on the CPU.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

ROOT = Path(__file__).parents[1]
GPU = torch.cuda.is_available()
BACKENDS = ("cuda", "triton") if GPU else ("cpu",)
PYTHON = sys.executable
PYTEST = (PYTHON, "-m", "pytest", "-q", "--tb=short", "--disable-warnings", "-p", "no:cacheprovider")


class Stage(NamedTuple):
    name: str
    command: tuple[str | Path, ...]
    seconds: float
    backend: str = ""  # the one that its tests take
    prints_tables: bool = False


def phases(site: Path, out: Path, wheels: Path | None) -> list[list[Stage]]:
    """Stages of one phase run side by side; anything timed has a phase to itself."""
    pip = (PYTHON, "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", site)
    workers = str(max(1, min(6, (os.cpu_count() or 1) // 3)))
    on_card = ("tests/library", "-m", "device")
    checks = [Stage("versions", (PYTHON, "-m", "egat_kernels"), 60)]
    for backend in BACKENDS:
        checks.append(Stage(f"tests-{backend}", (*PYTEST, "-n", workers, *on_card), 170, backend))
        for tool in ("memcheck", "racecheck") if shutil.which("compute-sanitizer") else ():
            sanitizer = ("compute-sanitizer", "--tool", tool, "--error-exitcode", "1")
            checks.append(
                Stage(
                    f"{tool}-{backend}",
                    (*sanitizer, *PYTEST, "tests/library/test_attention.py", "-k", f"hubs and {backend}"),
                    170,
                    backend,
                )
            )
    for backend in (*BACKENDS, "pyg"):
        train = (
            PYTHON,
            "train_medqa.py",
            "--backend",
            backend,
            "--epochs",
            "2",
            "--out",
            site.parent / f"run-{backend}",
        )
        checks.append(Stage(f"train-{backend}", train, 170))

    def timing(name: str, selection: str, seconds: float) -> list[Stage]:
        options = ("-k", selection, "--benchmark-max-time=0.1", "--table", out / f"{name}.md")
        return [Stage(name, (*PYTEST, "benchmarks", *options), seconds)]

    def kernels(backend: str) -> list[Stage]:
        return [Stage(f"kernels-{backend}", (PYTHON, "-m", "benchmarks.gpu_kernels", backend), 60, prints_tables=True)]

    return [
        [Stage("build", (*pip, ROOT, *(wheels.glob("*.whl") if wheels else ())), 240)],
        checks,
        timing("speed-eager", "(medqa or kg) and not compiled", 90),
        *map(kernels, BACKENDS),
        timing("speed-compiled-egat", "egat-medqa-128 or (egat-kg and float32)", 90),
        timing("speed-compiled-layers", "kg and float32 and not (egat-kg or stack)", 120),
        timing("speed-compiled-stack", "stack-medqa-128 or stack-medqa-64", 600),
        timing("speed-other-graphs", "not (medqa or kg or compiled)", 600),
    ]


class Check:
    def __init__(self, out: Path, site: Path, seconds: float) -> None:
        self.out, self.site, self.deadline = out, site, time.monotonic() + seconds
        self.outcomes: dict[Stage, str] = {}
        self.lock = threading.Lock()

    def _environment(self, stage: Stage) -> dict[str, str]:
        added = {
            "PYTHONPATH": os.pathsep.join([str(self.site), *sys.path[1:]]),
            "PYTHONUNBUFFERED": "1",
            "HF_HUB_OFFLINE": "1",
        }
        if stage.backend:
            added |= {"EGAT_TEST_BACKENDS": stage.backend, "OMP_NUM_THREADS": "1"} | ({"EGAT_HUGE": "1"} if GPU else {})
        if stage.command[0] == "compute-sanitizer":
            added["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"  # or an overrun lands in a neighbour's block, unseen
        return os.environ | added

    def _execute(self, stage: Stage) -> str:
        start = time.monotonic()
        allowed = min(stage.seconds, self.deadline - start)
        if allowed < 5:
            return "not run: no time was left"
        with (self.out / f"{stage.name}.log").open("w") as log:
            process = psutil.Popen(
                stage.command, cwd=ROOT, env=self._environment(stage), stdout=log, stderr=log, start_new_session=True
            )
            try:
                status = process.wait(allowed)
            except psutil.TimeoutExpired:
                os.killpg(process.pid, 9)
                return f"stopped after {allowed:.0f} s; what it had finished is below"
        return f"{'FAILED' if status else 'passed'} in {time.monotonic() - start:.0f} s"

    def run(self, stage: Stage) -> None:
        outcome = self._execute(stage)
        with self.lock:
            print(f"{stage.name}: {outcome}", flush=True)
            self.outcomes[stage] = outcome
            (self.out / "results.md").write_text(self.report(), encoding="utf-8")

    def report(self) -> str:
        title = torch.cuda.get_device_name(0) if GPU else "no GPU: a rehearsal on the CPU"
        parts = [f"# GPU check ({title}, {time.strftime('%Y-%m-%d')})"]
        parts.append("\n".join(f"- {stage.name}: {outcome}" for stage, outcome in self.outcomes.items()))
        for stage, outcome in self.outcomes.items():
            table, log = self.out / f"{stage.name}.md", self.out / f"{stage.name}.log"
            if not log.exists():
                continue
            text = log.read_text(errors="replace")
            parts.append(f"## {stage.name}")
            if table.exists() or stage.prints_tables:
                parts.append(table.read_text(encoding="utf-8") if table.exists() else text)
            if not stage.prints_tables:
                lines = [line for line in text.splitlines() if line.strip() and not line.startswith("|")]
                parts.append("```\n" + "\n".join(lines[-(12 if outcome.startswith("passed") else 80) :]) + "\n```")
        return "\n\n".join(parts) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-check"), help="a new folder for results.md and the logs")
    parser.add_argument("--seconds", type=float, default=560, help="the deadline")
    parser.add_argument("--only", default="", help="a pattern for the stages to run; the build always runs")
    parser.add_argument("--wheels", type=Path, help="a folder of wheels for dependencies that this machine lacks")
    options = parser.parse_args()
    if options.out.exists() and any(options.out.iterdir()):
        parser.error(f"{options.out} is not empty")
    options.out.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(16) as pool:
        check = Check(options.out.resolve(), Path(scratch) / "site", options.seconds)
        for phase in phases(check.site, check.out, options.wheels):
            list(
                pool.map(
                    check.run,
                    [stage for stage in phase if stage.name == "build" or re.search(options.only, stage.name)],
                )
            )
    # Timings may run out of time; a test that did has not passed.
    failed = [outcome for stage, outcome in check.outcomes.items() if stage.backend or outcome.startswith("FAILED")]
    return int(any(not outcome.startswith("passed") for outcome in failed))


if __name__ == "__main__":
    sys.exit(main())
