"""The page on a phone, and with the keyboard alone."""

from playwright.sync_api import expect

from .user import PHONE


def test_a_phone_shows_the_end_of_the_question_and_what_a_removal_did(user):
    user.page.set_viewport_size(PHONE)
    question = "A man has a fever. " + "It has gone on for a while. " * 50 + "What is given for his gout?"
    user.type(question)
    user.button("Ask").click()
    expect(user("#asked-end")).to_have_text("What is given for his gout?")
    for selector in ("#asked-title", "#asked-start mark", "#asked-end"):
        expect(user(selector)).to_be_in_viewport(ratio=1)
    assert user("#asked-start").text_content() + user("#asked-end").text_content() == question

    user.remove(user("#asked-end mark"))
    expect(user("#effects li")).to_have_count(4)
    expect(user("#effects")).to_be_in_viewport(ratio=1)


def test_the_keyboard_alone(user):
    keyboard = user.page.keyboard

    def press(target):
        """Tabs to an element and presses it."""
        expect(target).to_be_visible()
        is_focused = "it => it === document.activeElement"
        is_earlier = "it => it.compareDocumentPosition(document.activeElement) & Node.DOCUMENT_POSITION_FOLLOWING"
        for _ in range(40):
            if target.evaluate(is_focused):
                return keyboard.press("Enter")
            keyboard.press("Shift+Tab" if target.evaluate(is_earlier) else "Tab")
        raise AssertionError(f"Tab does not reach {target}")

    user.type()
    keyboard.press("Enter")
    expect(user("#result")).to_be_focused()
    word, option = user.button("gout"), user("#options button:has-text('Allopurinol')")
    for target in (option, word, user("#all"), user("#paths .relation").first):
        press(target)
        expect(user("#inspector")).not_to_contain_text("Reading")
        expect(target).to_be_focused()
    press(user("#inspector h2 .entity").first)
    expect(user("#inspector:focus-within")).to_be_visible()
    press(user.button("Remove entity"))
    expect(user("#effects")).to_be_visible()
    expect(user("#inspector")).to_be_focused()
    press(user.button("Put back"))
    expect(user("#removed")).to_be_hidden()
    expect(user("#result")).to_be_focused()


def test_two_fingers_zoom(default_user):
    user = default_user
    user.ask()
    box = user("#graph").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def spread():
        columns = [x for x, _ in user.places().values()]
        return max(columns) - min(columns)

    before, touch = spread(), user.page.context.new_cdp_session(user.page)
    for kind, reach in [("touchStart", 50), ("touchMove", 75), ("touchMove", 100), ("touchEnd", None)]:
        fingers = [{"x": x + side * reach, "y": y} for side in (-1, 1)] if reach else []
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert abs(spread() - 2 * before) <= 3
