"""Prints the results as one table with memory and speed-ups, and with ``--table FILE`` saves it as it grows."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cpuinfo
import pytest

from egat_kernels.__main__ import describe

from .graphs import DATA

collect_ignore = ["medqa"]
Row = dict[str, Any]
ROWS = pytest.StashKey[list[Row]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--table", type=Path, help="a Markdown file for the results")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[ROWS] = []
    config.option.benchmark_quiet = True


def table(rows: list[Row]) -> str:
    facts = describe() | {
        "CPU": cpuinfo.get_cpu_info().get("brand_raw", "unknown"),
        "graphs": "real" if DATA else "generated stand-ins",
        "glibc": "keeps freed memory" if "MALLOC_TRIM_THRESHOLD_" in os.environ else "default settings",
    }
    return "; ".join(f"{name}: {value}" for name, value in facts.items()) + "\n\n" + body(rows)


def _fastest_peer(rows: list[Row], compiled: bool) -> float | None:
    peers = (row for row in rows if row["peer"] and row["contender"].endswith("-compiled") == compiled)
    return min((row["stats"].median for row in peers), default=None)


def body(rows: list[Row]) -> str:
    lines = [
        "| Case | Contender | Median ms | Quartiles | Peak MB | Error | Against eager PyG | Against compiled |",
        "|---|---|--:|--:|--:|--:|--:|--:|",
    ]
    for group, found in itertools.groupby(rows, key=lambda row: row["group"]):
        members = list(found)
        fastest = [_fastest_peer(members, compiled) for compiled in (False, True)]
        for row in members:
            stats, case = row["stats"], f"{group} ({row['note']})" if row is members[0] else ""
            cells = [case, row["contender"], f"{stats.median * 1e3:.2f}", f"{stats.q1 * 1e3:.2f}–{stats.q3 * 1e3:.2f}"]
            cells += [f"{row['peak_bytes'] / 1e6:.1f}", "unchecked" if row["error"] is None else f"{row['error']:.0e}"]
            cells += [f"{best / stats.median:.2f}×" if best else "not run" for best in fastest]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


@pytest.fixture(autouse=True)
def _record(benchmark: Any, pytestconfig: pytest.Config) -> Iterator[None]:
    yield
    if benchmark.stats:
        rows = pytestconfig.stash[ROWS]
        rows.append({"group": benchmark.group, "stats": benchmark.stats.stats, **benchmark.extra_info})
        if path := pytestconfig.getoption("--table"):
            path.write_text(body(rows), encoding="utf-8")


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if rows := config.stash[ROWS]:
        text = table(rows)
        terminalreporter.write("\n" + text)
        if path := config.getoption("--table"):
            path.write_text(text, encoding="utf-8")
