"""``fuse``, and the layers inside PyG's containers and explainers."""

import copy
import io

import pytest
import torch
import torch_geometric.nn as pyg
from torch_geometric.data import Data
from torch_geometric.explain import AttentionExplainer, Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.loader import DataLoader
from torch_geometric.utils import add_self_loops, remove_self_loops

from egat_kernels import fuse, nn

from ..problems import assert_close
from .calls import LAYERS, Call, assert_all_close, randn, results, small, standard

REGRESSION = {"mode": "regression", "task_level": "node", "return_type": "raw"}


def stack():
    """One of each of PyG's layers."""
    torch.manual_seed(0)
    layers = [
        (pyg.GCNConv(6, 8), "x, edge_index -> x"),
        torch.nn.Tanh(),
        (pyg.GATConv(8, 4, 2, dropout=0.3), "x, edge_index -> x"),
        (pyg.RGCNConv(8, 8, 3), "x, edge_index, edge_type -> x"),
        (pyg.GATv2Conv(8, 3), "x, edge_index -> x"),
    ]
    return pyg.Sequential("x, edge_index, edge_type", layers).double()


def egat(backend="fused"):
    torch.manual_seed(0)
    layer = nn.EGATConv(6, 3, 2, 2, heads=2, backend=backend)
    layers = [(layer, "x, edge_index, edge_attr -> x, edge_attr, merged"), (torch.nn.Linear(8, 2), "merged -> x")]
    return pyg.Sequential("x, edge_index, edge_attr", layers).double()


def test_fuse_keeps_parameters_names_and_hooks():
    model, calls = stack(), []
    model[0].register_forward_hook(lambda *_: calls.append(1))
    before = dict(model.named_parameters())
    assert fuse(model, "cpu") is model
    assert [type(model[i]) for i in (0, 2, 3, 4)] == [nn.GCNConv, nn.GATConv, nn.RGCNConv, nn.GATv2Conv]
    assert [(name, id(value)) for name, value in model.named_parameters()] == [(n, id(v)) for n, v in before.items()]
    model(*small("rgcn").args)
    assert calls == [1]


def test_fuse_leaves_unknown_subclasses_alone():
    class Mine(pyg.GCNConv):
        pass

    with pytest.warns(UserWarning, match="no layer to convert.*fusion_report"):
        model = fuse(torch.nn.ModuleList([Mine(2, 2), pyg.FastRGCNConv(2, 2, 2), pyg.GraphConv(2, 2)]))
    assert [type(layer) for layer in model] == [Mine, pyg.FastRGCNConv, pyg.GraphConv]
    assert not any(hasattr(layer, "backend") for layer in model)


def test_fuse_checks_its_arguments_first():
    layer = pyg.GCNConv(2, 2)
    with pytest.raises(ValueError, match="backend"):
        fuse(layer, "fast")
    assert type(layer) is pyg.GCNConv
    with pytest.raises(TypeError, match="model"):
        fuse([layer])


def test_training_goes_on_across_fuse_with_the_same_optimiser():
    args = small("rgcn").args

    def losses(fuse_at):
        model, found = stack(), []
        optimiser = torch.optim.Adam(model.parameters(), 0.01)
        for step in range(6):
            optimiser.zero_grad()
            found.append((fuse(model, "cpu") if step == fuse_at else model)(*args).square().mean())
            found[-1].backward()
            optimiser.step()
        return torch.stack(found)

    torch.testing.assert_close(losses(2), losses(None), rtol=1e-7, atol=0)


@pytest.mark.parametrize("name", LAYERS)
def test_a_fused_layer_can_be_saved_whole(name):
    call, file = small(name), io.BytesIO()
    torch.save(fuse(call.reference, "cpu"), file)
    file.seek(0)
    loaded = torch.load(file, weights_only=False)
    assert loaded.backend == "cpu"
    assert torch.equal(loaded(*call.args), call.reference(*call.args))


@pytest.mark.parametrize("kind", [pyg.GCN, pyg.GAT, pyg.GraphSAGE, pyg.GIN])
def test_pygs_own_models(kind):
    x, edge_index, _ = small("gcn").args
    model = kind(6, 8, 2).double()
    expected = results(model, (x, edge_index))
    assert_all_close(results(fuse(model, "cpu"), (x, edge_index)), expected, torch.float64)


@pytest.mark.parametrize("name", ["rgcn", "gat"], ids=["drop-ins", "egat"])
def test_a_batch_gives_what_its_graphs_give(target, name):
    model = fuse(stack() if name == "rgcn" else egat(), target.name).to(target.device, target.precise).eval()
    parts = [small(name, edges, nodes).inputs(target.precise) for edges, nodes in ((9, 4), (0, 2), (14, 6))]
    graphs = [Data(x=x, edge_index=edge_index, edge_attr=extra) for x, edge_index, extra in parts]
    batch = next(iter(DataLoader(graphs, batch_size=3))).to(target.device)
    reference = stack().eval() if name == "rgcn" else egat("pyg")
    expected = torch.cat(
        [reference(x.double(), edges, extra.double() if name == "gat" else extra) for x, edges, extra in parts]
    )
    assert_close(model(batch.x, batch.edge_index, batch.edge_attr), expected, target.precise)


class Attending(torch.nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.first = layers.GATConv((-1, -1), 2, 2, edge_dim=-1, add_self_loops=False)
        self.second = layers.GATv2Conv((-1, -1), 3, add_self_loops=False)

    def forward(self, x, edge_index, edge_attr):
        return self.second(self.first(x, edge_index, edge_attr).tanh(), edge_index)


class WithinTypes(torch.nn.Module):
    """Layers that need one set of nodes."""

    def __init__(self, backend):
        super().__init__()
        self.egat, self.gcn = nn.EGATConv(4, 2, 3, 3, backend=backend), nn.GCNConv(3, 3, backend=backend)

    def forward(self, x, edge_index, edge_attr):
        return self.gcn(self.egat(x, edge_index, edge_attr)[0], edge_index)


def typed_graph(nodes, edge_types):
    torch.manual_seed(0)
    x = {kind: randn(*shape) for kind, shape in nodes.items()}
    edge_index = {kind: torch.stack([torch.randint(nodes[end][0], (7,)) for end in kind[::2]]) for kind in edge_types}
    return (list(nodes), edge_types), (x, edge_index, {kind: randn(7, 2) for kind in edge_types})


@pytest.mark.parametrize("route", ["import", "fuse"])
def test_to_hetero(route):
    edge_types = [("drug", "treats", "disease"), ("disease", "needs", "drug"), ("disease", "causes", "disease")]
    metadata, args = typed_graph({"drug": (3, 4), "disease": (5, 6)}, edge_types)
    plain = pyg.to_hetero(Attending(pyg), metadata).double()
    ours = pyg.to_hetero(Attending(nn if route == "import" else pyg), metadata).double()
    fuse(ours, "cpu")(*args), plain(*args)  # the first call sets the lazy widths
    ours.load_state_dict(plain.state_dict())
    assert_all_close(results(ours, args), results(plain, args), torch.float64)


def test_to_hetero_with_edges_within_a_type():
    edge_types = [("drug", "resembles", "drug"), ("disease", "causes", "disease")]
    metadata, args = typed_graph({"drug": (5, 4), "disease": (3, 4)}, edge_types)
    model = pyg.to_hetero(WithinTypes("pyg"), metadata).double()
    expected = results(model, args)
    assert_all_close(results(fuse(model, "cpu"), args), expected, torch.float64)


def masked(layer, args):
    """The results under an edge mask, the mask's gradient among them."""
    mask = torch.linspace(-2, 2, args[1].shape[1]).to(args[0]).requires_grad_()

    def forward(mask, *args):
        set_masks(layer, mask, args[1])
        out = layer(*args)
        clear_masks(layer)
        return out

    return results(layer, (mask, *args), forward=forward)


@pytest.mark.parametrize("loops", ["some", "all"])
@pytest.mark.parametrize("name", LAYERS)
def test_edge_masks(target, name, loops):
    edge_index = small(name).args[1]
    call = standard(
        name, edge_index if loops == "some" else add_self_loops(remove_self_loops(edge_index)[0], num_nodes=9)[0], 9
    )
    reference = copy.deepcopy(call.reference)
    if name == "rgcn":  # PyG's RGCNConv fails on a mask; its per-edge twin defines the result
        reference = pyg.FastRGCNConv(6, 6, 3).double()
        reference.explain = True
        reference.propagate = pyg.MessagePassing.propagate.__get__(reference)  # not what it inherits from RGCNConv
        reference.load_state_dict(call.reference.state_dict())
        if target.name == "pyg":
            pytest.skip("PyG's RGCNConv takes no edge mask")
    expected = masked(reference, call.inputs())
    assert expected[1].abs().max() > 0
    assert_all_close(masked(*call.on(target)), expected, target.precise)


@pytest.mark.parametrize("name", ["gat", "gatv2", "transformer", "gcn", "gine", "cached gcn", "egat"])
def test_gnn_explainer_finds_the_same_masks(name):
    call = small("gcn", cached=True) if name == "cached gcn" else small("gat" if name == "egat" else name)
    call = Call(egat("pyg"), call.args) if name == "egat" else call
    x, edge_index, extra = call.inputs(torch.float32)
    extras = {"edge_weight" if "gcn" in name else "edge_attr": extra.detach()}

    def explain(model):
        torch.manual_seed(0)
        explainer = Explainer(model, GNNExplainer(epochs=5), "phenomenon", REGRESSION, "attributes", "object")
        target = torch.ones_like(model(x, edge_index, **extras))
        explanation = explainer(x.detach(), edge_index, target=target, **extras)
        return explanation.edge_mask, explanation.node_mask

    model = call.reference.float()
    ours = explain(fuse(copy.deepcopy(model)))
    assert ours[0].std() > 0
    torch.testing.assert_close(ours, explain(model), rtol=0, atol=1e-4)


def test_the_attention_explainer_sees_the_weights():
    x, edge_index, _ = small("gat").args

    def explain(model):
        return Explainer(model, AttentionExplainer(), "model", REGRESSION, edge_mask_type="object")(x, edge_index)

    model = pyg.GAT(6, 4, 2, heads=2).double()
    expected = explain(model).edge_mask
    assert torch.equal(explain(fuse(model)).edge_mask, expected)
