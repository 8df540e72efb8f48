"""The manual's examples that open a trained run."""

import re

import pytest

from ..manual import PAGES, opens_a_run, run_examples


@pytest.mark.parametrize("page", list(filter(opens_a_run, PAGES)), ids=lambda page: page.name)
def test_examples_print_probabilities(page, trained, tmp_path, monkeypatch, capsys):
    (tmp_path / "runs").mkdir()
    for name in ("medqa", "sample"):
        (tmp_path / "runs" / name).symlink_to(trained())
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    run_examples(page)
    assert re.search(r"\d%  A\. Allopurinol|'A': 0\.\d", capsys.readouterr().out)
