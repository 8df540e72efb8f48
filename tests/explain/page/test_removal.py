from playwright.sync_api import expect

from ..helpers import OPTIONS, QUESTION, option
from .user import HUB


def test_removing_and_putting_back(user):
    before, edge = user.ask_about_gout()
    for kind, id_, without in [("label", edge.id, [edge.id]), ("node", edge.head, [edge.id, edge.head])]:
        user.remove(user.drawn(kind, id_), len(without))
        user.expect_ranking(user.answerer.ask(QUESTION, OPTIONS, without=without))
        assert id_ not in user.ids("[data-id]")
    expect(user("#options")).to_contain_text(f"Was {before.probabilities['A']:.1%}")
    for left in (1, 0):
        user.button("Put back").first.click()
        expect(user("#removed li")).to_have_count(left)
    user.expect_ranking(before)


def test_putting_back_restores_the_paths_and_the_drawing(user):
    def view():
        return user("#paths").inner_text(), user("#count").inner_text(), user.places(), user.places(".edge")

    user.ask(**HUB)
    for button, paths in [("#more", 10), ("#all", 30)]:
        user(button).click()
        expect(user("#paths li")).to_have_count(paths)
        before = view()
        user.remove(user("#paths .entity").last)
        expect(user("#paths li")).to_have_count(0)
        user.button("Undo").click()
        expect(user("#removed")).to_be_hidden()
        assert view() == before


def test_entities_without_an_edge_do_not_flood_the_drawing(default_user):
    user = default_user
    user.ask("Is it sepsis?", ["Sepsis", "Penicillin"])
    user("#options button:has-text('Penicillin')").click()
    user.remove(user("#graph .node.question"))
    user.remove(user("#graph .node.answer"), 2)
    expect(user("#count")).to_have_text("1 of 198 nodes, 0 of 0 edges")


def test_two_quick_removals_both_count(user):
    answer, _ = user.ask_about_gout()
    edges = [path.steps[-1].edge for path in option(answer, "A").paths[:2]]
    held = []
    user.page.route("**/api/ask", lambda route: held.append(route))
    for edge in edges:
        user.drawn("label", edge).click()
        with user.page.expect_request("**/api/ask"):
            user.button("Remove edge").click()
    expect(user("main")).to_have_attribute("aria-busy", "true")
    for route in reversed(held):
        with user.page.expect_request_finished(lambda request: request.url.endswith("/ask")):
            route.continue_()
    expect(user("#removed li")).to_have_count(2)
    user.expect_ranking(user.answerer.ask(QUESTION, OPTIONS, without=edges))


def test_a_reply_in_the_middle_of_a_click_does_not_undo_the_click(default_user):
    user, held = default_user, []
    _, edge = user.ask_about_gout()
    user.page.route("**/api/neighbours", lambda route: held.append(route))
    user.drawn("label", edge.id).click()
    user.button("Remove edge").hover()
    # With no timer to end it, the click lasts until the button is released, however slow this machine is.
    user.page.evaluate("() => { const later = setTimeout; setTimeout = (action, delay) => delay || later(action) }")
    user.page.mouse.down()
    with user.page.expect_request_finished():
        held[0].continue_()
    user.page.wait_for_timeout(50)
    user.page.mouse.up()
    expect(user("#removed li")).to_have_count(1)


def test_a_failed_removal_does_not_count_and_its_error_clears(user):
    _, edge = user.ask_about_gout()
    user.page.route("**/api/ask", lambda route: route.abort(), times=1)
    user.remove(user.drawn("label", edge.id), 0)
    expect(user("#error")).to_contain_text("The server does not answer")
    expect(user("#error")).to_be_in_viewport()
    user.remove(user.drawn("node", edge.tail))
    expect(user("#error")).to_be_hidden()
    user.expect_ranking(user.answerer.ask(QUESTION, OPTIONS, without=[edge.tail]))


def test_a_failed_click_can_be_tried_again(egat_user):
    user = egat_user
    _, edge = user.ask_about_gout()
    user.page.route("**/api/neighbours", lambda route: route.fulfill(status=502, body="Bad gateway"), times=1)
    user.select_edge(user.drawn("label", edge.id))
    expect(user("#error")).to_contain_text("status 502")
    user.button("Try again").click()
    expect(user("#neighbours")).to_be_visible()
    expect(user("#error")).to_be_hidden()


def test_a_question_that_fails_shows_no_older_answer(default_user):
    user = default_user
    user.ask()
    user.page.route("**/api/ask", lambda route: route.abort(), times=1)
    user.page.goto(f"{user.address}#dev=3")
    expect(user("#error")).to_be_visible()
    assert not user("#answer").is_visible() and not user("#graph").is_visible()
    user.button("Try again").click()
    user.expect_ranking(user.answerer.explain(user.answerer.run.questions("dev")[2]))
