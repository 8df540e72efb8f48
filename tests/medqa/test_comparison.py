import json
import shutil

import numpy as np
import pytest

from egat_medqa.data.question_files import json_lines
from egat_medqa.runs import Run
from egat_medqa.train.comparison import Marks, paired_difference

from .helpers import cli_error, metrics, read_lines, run_cli, train


def marks(*runs):
    return Marks([], np.array(runs, bool))


def test_the_interval_is_agresti_and_mins():
    """Of 100 questions, 20 are right for the model alone and 10 for the baseline alone."""
    model, baseline = marks([1] * 20 + [0] * 10 + [1] * 70), marks([0] * 20 + [1] * 80)
    margin = 1.959964 * (31 - 10**2 / 102) ** 0.5 / 102
    assert paired_difference(model, baseline) == pytest.approx((0.1, 10 / 102 - margin, 10 / 102 + margin))
    value, low, high = paired_difference(model, model)
    assert value == 0 and high == -low > 0.01


def test_the_interval_covers_the_true_difference():
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):
        ease = rng.random(200) * 0.9
        found = paired_difference(*(marks(*(rng.random((3, 200)) < ease + gain)) for gain in (0.05, 0)))
        covered.append(found.low < 0.05 < found.high)
    assert 0.93 < np.mean(covered) < 0.98


def test_compare_takes_runs_folders_of_runs_and_predictions(small, small_run, tmp_path, capsys):
    found = [train(tmp_path / f"seeds/{seed}", *small, "--epochs", 1, "--seed", seed) for seed in (1, 2)]
    capsys.readouterr()
    run_cli("compare", small_run, tmp_path / "seeds", small_run / "predictions-dev.jsonl", "--split", "dev")
    rows = [[cell.strip() for cell in line.split("|")[2:5]] for line in capsys.readouterr().out.splitlines()[2:5]]
    base, mean = 100 * metrics(small_run)["dev_accuracy"], 100 * np.mean([one["dev_accuracy"] for one in found])
    assert rows[0] == ["1", f"{base:.1f}", "baseline"] and rows[1][:2] == ["2", f"{mean:.1f}"]
    assert rows[1][2].startswith(f"{mean - base:+.1f} (") and rows[2][2].startswith("+0.0 (-")

    assert "two or more" in cli_error("compare", small_run)
    assert "same questions" in cli_error("compare", small_run, small_run / "predictions-dev.jsonl")
    assert "no file of predictions" in cli_error("compare", small_run, small_run / "run.json")
    assert "neither a run" in cli_error("compare", small_run, tmp_path / "nowhere")
    (tmp_path / "seeds/1/predictions-test.jsonl").unlink()
    assert "has not finished" in cli_error("compare", small_run, tmp_path / "seeds")


def test_ablate_pairs_each_variant_with_the_text_alone(small, tmp_path, capsys):
    flags = ["--grid", "models", "--only", "egat", "--only", "none", "--seeds", 2, "--test-every-epoch"]
    run_cli("ablate", *small, "--out", tmp_path, *flags, "--epochs", 4, "--patience", 1)
    capsys.readouterr()
    run_cli("compare", tmp_path / "none", tmp_path / "egat")
    difference = capsys.readouterr().out.splitlines()[3].split("|")[4]
    heading, _, egat, *_ = (tmp_path / "results.md").read_text().splitlines()
    assert "Test minus none" in heading and egat.startswith("| egat |") and egat.endswith(f"|{difference}|")
    assert json.loads((tmp_path / "results.json").read_text())["differences"].keys() == {"egat"}


def test_a_test_split_without_answers_gets_predictions_with_their_ids(small, small_data, tmp_path, capsys):
    data = shutil.copytree(small_data, tmp_path / "data")
    unanswered = [q | {"answer_idx": None, "id": f"q{i}"} for i, q in enumerate(read_lines(data / "test.jsonl"))]
    (data / "test.jsonl").write_text(json_lines(unanswered))
    flags, run = [*small, "--data", data, "--epochs", 1], tmp_path / "grid/egat/seed-0"
    assert "needs a test split with answers" in cli_error("train", *flags, "--out", run, "--test-every-epoch")
    assert train(run, *flags)["test_accuracy"] is None and "have no answers" in capsys.readouterr().out
    saved = read_lines(run / "predictions-test.jsonl")
    assert [(record["id"], record["correct"]) for record in saved] == [(f"q{i}", None) for i in range(12)]
    assert Run(run).predict(Run(run).questions("test")) == saved
    assert "--out" in cli_error("evaluate", run) and "--split dev" in cli_error("compare", run, run)
    run_cli("evaluate", run, "--out", tmp_path / "again.jsonl")
    assert read_lines(tmp_path / "again.jsonl") == saved
    run_cli("ablate", *flags, "--out", tmp_path / "grid", "--grid=models", "--only=egat", "--only=none", "--seeds=1")
    assert "Dev minus none" in (table := (tmp_path / "grid/results.md").read_text()) and "| no answers |" in table
