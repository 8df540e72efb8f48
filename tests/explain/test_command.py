import json
import socket
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egat_medqa.cli.answering import read_asked
from egat_medqa.explain.sheets import lists_options, read_sheet
from egat_medqa.questions import MAX_CHARACTERS, Question

from ..medqa.helpers import cli_error, python, run_cli
from .helpers import OPTIONS, QUESTION, edge_between, option

FLAGS = ["-q", QUESTION, *(part for text in OPTIONS for part in ("-o", text))]


@pytest.fixture
def ask(trained, capsys):
    folder = trained()

    def printed(*arguments):
        capsys.readouterr()
        run_cli("ask", folder, *arguments)
        return capsys.readouterr().out

    return printed


def test_text_output(ask, answerer):
    text, answer = ask(*FLAGS), answerer.ask(QUESTION, OPTIONS)
    ranked = sorted(answer.options, key=lambda option: -option.probability)
    places = [text.index(f"{option.probability:.1%}  {option.label}. {option.text}") for option in ranked]
    assert places == sorted(places)
    for part in ("linked: Gout; Fever", "Gout <-may treat- Allopurinol", "[chosen]", "not medical advice"):
        assert part in text


def test_its_own_process_prints_the_same_and_imports_nothing_for_training(ask, trained):
    command = python("-v", "-m", "egat_medqa", "ask", trained(), *FLAGS)
    command["env"].pop("PYTHONUNBUFFERED", None)
    done = subprocess.run(**command, capture_output=True, text=True, check=True)
    assert done.stdout == ask(*FLAGS)
    imported = {line.split("'")[1] for line in done.stderr.splitlines() if line.startswith("import '")}
    unwanted = {"egat_medqa.train", "accelerate", "pooch", "scipy", "tensorboard", "flask"}
    assert "egat_medqa.ask" in imported and not imported & unwanted


def test_json_output_and_removal(ask, answerer):
    edge = edge_between(option(answerer.ask(QUESTION, OPTIONS), "A"), "Allopurinol", "Gout").id
    printed = json.loads(ask(*FLAGS, "--json", "--paths", 1, "--without", edge))
    assert printed == json.loads(answerer.ask(QUESTION, OPTIONS, without=[edge], paths=1).to_json())
    assert [path["names"] for path in printed["options"][0]["paths"]] == [["Gout", "Hyperuricaemia", "Allopurinol"]]


def test_a_file_of_questions_gives_a_line_each(ask, answerer, data):
    lines = [json.loads(line) for line in ask("--file", data / "dev.jsonl", "--json").splitlines()]
    expected = [(question.text, question.labels[question.answer]) for question in answerer.run.questions("dev")]
    assert [(line["question"]["text"], line["answer"]) for line in lines] == expected


def test_numeric_answers_and_ids(ask, tmp_path):
    record = {"id": "q7", "question": QUESTION, "options": OPTIONS, "answer": 1}
    (tmp_path / "q.jsonl").write_text(json.dumps(record))
    for base, label in enumerate("BA"):
        printed = json.loads(ask("--file", tmp_path / "q.jsonl", "--json", "--answer-base", base))
        assert (printed["id"], printed["answer"]) == ("q7", label)


def test_a_question_may_bring_its_options(ask):
    lines = [f"{label}. {text}" for label, text in zip("ABCD", OPTIONS, strict=True)]
    assert ask("-q", "\n".join([QUESTION, *lines])) == ask(*FLAGS)


_LINES = st.lists(st.sampled_from(["gout", "vitamin A.", "(b)", "😀", "E. coli", "1."]), min_size=1, max_size=4)


@given(
    st.lists(_LINES.map(" ".join) | st.just("A. fumigatus grows"), min_size=1, max_size=3),
    st.lists(_LINES.map(" ".join), min_size=2, max_size=6),
    st.sampled_from(["{}. ", "{}) ", "({}) ", " {}:\t"]),
)
def test_a_written_sheet_is_read_back(lines, options, marker):
    question = Question.of("\n".join(["Consider this.", *(f"{line}\nand so" for line in lines)]), options)
    listed = [marker.format(label) + text for label, text in zip(question.labels, options, strict=True)]
    sheet = "\n".join([question.text, *listed])
    assert lists_options(sheet) and read_sheet(sheet) == question


@pytest.mark.parametrize("text", ["", "What grows?\nA. fumigatus does.\nWhy?", "He lacks vitamin A. Or is it B. Why?"])
def test_a_lone_letter_lists_no_options(text):
    assert not lists_options(text)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("A. fumigatus grows.\nWhat now?\nA. Wait\nB. Treat\n", None),
        ("\ufeffA. fumigatus grows.\r\nWhat now?\r\n\r\n (a)\tWait\r\n (b)\tTreat\r\n\r\nAnswer: B\r\n", "B"),
        ("A. fumigatus grows.\nWhat now?\nA) Wait\nB) Treat\nanswer: wait", "A"),
    ],
)
def test_a_question_as_on_an_exam_sheet(tmp_path, text, answer):
    (tmp_path / "q.txt").write_bytes(text.encode())
    assert read_asked(tmp_path / "q.txt") == [Question.of("A. fumigatus grows.\nWhat now?", ["Wait", "Treat"], answer)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("What now?\nWait\nTreat", "a line for each option"),
        ("What now?\nA. Wait\nC. Treat", "expected option B"),
        ("What now?\nA. Wait\nB. Treat\n\nAnd then?\nA. Stop\nB. Go on", "not 'And then?'"),
        ("What now?\nA. Wait", "this has 1"),
    ],
)
def test_bad_exam_sheets(trained, tmp_path, text, cause):
    (tmp_path / "q.txt").write_text(text)
    assert cause in cli_error("ask", trained(), "--file", tmp_path / "q.txt")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "either --question"),
        ([*FLAGS, "--file", "q.txt"], "either --question"),
        (["--file", "missing.txt"], "is not a file"),
        (["-q", " ", "-o", "a", "-o", "b"], "the question is missing or empty"),
        (["-q", "Why?", "-o", "a"], "this has 1"),
        (["-q", "x" * (MAX_CHARACTERS + 1), "-o", "a", "-o", "b"], "the limit is"),
    ],
)
def test_bad_arguments(trained, arguments, cause):
    assert cause in cli_error("ask", trained(), *arguments)


def test_a_folder_that_is_no_run(tmp_path):
    assert "is not a run's folder" in cli_error("ask", tmp_path, *FLAGS)


def test_a_port_that_is_taken(trained):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen on 127.0.0.1" in cli_error("serve", trained(), "--port", taken.getsockname()[1])
