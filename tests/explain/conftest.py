import csv
import functools
import shutil
import subprocess

import pytest
from accelerate.state import AcceleratorState

from egat_medqa.ask import Answerer
from egat_medqa.data.question_files import json_lines
from egat_medqa.data.sample import sample_folder
from egat_medqa.questions import Question

from ..medqa.helpers import python, run_cli
from .helpers import HOSTILE, OPTIONS

TRIPLES = [
    ("allopurinol", "may_treat", "gout"),
    ("allopurinol", "may_treat", "hyperuricaemia"),
    ("hyperuricaemia", "may_cause", "gout"),
    ("aspirin", "may_cause", "hyperuricaemia"),
    ("aspirin", "may_treat", "fever"),
    ("gout", "may_cause", "fever"),
    ("gout", "see_also", "gout"),
    ("evilol", "<b>may_cause</b>", "gout"),
    ("rash", "is_a_subtype_of", "dermatitis"),
    ("eczema", "is_a_subtype_of", "dermatitis"),
    *((f"stage {i}", "may_cause", "sepsis") for i in range(250)),
    *(("penicillin", "may_treat", f"stage {i}") for i in range(250)),
]


@pytest.fixture(scope="package")
def data(tmp_path_factory):
    """An invented graph with one 200-node neighbourhood, a few questions, and the sample's untrained encoder."""
    folder = tmp_path_factory.mktemp("explain")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EGAT_CACHE", str(folder / "cache"))
        shutil.copytree(sample_folder() / "encoder", folder / "encoder")
        names = {name: (name.capitalize(), "") for head, _, tail in TRIPLES for name in (head, tail)}
        names["evilol"] = (HOSTILE, "Evilol")
        tables = {
            "triples.csv": [("head", "relation", "tail"), *TRIPLES],
            "names.csv": [("id", "name", "synonyms"), *((key, *value) for key, value in names.items())],
        }
        for name, rows in tables.items():
            with (folder / name).open("w", newline="") as file:
                csv.writer(file).writerows(rows)
        # Each text comes with two answers, so any model gets some wrong.
        texts = [f"What is given for {what}?" for what in ("gout", "fever", "gout and fever", "<i>hiccups</i>")]
        questions = [Question.of(text, OPTIONS, answer) for text in texts for answer in "AB"]
        questions += [Question.of(f"What is given for a woman{mark}s gout?", OPTIONS, "A") for mark in "'’"]
        for split in ("train", "dev", "test"):
            (folder / f"{split}.jsonl").write_text(json_lines(question.to_json() for question in questions))
        yield folder


@pytest.fixture(scope="package")
def trained(data, tmp_path_factory):
    """Trains once for each set of flags, and returns the run's folder."""

    @functools.cache
    def train(*flags, questions=True):
        out = tmp_path_factory.mktemp("run") / "run"
        inputs = ["--kg", data, "--encoder", data / "encoder", "--max-tokens", 64]
        if questions:
            inputs += ["--data", data, "--fact-questions", 0]
        model = ["--width", 16, "--layers", 3, "--heads", 2, "--subgraph", "paths", "--epochs", 2, "--lr", 0.01]
        run_cli("train", "--out", out, *inputs, *model, *flags)
        AcceleratorState._reset_state(reset_partial_state=True)
        return out

    return train


@pytest.fixture(scope="package")
def answerer(trained):
    return Answerer(trained())


@pytest.fixture(scope="package")
def server(trained):
    """The address of `egat-medqa serve`, in a process of its own."""
    command = python("-m", "egat_medqa", "serve", trained(), "--port", 0)
    with subprocess.Popen(**command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split(" at ")[1].split()[0]
        finally:
            process.terminate()
