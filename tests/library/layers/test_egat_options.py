"""The options of ``EGATConv`` and ``EGAT`` that follow PyG's layers and models."""

import copy
import pickle

import pytest
import torch
import torch_geometric.nn as pyg
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.utils import scatter

from egat_kernels import Graph, fuse
from egat_kernels.nn import EGAT, EGATConv

from ..problems import assert_close, skewed_edges
from .calls import Call, assert_all_close, randn, randomised, results

flags = st.booleans()


def inputs(nodes=7, edges=20, seed=0):
    torch.manual_seed(seed)
    return randn(nodes, 4), skewed_edges(nodes, edges, seed), randn(edges, 3)


def test_random_options_agree_with_the_reference(kernel):
    dropout = 0.4 * (kernel.name == "cpu")  # Another device or dtype would draw other numbers than the reference.

    @settings(max_examples=kernel.scaled(60, 10, 1))
    @given(
        st.integers(0, 99), st.fixed_dictionaries(dict.fromkeys(["bias", "residual", "undirected"], flags)), st.data()
    )
    def check(seed, options, data):
        x, edge_index, edge_attr = inputs(seed=seed)
        options |= {"update_edges": data.draw(flags), "loop_fill": data.draw(st.sampled_from(["mean", "zeros"]))}
        layer = randomised(EGATConv(4, 3, 2, 3, 2, dropout=dropout, backend="pyg", **options))
        rest = (edge_attr[:3], edge_index[0] % 3) if data.draw(flags) else (edge_attr,)
        Call(layer, (x, edge_index, *rest), {"return_attention_weights": data.draw(flags)}).check(kernel)

    check()


@pytest.mark.parametrize("options", [{}, {"undirected": True, "update_edges": False}], ids=str)
def test_dropout_on_every_back_end(kernel, options):
    layer = randomised(EGATConv(4, 3, 2, 3, 2, dropout=0.5, **options))
    ours, args = Call(layer, inputs()).on(kernel)
    with kernel.tuned(kernel.emulated):
        found = results(ours, args)
    assert_all_close(found, results(fuse(ours, "pyg"), args), kernel.precise)


@pytest.mark.parametrize("undirected", [False, True])
def test_the_returned_weights_are_those_that_made_the_output(undirected):
    (x, edge_index, edge_attr), layer = inputs(), EGATConv(4, 3, 2, 3, 2, dropout=0.5, undirected=undirected).double()
    (out, _, _), ((src, dst), weight) = layer(x, edge_index, edge_attr, return_attention_weights=True)
    assert torch.equal(torch.stack([src, dst])[:, :20], edge_index) and 0.2 < (weight == 0).double().mean() < 0.8
    assert_close(
        out, scatter(weight[..., None] * layer.lin_node(x).view(7, 2, 2)[src], dst, 0, 7).flatten(1), out.dtype
    )
    _, ((src, dst), weight) = layer.eval()(x, edge_index, edge_attr, return_attention_weights=True)
    assert_close(scatter(weight, dst), torch.ones(7, 2), out.dtype)
    assert sorted(set(src[src == dst].tolist())) == list(range(7)) and weight.requires_grad


def test_bias_and_residual_add_to_nodes_and_edges():
    (x, edge_index, edge_attr), layer = inputs(), randomised(EGATConv(4, 3, 2, 3, 2, bias=True, residual=True))
    plain = EGATConv(4, 3, 2, 3, 2).double()
    assert len(plain.load_state_dict(layer.state_dict(), strict=False).unexpected_keys) == 4
    nodes, edges, merged = plain(x, edge_index, edge_attr)
    nodes, edges = nodes + layer.res_node(x) + layer.bias_node, edges + layer.res_edge(edge_attr) + layer.bias_edge
    assert_all_close(layer(x, edge_index, edge_attr), (nodes, edges, torch.cat([nodes, merged[:, 4:]], 1)), x.dtype)
    layer.reset_parameters()
    assert not layer.bias_node.any() and not layer.bias_edge.any()
    with torch.autocast("cpu", torch.bfloat16):
        assert {out.dtype for out in layer.float()(x.float(), edge_index, edge_attr.float())} == {torch.bfloat16}


@pytest.mark.parametrize("kind", [EGATConv, EGAT])
def test_lazy_widths_and_a_number_per_edge(kind):
    (x, edge_index, edge_attr), options = inputs(), {"residual": True}
    lazy, known = kind(-1, -1, 4, 2, 2, **options).double(), kind(4, 1, 4, 2, 2, **options).double()
    found = lazy(x, edge_index, edge_attr[:, 0])
    known.load_state_dict(lazy.state_dict())
    torch.testing.assert_close(found, known(x, edge_index, edge_attr[:, :1]))
    restored = kind(-1, -1, 4, 2, 2, **options).double()
    restored.load_state_dict(known.state_dict())
    torch.testing.assert_close(restored(x, Graph(edge_index, 7), edge_attr[:, 0]), found)
    with pytest.raises(ValueError, match=r"x must have shape \[rows, 4\]"):
        lazy(x[:, :3], edge_index, edge_attr[:, 0])


@pytest.mark.parametrize("norm", ["graph_norm", pyg.InstanceNorm(4)], ids=str)
def test_a_norm_that_takes_batch_keeps_the_graphs_apart(norm):
    parts = [inputs(7, 20), inputs(5, 9, seed=1)]
    model = randomised(EGAT(4, 3, 4, 3, 2, out_channels=5, norm=norm))
    (x, more_x), (edges, more_edges), (attr, more_attr) = zip(*parts, strict=True)
    whole = torch.cat([x, more_x]), torch.cat([edges, more_edges + 7], 1), torch.cat([attr, more_attr])
    batch, expected = torch.arange(12) // 7, torch.cat([model(*part) for part in parts])
    assert expected.shape == (12, model.out_channels) == (12, 5)
    assert_close(model(*whole, batch=batch), expected, x.dtype)
    assert_close(model(*whole, batch=batch, batch_size=2, nodes=torch.tensor([9, 2])), expected[[9, 2]], x.dtype)
    assert not torch.allclose(model(*whole), expected)
    assert_close(model.attention(*whole, batch=batch)[-1].edge[:20], model.attention(*parts[0])[-1].edge, x.dtype)
    with pytest.raises(ValueError, match="batch must have shape"):
        model(*whole, batch=batch[1:])


@pytest.mark.parametrize("independent_heads", [False, True])
def test_every_parameter_of_a_stack_with_all_options_learns(independent_heads):
    options = {"norm": "batch_norm", "norm_kwargs": {"momentum": 0.5}, "bias": True, "residual": True}
    model = EGAT(4, 3, 4, 3, 2, out_channels=1, attention_dropout=0.2, independent_heads=independent_heads, **options)
    call = Call(randomised(fuse(model, "pyg")), inputs())
    assert_all_close(results(fuse(copy.deepcopy(model)), call.inputs()), call.expected(), torch.float64)
    fuse(model)(*call.args).sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())


def test_a_stack_pickled_before_these_options_still_runs():
    model, args = EGAT(4, 3, 4, 2).double(), inputs()
    old = copy.deepcopy(model)
    del old.lin, old.norms, old.result_norms, old.norm_takes_batch
    for conv in old.convs:
        del conv.dropout, conv.res_node, conv.res_edge, conv.bias_node, conv.bias_edge
    assert torch.equal(pickle.loads(pickle.dumps(old))(*args), model(*args))
