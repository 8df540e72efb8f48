"""The manual's examples run, and its links lead somewhere. tests/explain runs the examples that need a trained run."""

import re

import pytest

from .manual import PAGES, examples, opens_a_run, run_examples


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) and not opens_a_run(page)], ids=lambda page: page.name
)
def test_examples_run(page):
    assert any(getattr(value, "__module__", "").startswith("egat_kernels") for value in run_examples(page).values())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
