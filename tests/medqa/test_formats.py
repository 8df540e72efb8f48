"""run-format-1/ is a tiny run as the first release wrote it. Never regenerate it: every release must open it."""

import json
import shutil
from pathlib import Path

import pytest

from egat_medqa.data import question_files
from egat_medqa.errors import InputError
from egat_medqa.features.pipeline import LINKERS
from egat_medqa.kg.graph import KnowledgeGraph
from egat_medqa.runs import Run
from egat_medqa.train import inputs

from .helpers import assert_same_bits, cli_error, metrics, read_lines, run_cli, train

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
    assert Run(out).config.linker_version == 1 and not Run(out).config.fast_embedding


@pytest.mark.parametrize("kind", LINKERS.values())
def test_a_saved_linker_is_the_one_that_was_built(kind, tmp_path):
    names = {"1": ["Gout", "Podagra"], "2": ["Anaemia, hemolytic", "AIHA"], "3": ["T(9;2)", "gout"], "4": ["Ménière"]}
    built, file = kind(KnowledgeGraph.of([], names)), tmp_path / "linker.json"
    built.save(file)
    assert type(kind.load(file)) is kind and vars(kind.load(file)) == vars(built)
    file.write_text('{"format": 1}')
    with pytest.raises(InputError, match="damaged"):
        kind.load(file)


def as_first_format(folder):
    record = json.loads((folder / "run.json").read_text())
    assert record["config"].pop("linker_version") == 1
    assert not record["config"].pop("fast_embedding")
    (folder / "run.json").write_text(json.dumps(record | {"format": 1}))


def test_a_run_keeps_the_linker_that_it_began_with(small, small_data, tmp_path):
    """Each entity has a namesake here, which only the second linker finds."""
    facts = (small_data / "triples.csv").read_text()
    names = {name for row in facts.splitlines()[1:] for name in row.split(",")[::2]}
    (tmp_path / "names.csv").write_text("id,name\n" + "".join(f"{n},{n}\nother {n},{n}\n" for n in names))
    flags, old = [*small, "--kg-names", tmp_path / "names.csv"], tmp_path / "grid/egat/seed-0"
    train(old, *flags, "--linker-version", 1, "--no-fast-embedding", "--epochs", 1)
    as_first_format(old)
    run, recorded = Run(old), read_lines(old / "predictions-dev.jsonl")
    assert run.predict(run.questions("dev")) == recorded
    run_cli("ablate", *flags, "--out", tmp_path / "grid", "--grid", "models", "--only", "egat", "--seeds", 1)
    train(tmp_path / "unbroken", *flags, "--linker-version", 1, "--no-fast-embedding")
    assert_same_bits(old, tmp_path / "unbroken")
    assert train(tmp_path / "new", *flags, "--no-fast-embedding")["train_loss"] != metrics(old)["train_loss"]


def test_a_run_resumes_on_its_own_graph_when_the_reader_has_changed(small, small_run, tmp_path, monkeypatch):
    train(tmp_path, *small, "--epochs", 1)
    monkeypatch.setattr(inputs, "read_graph", lambda *files, **options: pytest.fail("the graph was read again"))
    train(tmp_path, "--resume", "--epochs", 2)
    assert_same_bits(tmp_path, small_run)
    monkeypatch.setattr(inputs, "read_split", lambda file, *_, **__: question_files.read_questions(file)[1:])
    assert "misread its train data" in cli_error("train", "--out", tmp_path, "--resume", "--epochs", 3)
