"""The records here are model-written, in the publishers' layouts."""

import gzip
import json
import subprocess

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from egat_medqa.data.question_files import find_split, json_lines, read_questions, read_split
from egat_medqa.errors import InputError
from egat_medqa.questions import Question

from .helpers import python
from .table_files import FORMS, write_parquet, write_table

LETTERS = tuple("ABCD")
QUESTIONS = [
    Question("What treats gout?", ("Colchicine", "Insulin", "None", "Rest, ice"), LETTERS, 0, "q1"),
    Question("How many valves has the heart?", ("3", "2", "1", "4"), LETTERS, 3, "q2"),
    Question("How many kidneys are usual?", ("1", "3", "2", "0"), LETTERS, 2, "q3"),
]


def choice_objects(q, label="label", text="text"):
    return [{label: letter, text: option} for letter, option in zip(q.labels, q.options, strict=True)]


def choice_lists(q):
    return {"label": list(q.labels), "text": list(q.options)}


def columns(q):
    return dict(zip(["opa", "opb", "opc", "opd"], q.options, strict=True))


def nested(q):
    return {"question": {"stem": q.text, "choices": choice_objects(q)}}


# QA-GNN marks the first statement as true where a question has no answer.
STATEMENTS = {"statements": [{"label": i == 0, "statement": "A sentence."} for i in range(4)]}

LAYOUTS = {
    "MedMCQA": (lambda q: {"question": q.text, **columns(q), "choice_type": "single"}, "cop", [1, 2, 3, 4], None),
    "hub MedMCQA": (lambda q: {"question": q.text, **columns(q), "exp": None}, "cop", range(4), -1),
    "CommonsenseQA and OpenBookQA": (nested, "answerKey", LETTERS, None),
    "statements": (lambda q: nested(q) | STATEMENTS, "answerKey", LETTERS, None),
    "hub CommonsenseQA": (lambda q: {"question": q.text, "choices": choice_lists(q)}, "answerKey", LETTERS, ""),
    "hub OpenBookQA": (lambda q: {"question_stem": q.text, "choices": choice_lists(q)}, "answerKey", LETTERS, ""),
    "hub MMLU": (lambda q: {"question": q.text, "choices": list(q.options)}, "answer", range(4), -1),
    "hub label": (lambda q: {"question": q.text, "choices": list(q.options)}, "label", range(4), -1),
    "BigBio": (lambda q: {"question": q.text, "options": choice_objects(q, "key", "value")}, "answer_idx", LETTERS, ""),
}
"""By name: the fields but the answer, the answer's field, how it writes each option, and how it withholds one."""


def write(path, records):
    if path.suffix == ".parquet":
        return write_parquet(path, records)
    data = json_lines(records).encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


@pytest.mark.parametrize("form", [".jsonl", ".json.gz", ".parquet"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_published_layout_gives_its_questions_with_and_without_answers(tmp_path, layout, form):
    fields, key, marks, withheld = LAYOUTS[layout]
    path = tmp_path / f"test{form}"
    assert (
        read_questions(write(path, [{"id": q.id, **fields(q), key: marks[q.answer]} for q in QUESTIONS])) == QUESTIONS
    )
    write(path, [{"id": q.id, **fields(q), **({} if withheld is None else {key: withheld})} for q in QUESTIONS])
    assert read_split(path, "test") == [q.answered(None) for q in QUESTIONS]
    with pytest.raises(InputError, match=r"(line|row) 1: the answer is missing"):
        read_split(path, "dev")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("names", "marks"), [([*LETTERS, "answer"], LETTERS), ([*columns(QUESTIONS[0]), "cop"], range(4))]
)
def test_every_form_of_a_table_gives_the_same_questions(tmp_path, form, names, marks):
    rows = [["ID", "Question", *names], *([q.id, q.text, *q.options, marks[q.answer]] for q in QUESTIONS)]
    assert read_questions(write_table(tmp_path / f"dev{form}", rows)) == QUESTIONS


@pytest.mark.parametrize("form", [".csv", ".xlsx"])
def test_mmlu_needs_no_header(tmp_path, form):
    path, rows = tmp_path / f"anatomy_test{form}", [[q.text, *q.options, LETTERS[q.answer]] for q in QUESTIONS]
    expected = [q.to_json(with_id=False) for q in QUESTIONS]
    assert [q.to_json() for q in read_questions(write_table(path, rows))] == expected
    for other, message in [
        ([["Frage", *LETTERS, "Antwort"], *rows], " 1: expected the header"),
        ([[i, *row] for i, row in enumerate(rows)], " 1: expected the header"),
        ([[f"q{i}", *row[:4], "A"] for i, row in enumerate(rows)], "may be an id"),
    ]:
        with pytest.raises(InputError, match=message):
            read_questions(write_table(path, other))


def test_the_mmlu_sample(real_data):
    questions = read_questions(real_data / "published/clinical_knowledge_test.csv")
    assert len(questions) == 265 and questions[1].options[questions[1].answer] == "stamina."


def test_a_sheet_gives_numbers_as_they_were_typed(tmp_path):
    path = write_table(tmp_path / "q.xlsx", [["question", *LETTERS, "answer"], ["Risk?", 0.07, 2.0, 0.1 + 0.2, 1, 2]])
    book = openpyxl.load_workbook(path)
    book.active["B2"].number_format = "0%"
    book.save(path)
    assert read_questions(path) == [Question("Risk?", ("7%", "2", "0.3", "1"), LETTERS, 1)]


def test_parquet_may_hold_questions_with_different_numbers_of_options(tmp_path):
    questions = [Question.of("Two?", ["x", "y"], "B"), QUESTIONS[0]]
    records = [q.to_json() for q in reversed(questions)]
    assert read_questions(write_parquet(tmp_path / "q.parquet", records)) == questions[::-1]


def answers(path, written, options=("w", "x", "y", "z"), field="answer", **keywords):
    records = [{"question": "Which?", "choices": options, field: each} for each in written]
    return [q.answer for q in read_questions(write(path / "q.jsonl", records), **keywords)]


@settings(max_examples=60)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=5), st.sampled_from([0, 1]), st.sampled_from([int, str, float]))
def test_numbers_are_read_right_or_refused(tmp_path_factory, right, base, kind):
    folder, written = tmp_path_factory.mktemp("base"), [kind(index + base) for index in right]
    assert answers(folder, written, answer_base=base) == right
    if (0, 3)[base] in right:
        assert answers(folder, written) == right
    else:
        with pytest.raises(InputError, match=r"line 1: .*--answer-base"):
            answers(folder, written)


def test_a_number_that_may_be_a_text_or_a_label(tmp_path):
    even = ["2", "4", "6", "8"]
    assert answers(tmp_path, ["4"], even) == [1]
    assert answers(tmp_path, [4], [2, 4, 6, 8]) == [1]
    assert answers(tmp_path, [4, 8], even) == [1, 3]
    assert answers(tmp_path, [4], even, "answer_idx") == [3]
    assert answers(tmp_path, [2], even, answer_base=0) == [2]
    assert answers(tmp_path, ["2"], {"label": ["1", "2", "3", "4"], "text": even}, "answerKey") == [1]
    assert answers(tmp_path, [["6"]], even) == [2]
    with pytest.raises(InputError, match="texts or their numbers"):
        answers(tmp_path, [2], even)
    for written in (["4", "3"], ["4.0"]):
        with pytest.raises(InputError, match=r"none of the options.*--answer-base"):
            answers(tmp_path, written, even)


def test_an_answers_text_settles_the_base_of_its_index(tmp_path):
    record = {"question_id": 70, "question": "Which?", "options": ["x", "y", "z"], "answer": "B", "answer_index": 1}
    assert read_questions(write(tmp_path / "q.jsonl", [record])) == [Question.of("Which?", [*"xyz"], "B", id=70)]


@pytest.mark.parametrize(
    ("written", "keywords", "message"),
    [
        ([0, 1, 4], {}, "line 3: the answer 4 is none of the 4 options, counted from 0"),
        ([1, 4], {"answer_base": 0}, "line 2: the answer 4 is none"),
        ([0, 1, "n/a"], {}, "line 3: most answers are numbers, but this one is 'n/a'"),
        ([0, -1], {}, "line 2: the answer is missing"),
        ([0], {"options": {"1": "x", "2": "y"}}, "line 1: .*--answer-base"),
        (["A"], {"options": {"label": ["A"], "text": ["x", "y"]}}, "line 1: .*one label for each"),
        (["A"], {"options": [{"label": "A", "text": "x"}] * 2}, "line 1: .*a label of its own"),
        (["A"], {"options": "['x' 'y']"}, "line 1: the options are one text"),
        ([["w", "x"]], {}, "line 1: the answer must be text"),
    ],
)
def test_a_broken_record_gets_its_line_and_cause(tmp_path, written, keywords, message):
    with pytest.raises(InputError, match=message):
        answers(tmp_path, written, **keywords)


def test_a_test_split_has_all_answers_or_none(tmp_path):
    path = write(tmp_path / "test.jsonl", [QUESTIONS[0].to_json(), QUESTIONS[1].answered(None).to_json()])
    with pytest.raises(InputError, match="line 2: the answer is missing"):
        read_split(path, "test")


@pytest.mark.parametrize(
    "names",
    [
        ["train_rand_split.jsonl", "dev_rand_split.jsonl", "test_rand_split_no_answers.jsonl"],
        ["train.statement.jsonl", "dev.statement.jsonl", "test.statement.jsonl"],
        ["train-00000-of-00001.parquet", "validation-00000-of-00001.parquet", "test-00000-of-00001.parquet"],
        ["train.jsonl", "dev.jsonl", "test.jsonl", "train.tsv", "dev.xlsx", "test_notes.csv"],
        ["train.csv.gz", "anatomy_val.xlsx", "test.json", "train_test_overlap.csv"],
    ],
)
def test_splits_are_found_under_their_published_names(tmp_path, names):
    for name in names:
        (tmp_path / name).touch()
    assert [find_split(tmp_path, split).name for split in ("train", "dev", "test")] == names[:3]


def test_a_formats_library_is_loaded_only_for_its_files(tmp_path):
    path = write(tmp_path / "q.jsonl", [q.to_json() for q in QUESTIONS])
    script = (
        "import json, pathlib, sys; from egat_medqa.data import graph_files, question_files; "
        "question_files.read_questions(pathlib.Path(sys.argv[1])); print(json.dumps(list(sys.modules)))"
    )
    loaded = json.loads(subprocess.check_output(**python("-c", script, path), timeout=120))
    assert "chardet" in loaded and not {"clevercsv", "fastobo", "openpyxl", "pyarrow", "pyoxigraph", "torch"} & {
        *loaded
    }
