"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Examples that open a trained run are run by the application's tests, which have one.
LIBRARY_PAGES = [
    page for page in PAGES if re.search(r"^(from|import) egat_kernels", page.read_text("utf-8"), re.MULTILINE)
]


@pytest.mark.parametrize("page", LIBRARY_PAGES, ids=lambda page: page.name)
def test_examples_run(page):
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    names = {}
    for block in blocks:
        if "egat_medqa" not in block:
            exec(compile(block, str(page), "exec"), names)
    assert any(getattr(value, "__module__", "").startswith("egat_kernels") for value in names.values())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
