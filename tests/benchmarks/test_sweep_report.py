"""The published ratios follow from the committed times."""

import json

import pytest

from benchmarks import sweep_report
from benchmarks.timing import TORCH_PRODUCTS, speedup

RUNS = {
    "default": {"seconds": {"cpu": 2.0, "pyg": 40.0, "pyg-compiled": 30.0}},
    "keep": {"seconds": {"cpu": 2.5, "pyg": 12.0, "pyg-compiled, 1 thread": 10.0, "floor": 1.0, TORCH_PRODUCTS: 4.0}},
}


def test_a_ratio_is_over_the_peer_at_its_best():
    assert speedup(RUNS) == pytest.approx(5)
    assert speedup(RUNS, TORCH_PRODUCTS) == pytest.approx(2.5)
    assert sweep_report.at_defaults(RUNS) == pytest.approx(15)


def test_a_cell_without_a_peer_has_no_ratio():
    assert speedup({"default": {"seconds": {"cpu": 2.0}}, "keep": {"seconds": {}}}) is None


def test_the_page_is_that_of_the_committed_results():
    results = json.loads(sweep_report.RESULTS.read_bytes())
    assert sweep_report.page(results) == (sweep_report.DOCS / "sweep.md").read_text("utf-8")
