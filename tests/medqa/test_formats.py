"""run-format-1/ is a tiny run as the first release wrote it. Never regenerate it: every release must open it."""

import shutil
from pathlib import Path

import pytest

from egat_medqa.runs import Run

from .helpers import metrics, read_lines, train

FIRST = Path(__file__).with_name("run-format-1")


def test_the_first_format_gives_its_recorded_answers():
    run = Run(FIRST)
    recorded = [pytest.approx(r["probabilities"], abs=1e-5) for r in read_lines(FIRST / "predictions-test.jsonl")]
    assert [record["probabilities"] for record in run.predict(run.questions("test"))] == recorded


def test_the_first_format_resumes(tmp_path):
    out, data = shutil.copytree(FIRST, tmp_path / "run"), shutil.copytree(FIRST / "assets", tmp_path / "data")
    shutil.copy(data / "dev.jsonl", data / "train.jsonl")
    facts = ["alpha,treats,gamma", "beta,causes,gamma", "alpha,causes,delta", "beta,treats,delta"]
    (data / "triples.csv").write_text("\n".join(facts))
    found = train(out, "--resume", "--epochs", 31, "--data", data, "--kg", data, "--encoder", data / "encoder")
    assert found["train_loss"][:-1] == metrics(FIRST)["train_loss"]
