"""QA-GNN's layer against its equations, written as a loop."""

import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from egat_kernels import Graph
from egat_kernels.nn import QAGNNConv

from .calls import Call, assert_all_close, randn, randomised, results, small


def literal(layer, x, edge_index, edge_type, node_type, score):
    relation, kind = torch.eye(layer.num_relations + 1).double(), torch.eye(layer.num_node_types).double()[node_type]
    u, p = layer.lin_type(kind), layer.mlp_score(x.new_zeros(len(x), 1) if score is None else score.view(-1, 1))
    edges = list(zip(*edge_index.tolist(), edge_type.tolist(), strict=True))
    received = [0] * len(x)
    for s in range(len(x)):
        query = layer.lin_query(torch.cat([x[s], u[s], p[s]])).view(layer.heads, -1)
        logits, sent = [], []
        for t, e in [(t, e) for source, t, e in edges if source == s] + [(s, layer.num_relations)]:
            r = layer.mlp_relation(torch.cat([relation[e], kind[s], kind[t]]))
            key = layer.lin_key(torch.cat([x[t], u[t], r])).view_as(query)
            logits.append((query * key).sum(1) / query.shape[1] ** 0.5)
            sent.append((t, layer.lin_message(torch.cat([x[s], u[s], r])).view_as(query)))
        for weight, (t, message) in zip(torch.stack(logits).softmax(0), sent, strict=True):
            received[t] = received[t] + (weight[:, None] * message).flatten()
    return x + layer.mlp(torch.stack(received))


@st.composite
def calls(draw):
    torch.manual_seed(draw(st.integers(0, 2**16)))
    nodes, edges = draw(st.integers(5, 8)), draw(st.sampled_from([20, 6, 1, 0]))
    heads, types, relations = (draw(st.sampled_from(values)) for values in ([2, 1, 3], [2, 1, 4], [2, 1, 5]))
    layer = QAGNNConv(heads * draw(st.sampled_from([4, 1, 3, 25])), types, relations, heads, backend="pyg")
    score = draw(st.sampled_from([(nodes,), (nodes, 1), None]))
    indices = torch.randint(nodes, (2, edges)), torch.randint(relations, (edges,)), torch.randint(types, (nodes,))
    args = randn(nodes, layer.channels), *indices, score and randn(*score)
    return Call(randomised(layer).train(draw(st.booleans())), args)


def test_random_graphs_match_the_equations(target):
    @settings(max_examples=target.scaled(20, 8, 2))
    @given(calls())
    def check(call):
        twin = copy.deepcopy(call.reference)
        expected = results(twin, call.inputs(), forward=lambda *args: literal(twin, *args))
        assert_all_close(results(*call.on(target)), expected, target.precise)

    check()


def test_a_plan_holds_the_types(target):
    call = small("qagnn")
    layer, (x, *indices, score) = call.on(target)
    graph = layer.plan(*indices)
    indices[2].zero_()
    assert_all_close(results(layer, (x, graph, None, None, score)), small("qagnn").expected(), target.precise)


def test_a_plan_is_refused_where_it_does_not_fit():
    call = small("qagnn")
    layer, (x, edge_index, edge_type, node_type, _) = call.reference, call.args
    plain = Graph(edge_index, 9, edge_type=edge_type)
    graph = layer.plan(plain, None, node_type)
    for edges, types in ((plain, None), (edge_index, edge_type), (graph, 2 - edge_type)):
        with pytest.raises(ValueError, match="node_type is needed"):
            layer(x, edges, types, None)
    with pytest.raises(ValueError, match="planned for"):
        QAGNNConv(6, 5, 3, 2).double()(x, graph, None, None)


def test_heads_must_divide_the_width():
    with pytest.raises(ValueError, match="heads must divide channels"):
        QAGNNConv(6, 2, 2, heads=4)
