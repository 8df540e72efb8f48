"""The generated stand-ins have the sizes and degrees of the real graphs."""

import pytest

from benchmarks import graphs

# Nodes, edges and pairs, by the number of questions.
REAL = {2: (1600, 6662, 210_334), 8: (5128, 21_228, 576_976), 128: (65_954, 295_760, 7_560_268)}


@pytest.fixture(scope="module", params=["generated", "real"])
def slack(request):
    """Selects the data, and gives the share by which a count may be off."""
    if request.param == "real" and graphs.DATA is None:
        pytest.skip("EGAT_DATA does not name a folder of real data")

    def forget():
        graphs.medqa.cache_clear()
        graphs._facts.cache_clear()

    forget()
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "generated":
            patch.setattr(graphs, "DATA", None)
        yield 0.1 if request.param == "generated" else 0
    forget()


def sizes(edges):
    return edges.nodes, edges.edge_index.shape[1], edges.pairs()


def degrees(edges):
    return edges.edge_index[0].bincount(minlength=edges.nodes)


@pytest.mark.parametrize("questions", REAL)
def test_sizes_of_the_questions(slack, questions):
    assert sizes(graphs.medqa(questions)) == pytest.approx(REAL[questions], rel=slack)


def test_degrees_of_the_questions(slack):
    degree = degrees(graphs.medqa(128))
    assert (degree <= 8).float().mean().item() == pytest.approx(0.91, abs=0.02)
    assert (degree[degree <= 8].sum() / degree.sum()).item() == pytest.approx(0.53, abs=0.04)
    assert degree.max().item() == pytest.approx(194, rel=slack)


def test_knowledge_graph(slack):
    edges = graphs.knowledge_graph()
    assert sizes(edges) == pytest.approx((9958, 99_948, 14_851_858), rel=slack / 4)
    assert degrees(edges).max().item() == pytest.approx(2972, rel=slack / 4)
