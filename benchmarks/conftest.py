"""Prints the results as one table with memory and speed-ups, and with ``--table FILE`` saves it as it grows."""

import itertools
import os
from pathlib import Path

import cpuinfo
import pytest

from egat_kernels.__main__ import describe

from .graphs import DATA

collect_ignore = ["medqa"]
ROWS = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--table", type=Path, help="a Markdown file for the results")


def pytest_configure(config):
    config.stash[ROWS] = []
    config.option.benchmark_quiet = True


def table(rows):
    facts = describe() | {
        "CPU": cpuinfo.get_cpu_info().get("brand_raw", "unknown"),
        "graphs": "real" if DATA else "generated stand-ins",
        "glibc": "keeps freed memory" if "MALLOC_TRIM_THRESHOLD_" in os.environ else "default settings",
    }
    return "; ".join(f"{name}: {value}" for name, value in facts.items()) + "\n\n" + body(rows)


def body(rows):
    lines = [
        "| Case | Contender | Median ms | Quartiles | Peak MB | Speed against best PyG |",
        "|---|---|--:|--:|--:|--:|",
    ]
    for group, found in itertools.groupby(rows, key=lambda row: row["group"]):
        members = list(found)
        best = min((row["stats"].median for row in members if row["contender"].startswith("pyg")), default=None)
        for row in members:
            stats, case = row["stats"], f"{group} ({row['note']})" if row is members[0] else ""
            cells = [case, row["contender"], f"{stats.median * 1e3:.2f}", f"{stats.q1 * 1e3:.2f}–{stats.q3 * 1e3:.2f}"]
            cells += [f"{row['peak_bytes'] / 1e6:.1f}", f"{best / stats.median:.2f}×" if best else "PyG not run"]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


@pytest.fixture(autouse=True)
def _record(benchmark, pytestconfig):
    yield
    if benchmark.stats:
        rows = pytestconfig.stash[ROWS]
        rows.append({"group": benchmark.group, "stats": benchmark.stats.stats, **benchmark.extra_info})
        if path := pytestconfig.getoption("--table"):
            path.write_text(body(rows), encoding="utf-8")


def pytest_terminal_summary(terminalreporter, config):
    if rows := config.stash[ROWS]:
        text = table(rows)
        terminalreporter.write("\n" + text)
        if path := config.getoption("--table"):
            path.write_text(text, encoding="utf-8")
