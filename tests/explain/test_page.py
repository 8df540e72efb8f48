"""The page, in headless Chromium."""

import shutil
import threading

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from egat_medqa.ask import Answerer
from egat_medqa.web.app import create_app

from ..medqa.helpers import read_lines
from .helpers import HOSTILE, LONG, OPTIONS, QUESTION, edge_between, option

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="the page's tests need chromium on PATH")

PATIENCE = 300_000
LAPTOP, PHONE = {"width": 1360, "height": 860}, {"width": 375, "height": 740}
CY = "document.querySelector('#graph')._cyreg.cy"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser, server):
    """Fails the test on a script error, a breach of the page's policy, or a request to another host."""
    page, problems = browser.new_page(viewport=LAPTOP), []
    page.set_default_timeout(PATIENCE)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda line: "status of 400" in line.text or line.type != "error" or problems.append(line.text))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or problems.append(sent.url))
    page.goto(server)
    yield page
    page.close()
    assert not problems


def submit(page, question, options):
    expect(page.locator("#run")).to_contain_text("dev accuracy")
    page.get_by_role("button", name="Type a question").click()
    page.get_by_role("button", name="Clear").click()
    page.locator("#question").fill(question)
    for label, text in zip("ABCD", options, strict=False):
        page.get_by_label(f"Option {label}").fill(text)
    page.get_by_role("button", name="Ask", exact=True).click()


def ask(page, question=QUESTION, options=OPTIONS, show="Allopurinol"):
    submit(page, question, options)
    page.locator("#options button", has_text=show).click()


def click_in_drawing(page, id_):
    page.locator("#graph").scroll_into_view_if_needed()
    script = f"id => {{ const it = {CY}.$id(id); return it.isEdge() ? it.renderedMidpoint() : it.renderedPosition() }}"
    page.locator("#graph").click(position=page.evaluate(script, id_))


def expect_ranking(page, answer):
    ranked = sorted(answer.options, key=lambda option: -option.probability)
    expect(page.locator("#options b")).to_have_text([option.label for option in ranked])
    expect(page.locator("#options .number")).to_have_text([f"{option.probability:.1%}" for option in ranked])


def test_answer_and_attention(page, answerer):
    expect(page.get_by_text("research model, not medical advice")).to_be_visible()
    ask(page)
    answer = answerer.ask(QUESTION, OPTIONS)
    expect_ranking(page, answer)
    expect(page.locator("#asked mark")).to_have_text(["gout", "fever"])

    edge = edge_between(option(answer, "A"), "Allopurinol", "Gout")
    for layer, head, weight in [("Mean", "Mean", np.mean(edge.inverse)), ("3", "2", edge.inverse[2][1])]:
        page.get_by_label("Layer").select_option(label=layer)
        page.get_by_label("Head").select_option(label=head)
        drawn = page.evaluate(f"id => {CY}.$id(id).data()", edge.id)
        assert (drawn["label"], drawn["width"]) == (f"may treat {weight:.2f}", pytest.approx(1 + 10 * weight))


def test_clicking_an_edge_shows_its_line_graph_attention(page, answerer):
    question = answerer.run.questions("dev")[0]
    ask(page, question.text)
    edge = edge_between(option(answerer.explain(question), "A"), "Allopurinol", "Gout")
    click_in_drawing(page, edge.id)
    neighbours = answerer.neighbours(question, "A", edge.id, inverse=True)
    expect(page.locator("#neighbours .number")).to_have_text([f"{np.mean(n.weights):.2f}" for n in neighbours])
    marked = page.evaluate(f"{CY}.$('.attended').map(edge => edge.id())")
    assert marked and set(marked) <= {n.edge for n in neighbours}
    page.get_by_label("Layer").select_option(label="3")
    expect(page.locator("#inspector")).to_contain_text("The last layer does not update edges")


def test_removing_and_putting_back(page, answerer):
    ask(page)
    before = answerer.ask(QUESTION, OPTIONS)
    edge = edge_between(option(before, "A"), "Allopurinol", "Gout")
    steps = [(edge.id, "Remove edge", [edge.id]), (edge.head, "Remove entity", [edge.id, edge.head])]
    for id_, button, without in steps:
        click_in_drawing(page, id_)
        page.get_by_role("button", name=button).click()
        expect(page.locator("#removed li")).to_have_count(len(without))
        expect_ranking(page, answerer.ask(QUESTION, OPTIONS, without=without))
        assert page.evaluate(f"id => {CY}.$id(id).length", id_) == 0
    expect(page.locator("#options")).to_contain_text(f"Was {before.probabilities['A']:.1%}")
    for left in (1, 0):
        page.get_by_role("button", name="Put back").first.click()
        expect(page.locator("#removed li")).to_have_count(left)
    expect_ranking(page, before)


def test_wrong_dev_questions(page, answerer):
    wrong = [r for r in read_lines(answerer.run.folder / "predictions-dev.jsonl") if not r["correct"]]
    expect(page.locator("#dev-list li")).to_have_count(8)
    page.get_by_role("button", name="Dev questions").click()
    page.get_by_label("Which questions").select_option(label="Got wrong")
    listed = [int(text.split(".")[0]) - 1 for text in page.locator("#dev-list .wrong").all_inner_texts()]
    assert sorted(listed) == [record["index"] for record in wrong]
    page.get_by_label("Search the dev questions").fill("HICCUPS")
    page.locator("#dev-list button").first.click()
    expect(page.locator("#asked")).to_have_text("What is given for <i>hiccups</i>?")
    expect(page.locator("#options .wrong")).to_have_text("The model's choice")
    page.reload()
    expect(page.locator("#options")).to_contain_text("Right answer")


@pytest.mark.parametrize(("viewport", "paths"), [(LAPTOP, 5), (PHONE, 3)], ids=["laptop", "phone"])
def test_a_large_subgraph_starts_small(page, viewport, paths):
    page.set_viewport_size(viewport)
    ask(page, "What treats sepsis?", ["Penicillin", "Rest"], show="Penicillin")
    expect(page.locator("#count")).to_contain_text(f"{paths + 2} of 200 nodes")
    assert page.evaluate(f"{CY}.zoom()") > 0.85
    assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
    page.locator("#more").click()
    expect(page.locator("#paths li")).to_have_count(2 * paths)
    page.locator("#asked mark").click()
    page.get_by_role("button", name="Draw more of its edges").click()
    expect(page.locator("#count")).to_contain_text(f"{3 * paths + 2} of 200 nodes")
    page.locator("#all").click()
    assert page.evaluate(f"new Set({CY}.nodes().map(node => JSON.stringify(node.position()))).size") == 200
    page.locator("#reset").click()
    assert page.evaluate(f"{CY}.nodes().length") == paths + 2


def test_entities_without_an_edge_do_not_flood_the_drawing(page):
    ask(page, "Is it sepsis?", ["Sepsis", "Penicillin"], show="Penicillin")
    for left, entity in [(199, "Sepsis"), (198, "Penicillin")]:
        click_in_drawing(page, page.evaluate(f"name => {CY}.$(`[label = '${{name}}']`).id()", entity))
        page.get_by_role("button", name="Remove entity").click()
        expect(page.locator("#count")).to_contain_text(f"of {left} nodes")
    expect(page.locator("#count")).to_have_text("1 of 198 nodes, 0 of 0 edges")


def test_text_stays_text(page):
    script = "<script>window.hacked=1</script>"
    ask(page, f"{script} gout?", [f"{script} Evilol", "Rest"], show="Evilol")
    expect(page.locator("#asked")).to_have_text(f"{script} gout?")
    page.locator("#paths .relation").click()
    expect(page.locator("#neighbours")).to_be_visible()
    assert HOSTILE in page.locator("#inspector h2").text_content()
    page.get_by_role("button", name="Remove edge").click()
    expect(page.locator("#removed")).to_contain_text(HOSTILE)
    assert page.locator("main img, main script").count() == 0
    assert page.evaluate("window.hacked") is None


def test_messages_and_notes(page, answerer):
    for question, options, message in [("", OPTIONS, "missing or empty"), ("Why?", ["Rest"], "this has 1")]:
        submit(page, question, options)
        expect(page.get_by_role("alert")).to_contain_text(message)
    ask(page, "What now?", ["Wait", "Leave"], show="Wait")
    expect(page.locator("#notes")).to_contain_text("the graph had no part")
    expect(page.get_by_role("alert")).to_be_hidden()
    ask(page, LONG)
    cut = answerer.ask(LONG, OPTIONS).question.cut
    assert "".join(page.locator("#asked del").all_text_contents()) == LONG[:cut]
    assert page.locator("#asked").text_content() == LONG


@pytest.mark.parametrize(("gnn", "note"), [("gcn", "EGAT only"), ("none", "the graph had no part")])
def test_other_networks(page, trained, gnn, note):
    server = make_server("127.0.0.1", 0, create_app(Answerer(trained("--gnn", gnn))), threaded=True)
    threading.Thread(target=server.serve_forever).start()
    try:
        page.goto(f"http://127.0.0.1:{server.port}")
        ask(page)
        expect(page.locator("#notes")).to_contain_text(note)
        expect(page.get_by_label("Layer")).to_be_hidden()
        assert page.locator("#graph").is_visible() == (gnn != "none")
    finally:
        server.shutdown()


def test_entities_that_share_a_name_share_one_mark(page):
    def with_a_namesake(route):
        answer = route.fetch().json()
        link = answer["question"]["links"][0]
        answer["question"]["links"].insert(1, link | {"name": "Namesake"})
        route.fulfill(json=answer)

    page.route("**/api/ask", with_a_namesake)
    submit(page, "What is given for gout?", OPTIONS)
    expect(page.locator("#asked")).to_have_text("What is given for gout?")
    expect(page.locator("#asked mark")).to_have_attribute("title", "Gout; Namesake")
