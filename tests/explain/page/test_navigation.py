"""The dev list, the address, and the browser's Back and Reload."""

from playwright.sync_api import expect

from ...medqa.helpers import read_lines
from ..helpers import LONG, OPTIONS, QUESTION


def listed(user):
    return [int(text.split(".")[0]) for text in user("#dev-list li").all_inner_texts()]


def test_back_returns_to_the_list_as_it_was(user):
    user.button("Dev questions").click()
    user("#filter").select_option(label="Got wrong")
    records = read_lines(user.answerer.run.folder / "predictions-dev.jsonl")
    assert sorted(listed(user)) == [record["index"] + 1 for record in records if not record["correct"]]
    user("#search").fill("HICCUPS")
    numbers = listed(user)
    user("#dev-list button").first.click()
    expect(user("#asked")).to_have_text("What is given for <i>hiccups</i>?")
    expect(user("#asked-title")).to_have_text(f"Dev question {numbers[0]}")
    expect(user("#options .wrong")).to_have_text("The model's choice")
    assert user.page.url.endswith(f"#dev={numbers[0]}")

    user.page.reload()
    expect(user("#options")).to_contain_text("Right answer")
    user.page.go_back()
    expect(user("#dev-list button").first).to_be_focused()
    assert (user("#search").input_value(), user("#filter").input_value(), listed(user)) == ("HICCUPS", "wrong", numbers)


def test_an_answer_and_its_removals_outlast_reload_and_back(user):
    _, edge = user.ask_about_gout()
    user.remove(user.drawn("label", edge.id))
    expected, drawn = user.answerer.ask(QUESTION, OPTIONS, without=[edge.id]), user.ids("> g > g[data-id]")

    def expect_the_same():
        expect(user("#removed li:visible")).to_have_count(1)
        user.expect_ranking(expected)
        expect(user("#asked-title")).to_have_text("Your question")
        assert user.ids("> g > g[data-id]") == drawn and user.page.url == user.address

    user.page.reload()
    expect_the_same()
    user.page.goto(f"{user.address}#dev=3")
    user.expect_ranking(user.answerer.explain(user.answerer.run.questions("dev")[2]))
    expect(user("#removed")).to_be_hidden()
    user.page.go_back()
    expect_the_same()


def test_typed_work_is_kept(user):
    user.type("Half a quest", ["One"])
    user.page.reload()
    user.button("Try a dev question").click()
    expect(user("#asked-title")).to_contain_text("Dev question")
    user.button("Type a question").click()
    expect(user("#question")).to_have_value("Half a quest")
    expect(user.field("A")).to_have_value("One")

    user("#question").fill("Half a question")
    user.page.go_back()
    user.button("Type a question").click()
    expect(user("#question")).to_have_value("Half a question")


def test_a_dev_question_can_be_edited(default_user):
    user = default_user
    user.page.goto(f"{user.address}#dev=3")
    user.button("Edit a copy").click()
    user.field("C").fill("Sleep")
    user.button("Ask").click()
    user.expect_ranking(user.answerer.ask("What is given for fever?", [*OPTIONS[:2], "Sleep", OPTIONS[3]]))
    expect(user("#asked-title")).to_have_text("Your question")
    expect(user("#options")).not_to_contain_text("Right answer")


def test_an_address_with_no_such_question(user):
    for number in ("9999", "0", "1.5", "length"):
        user.page.goto(f"{user.address}#dev=2")
        expect(user("#answer")).to_be_visible()
        user.page.goto(f"{user.address}#dev={number}")
        expect(user("#error")).to_contain_text(f"There is no dev question {number}; they run from 1 to 10.")
        assert not user("#answer").is_visible() and not user("#graph").is_visible()


def test_search_by_number_and_with_any_apostrophe(user):
    user.button("Dev questions").click()
    for search, numbers in [
        ("7", [7]),
        (" #10", [10]),
        ("woman's", [9, 10]),
        ("WOMAN’S", [9, 10]),
        ("févér and", [5, 6]),
    ]:
        user("#search").fill(search)
        assert listed(user) == numbers


def test_a_new_list_or_question_starts_at_its_top(user):
    def scroll(selector, distance=0):
        return user(selector).evaluate("(it, distance) => (it.scrollTop += distance, it.scrollTop)", distance)

    user.page.set_viewport_size({"width": 375, "height": 400})
    user.button("Dev questions").click()
    assert scroll("#dev-list", 100) == 100
    user("#search").fill("given")
    assert scroll("#dev-list") == 0
    user("#dev-list li button").last.click()
    expect(user("#answer")).to_be_visible()
    assert scroll("html") == 0
    user.page.go_back()
    expect(user("#dev-list")).to_be_visible()
    assert scroll("#dev-list") > 100

    for text in (LONG, LONG + "?"):
        user.ask(text)
        assert scroll("#asked-start", 30) == 30
