"""Sparse matrices in place of ``edge_index``."""

import copy

import pytest
import torch
import torch_geometric.nn as pyg
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.typing import WITH_TORCH_SPARSE, SparseTensor

from egat_kernels import backends, fuse, nn
from egat_kernels.graph.planning import flatten, new_plan

from ..conftest import Target
from ..problems import assert_close, skewed_edges
from .calls import LAYERS, Call, assert_all_close, mlp, randn, randomised, results, standard

pytestmark = pytest.mark.filterwarnings("ignore:.*[Ss]parse")
NEEDS_TORCH_SPARSE = pytest.mark.skipif(not WITH_TORCH_SPARSE, reason="needs torch_sparse")
LAYOUTS = ["csr", "csc", "coo", pytest.param("SparseTensor", marks=NEEDS_TORCH_SPARSE)]
every_layout = pytest.mark.parametrize("layout", LAYOUTS)


def entries(layout, sources=7, destinations=7, seed=0):
    """Edges with no repeats, in the order in which the layout stores them. Some are loops."""
    pattern = torch.rand(destinations, sources, generator=torch.Generator().manual_seed(seed)) < 0.35
    return pattern.t().nonzero().t() if layout == "csc" else pattern.nonzero().t().flip(0)


def matrix_of(layout, edge_index, values, size=(7, 7)):
    """``size`` is (sources, destinations). The values keep their gradient."""
    (src, dst), shape = edge_index, (size[1], size[0], *(() if values is None else values.shape[1:]))
    if layout == "SparseTensor":
        return SparseTensor(row=dst, col=src, value=values, sparse_sizes=shape[:2])
    matrix = torch.sparse_coo_tensor(edge_index.flip(0), values, shape, is_coalesced=layout == "coo")
    if layout == "coo":
        return matrix
    major, minor, rows = (dst, src, size[1]) if layout == "csr" else (src, dst, size[0])
    pointers = torch.searchsorted(major.contiguous(), torch.arange(rows + 1, device=major.device))
    return torch.sparse_compressed_tensor(
        pointers, minor.contiguous(), values, shape, layout=getattr(torch, f"sparse_{layout}")
    )


def for_pyg(layout, edge_index, values, size=(7, 7)):
    """PyG refuses most CSC matrices, so it is given the same entries by row."""
    by_row = (edge_index[1] * size[0] + edge_index[0]).argsort()
    return matrix_of("csr" if layout == "csc" else layout, edge_index[:, by_row], values[by_row], size)


def assert_as_pyg(target, call, layout, edge_index, values, size=(7, 7)):
    """The call's one argument is x. Ours runs twice, since a layer may keep something."""
    (ours, args), theirs = call.on(target), copy.deepcopy(call.reference)
    expected = results(theirs, call.inputs(), forward=lambda x: theirs(x, for_pyg(layout, edge_index, values, size)))
    matrix = matrix_of(layout, edge_index.to(target.device), values.to(target.device, target.precise), size)
    for _ in range(target.scaled(2, 2, 1)):
        assert_all_close(results(ours, args, forward=lambda x: ours(x, matrix)), expected, target.precise)


def weights_for(edge_index):
    return randn(edge_index.shape[1]).abs() + 0.25


@every_layout
def test_gcn_as_pyg(fast_kernel, layout):
    @settings(max_examples=fast_kernel.scaled(40, 8, 0))
    @given(st.integers(0, 99), *[st.booleans()] * 4, st.sampled_from(["weights", "ones"]))
    def check(seed, normalize, loops, improved, cached, values):
        edge_index = entries(layout, seed=seed)
        options = {"normalize": normalize, "add_self_loops": loops and normalize, "improved": improved}
        layer, weight = randomised(pyg.GCNConv(4, 3, cached=cached, **options)), weights_for(edge_index)
        weight = weight if values == "weights" else torch.ones_like(weight)
        assert_as_pyg(fast_kernel, Call(layer, (randn(7, 4),)), layout, edge_index, weight)

    check()


@every_layout
@pytest.mark.parametrize("name", ["gcn", "sage", "sage-max", "gin"])
def test_the_gradient_of_the_values(layout, name):
    edge_index = entries(layout)
    layer = fuse(standard(name, edge_index, 7).reference)
    x, values = randn(7, 6).requires_grad_(), weights_for(edge_index).requires_grad_()
    assert torch.autograd.gradcheck(lambda x, values: layer(x, matrix_of(layout, edge_index, values)), (x, values))


@every_layout
@pytest.mark.parametrize("aggr", ["sum", "mean", "max"])
@pytest.mark.parametrize("kind", ["sage", "gin"])
@pytest.mark.parametrize("ones", [False, True])
def test_values_weigh_a_neighbourhood_as_in_pyg(kernel, layout, aggr, kind, ones):
    kernel.interpret_only_if((layout, kind, ones) == ("csr", "sage", False))
    edge_index = entries(layout, 7, 5)
    layer = pyg.SAGEConv(4, 3, aggr) if kind == "sage" else pyg.GINConv(mlp(4, 3), aggr=aggr)
    weight = torch.ones(edge_index.shape[1]).double() if ones else weights_for(edge_index)
    assert_as_pyg(kernel, Call(randomised(layer), ((randn(7, 4), randn(5, 4)),)), layout, edge_index, weight, (7, 5))


@every_layout
@pytest.mark.parametrize("name", ["gat", "gatv2", "transformer", "gine", "rgcn", "qagnn", "egat", "egat stack"])
@pytest.mark.parametrize("where", ["values", "argument"])
def test_edge_features_and_types_follow_the_entries(fast_kernel, layout, name, where):
    edge_index = entries(layout)
    call = standard("gat" if "egat" in name else name, edge_index, 7)
    if "egat" in name:
        kind = nn.EGATConv if name == "egat" else nn.EGAT
        call.reference = randomised(kind(6, 3, 4, 2, 2, backend="pyg"))
    layer, args = call.on(fast_kernel)

    def forward(x, edge_index, rows, *rest):
        if where == "values":
            return layer(x, matrix_of(layout, edge_index, rows), None, *rest)
        return layer(x, matrix_of(layout, edge_index, x.new_full((len(rows),), 5)), rows, *rest)

    assert_all_close(results(layer, args, forward=forward), call.expected(), fast_kernel.precise)


@pytest.mark.parametrize("layout", [layout for layout in LAYOUTS if layout != "csc"])
@pytest.mark.parametrize("kind", [pyg.GATConv, pyg.GATv2Conv, pyg.TransformerConv])
def test_dropout_and_attention_weights_as_in_pyg(layout, kind):
    @settings(max_examples=15)
    @given(st.integers(0, 99), st.integers(1, 7), st.integers(1, 7), st.booleans())
    def check(seed, sources, destinations, loops):
        edge_index, size = entries(layout, sources, destinations, seed), (sources, destinations)
        options = {} if kind is pyg.TransformerConv else {"add_self_loops": loops, "fill_value": 1.0}
        layer, x = randomised(kind(4, 3, 2, dropout=0.4, **options)), (randn(sources, 4), randn(destinations, 4))
        matrix, found = matrix_of(layout, edge_index, weights_for(edge_index), size), []
        for module in (layer, fuse(copy.deepcopy(layer), "cpu")):
            torch.manual_seed(0)
            out, weights = module(x, matrix, return_attention_weights=True)
            if layout == "SparseTensor":
                found.append([out, *weights.coo()])
            else:
                found.append([out, weights[0].detach().to_dense(), weights[1], weights[0].layout == matrix.layout])
        torch.testing.assert_close(*found)

    check()


@pytest.mark.parametrize("name", ["gat", "gatv2"])
def test_attention_weights_of_a_csc_matrix(name):
    layer, found = fuse(standard(name, entries("csr"), 7).reference), []
    for layout in ("csr", "csc"):
        edge_index = entries(layout)
        matrix = matrix_of(layout, edge_index, edge_index.t().double()[:, [0, 1, 1]])
        _, (weights, _) = layer(torch.arange(42).double().sin().view(7, 6), matrix, return_attention_weights=True)
        assert weights.layout == matrix.layout
        found.append(weights.detach().to_dense())
    torch.testing.assert_close(*found)


@every_layout
def test_a_rectangular_matrix_beside_one_set_of_features(layout):
    edge_index = entries(layout, 7, 4)
    for layer in (pyg.GCNConv(4, 3, normalize=False), pyg.SAGEConv(4, 3, root_weight=False)):
        call = Call(randomised(layer), (randn(7, 4),))
        assert_as_pyg(Target("cpu"), call, layout, edge_index, weights_for(edge_index), (7, 4))


@pytest.mark.parametrize("name", ["gat", "gcn", "sage"])
def test_a_compiled_model_takes_a_matrix(name):
    torch.compiler.reset()
    edge_index = entries("csr")
    call, matrix = standard(name, edge_index, 7), matrix_of("csr", edge_index, weights_for(edge_index))
    compiled = torch.compile(fuse(copy.deepcopy(call.reference)), backend="aot_eager")
    assert_close(compiled(call.args[0], matrix), call.reference(call.args[0], matrix), torch.float64)


def test_an_uncoalesced_matrix_sums_its_repeats_but_orders_nothing():
    edge_index, x = skewed_edges(7, 30), randn(7, 6)
    matrix = torch.sparse_coo_tensor(edge_index.flip(0), torch.ones(30).double(), (7, 7))
    layer = standard("gin", edge_index, 7).reference
    expected = layer(x, edge_index)
    assert_close(fuse(layer, "cpu")(x, matrix), expected, torch.float64)
    with pytest.raises(ValueError, match="edge_attr has no clear order"):
        fuse(standard("gine", edge_index, 7).reference)(x, matrix, randn(30, 3))


@pytest.mark.parametrize("row", [0, 1])
def test_a_sorted_side_is_not_sorted_again(kernel, row, monkeypatch):
    edge_index, backend = skewed_edges(9, 50), backends.get_backend(kernel.name, kernel.device)
    edge_index = edge_index[:, edge_index[row].argsort()].to(kernel.device).contiguous()
    plain, told = (new_plan(backend, edge_index, [9, 9], False, hint) for hint in (-1, row))
    stats, lengths, sort = backend.plan(plain), [], torch.Tensor.sort
    monkeypatch.setattr(torch.Tensor, "sort", lambda keys, **how: lengths.append(len(keys)) or sort(keys, **how))
    assert backend.plan(told) == stats
    assert lengths == ([] if kernel.name == "cpu" else [50])
    torch.testing.assert_close(flatten(told.csrs), flatten(plain.csrs), rtol=0, atol=0)


@pytest.mark.parametrize("name", LAYERS)
def test_a_bad_matrix_is_refused(name):
    call = standard(name, torch.tensor([[1, 0], [0, 1]]), 2)
    layer, (x, _, *rest) = fuse(call.reference), call.args

    def csr(pointers, columns, size=(2, 2)):
        return torch.sparse_csr_tensor(pointers, columns, torch.ones(2).double(), size, check_invariants=False)

    for message, matrix in {
        "edge_index holds 5": csr([0, 1, 2], [1, 5]),
        "compressed indices must ascend": csr([0, 7, 2], [1, 0]),
        "a row per destination and a column per source": csr([0, 1, 2, 2], [1, 0], (3, 2)),
        "CSR, CSC or COO": torch.eye(2).double().to_sparse_bsr(1),
    }.items():
        with pytest.raises((ValueError, IndexError, TypeError), match=message):
            layer(x, matrix, *rest)


def test_values_that_stand_for_types_must_be_whole():
    edge_index = entries("csr")
    layer, x = fuse(standard("rgcn", edge_index, 7).reference), randn(7, 6)
    types = (edge_index[0] % 3).double()
    assert_close(layer(x, matrix_of("csr", edge_index, types)), layer(x, edge_index, types.long()), torch.float64)
    with pytest.raises(ValueError, match="whole numbers"):
        layer(x, matrix_of("csr", edge_index, types / 2))
