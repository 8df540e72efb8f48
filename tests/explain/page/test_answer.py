import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from ...medqa.helpers import run_cli
from ..helpers import HOSTILE, LONG, OPTIONS


def test_the_answer_with_its_linked_words(default_user):
    user = default_user
    expect(user.page.get_by_text("research model, not medical advice")).to_be_visible()
    user.expect_ranking(user.ask())
    expect(user("#asked mark")).to_have_text(["gout", "fever"])
    user.button("fever").click()
    expect(user("#inspector")).to_contain_text("Linked to “fever” in the question.")
    user.button("Remove entity").click()
    user.button("Undo").dispatch_event("click", {"detail": 2})
    user.button("fever").click()
    expect(user("#error")).to_contain_text("Fever was removed")


def test_a_negated_finding_is_marked(default_user):
    user = default_user
    user.ask("She denies fever, and has no gout. Her gout is in the toe.", ["Aspirin", "No allopurinol"])
    expect(user("#asked mark.negated")).to_have_text(["fever", "gout"])
    expect(user("#options mark.negated")).to_have_text(["allopurinol"])
    user("#all").click()
    expect(user("#graph .node.negated tspan")).to_have_text(["Fever (negated)"])
    expect(user("#paths")).to_contain_text("Fever (negated)")
    assert any(user.label(id_).startswith("question denies") for id_ in user.ids(".label"))


def test_text_stays_text(default_user):
    user, script = default_user, "<script>window.hacked=1</script>"
    user.ask(f"{script} gout?", [f"{script} Evilol", "Rest"])
    expect(user("#asked")).to_have_text(f"{script} gout?")
    user.select_edge(user("#paths .relation"))
    assert HOSTILE in user("#inspector h2").text_content()
    user.button("Remove edge").click()
    expect(user("#removed")).to_contain_text(HOSTILE)
    assert user("main img, main script").count() == 0
    assert user.page.evaluate("window.hacked") is None


def test_notes_and_cut_text(default_user):
    user = default_user
    user.ask("What now?", ["Wait", "Leave"])
    expect(user("#notes")).to_contain_text("the graph had no part")
    cut = user.ask(LONG).question.cut
    assert "".join(user("#asked del").all_text_contents()) == LONG[:cut]
    assert "".join(user("#asked p").all_text_contents()) == LONG


@pytest.mark.parametrize(("gnn", "note"), [("gat", "EGAT only"), ("none", "the graph had no part")])
def test_other_networks_show_no_weights(visit, trained, gnn, note):
    user = visit(trained("--gnn", gnn))
    user.ask()
    expect(user("#notes")).to_contain_text(note)
    expect(user("#layer")).to_be_hidden()
    assert user("#graph").is_visible() == (gnn != "none")
    assert "0." not in user("#graph").text_content() + user("#paths").text_content()


def test_a_run_of_release_0_2(visit, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[2] / "medqa/run-format-1", tmp_path / "run")
    run_cli("evaluate", folder, "--split", "dev", "--out", tmp_path / "dev.jsonl")
    (tmp_path / "dev.jsonl").rename(folder / "predictions-dev.jsonl")
    user = visit(folder)
    user.page.goto(f"{user.address}#dev=1")
    user.expect_ranking(user.answerer.explain(user.answerer.run.questions("dev")[0]))
    user.remove(user("#graph .label").first)


def test_a_run_from_a_graph_alone(visit, trained):
    user = visit(trained("--fact-questions", 40, questions=False))
    expect(user("#run")).to_contain_text("on questions made from the graph")
    user.page.goto(f"{user.address}#dev=1")
    user.expect_ranking(user.answerer.explain(user.answerer.run.questions("dev")[0]))
    user.expect_ranking(user.ask())


def test_entities_that_share_a_name_share_one_mark(default_user):
    def with_a_namesake(route):
        answer = route.fetch().json()
        link = answer["question"]["links"][0]
        answer["question"]["links"].insert(1, link | {"name": "Namesake"})
        route.fulfill(json=answer)

    user = default_user
    user.page.route("**/api/ask", with_a_namesake)
    user.ask("What is given for gout?", OPTIONS)
    expect(user("#asked")).to_have_text("What is given for gout?")
    expect(user("#asked mark")).to_have_attribute("title", "Gout; Namesake")
