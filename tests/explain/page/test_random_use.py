"""Whatever is clicked, in any order, the lists and the drawing agree."""

import random

from playwright.sync_api import expect

from ..helpers import QUESTION

CONTROLS = [
    "#options button",
    "#asked mark",
    "#paths button",
    "#inspector .relation",
    "#inspector .entity",
    "#inspector .remove",
    "#inspector button",
    "#removed button",
    "#more, #all, #reset",
    "#zoom-in, #zoom-out",
]


def click_at_random(user, seed, clicks):
    choose = random.Random(seed).choice

    def listed(selector):
        return set(user(f"{selector} .relation").evaluate_all("all => all.map(button => button.focusKey)"))

    for _ in range(clicks):
        if buttons := user(choose(CONTROLS)).all():
            choose(buttons).dispatch_event("click")
        user.page.wait_for_function(
            "() => !document.querySelector('main').ariaBusy && !inspector.textContent.includes('Reading the line')"
        )
        drawn = set(user.ids(".edge"))
        assert listed("#paths") <= drawn and listed("#neighbours") == set(user.ids(".edge.attended"))
        expect(user("#count")).to_contain_text(f", {len(drawn):,} of")
        assert "NaN" not in user("main").inner_html()


def test_random_clicks(default_user):
    default_user.ask(QUESTION)
    click_at_random(default_user, seed=0, clicks=60)
