import csv
import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from egat_medqa.data import files
from egat_medqa.data.question_files import find_split, json_lines, read_questions
from egat_medqa.errors import InputError, printable
from egat_medqa.questions import MAX_CHARACTERS, Question, option_label

CSV = 'question,A,B,C,answer\n"Fever, 39°C and vertigo?",Ménière disease,Gout,Otitis,C\n'
CSV += "What treats gout?,Colchicine,Insulin,,A\n"
EXPECTED = [
    Question("Fever, 39°C and vertigo?", ("Ménière disease", "Gout", "Otitis"), ("A", "B", "C"), 2),
    Question("What treats gout?", ("Colchicine", "Insulin"), ("A", "B"), 0),
]
SEMICOLONS = CSV.replace(",", ";").replace("Fever;", "Fever,").replace('"', "")
GOOD_LINE = '{"question": "q", "options": {"A": "x", "B": "y"}, "answer_idx": "A"}\n'


def read(tmp_path, content, name="dev.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_questions(tmp_path / name)


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.encode("utf-8-sig"),
        CSV.encode("utf-16"),
        CSV.encode("cp1252"),
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        "sep=;\n" + SEMICOLONS,
        CSV.replace("question,A,B,C,answer", " Question ,a,Option B,c,ANSWER"),
        CSV.replace(",C\n", ",c\n").replace(",A\n", ",Colchicine\n"),
        "My exam, second draft\n\n" + CSV,
        ("My exam;;;;\r\n;;;;\r\n" + SEMICOLONS.replace("\n", "\r\n;;;;\r\n")).encode("utf-8-sig"),
        CSV.replace("\n", ",,\n\n"),
    ],
)
def test_a_spreadsheet_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


def test_json_lines_take_lists_answer_texts_and_windows_files(tmp_path):
    records = [
        {"Question": EXPECTED[0].text, "options": list(EXPECTED[0].options), "answer": "otitis"},
        {"question": EXPECTED[1].text, "options": {"b": "Insulin", "a": "Colchicine"}, "answer_idx": "a", "extra": 1},
    ]
    assert read(tmp_path, json_lines(records).replace("\n", "\r\n\r\n").encode("utf-8-sig"), "dev.jsonl") == EXPECTED


def test_json_may_be_a_list_or_one_object_on_many_lines(tmp_path):
    records = [question.to_json() for question in EXPECTED]
    assert read(tmp_path, json.dumps(records, indent=2), "q.json") == EXPECTED
    assert read(tmp_path, json.dumps(records[0], indent=2), "q.json") == EXPECTED[:1]


def test_a_lone_letter_is_a_label_even_for_blood_groups():
    assert Question.of("Which group?", ["B", "A", "O"], "A").answer == 0
    assert Question.of("Which group?", ["B", "A", "O"], "A", "B").answer == 1


def test_a_number_is_a_label_or_a_text_where_it_cannot_be_both():
    numbered = {"1": "2", "2": "4", "3": "6", "4": "8"}
    assert Question.of("How many?", list(numbered.values()), "4").answer == 1
    assert [Question.of("How many?", numbered, *given).answer for given in (["6"], ["1"], ["4", "2"])] == [2, 0, 1]


MEASURES = [
    "5 × 10 cells/mm³",
    "39°C",
    "5 µg ± 2",
    "½ dose",
    "10 ÷ 2",
    "Crohn’s – “x”",
    "Ménière",
    "1.73 m²",
    "Å",
    "mg",
]


@example(MEASURES[:1])
@given(st.lists(st.sampled_from(MEASURES), min_size=1, max_size=5))
def test_a_small_windows_file_is_never_read_as_another_code_page(tmp_path_factory, parts):
    text = " and ".join(parts)
    try:
        found = read(tmp_path_factory.mktemp("small"), f"question,A,B,answer\n{text},x,y,A\n".encode("cp1252"))
    except InputError as error:
        assert "save it as UTF-8" in str(error)
    else:
        assert found[0].text == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Какой препарат лечит подагру у пациента?", "cp1251"), ("痛風を治療する薬はどれですか", "cp932")],
)
def test_a_code_page_that_is_clear_is_read(tmp_path, text, encoding):
    assert read(tmp_path, f"question,A,B,answer\n{text},x,y,A\n".encode(encoding))[0].text == text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CSV + "q,x,y,z,E\n", "line 4: the answer 'E' is none of the options"),
        ("a.csv", CSV + "q,x,y,z,\n", "line 4: the answer is missing"),
        ("a.csv", CSV + "q,x,,z,A\n", "line 4: option B is missing"),
        ("a.csv", CSV + "q,x,,,A\n", "line 4: a question needs 2"),
        ("a.csv", CSV + "q,x,x,z,x\n", "line 4: the answer 'x' fits more than one"),
        ("a.csv", CSV + "Pain, then fever,x,y,z,A\n", "line 4: 6 cells under 5 headings"),
        ("a.csv", CSV + '"two\nlines",x,y,z,A\n"open,x,y,z,A\n', "line 6: broken quoting"),
        ("a.csv", CSV + "q\0,x,y,z,A\n", "line 4: a NUL"),
        ("a.csv", CSV + CSV, "line 4: the header is repeated"),
        ("a.csv", "q,x,y,z,A\n" + CSV, "line 1: this row stands above the header"),
        ("a.csv", CSV.replace("A,B,C", "A,B,B"), "line 1: there are two columns for option B"),
        ("a.csv", CSV.replace("A,B,C", "A,B,D"), "line 1: the column 'D' looks like an option"),
        ("a.csv", CSV.partition("\n")[2], "line 1: expected the header"),
        ("a.csv", "question,A,B,answer\n", "holds no questions"),
        ("a.jsonl", GOOD_LINE + '\n{"question": "cut', "line 3: .*not valid JSON"),
        ("a.jsonl", GOOD_LINE + "[" * 100_000, "line 2: .*not valid JSON"),
        ("a.jsonl", GOOD_LINE + "[1]", "line 2: expected an object"),
        ("a.jsonl", GOOD_LINE.replace('"B"', '"A"'), "line 1: .*a key is repeated"),
        (
            "a.jsonl",
            GOOD_LINE.replace("}\n", ', "answer": "y"}'),
            "line 1: answer_idx says A, but answer names option B",
        ),
        ("a.jsonl", GOOD_LINE.replace('"q"', "[]"), "line 1: the question must be text"),
        ("a.jsonl", GOOD_LINE.replace('"q"', '"\\ud800"'), "line 1: .*half of a Unicode character"),
        ("a.jsonl", GOOD_LINE.replace('"q"', json.dumps("q" * (MAX_CHARACTERS + 1))), "line 1: .*the limit is"),
        ("a.json", f"[\n{GOOD_LINE},\n{{}}\n]", "line 4: the options must be"),
        ("a.json", f"[{GOOD_LINE},{GOOD_LINE}", "line 1: .*not valid JSON"),
        ("a.csv", "question,option1,option2,option3,option4,answer\nq,2,4,6,8,4\n", "line 2: .*text of option 2"),
        ("a.jsonl", '{"question": "q", "options": {"1": 2, "2": 4}, "answer": 2}', "line 1: .*both the label"),
        ("a.jsonl", GOOD_LINE.replace("}\n", ', "Answer_Idx": "B"}'), "line 1: two fields mean"),
        ("a.docx", "", "must be in a .jsonl"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_broken_file_gets_its_name_line_and_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path, content, name)


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="more than the limit"):
        read(tmp_path, CSV)


def test_a_split_needs_exactly_one_file(tmp_path):
    with pytest.raises(InputError, match=r"has no dev\.jsonl"):
        find_split(tmp_path, "dev")
    (tmp_path / "phrases_no_exclude_dev.jsonl").touch()
    assert find_split(tmp_path, "dev").name == "phrases_no_exclude_dev.jsonl"
    (tmp_path / "Dev.CSV").touch()
    with pytest.raises(InputError, match="more than one dev file"):
        find_split(tmp_path, "dev")


texts = st.text(" ,;\t\n\"'|abcXY1é", max_size=12).map(lambda text: f"w{text}")


@given(
    st.lists(st.tuples(texts, st.lists(texts, min_size=2, max_size=30), st.integers(0, 99)), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
)
def test_csv_and_json_lines_hold_the_same_questions(tmp_path_factory, rows, delimiter):
    folder = tmp_path_factory.mktemp("both")
    questions = [Question.of(text, options, option_label(n % len(options))) for text, options, n in rows]
    width = max(len(question.options) for question in questions)
    with (folder / "q.csv").open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(["question", *map(option_label, range(width)), "answer"])
        for text, options, n in rows:
            writer.writerow([text, *options, *[""] * (width - len(options)), option_label(n % len(options))])
    assert read_questions(folder / "q.csv") == questions
    assert read(folder, json_lines(question.to_json() for question in questions), "q.jsonl") == questions


def test_control_characters_never_reach_a_terminal():
    assert printable("\x1b[2Jé\nb\x07") == "\\x1b[2Jé b\\x07"
