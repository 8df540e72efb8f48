import csv
import json
import shutil
import socket
import subprocess

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from egat_medqa.config import PRESETS, Config
from egat_medqa.data.question_files import SPLITS, read_questions
from egat_medqa.model.evaluation import accuracy
from egat_medqa.model.gnns import GraphNetwork
from egat_medqa.questions import Question
from egat_medqa.runs import Run
from egat_medqa.train.ablation import GRIDS
from egat_medqa.train.run_folder import locked

from .helpers import (
    TRAIN_SCRIPT,
    assert_same_bits,
    cli_error,
    metrics,
    python,
    read_lines,
    run_cli,
    train,
)

GNNS = ["egat", "gat", "gatv2", "gcn", "rgcn", "qagnn"]


def test_the_sample_needs_relation_types(sample_run, tmp_path):
    found = metrics(sample_run)
    assert found["synthetic"] and found["test_accuracy"] > 0.9
    assert found["train_loss"][-1] < found["train_loss"][0] / 2
    for gnn in ("none", "gcn"):
        assert train(tmp_path / gnn, "--gnn", gnn, "--epochs", 4)["test_accuracy"] < 0.35


@pytest.mark.parametrize("lift", ["--no-lift-edges", "--lift-edges"])
@pytest.mark.parametrize("gnn", GNNS)
def test_pyg_gives_the_same_losses_with_dropout_on(small, tmp_path, gnn, lift):
    fused, pyg = (train(tmp_path / name, *small, "--gnn", gnn, lift, "--backend", name) for name in ("fused", "pyg"))
    assert fused["train_loss"] == pytest.approx(pyg["train_loss"], abs=1e-3)
    run = Run(tmp_path / "fused")
    run.model(run.pipeline.examples(run.questions("dev")).batch(torch.arange(4).numpy())).backward()
    assert [name for name, parameter in run.model.named_parameters() if parameter.grad is None] == []
    assert len(run.predict([Question.of("Nothing links", ["so", "no", "go"])])[0]["probabilities"]) == 3


@pytest.mark.parametrize("lift", [False, True])
@pytest.mark.parametrize("gnn", GNNS)
def test_chosen_nodes_have_the_states_that_they_have_among_all(small_run, gnn, lift):
    run = Run(small_run)
    pipeline, config = run.pipeline, run.config.replace(gnn=gnn, lift_edges=lift, merge="cat")
    batch = pipeline.examples(run.questions("dev")).batch(torch.arange(2).numpy())
    network = GraphNetwork(config, pipeline.encoder.width, len(pipeline.relation_vectors)).eval()
    x, nodes = torch.randn(len(batch.node_row), config.width), torch.tensor([5, 0, 2])
    whole = network(x, batch)
    assert len(whole) == len(x)
    torch.testing.assert_close(network(x, batch, nodes), whole[nodes])


@pytest.mark.parametrize(
    "flags",
    [
        *("--loop-fill zeros", "--via-fill zeros", "--merge cat", "--merge sum", "--negative-slope 0.9", "--seed 1"),
        *("--no-clean-relations", "--node-types/--no-node-types", "--relevance-features/--no-relevance-features"),
        *("--entity-text/--no-entity-text", "--orthogonal 1", "--subgraph hops --hops 1", "--context joint"),
        *("--fine-tune", "--optimizer radam", "--mixed-precision bf16", "--pooling attention", "--heads 2"),
        *("--no-steering", "--encoder-pooling max", "--lr-decay cosine", "--warmup-steps 3", "--decay-biases"),
    ],
)
def test_each_setting_changes_the_run(small, small_run, tmp_path, flags):
    if "/" in flags:
        switch = flags.split("/")
        flags = switch[getattr(Config.of(), switch[0][2:].replace("-", "_"))]
    found = train(tmp_path, *small, *flags.split())
    assert found["train_loss"] != metrics(small_run)["train_loss"]
    assert found["train_loss"][0] == pytest.approx(1.39, abs=0.2)


def test_the_orthogonal_penalty_falls(small, tmp_path):
    for weight in "01":
        train(tmp_path / weight, *small, "--lr", 0.003, "--orthogonal", weight)
    without, penalised = (Run(tmp_path / weight).model.gnn.orthogonality_penalty() for weight in "01")
    assert penalised < 0.9 * without


def test_accumulation_equals_one_large_batch(small, tmp_path):
    flags = [*small, "--dropout", 0, "--text-dropout", 0, "--micro-batch-size"]
    whole, pieces = (train(tmp_path / str(size), *flags, size)["train_loss"] for size in (8, 3))
    assert pieces == pytest.approx(whole, abs=1e-5)


@pytest.mark.parametrize("preset", sorted(PRESETS.keys() - {"laptop"}))
def test_the_thesis_presets_train_with_a_small_encoder(small, small_data, tmp_path, preset):
    train(tmp_path, "--preset", preset, *small[:6], "--epochs", 1, "--max-nodes", 6, "--micro-batch-size", 16)
    run = Run(tmp_path)
    c = run.config
    assert (c.optimizer, c.batch_size, c.encoder_lr, c.lr, c.dropout, c.negative_slope) == (
        "radam",
        128,
        5e-5,
        1e-3,
        0.2,
        0.02,
    )
    tuned, original = (e.model.embeddings.word_embeddings.weight for e in (run.model.encoder, run.pipeline.encoder))
    assert not tuned.equal(original)


def test_a_spreadsheet_gives_the_same_losses(small, small_data, small_run, tmp_path):
    for split in SPLITS:
        with (tmp_path / f"{split}.csv").open("w", encoding="utf-8-sig", newline="") as file:
            rows = [[q.text, *q.options, "abcd"[q.answer]] for q in read_questions(small_data / f"{split}.jsonl")]
            csv.writer(file, delimiter=";").writerows([["Exam"], [], ["Question", *"ABCD", "Answer"], *rows])
    train(tmp_path / "run", *small, "--data", tmp_path)
    assert_same_bits(tmp_path / "run", small_run)


def test_a_run_records_itself_and_logs_to_tensorboard(small_run, small_data):
    record = json.loads((small_run / "run.json").read_text())
    assert record["config"].keys() == Config.model_fields.keys()
    assert record["versions"]["torch"] == torch.__version__
    assert len(record["file_sha256"][str(small_data.resolve() / "triples.csv")]) == 64
    logged = EventAccumulator(str(small_run / "tensorboard")).Reload().Scalars("epoch/train_loss")
    assert [event.value for event in logged] == pytest.approx(metrics(small_run)["train_loss"])


@pytest.mark.parametrize("flags", [[], ["--fine-tune", "--context", "joint"], ["--relevance", "lm"]])
def test_a_moved_run_needs_nothing_else(small, small_data, tmp_path, monkeypatch, capsys, flags):
    data = shutil.copytree(small_data, tmp_path / "data")
    names = ["--data", data, "--kg", data, "--encoder", data / "encoder", "--relevance-model", data / "encoder"]
    found = train(tmp_path / "run", *small, *names, *flags)
    shutil.rmtree(data)
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    monkeypatch.setenv("EGAT_CACHE", str(tmp_path / "empty"))

    saved, run = read_lines(moved / "predictions-test.jsonl"), Run(moved)
    alone = run.predict(run.questions("test")[5:6])[0]
    assert alone["probabilities"] == pytest.approx(saved[5]["probabilities"], abs=1e-5)
    assert not (tmp_path / "empty").exists()
    run_cli("evaluate", moved, "--out", tmp_path / "again.jsonl")
    assert read_lines(tmp_path / "again.jsonl") == saved
    assert f"12 questions: {found['test_accuracy']:.1%}" in capsys.readouterr().out


def test_the_epoch_is_picked_on_dev(small, tmp_path):
    found = train(tmp_path, *small, "--gnn", "none", "--epochs", 8, "--lr", 0.02)
    by_epoch = found["dev_accuracy_by_epoch"]
    assert found["dev_accuracy"] == max(by_epoch) > by_epoch[-1]
    assert found["best_epoch"] == by_epoch.index(max(by_epoch)) + 1


def test_the_interval_is_wilsons():
    assert accuracy([{"correct": i < 8} for i in range(10)]) == (0.8, pytest.approx([0.4902, 0.9433], abs=1e-4))


def test_a_folder_is_never_overwritten_unasked(small, small_run, tmp_path):
    out = shutil.copytree(small_run, tmp_path / "run")
    (out / "notes.txt").write_text("mine")
    assert "already holds a run" in cli_error("train", *small, "--out", out)
    assert "holds no run" in cli_error("train", *small, "--out", tmp_path, "--overwrite")
    assert "it began with 0" in cli_error("train", "--out", out, "--resume", "--seed", 1)
    assert "line 1" in cli_error("train", *small, "--out", out, "--overwrite", "--kg", out / "notes.txt")
    assert "must be a new file" in cli_error("evaluate", out, "--out", out / "notes.txt")
    with locked(out):
        assert "another process" in cli_error("train", "--out", out, "--resume")
    assert_same_bits(out, small_run)
    assert (
        train(out, *small, "--overwrite", "--epochs", 1, "--seed", 1)["train_loss"][0]
        != metrics(small_run)["train_loss"][0]
    )
    assert (out / "notes.txt").read_text() == "mine"


def test_resume_refuses_changed_data_and_damaged_or_newer_files(small_data, small_run, tmp_path):
    out, data = shutil.copytree(small_run, tmp_path / "run"), shutil.copytree(small_data, tmp_path / "data")
    shutil.copy(data / "dev.jsonl", data / "train.jsonl")
    assert "train data has changed" in cli_error("train", "--out", out, "--resume", "--data", data)
    for name, command in {"checkpoint": ["train", "--resume", "--out"], "model": ["evaluate"]}.items():
        file = out / f"{name}.safetensors"
        file.write_bytes(file.read_bytes()[:-100])
        assert f"{name}.safetensors is damaged" in cli_error(*command, out)
    (out / "run.json").write_text('{"format": 99}')
    assert "upgrade" in cli_error("evaluate", out)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--heads 3", "--heads 3 must divide --width"),
        ("--dropout 1", "--dropout: Input should be less than 1"),
        ("--lr nan", "--lr: "),
        ("--gnn none --lift-edges", "--lift-edges needs a graph network"),
        ("--data sample --kg x.csv", "the sample's questions are about its own graph"),
        ("--kg x.csv --fact-questions 0", "--fact-questions above 0"),
        ("--data nowhere", "nowhere is not a folder"),
        ("--resume --overwrite", "excludes --overwrite"),
        ("--lr 1e30", "the loss became"),
    ],
)
def test_a_bad_setting_gets_one_line(tmp_path, flags, message):
    assert message in cli_error("train", "--out", tmp_path / "run", *flags.split())


def test_two_processes_train_as_one_does(small, small_run, tmp_path):
    """The last update has two questions, so the second process has nothing to do in it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        2,
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        port,
    ]
    command = python(*launcher, TRAIN_SCRIPT, *small, "--out", tmp_path)
    command["env"] |= {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(**command, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.count("Test accuracy") == 1, done.stderr
    assert json.loads((tmp_path / "run.json").read_text())["processes"] == 2
    assert metrics(tmp_path)["train_loss"] == pytest.approx(metrics(small_run)["train_loss"], abs=1e-5)
    two, one = (read_lines(folder / "predictions-test.jsonl") for folder in (tmp_path, small_run))
    assert [r["probabilities"] for r in two] == [pytest.approx(r["probabilities"], abs=1e-4) for r in one]


def test_ablate_reports_and_resumes(small, tmp_path):
    flags = ["ablate", *small, "--out", tmp_path, "--only", "base", "--only", "lifted-gat", "--seeds"]
    run_cli(*flags, 1)
    finished = tmp_path / "base/seed-0/checkpoint.safetensors"
    written = finished.stat().st_mtime_ns
    run_cli(*flags, 2)
    assert finished.stat().st_mtime_ns == written
    mean = sum(metrics(tmp_path / f"lifted-gat/seed-{seed}")["test_accuracy"] for seed in (0, 1)) / 2
    row = next(line for line in (tmp_path / "results.md").read_text().splitlines() if "lifted-gat" in line)
    assert row.split("|")[3].startswith(f" {100 * mean:.1f} ± ")
    assert all((tmp_path / name).read_bytes().startswith(b"\x89PNG") for name in ("accuracy.png", "curves.png"))


@pytest.mark.parametrize("preset", PRESETS)
def test_every_variant_of_a_grid_is_valid_and_distinct(preset):
    for variants in GRIDS.values():
        assert len({Config.of(preset, **change) for change in variants.values()}) == len(variants)
