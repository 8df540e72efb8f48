"""No finished run, and no file of anyone else, is ever lost."""

import json
import os
import shutil
import sys
from itertools import count

import pytest
import torch

from egat_medqa import storage
from egat_medqa.errors import InputError
from egat_medqa.model.weights import read_tensors, write_tensors
from egat_medqa.runs import Run
from egat_medqa.train.loop import Trainer

from .helpers import Killed, assert_same_bits, cli_error, metrics, run_cli, train


@pytest.fixture
def out(small_run, tmp_path):
    return shutil.copytree(small_run, tmp_path / "run")


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != ".lock")
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def rows(folder):
    return [line.split("|")[1].strip() for line in (folder / "results.md").read_text().splitlines()[2:-2]]


@pytest.mark.parametrize("flag", ["--overwrite", "--resume"])
@pytest.mark.parametrize("record", ['{"tool": "other"}', '{"format": 1, "config": {}}', "[1]", "", '{"format": 99}'])
def test_another_programs_folder_is_left_alone(small, tmp_path, record, flag):
    for name, text in {"run.json": record, "metrics.json": "theirs", "model.safetensors": "theirs"}.items():
        (tmp_path / name).write_text(text)
    before = contents(tmp_path)
    assert "run.json" in cli_error("train", *small, "--out", tmp_path, flag)
    assert contents(tmp_path) == before


def test_overwriting_replaces_the_runs_files_and_no_others(small, small_data, small_run, tmp_path):
    train(tmp_path, *small, "--epochs", 1, "--relevance", "lm", "--relevance-model", small_data / "encoder")
    mine = {"notes.txt", "assets/plot.png", "assets/own/graph.json", "assets/encoder/NOTES.md", "tensorboard/a.txt"}
    for name in mine:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    train(tmp_path, *small, "--overwrite")
    assert_same_bits(tmp_path, small_run)
    after = contents(tmp_path)
    assert {name for name, content in after.items() if content == b"mine"} == mine
    assert len(after) == len(mine) + len(contents(small_run)) and not (tmp_path / "assets/scorer").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_overwriting_spares_assets_that_a_link_shares(small, out, tmp_path):
    shared = (out / "assets").rename(tmp_path / "shared")
    (out / "assets").symlink_to(shared)
    before = contents(shared)
    train(out, *small, "--overwrite", "--max-tokens", 8, "--no-clean-relations")
    assert contents(shared) == before != contents(out / "assets")


def test_a_run_that_diverges_overwrites_nothing(small, out):
    before = contents(out)
    assert "diverged" in cli_error("train", *small, "--out", out, "--overwrite", "--lr", 1e6)
    assert contents(out) == before
    assert len(train(out, "--resume", "--epochs", 3)["train_loss"]) == 3


def test_a_stop_at_any_write_of_an_overwrite_leaves_one_whole_run(small, small_run, tmp_path, monkeypatch):
    flags, real_replace, states = [*small, "--epochs", 1, "--seed", 1], storage.Path.replace, []
    train(new := tmp_path / "new", *flags)
    for writes in count():
        out, budget = shutil.copytree(small_run, tmp_path / str(writes)), iter(range(writes))

        def replace(source, target, out=out, budget=budget):
            if out in source.parents and next(budget, None) is None:
                raise Killed
            return real_replace(source, target)

        try:
            with monkeypatch.context() as patch:
                patch.setattr(storage.Path, "replace", replace)
                train(out, *flags, "--overwrite")
            break
        except Killed:
            states.append("old" if (out / "model.safetensors").exists() else "moving")
        if states[-1] == "moving":
            assert "go on with: train --resume" in cli_error("evaluate", out)
            train(out, "--resume")
        else:
            assert contents(out).items() >= contents(small_run).items()
            if writes == 0:
                continue
            assert "--resume --overwrite" in cli_error("train", "--out", out, "--resume")
            train(out, "--resume", "--overwrite")
        assert_same_bits(out, new)
        assert contents(out / "assets") == contents(new / "assets") and not list(out.glob(".replacement*"))
    assert {"old", "moving"} == set(states)


def test_a_finished_run_without_its_checkpoint_keeps_its_model(out, capsys):
    (out / "checkpoint.safetensors").unlink()
    before = contents(out)
    train(out, "--resume")
    assert f"Test accuracy: {metrics(out)['test_accuracy']:.1%}" in capsys.readouterr().out
    assert "keep it with --epochs 2" in cli_error("train", "--out", out, "--resume", "--epochs", 3)
    assert "it began with 0" in cli_error("train", "--out", out, "--resume", "--seed", 1)
    assert contents(out) == before
    (out / "metrics.json").unlink()
    assert "is finished" in cli_error("train", "--out", out, "--resume")


def test_a_refused_resume_changes_nothing(out):
    before = contents(out)
    assert "already trained for 2" in cli_error("train", "--out", out, "--resume", "--epochs", 1)
    assert contents(out) == before
    (out / "checkpoint.safetensors").write_bytes(b"")
    assert "damaged" in cli_error("train", "--out", out, "--resume", "--epochs", 3)
    assert contents(out) == before | {"checkpoint.safetensors": b""}


def test_divergence_in_the_last_update_is_an_error(tmp_path):
    assert "diverged" in cli_error("train", "--out", tmp_path, "--lr", 1e6, "--epochs", 1, "--batch-size", 1200)
    assert not {"model.safetensors", "metrics.json", "checkpoint.safetensors"} & contents(tmp_path).keys()


def test_weights_that_are_not_finite_never_replace_a_checkpoint(out, small_run, monkeypatch):
    def update(trainer, *batch):
        next(trainer.model.parameters()).data.fill_(torch.nan)
        return 1.0

    monkeypatch.setattr(Trainer, "_update", update)
    assert "diverged" in cli_error("train", "--out", out, "--resume", "--epochs", 3, "--checkpoint-seconds", 0)
    assert_same_bits(out, small_run)


def test_a_diverged_model_gives_no_answers(out):
    weights = read_tensors(out / "model.safetensors")[0]
    write_tensors(out / "model.safetensors", {name: weight * torch.nan for name, weight in weights.items()})
    assert "diverged" in cli_error("evaluate", out)
    assert "diverged" in cli_error("ask", out, "-q", "Why?", "-o", "so", "-o", "no")


@pytest.mark.parametrize("lost", ["tokenizer*", "tokenizer.json", "tokenizer_config.json"])
def test_a_run_without_its_tokenizer_gives_no_answers(out, lost):
    for file in (out / "assets/encoder").glob(lost):
        file.unlink()
    with pytest.raises(InputError, match="has no tokenizer"):
        Run(out).predict(Run(out).questions("dev"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
@pytest.mark.parametrize("umask", [0o022, 0o002, 0o077])
def test_every_file_follows_the_umask(small, tmp_path, umask):
    before = os.umask(umask)
    try:
        train(tmp_path, *small, "--epochs", 1)
    finally:
        os.umask(before)
    assert {(tmp_path / name).stat().st_mode & 0o777 for name in contents(tmp_path)} == {0o666 & ~umask}


def test_the_record_names_the_build_of_torch(small, tmp_path, monkeypatch):
    """On PyPI, torch's metadata has no +cu130."""
    monkeypatch.setattr(torch, "__version__", build := type(torch.__version__)(torch.__version__.split("+")[0] + "+x1"))
    train(tmp_path, *small, "--epochs", 1)
    assert json.loads((tmp_path / "run.json").read_text())["versions"]["torch"] == str(build)


def test_ablate_reports_every_finished_run_and_retrains_none(small, tmp_path):
    flags = ["ablate", *small, "--out", tmp_path, "--grid", "models", "--epochs", 1, "--only"]
    run_cli(*flags, "egat", "--seeds", 2)
    (tmp_path / "egat/seed-0/checkpoint.safetensors").unlink()
    before = contents(tmp_path / "egat/seed-0")
    run_cli(*flags, "gcn", "--only", "egat", "--seeds", 1)
    assert contents(tmp_path / "egat/seed-0") == before
    results = json.loads((tmp_path / "results.json").read_text())["results"]
    assert results["egat"] == [metrics(tmp_path / f"egat/seed-{seed}") for seed in (0, 1)]
    assert rows(tmp_path) == ["egat", "gcn"]
    run_cli(*flags, "gcn", "--seeds", 1, "--epochs", 2)
    assert rows(tmp_path) == ["egat --epochs 1", "gcn --epochs 2"]


@pytest.mark.parametrize("name", ["results.md", "results.json", "curves.png"])
def test_ablate_replaces_no_report_of_anyone_else(small, tmp_path, name):
    (tmp_path / name).write_text('{"format": 1}')
    assert name in cli_error("ablate", *small, "--out", tmp_path)
    assert contents(tmp_path) == {name: b'{"format": 1}'}
