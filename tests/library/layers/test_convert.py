"""``unfuse`` and ``fusion_report``."""

import copy
import pickle

import pytest
import torch
import torch_geometric.nn as pyg
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks

from egat_kernels import fuse, fusion_report, nn, unfuse

from .calls import DROP_INS, assert_all_close, mlp, randn, results, small


@pytest.mark.parametrize("name", DROP_INS)
def test_unfuse_leaves_no_trace(name):
    call = small(name, **({"cached": True} if name == "gcn" else {}))
    layer, (x, edge_index, *rest) = copy.deepcopy(call.reference), call.args
    parameters = list(layer.parameters())
    fuse(layer, "cpu")(*call.args)
    set_masks(layer, torch.ones(edge_index.shape[1]), edge_index)
    clear_masks(layer)
    assert unfuse(layer) is layer
    assert type(layer) is type(call.reference) and vars(layer).keys() == vars(call.reference).keys()
    assert all(a is b for a, b in zip(layer.parameters(), parameters, strict=True))
    assert b"egat_kernels" not in pickle.dumps(layer)
    assert torch.allclose(layer(x, edge_index, *rest), call.reference(*call.args))


def test_unfuse_switches_the_layers_that_pyg_lacks():
    model = unfuse(torch.nn.ModuleList([nn.EGAT(2, 2, 2, 2), nn.QAGNNConv(4, 2, 2), nn.SAGEConv(2, 2)]))
    assert [row.reason for row in fusion_report(model)] == ["backend='pyg'"] * 3 + ["fuse has not converted it"]
    assert [row.kernels for row in fusion_report(fuse(model))] == ["cpu"] * 4


def test_the_report_gives_each_layers_reason():
    hooked = pyg.GATConv(2, 2)
    hooked.register_message_forward_hook(lambda *_: None)
    layers = {
        "gps": pyg.GPSConv(2, pyg.GINEConv(mlp(2, 2))),
        "lstm": pyg.SAGEConv(2, 2, "lstm"),
        "hooked": hooked,
        "subclass": pyg.FastRGCNConv(2, 2, 2),
        "other": pyg.GraphConv(2, 2),
        "lazy": pyg.SAGEConv(-1, 2),
    }
    model = fuse(torch.nn.ModuleDict(layers))
    model["elsewhere"] = nn.GCNConv(2, 2, backend="cuda").double()
    report = fusion_report(model)
    assert [tuple(row) for row in report[:-1]] == [
        ("gps.conv", "GINEConv", "cpu", None),
        ("lstm", "SAGEConv", None, "there is no kernel for aggr='lstm'"),
        ("hooked", "GATConv", None, "there is no kernel for hooks inside message passing"),
        ("subclass", "FastRGCNConv", None, "fuse leaves subclasses of RGCNConv alone"),
        ("other", "GraphConv", None, "there is no drop-in for it"),
        ("lazy", "SAGEConv", "cpu", None),
    ]
    assert report[-1].kernels is None and "backend='cuda' cannot run" in report[-1].reason
    lines = str(report).splitlines()
    assert lines[2].split() == ["gps.conv", "GINEConv", "cpu"] and lines[-1] == "2 of 7 layers run on the kernels."
    assert "no message-passing layers" in str(fusion_report(torch.nn.Linear(2, 2)))


def test_whole_models_on_a_batch_of_graphs():
    x, edge_index, edge_attr = small("gine").inputs()
    batch = torch.arange(9) // 5
    torch.manual_seed(0)
    gps = pyg.GPSConv(6, pyg.GINEConv(mlp(6, 6), edge_dim=3), heads=2)
    for model, args, kwargs in (
        (pyg.AttentiveFP(6, 8, 1, 3, 2, 2, dropout=0.2), (x, edge_index, edge_attr, batch), {}),
        (gps, (x, edge_index, batch), {"edge_attr": edge_attr}),
        (pyg.GraphSAGE(6, 8, 2), (randn(2, 9, 6), edge_index), {}),
    ):
        expected = results(model.double(), args, kwargs)
        assert_all_close(results(fuse(model), args, kwargs), expected, torch.float64)
