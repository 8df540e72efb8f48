import math
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.medqa.ask_labels import COVERED_SHARES
from egat_medqa.questions import Question

from ..helpers import OPTIONS, option
from .user import HUB, LAPTOP, PHONE

IN_BOTH = {"question": "Is it a rash or eczema?", "options": ["Rash and eczema", "Rest"]}
"""Paths lead from each of the two entities to the other, over the same edges."""
TANGLED = {"question": "Aspirin, evilol or hyperuricaemia with fever?", "options": ["Allopurinol for gout", "Gout"]}


def figures(text):
    return [float(figure) for figure in re.findall(r"\d\.\d+(?:e-\d+)?", text)]


def test_no_label_of_an_opening_view_is_covered(user):
    for asked in ({}, HUB, IN_BOTH, TANGLED):
        user.ask(**asked)
        for screen in (PHONE, LAPTOP):
            user.page.set_viewport_size(screen)
            views = f"all => all.map(option => (option.click(), ({COVERED_SHARES})()))"
            shares = [share for view in user("#options button").evaluate_all(views) for share in view]
            assert len(shares) > 2 and max(shares) < 0.01


def test_a_label_holds_its_own_relation_and_weight(egat_user):
    user = egat_user
    shown = option(user.ask(), "A")
    edges = {edge.id: edge for edge in shown.edges}
    walked = {(step.edge, step.inverse) for path in shown.paths[:5] for step in path.steps}
    for layer, head, seen in [("Mean", "Mean", np.mean), ("3", "2", lambda weights: weights[2][1])]:
        user("#layer").select_option(label=layer)
        user("#head").select_option(label=head)
        for edge in map(edges.get, user.ids(".edge")):
            directions = sorted(inverse for id_, inverse in walked if id_ == edge.id) or [edge.inverse_leads]
            weights = [seen(edge.inverse if inverse else edge.forward) for inverse in directions]
            label = user.label(edge.id)
            assert label.startswith(edge.relation) and figures(label) == [float(f"{w:.2g}") for w in weights]
            width = user.drawn("edge", edge.id).locator(".line").get_attribute("stroke-width")
            assert float(width) == pytest.approx(1.2 + 7 * max(weights), rel=0.1)


def test_a_paths_strength_is_the_product_of_its_drawn_weights(egat_user):
    user = egat_user
    paths = option(user.ask(**IN_BOTH), "A").paths
    assert [path.names for path in sorted(paths, key=str)] == [
        ["Eczema", "Dermatitis", "Rash"],
        ["Rash", "Dermatitis", "Eczema"],
    ]
    assert figures(" ".join(user("#paths .number").all_inner_texts())) == [float(f"{p.strength:.2g}") for p in paths]
    for layer in ("Mean", "1"):
        user("#layer").select_option(label=layer)
        for path in paths:
            drawn = [figures(user.label(step.edge))[step.inverse] for step in path.steps]
            row = user("#paths li").filter(has_text=re.compile(rf"\d{path.names[0]}"))
            strength, *weights = figures(row.inner_text())
            assert weights == drawn and strength == pytest.approx(math.prod(drawn), rel=0.15)


def test_what_is_listed_is_amber_and_adds_up(egat_user):
    user = egat_user
    answer = user.ask(**HUB)
    step = option(answer, "A").paths[0].steps[0]
    user.select_edge(user.drawn("label", step.edge))
    question = Question.of(*HUB.values())
    attention = {}
    for neighbour in user.answerer.neighbours(question, "A", step.edge, inverse=step.inverse):
        attention[neighbour.edge] = attention.get(neighbour.edge, 0) + 100 * np.mean(neighbour.weights)

    def shares(kind):
        return [float(text[:-1]) for text in user(f"#neighbours {kind} .number").all_inner_texts()]

    amber = user("#neighbours .attended .relation").evaluate_all("all => all.map(button => button.focusKey)")
    assert len(amber) == 6 and sorted(amber) == user.ids(".edge.attended") == user.ids(".label.attended")
    expect(user.drawn("edge", amber[0]).locator(".line")).to_have_css("stroke", "rgb(233, 160, 8)")
    assert shares(".attended") == pytest.approx([attention[id_] for id_ in amber], abs=0.1)
    assert sum(shares(".selected")) == pytest.approx(attention[step.edge], abs=0.2)
    assert sum(shares("li")) == pytest.approx(100) and min(shares("li")) > 0
    expect(user("#neighbours .rest")).to_contain_text(f"{len(attention) - 7} weaker edges")

    user("#layer").select_option(label="3")
    expect(user("#inspector")).to_contain_text("The last layer does not update edges")
    assert not user.ids(".attended")


def test_labels_appear_with_zoom_and_the_selected_edge_is_on_top(user):
    user.ask(**HUB)
    user("#all").click()
    assert len(set(map(tuple, user.places().values()))) == 200 and not user.ids(".label")
    user("#paths .relation").first.click()
    expect(user("#graph .label.selected")).to_be_visible()
    assert user("#graph > g > [data-id]").last.get_attribute("class") == "edge selected"
    for _ in range(8):
        user("#graph").press("+")
    expect(user("#graph .label:not(.selected, .attended)").nth(2)).to_be_visible()
    assert {round(share, 2) for share in user.page.evaluate(COVERED_SHARES)} == {0, 1}


def test_a_click_moves_nothing(user):
    user.ask(**HUB)
    opening, mouse = user.places(), user.page.mouse
    graph, node = user("#graph").bounding_box(), user("#graph .node.answer").bounding_box()
    for box, shift in [(node, -40), (graph, 30)]:
        mouse.move(box["x"] + 5, box["y"] + 5)
        mouse.down()
        mouse.move(box["x"] + 5 + shift, box["y"] + 25)
        mouse.up()
    user("#zoom-out").click()
    moved = user.places()
    assert all(moved[id_] != place for id_, place in opening.items())

    user.select_edge(user.drawn("label", user.ids(".edge")[0]))
    assert moved.items() <= user.places().items()
    user("#reset").click()
    assert user.places() == opening


@pytest.mark.parametrize(("screen", "paths"), [(LAPTOP, 5), (PHONE, 3)], ids=["laptop", "phone"])
def test_a_large_subgraph_starts_small(default_user, screen, paths):
    user = default_user
    user.page.set_viewport_size(screen)
    user.ask(**HUB)
    expect(user("#count")).to_contain_text(f"{paths + 2} of 200 nodes")
    assert user("#graph .node").first.bounding_box()["height"] > 26
    assert user.page.evaluate("document.documentElement.scrollWidth") <= screen["width"]
    user("#more").click()
    expect(user("#paths li")).to_have_count(2 * paths)
    user("#asked mark").click()
    user.page.get_by_role("button", name="Draw more of its edges").click()
    expect(user("#count")).to_contain_text(f"{3 * paths + 2} of 200 nodes")


def test_loops_and_parallel_edges_are_drawn_apart(default_user):
    user = default_user
    edges = option(user.ask("Is it gout?", ["Gout", OPTIONS[2]]), "A").edges
    user("#all").click()
    assert any(edge.head == edge.tail for edge in edges) and len({(e.head, e.tail) for e in edges}) < len(edges)
    assert len(set(map(tuple, user.places(".edge").values()))) == len(edges)
    assert max(user.page.evaluate(COVERED_SHARES)) < 0.01
