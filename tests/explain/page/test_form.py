from playwright.sync_api import expect

from ..helpers import OPTIONS, QUESTION

SHEET = "What is given\nfor gout?\n\nA. Aspirin\nB) Allopurinol\n(c) Sleep\nAnswer: B\n"
LETTERED = "Consider these.\nA. Gout hurts\nB. Fever is hot\nWhich is true?"


def test_pasted_options_are_the_ones_that_are_ranked(user):
    expected = user.answerer.ask("What is given\nfor gout?", ["Aspirin", "Allopurinol", "Sleep"])
    for earlier in ([], OPTIONS):
        user.type(SHEET, earlier)
        user.button("Ask").click()
        user.expect_ranking(expected)
        expect(user("#options li:has-text('Right answer') b")).to_have_text("B")
        user.button("Type a question").click()
        expect(user.field("C")).to_have_value("Sleep")
        user.button("Add an option").click()


def test_lettered_lines_can_stay_in_the_question(default_user):
    user = default_user
    for text, cause in [(LETTERED, "Expected option C"), ("Why? A. Gout B. Fever C. Rest", "a line for each option")]:
        user.type(text)
        user.button("Ask").click()
        expect(user("#error")).to_contain_text(cause)
        user.button("Keep them in the question").click()
        user.button("Ask").click()
        user.expect_ranking(user.answerer.ask(text, OPTIONS))


def test_options_that_a_paste_replaced_come_back(default_user):
    user = default_user
    user.type(SHEET)
    user.button("Ask").click()
    expect(user("#answer")).to_be_visible()
    user.page.go_back()
    user.button("Keep them in the question").click()
    expect(user("#question")).to_have_value(SHEET)
    expect(user.field("D")).to_have_value(OPTIONS[3])


def test_an_option_can_be_dropped(user):
    user.type()
    user.button("Remove option B").click()
    expect(user.field("B")).to_be_focused()
    user.page.keyboard.press("Enter")
    user.expect_ranking(user.answerer.ask(QUESTION, [OPTIONS[0], *OPTIONS[2:]]))
    user.button("Type a question").click()
    user.button("Remove option C").click()
    expect(user.button("Remove option A")).to_be_disabled()


def test_a_bad_question_gets_a_message_and_stays_in_the_form(default_user):
    user = default_user
    for question, options, message in [("", OPTIONS, "missing or empty"), ("Why?", ["Rest"], "this has 1")]:
        user.type(question, options)
        user.button("Ask").click()
        expect(user.page.get_by_role("alert")).to_contain_text(message)
        expect(user.field("A")).to_have_value(options[0])
    user.ask()
    expect(user("#error")).to_be_hidden()
