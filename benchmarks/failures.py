"""A pytest plugin, ``-p benchmarks.failures``, that prints each failure at once, so that a killed run keeps them."""

import re

import pytest

_FAILURE = re.compile(r"^>>> FAILED ([^\n]*)\n(.*?)\n<<< END$", re.MULTILINE | re.DOTALL)


def pytest_runtest_logreport(report: pytest.TestReport | pytest.CollectReport) -> None:
    # Under xdist this prints once, because a worker's output is discarded and its reports come to the controller.
    if report.failed:
        crash = getattr(report.longrepr, "reprcrash", None)
        reason = crash.message if crash else report.longreprtext.strip().rpartition("\n")[2]
        title = f"{report.nodeid}: {reason}".splitlines()[0]
        print(f"\n>>> FAILED {title}\n{report.longreprtext}\n<<< END", flush=True)


def pytest_collectreport(report: pytest.CollectReport) -> None:
    pytest_runtest_logreport(report)


def failures(log: str) -> list[tuple[str, str]]:
    """The title and the traceback of every failure that a log holds in full."""
    return _FAILURE.findall(log)


def without_failures(log: str) -> str:
    return _FAILURE.sub("", log)
