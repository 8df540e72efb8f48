"""Outputs and all gradients against PyG's own layers in float64, across their options."""

import copy

import pytest
import torch
import torch_geometric.nn as pyg
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric import EdgeIndex

from egat_kernels import Graph, fuse, nn

from ..problems import assert_close, skewed_edges
from .calls import (
    ATTENTION_LAYERS,
    DROP_INS,
    LAYERS,
    Call,
    assert_all_close,
    mlp,
    randn,
    randomised,
    results,
    single_loops,
    small,
    standard,
)

flags, counts = st.booleans(), st.integers(1, 6)
flows = st.sampled_from(["source_to_target", "target_to_source"])
widths = st.sampled_from([1, 2, 3, 8, 25])


def edges_between(draw, sources, destinations):
    torch.manual_seed(draw(st.integers(0, 2**16)))
    count = draw(st.sampled_from([9, 14, 4, 1, 0]))
    return torch.stack([torch.randint(sources, (count,)), torch.randint(destinations, (count,))])


@st.composite
def attention_calls(draw, kind, dropout):
    form = draw(st.sampled_from(["shared", "pair", "two widths"] + ["no destinations"] * (kind is pyg.GATConv)))
    flow, edge_dim = draw(flows), draw(st.sampled_from([3, 1, None]))
    fill = draw(st.sampled_from(["mean", "add", "sum", "max", "min", "mul", 0.5, None, "tensor"]))
    sources = draw(counts)
    destinations = sources if form == "shared" or flow == "target_to_source" else draw(counts)
    if edge_dim and isinstance(fill, str) and fill != "tensor":
        destinations = min(sources, destinations)  # PyG's reduction has no rows beyond the smaller side
    edge_index = edges_between(draw, sources, destinations)
    options = {
        "heads": draw(st.sampled_from([2, 1, 3, 4])),
        "concat": draw(flags),
        "negative_slope": draw(st.sampled_from([0.2, 0.0, 1.0, 1.5, -0.5])),
        "dropout": draw(st.sampled_from([0.0, dropout])),
        "add_self_loops": not draw(flags),
        "edge_dim": edge_dim,
        "fill_value": randn(edge_dim or 1) if fill == "tensor" else fill,
        "bias": draw(flags),
        "residual": draw(flags),
        "flow": flow,
    }
    if kind is pyg.GATv2Conv:
        options["share_weights"] = form != "two widths" and draw(flags)
    layer = randomised(kind((4, 5) if form == "two widths" else 4, draw(widths), **options))
    x = randn(sources, 4)
    if form != "shared":
        x = x, None if form == "no destinations" else randn(destinations, 5 if form == "two widths" else 4)
    edge_attr = randn(edge_index.shape[1], edge_dim) if edge_dim else None
    if edge_dim == 1 and fill != "tensor" and draw(flags):
        edge_attr = edge_attr[:, 0]
    kwargs = {"return_attention_weights": True} if draw(flags) else {}
    if form == "no destinations" or (kind is pyg.GATConv and draw(flags)):
        kwargs["size"] = sources, destinations
    return Call(layer, (x, edge_index, edge_attr), kwargs)


@st.composite
def gcn_calls(draw):
    nodes, normalize = draw(counts), not draw(flags)
    edge_index, weighted = edges_between(draw, nodes, nodes), draw(flags)
    edge_index = single_loops(edge_index) if weighted else edge_index
    options = {name: draw(flags) for name in ("improved", "cached", "bias")}
    loops = draw(st.sampled_from([None, False])) if normalize else False
    layer = pyg.GCNConv(4, draw(widths), add_self_loops=loops, normalize=normalize, flow=draw(flows), **options)
    weight = randn(edge_index.shape[1]).abs() + 0.25 if weighted else None
    return Call(randomised(layer), (randn(nodes, 4), edge_index, weight))


@st.composite
def rgcn_calls(draw):
    form, flow = draw(st.sampled_from(["shared", "pair", "none", "ids", "pair of ids"])), draw(flows)
    sources = 4 if form == "none" else draw(counts)
    destinations = draw(counts) if "pair" in form and flow == "source_to_target" else sources
    edge_index, relations = edges_between(draw, sources, destinations), draw(st.sampled_from([2, 1, 5]))
    sharing = [{}, {"num_bases": 2}] + [{"num_blocks": 2}] * (form in ("shared", "pair"))
    options = {name: draw(flags) for name in ("root_weight", "bias")} | draw(st.sampled_from(sharing))
    aggr = draw(st.sampled_from(["mean", "add", "sum"]))
    layer = pyg.RGCNConv((4, 3) if "pair" in form else 4, 2 * draw(widths), relations, aggr=aggr, flow=flow, **options)
    x = {
        "shared": randn(sources, 4),
        "pair": (randn(sources, 4), randn(destinations, 3)),
        "none": None,
        "ids": torch.randint(4, (sources,)),
        "pair of ids": (torch.randint(4, (sources,)), torch.randint(3, (destinations,))),
    }[form]
    return Call(randomised(layer), (x, edge_index, torch.randint(relations, edge_index.shape[1:])))


def sides_and_edges(draw, forms, flow, width, second_width):
    """Features in one of the forms, their edges, and the ``size`` that the form needs or may have."""
    form, sources = draw(st.sampled_from(forms)), draw(counts)
    destinations = sources if form == "shared" or flow == "target_to_source" else draw(counts)
    edge_index, x = edges_between(draw, sources, destinations), randn(sources, width)
    if draw(flags):  # Some values tie for a maximum, and some maxima are zero.
        x = x.round()
    if form != "shared":
        x = x, None if form == "no destinations" else randn(destinations, second_width)
    return x, edge_index, {"size": (sources, destinations)} if form == "no destinations" or draw(flags) else {}


@st.composite
def transformer_calls(draw, dropout):
    flow, edge_dim, second_width = draw(flows), draw(st.sampled_from([3, 1, None])), draw(st.sampled_from([4, 5]))
    x, edge_index, _ = sides_and_edges(draw, ["pair"] + ["shared"] * (second_width == 4), flow, 4, second_width)
    options = {name: draw(flags) for name in ("concat", "beta", "bias", "root_weight")}
    options |= {"heads": draw(st.sampled_from([2, 1, 3, 4])), "dropout": draw(st.sampled_from([0.0, dropout]))}
    layer = pyg.TransformerConv((4, second_width), draw(widths), edge_dim=edge_dim, flow=flow, **options)
    args = x, edge_index, randn(edge_index.shape[1], edge_dim) if edge_dim else None
    return Call(randomised(layer), args, {"return_attention_weights": draw(st.sampled_from([None, True, False]))})


@st.composite
def aggregation_calls(draw, name):
    flow, width, forms = draw(flows), draw(widths), ["shared", "pair", "no destinations"]
    x, edge_index, kwargs = sides_and_edges(draw, forms, flow, width, width)
    aggrs = ["max", pyg.MaxAggregation()] if name == "sage-max" else ["mean", "sum", "add", pyg.MeanAggregation()]
    options = {"flow": flow, "aggr": draw(st.sampled_from(aggrs + ["max"] * name.startswith("gin")))}
    if name.startswith("sage"):
        options |= {name: draw(flags) for name in ("normalize", "root_weight", "project", "bias")}
        return Call(randomised(pyg.SAGEConv(width, draw(st.sampled_from([2, 9])), **options)), (x, edge_index), kwargs)
    options |= {"eps": draw(st.sampled_from([0.0, 0.5])), "train_eps": draw(flags)}
    if name == "gin":
        return Call(randomised(pyg.GINConv(mlp(width, 3), **options)), (x, edge_index), kwargs)
    edge_dim, rows = draw(st.sampled_from([None, 3])), draw(st.sampled_from([edge_index.shape[1:]] * 3 + [(1,), ()]))
    layer = pyg.GINEConv(mlp(width, 3), edge_dim=edge_dim, **options)
    return Call(randomised(layer), (x, edge_index, randn(*rows, edge_dim or width)), kwargs)


def calls_of(name, dropout):
    return {
        "gat": attention_calls(pyg.GATConv, dropout),
        "gatv2": attention_calls(pyg.GATv2Conv, dropout),
        "transformer": transformer_calls(dropout),
        "gcn": gcn_calls(),
        "rgcn": rgcn_calls(),
    }.get(name, aggregation_calls(name))


@pytest.mark.parametrize("name", DROP_INS)
def test_random_options_and_graphs(target, name):
    dropout = 0.4 * (target.device.type == "cpu")  # The reference runs on the CPU, with that device's random numbers.

    @settings(max_examples=20 if target.name == "pyg" else target.scaled(120, 20, 4))
    @given(calls_of(name, dropout))
    def check(call):
        call.check(target)

    check()


@pytest.mark.parametrize("most_sums", [-1, 10**9], ids=["pairs that occur", "all pairs"])
def test_both_forms_of_rgcn(kernel, most_sums, monkeypatch):
    monkeypatch.setattr("egat_kernels.nn.rgcn_conv.MOST_SUMS", most_sums)

    @settings(max_examples=kernel.scaled(60, 10, 1))
    @given(rgcn_calls())
    def check(call):
        call.check(kernel)

    check()


@pytest.mark.parametrize("most_unsorted", [-1, 10**9], ids=["planned", "unsorted"])
@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
@pytest.mark.parametrize(("loops", "bias", "width"), [(True, True, 75), (False, False, 3), (False, True, 16)])
def test_both_forms_of_unweighted_gcn(most_unsorted, flow, loops, bias, width, monkeypatch):
    monkeypatch.setattr("egat_kernels.nn.gcn_conv.MOST_UNSORTED", most_unsorted)
    layer = randomised(pyg.GCNConv(4, width, add_self_loops=loops, bias=bias, flow=flow))
    for nodes, edges in ((1, 0), (5, 20), (900, 3000)):
        call = Call(layer, (randn(nodes, 4), skewed_edges(nodes, edges)))
        for dtype, kind in ((torch.float64, torch.int64), (torch.float32, torch.int32)):
            x, edge_index = call.inputs(dtype)
            ours = fuse(copy.deepcopy(layer), "cpu").to(dtype)
            assert_all_close(results(ours, (x, edge_index.to(kind))), call.expected(), dtype)


@pytest.mark.parametrize("name", LAYERS)
def test_hubs(kernel, name):
    nodes = kernel.scaled(300, 40, 12)
    with kernel.tuned(kernel.emulated):
        standard(name, single_loops(skewed_edges(nodes, kernel.scaled(4000, 700, 100))), nodes, width=50).check(kernel)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("name", LAYERS)
def test_dtypes_err_about_as_much_as_pyg(kernel, name, dtype):
    if kernel.name == "triton" and kernel.emulated and dtype != torch.bfloat16:
        pytest.skip("the interpreter is slow, and one narrow dtype shows the layers' casts")
    call = small(name, edges=40)
    ours = results(*call.on(kernel, dtype))
    plain = results(copy.deepcopy(call.reference).to(kernel.device, dtype), call.inputs(dtype, kernel.device))
    assert all(result.dtype == dtype for result in ours)
    exact = call.expected()
    floor = torch.finfo(dtype).eps * max(want.norm() for want in exact) / 10
    for got, theirs, want in zip(ours, plain, exact, strict=True):
        allowed = 3 * (theirs.cpu() - want).norm() + 2 * torch.finfo(dtype).eps * want.norm() + floor
        assert (got.cpu() - want).norm() <= allowed


@pytest.mark.parametrize("name", DROP_INS)
def test_a_seed_gives_pygs_initial_state(name):
    kind = type(small(name).reference)
    states = []
    for layer in (kind, getattr(nn, kind.__name__)):
        torch.manual_seed(0)
        arguments = (mlp(4, 6),) if name.startswith("gin") else (4, 6) if name.startswith("sage") else (4, 6, 2)
        states.append(layer(*arguments).state_dict())
    assert list(states[0]) == list(states[1])
    torch.testing.assert_close(*states, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["gat", "gatv2"])
def test_dropout_drops_the_edges_that_pyg_drops(fast_kernel, name):
    call = small(name, dropout=0.5)
    layer, args = call.on(fast_kernel)
    kwargs = {"return_attention_weights": True}
    ours = results(layer, args, kwargs)
    assert_all_close(
        ours, results(call.reference.to(fast_kernel.device, fast_kernel.precise), args, kwargs), fast_kernel.precise
    )
    assert 0 < (ours[2] == 0).float().mean() < 1
    assert (layer.eval()(*args, **kwargs)[1][1] > 0).all()


@pytest.mark.parametrize("name", ATTENTION_LAYERS)
def test_a_loss_on_the_attention_weights_alone(fast_kernel, name):
    call = small(name)

    def weights(layer, args):
        return results(layer, args, forward=lambda *args: layer(*args, return_attention_weights=True)[1][1])

    assert_all_close(weights(*call.on(fast_kernel)), weights(call.reference, call.inputs()), fast_kernel.precise)


def test_gat_with_edge_features_wider_than_the_graph_is_long(fast_kernel):
    torch.manual_seed(0)
    args = randn(4, 3), torch.randint(4, (2, 5)), randn(5, 70)
    Call(randomised(pyg.GATConv(3, 2, 2, edge_dim=70)), args).check(fast_kernel)


def test_gcn_credits_only_the_loop_that_it_uses():
    edge_index = torch.tensor([[0, 0, 1, 0, 2], [0, 1, 0, 0, 1]])
    call = standard("gcn", edge_index, 3)
    layer, (x, _, weight) = fuse(copy.deepcopy(call.reference)), call.inputs()
    assert_close(layer(*call.args), call.reference(*call.args), torch.float64)
    assert torch.autograd.gradcheck(lambda x, weight: layer(x, edge_index, weight), (x, weight))


def test_gcn_keeps_its_first_graph_when_cached(fast_kernel):
    call, other = small("gcn", cached=True), small("gcn", edges=11)
    layer, (x, edge_index, weight) = call.on(fast_kernel)
    later = other.inputs(fast_kernel.precise, fast_kernel.device)[1:]
    first = layer(x, edge_index, weight.detach())
    assert torch.equal(layer(x, *later), first)
    assert_close(fuse(layer, "pyg")(x, *later), first, fast_kernel.precise)
    fuse(layer, fast_kernel.name).reset_parameters()
    uncached = copy.deepcopy(layer)
    uncached.cached = False
    assert_close(layer(x, *later), uncached(x, *later), fast_kernel.precise)


@pytest.mark.parametrize("name", ["gat", "gatv2", "gcn"])
def test_lazy_widths(fast_kernel, name):
    call = small(name)
    kind, options = getattr(nn, type(call.reference).__name__), {} if name == "gcn" else {"edge_dim": -1, "heads": 2}
    layer = kind(-1, 6 if name == "gcn" else 3, backend=fast_kernel.name, **options).to(
        fast_kernel.device, fast_kernel.precise
    )
    out = layer(*call.inputs(fast_kernel.precise, fast_kernel.device))
    call.reference.load_state_dict(layer.state_dict())
    assert_close(out, call.reference(*call.args), fast_kernel.precise)


@pytest.mark.parametrize("form", ["int32", "EdgeIndex", "Graph", "typed Graph"])
@pytest.mark.parametrize("name", LAYERS)
def test_forms_of_edge_index(name, form):
    call = small(name)
    x, edge_index, *rest = call.inputs()
    types = torch.arange(edge_index.shape[1]) % 2
    if form == "typed Graph" and name in ("rgcn", "qagnn"):
        types, rest[0] = rest[0], None
    edges = {
        "int32": edge_index.int(),
        "EdgeIndex": EdgeIndex(edge_index, sparse_size=(9, 9)),
        "Graph": Graph(edge_index, 9),
        "typed Graph": Graph(edge_index, 9, edge_type=types),
    }[form]
    for backend in ("fused", "fused", "pyg"):  # the second call finds what the first left on the Graph
        layer = fuse(copy.deepcopy(call.reference), backend)
        assert_all_close(results(layer, (x, edges, *rest)), call.expected(), torch.float64)


def test_one_graph_serves_layers_with_other_options_and_types():
    x, edge_index, edge_type = small("rgcn").args
    graph = Graph(edge_index, 9, edge_type=edge_type)
    with torch.inference_mode():
        nn.GCNConv(6, 2).double()(x, graph)
    for flow in ("source_to_target", "target_to_source"):
        for loops in (True, False):
            plain = pyg.GCNConv(6, 2, add_self_loops=loops, flow=flow).double()
            ours = fuse(copy.deepcopy(plain))
            assert_all_close(results(ours, (x, graph)), results(plain, (x, edge_index)), torch.float64)
        plain = pyg.RGCNConv(6, 2, 3, flow=flow).double()
        ours = fuse(copy.deepcopy(plain))
        for given_types in (None, 2 - edge_type, None):
            expected = plain(x, edge_index, edge_type if given_types is None else given_types)
            assert_close(ours(x, graph, given_types), expected, torch.float64)


@pytest.mark.parametrize("name", ["gat", "gatv2"])
@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
def test_renumbering_a_graphs_edges_changes_no_bit(fast_kernel, name, flow, monkeypatch):
    monkeypatch.setattr("egat_kernels.nn.drop_in.MIN_RENUMBERED", 0)
    graph = Graph(small(name).args[1].to(fast_kernel.device), 9)
    for options in ({}, {"add_self_loops": False}, {"dropout": 0.5}):
        layer, (x, edge_index, edge_attr) = small(name, flow=flow, **options).on(fast_kernel)
        for rest, kwargs in (((), {}), ((edge_attr,), {}), ((), {"return_attention_weights": True})):
            found, expected = (results(layer, (x, edges, *rest), kwargs) for edges in (graph, edge_index))
            assert all(map(torch.equal, found, expected))
    assert f"renumbered {flow}" in graph.cache


def test_sparse_features(fast_kernel):
    call = small("gcn")
    layer, (x, *rest) = call.on(fast_kernel)
    assert_close(layer(x.detach().to_sparse(), *rest), call.expected()[0], fast_kernel.precise)


def _unfused():
    x, edge_index, edge_type = small("rgcn").args
    hooked = pyg.GATConv(6, 2)
    hooked.register_message_forward_hook(lambda module, inputs, output: 2 * output)
    return {
        "aggr=\\['sum', 'std'": (pyg.SAGEConv(6, 2, ["sum", "std"]), (x, edge_index)),
        "node_dim=1": (pyg.GINConv(torch.nn.Tanh(), node_dim=1), (x.t(), edge_index)),
        "not of floating-point": (pyg.GINConv(torch.nn.Tanh()), (x.long(), edge_index)),
        "an x with more": (pyg.SAGEConv(6, 2), (randn(2, 9, 6), edge_index)),
        "without edge_dim": (pyg.TransformerConv(6, 2), (x, edge_index, randn(len(edge_type), 1, 2))),
        "aggr='max'": (pyg.RGCNConv(6, 2, 3, aggr="max"), (x, edge_index, edge_type)),
        "aggr='mean'": (pyg.GATv2Conv(6, 2, aggr="mean"), (x, edge_index)),
        "two dimensions": (pyg.GCNConv(6, 2), (randn(2, 9, 6), edge_index)),
        "different lengths": (pyg.GATConv(6, 2, flow="target_to_source"), ((x.repeat(2, 1), x), edge_index)),
        "out_channels=0": (pyg.GCNConv(6, 0), (x, edge_index)),
        "hooks": (hooked, (x, edge_index)),
    }


@pytest.mark.parametrize("option", _unfused())
def test_other_options_run_pygs_code_or_name_themselves(option):
    layer, args = _unfused()[option]
    expected = layer.double()(*args)
    assert torch.equal(fuse(layer)(*args), expected)
    with pytest.raises(NotImplementedError, match=option):
        fuse(layer, "cpu")(*args)


def test_a_subclass_keeps_its_own_message():
    class Doubled(nn.GCNConv):
        def message(self, x_j, edge_weight):
            return 2 * super().message(x_j, edge_weight)

    call = small("gcn", bias=False)
    layer = Doubled(6, 6, bias=False).double()
    layer.load_state_dict(call.reference.state_dict())
    assert_close(layer(*call.args), 2 * call.reference(*call.args), torch.float64)
