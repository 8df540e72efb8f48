"""The manual's pages, and the Python examples in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def opens_a_run(page):
    return any("egat_medqa" in block for block in examples(page))


def run_examples(page):
    """Runs them in order, and returns the names that they define."""
    names = {}
    for block in examples(page):
        exec(compile(block, str(page), "exec"), names)
    return names
