"""The GPU check's plan, and what it leaves behind when stages fail, hang or are killed."""

import os
import re
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import psutil
import pytest

from benchmarks import gpu_check, gpu_stages
from benchmarks.gpu_pack import ROOT
from benchmarks.gpu_report import Report
from benchmarks.gpu_stages import HEADLINE, PYTEST, SECONDS, Phase, Stage, allowance

FILES = ["logs.tar.gz", "results.md"]
FAILS_THEN_HANGS = """
import signal

def test_wrong():
    assert 6 * 7 == 41

def test_endless():
    signal.pause()
"""
CHECK = """
import os, sys
from pathlib import Path
from benchmarks import gpu_check, gpu_report, gpu_stages

folder = Path(sys.argv[1])
phase = gpu_stages.Phase(1, [gpu_stages.Stage("tests", tuple(sys.argv[2:]))])
gpu_check.run([phase], 300, os.environ, gpu_report.Report("Title", folder / "logs", folder / "out"))
"""


@pytest.fixture
def report(tmp_path):
    for name in ("logs", "out"):
        (tmp_path / name).mkdir()
    return Report("Title", tmp_path / "logs", tmp_path / "out")


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """The phases for a machine with a card, compute-sanitizer and a pack."""
    monkeypatch.setattr(gpu_stages.shutil, "which", lambda name: name)
    return gpu_stages.setup_phases(ROOT, tmp_path, [Path("some.whl")]) + gpu_stages.work_phases(
        tmp_path, tmp_path, gpu=True
    )


def script(name, code, **options):
    return Stage(name, (sys.executable, "-c", code), **options)


def test_the_headline_follows_the_build(plan):
    assert [stage.name for phase in plan[:3] for stage in phase.stages] == ["wheels", "build", HEADLINE]
    assert "headline and float32" in plan[2].stages[0].command


def test_every_phase_gets_its_share_and_spare_time_is_passed_on(plan):
    left = SECONDS
    for index, phase in enumerate(plan):
        assert allowance(plan[index:], left) == pytest.approx(phase.share)
        left -= phase.share
    assert left == 0
    assert allowance(plan[2:], SECONDS) > plan[2].share
    assert allowance(plan[-2:], 100) == 100


def test_only_initcheck_runs_without_poisoned_buffers(plan):
    stages = [stage for phase in gpu_check.selected(plan, re.compile("check-triton")) for stage in phase.stages]
    found = {stage.command[2]: stage.environment.get("EGAT_TEST_POISON") for stage in stages}
    assert found == {"memcheck": None, "racecheck": None, "initcheck": "0", "synccheck": None}


def test_a_failed_stage_takes_no_other_with_it(report, capsys):
    broken = script("broken", "raise ValueError('no such card')")
    table = script("table", "print('| Pass | µs |')", prints_tables=True)
    assert not gpu_check.run([Phase(1, [broken]), Phase(1, [table])], 300, os.environ, report)
    results = (report.out / "results.md").read_text("utf-8")
    assert all(text in results for text in ("- broken: FAILED", "no such card", "- table: passed", "| Pass | µs |"))
    assert "| Pass | µs |" in capsys.readouterr().out
    with tarfile.open(report.out / "logs.tar.gz") as archive:
        assert archive.getnames() == ["logs/broken.log", "logs/table.log"]


@pytest.mark.parametrize("must_finish", [False, True])
def test_a_stage_that_hangs_is_stopped(report, monkeypatch, must_finish):
    monkeypatch.setattr(gpu_check, "LEAST_SECONDS", 0.1)
    hangs = script("hangs", "import signal; signal.pause()", must_finish=must_finish)
    late = script("late", "pass", must_finish=False)
    before = psutil.Process().children()
    assert gpu_check.run([Phase(1, [hangs]), Phase(0, [late])], 0.5, os.environ, report) != must_finish
    assert [outcome.split()[0] for outcome in report.outcomes.values()] == ["stopped", "not"]
    assert psutil.Process().children() == before


@pytest.mark.parametrize("workers", ["0", "1"], ids=["plain", "xdist"])
def test_a_killed_check_leaves_two_files_with_the_traceback(report, tmp_path, workers):
    (tmp_path / "test_some.py").write_text(FAILS_THEN_HANGS)
    command = [sys.executable, "-c", CHECK, tmp_path, *PYTEST, "-n", workers, tmp_path / "test_some.py"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, start_new_session=True) as check:
        try:
            line = check.stdout.readline()
        finally:
            os.killpg(check.pid, signal.SIGKILL)
    assert re.fullmatch(r"tests: FAILED .*::test_wrong: assert \(6 \* 7\) == 41\n", line)
    assert sorted(path.name for path in report.out.iterdir()) == FILES
    results = (report.out / "results.md").read_text("utf-8")
    assert "- tests: unfinished" in results
    assert results.count("test_some.py:5: in test_wrong") == 1
    with tarfile.open(report.out / "logs.tar.gz") as archive:
        assert b"test_some.py:5: in test_wrong" in archive.extractfile("logs/tests.log").read()


def test_the_summary_is_short_and_ends_with_the_whole_headline(report):
    for name, rows in ((HEADLINE, 10), ("speed-long", 5000), ("speed-short", 3)):
        (report.logs / f"{name}.md").write_text("".join(f"| {name} | {row} |\n" for row in range(rows)))
        report.end(Stage(name, ()), "passed in 1 s")
    summary = report.summary()
    assert len(summary) < 12_000
    assert "speed-long|100\n" in summary
    assert "speed-short|2\n" in summary
    assert summary.endswith("\n".join(f"{HEADLINE}|{row}" for row in range(10)))
