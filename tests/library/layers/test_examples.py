"""The examples run, and their evaluation is sound."""

import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
import torch

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs an example, and returns the last figure before any ± on each line that it prints."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        lines = [line.split("±")[0] for line in capsys.readouterr().out.splitlines()]
        return {line.split(":")[0]: float(re.findall(r"\d+\.\d+", line)[-1]) for line in lines}

    return run


def test_gatv2_looks_up_and_gat_does_not(run):
    accuracy = run("lookup.py", "--steps", 400, "--seeds", 1)
    assert accuracy["GATv2Conv"] > 99
    assert accuracy["GATConv"] < 70


def test_cora(run, data_dir, tmp_path):
    raw = tmp_path / "Cora" / "raw"
    raw.mkdir(parents=True)
    for file in (data_dir / "planetoid" / "Cora" / "raw").iterdir():
        shutil.copyfile(file, raw / file.name)
    accuracy = run("cora.py", "--data", tmp_path, "--seeds", 1, "--epochs", 30)
    assert list(accuracy) == ["gcn", "gat", "gatv2", "egat"]
    assert min(accuracy.values()) > 55


def test_esol(run, data_dir):
    pytest.importorskip("rdkit")
    error = run("esol.py", data_dir / "esol" / "delaney-processed.csv", "--seeds", 1, "--epochs", 4)
    assert list(error) == ["egat", "gat", "gine"]
    assert max(error.values()) < 1.6  # The mean alone gives 2.1.


@pytest.mark.parametrize(("row", "message"), [("C1CC,-1", "line 2: RDKit cannot read"), ("CC,", "line 2: needs")])
def test_esol_names_a_bad_row(run, tmp_path, row, message):
    pytest.importorskip("rdkit")
    (tmp_path / "bad.csv").write_text(f"smiles,measured log solubility in mols per litre\n{row}\n")
    with pytest.raises(SystemExit, match=message):
        run("esol.py", tmp_path / "bad.csv")


@pytest.fixture
def facts_file(tmp_path):
    """Twenty cliques of eight, with some facts stated in both directions."""
    pairs = [(8 * c + i, 8 * c + j) for c in range(20) for i in range(8) for j in range(8) if i < j or i == j + 1]
    path = tmp_path / "facts.json"
    path.write_text(json.dumps({str(row): [str(u), str(v), str(u % 2)] for row, (u, v) in enumerate(pairs)}))
    return path


def test_link_prediction_finds_the_cliques(run, facts_file):
    hits = run("link_prediction.py", facts_file, "--steps", 100)
    assert list(hits) == ["none", "rgcn", "egat"]
    assert min(hits.values()) > 0.5  # chance is 0.07


def test_no_held_out_pair_is_joined_in_training(facts_file):
    example = runpy.run_path(str(EXAMPLES / "link_prediction.py"))
    facts, entities, _ = example["read_facts"](facts_file)
    parts = example["split"](facts, entities)
    train, validation, test = ({frozenset(pair) for pair in part[:2].t().tolist()} for part in parts)
    assert sum(part.shape[1] for part in parts) == facts.shape[1]
    assert validation and test
    assert not (train & validation or train & test or validation & test)


def test_ranks_skip_other_true_answers_and_share_ties():
    ranks = runpy.run_path(str(EXAMPLES / "link_prediction.py"))["filtered_ranks"]
    known = torch.tensor([[0, 0, 0], [1, 2, 3], [0, 0, 1]])
    scores = torch.tensor([[1.0, 1.0, 5.0, 4.0, 0.0]])
    assert ranks(scores, known[:, :1], known).tolist() == [2.5]
