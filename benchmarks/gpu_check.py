"""``python -m benchmarks.gpu_check``: builds, tests and times both GPU back ends, with no network, within a deadline.

Every stage is a process of its own, so one that fails, crashes or runs out of time takes no other with it. The
results are rewritten every few seconds. With no GPU it rehearses the same stages on the CPU.
"""

import argparse
import contextlib
import os
import re
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil
import torch

from .gpu_pack import PACK, ROOT, wheels_in
from .gpu_report import Report
from .gpu_stages import SECONDS, Phase, Stage, allowance, setup_phases, work_phases

UPDATE_SECONDS = 3
LEAST_SECONDS = 5


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Ends a stage and all that it started. Stages stay in the check's process group, and so die with that too."""
    for member in [*psutil.Process(process.pid).children(recursive=True), process]:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


def _run_phase(stages: list[Stage], seconds: float, environment: Mapping[str, str], report: Report) -> None:
    start = updated = time.monotonic()
    running: list[tuple[Stage, subprocess.Popen[bytes]]] = []
    try:
        for stage in stages:
            report.begin(stage)
            with (report.logs / f"{stage.name}.log").open("w") as log:
                variables = {**environment, **stage.environment}
                running.append(
                    (stage, subprocess.Popen(stage.command, cwd=ROOT, env=variables, stdout=log, stderr=log))
                )
        report.update()
        while running and time.monotonic() < start + seconds:
            time.sleep(0.2)
            for stage, process in [pair for pair in running if pair[1].poll() is not None]:
                running.remove((stage, process))
                report.end(stage, f"{'FAILED' if process.returncode else 'passed'} in {time.monotonic() - start:.0f} s")
            if time.monotonic() > updated + UPDATE_SECONDS:
                report.update()
                updated = time.monotonic()
    finally:
        for _, process in running:
            if process.returncode is None:
                _kill(process)
        for stage, _ in running:
            report.end(stage, f"stopped after {time.monotonic() - start:.0f} s")


def run(phases: Sequence[Phase], seconds: float, environment: Mapping[str, str], report: Report) -> bool:
    """Whether all went well. A timing may run out of time, but it may not fail."""
    deadline = time.monotonic() + seconds
    try:
        for index, phase in enumerate(phases):
            allowed = allowance(phases[index:], deadline - time.monotonic())
            if allowed >= LEAST_SECONDS:
                _run_phase(phase.stages, allowed, environment, report)
            else:
                for stage in phase.stages:
                    report.end(stage, "not run: no time was left")
    finally:
        print(f"\n{report.summary()}", flush=True)
    return all(report.acceptable(stage) for phase in phases for stage in phase.stages)


def selected(phases: Sequence[Phase], pattern: re.Pattern[str]) -> list[Phase]:
    kept = (phase._replace(stages=[stage for stage in phase.stages if pattern.search(stage.name)]) for phase in phases)
    return [phase for phase in kept if phase.stages]


def shared_environment(site: Path, pack: Path) -> dict[str, str]:
    """What every stage gets. The pack's data serves unless ``EGAT_DATA`` names other."""
    data = {"EGAT_DATA": str(pack / "data")} if (pack / "data").is_dir() else {}
    added = {
        "PYTHONPATH": os.pathsep.join([str(site), *sys.path[1:]]),
        "PYTHONUNBUFFERED": "1",
        "HF_HUB_OFFLINE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # The machine's other plugins may not suit the pack's pytest.
    }
    return data | dict(os.environ) | added


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-check"), help="a new or empty folder for the two files")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="the deadline")
    parser.add_argument("--only", default="", help="a pattern for the stages to run; the build always runs")
    parser.add_argument("--pack", type=Path, help=f"a folder from benchmarks.gpu_pack; {PACK.name}/ if there is one")
    options = parser.parse_args()
    if options.out.exists() and (not options.out.is_dir() or any(options.out.iterdir())):
        parser.error(f"{options.out} is not an empty folder")
    if options.pack and not options.pack.is_dir():
        parser.error(f"{options.pack} is not a folder")
    try:
        pattern = re.compile(options.only)
    except re.error as error:
        parser.error(f"--only {options.only} is not a regular expression: {error}")

    pack, python, gpu = (options.pack or PACK).resolve(), sysconfig.get_python_version(), torch.cuda.is_available()
    wheels = sorted(wheels_in(pack, python).glob("*.whl"))
    if pack.exists() and not wheels:
        print(f"{pack} has no wheels for Python {python}, so the installed packages must do.", flush=True)
    machine = torch.cuda.get_device_name(0) if gpu else "no GPU: a rehearsal on the CPU"
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        site, logs = scratch / "site", scratch / "logs"
        if not (work := selected(work_phases(scratch, logs, gpu), pattern)):
            parser.error(f"--only {options.only} matches no stage")
        logs.mkdir()
        options.out.mkdir(parents=True, exist_ok=True)
        report = Report(f"GPU check ({machine}, {time.strftime('%Y-%m-%d')})", logs, options.out)
        phases = [*setup_phases(ROOT, site, wheels), *work]
        return int(not run(phases, options.seconds, shared_environment(site, pack), report))


if __name__ == "__main__":
    sys.exit(main())
