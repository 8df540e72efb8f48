import shutil

from egat_medqa.data.question_files import json_lines, read_questions
from egat_medqa.questions import Question

from .helpers import run_cli


def test_faults_of_a_data_set_are_reported_with_counts(small, small_data, small_run, tmp_path, capsys):
    data = shutil.copytree(small_data, tmp_path / "data")
    train, dev = (read_questions(data / f"{split}.jsonl") for split in ("train", "dev"))
    dev[2] = Question.of(train[0].text.upper(), train[0].options[::-1], "A")
    dev[5] = Question.of(train[1].text, [train[1].options[train[1].answer], "Other"], "A")
    dev[6] = Question.of(train[2].text, ["Its own", "options"], "A")
    options = [["AA", "Aa", "aa"], ["Surgery", "Rest", "surgery."], ["1", "2", "1"], [train[0].options[0], "x", "y"]]
    test = [Question.of(f"Question {i}", each, "B") for i, each in enumerate(options)]
    for split, questions in {"dev": dev, "test": test}.items():
        (data / f"{split}.jsonl").write_text(json_lines(question.to_json() for question in questions))

    def reports(*arguments):
        capsys.readouterr()
        run_cli(*arguments)
        return [line for line in capsys.readouterr().err.splitlines() if " of " in line and line.endswith(".")]

    expected = [
        "dev: 2 of 12 questions are also in train, which inflates its accuracy; the first is number 3.",
        "test: 2 of 4 questions repeat an option; the first is number 2.",
        "test: only 1 of 12 options link to the graph, so it can hardly help there.",
    ]
    assert reports("prepare", *small[:6]) == []
    assert reports("prepare", *small[:6], "--data", data) == expected
    assert reports("train", *small, "--data", data, "--out", tmp_path / "run") == expected
    assert reports("evaluate", small_run, "--data", data) == expected[1:]
