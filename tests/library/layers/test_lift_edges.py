"""The thesis's graph transformation."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data
from torch_geometric.nn import global_add_pool

from egat_kernels import Graph, fuse, lift_edges, nn

from ..problems import assert_close
from .calls import assert_all_close, randn, results


def graph(nodes, edges, seed=0):
    torch.manual_seed(seed)
    return randn(nodes, 4), torch.randint(nodes, (2, edges)), randn(edges, 4)


@given(st.integers(1, 6), st.integers(0, 10), st.sampled_from(["rows", "table", "Graph"]), st.integers(0, 99))
def test_every_edge_gains_a_node_and_an_edge(nodes, edges, form, seed):
    x, edge_index, edge_attr = graph(nodes, edges, seed)
    if form == "rows":
        lifted = lift_edges(x, edge_index, edge_attr)
        assert torch.equal(lifted.edge_attr, torch.cat([edge_attr, edge_attr]))
    else:
        table, edge_type = randn(11, 4), torch.randint(11, (edges,))
        typed = Graph(edge_index, nodes, edge_type=edge_type, num_relations=11)
        lifted = (
            lift_edges(x, typed, table) if form == "Graph" else lift_edges(x, edge_index, table, edge_type=edge_type)
        )
        assert lifted.edge_attr is table
        assert lifted.edge_type.tolist() == edge_type.tolist() * 2
        edge_attr = table[edge_type]
    sources = edge_index[0].tolist()
    assert lifted.x.tolist() == x.tolist() + [(x[u] - edge_attr[p]).tolist() for p, u in enumerate(sources)]
    assert lifted.edge_index.t().tolist() == edge_index.t().tolist() + [[nodes + p, u] for p, u in enumerate(sources)]


def test_gradients():
    x, edge_index, edge_attr = graph(4, 7)
    inputs = x.requires_grad_(), edge_attr.requires_grad_()
    assert torch.autograd.gradcheck(lambda x, edge_attr: lift_edges(x, edge_index, edge_attr)[:3:2], inputs)


def test_a_batch_is_lifted_graph_by_graph():
    parts = [graph(4, 6, 0), graph(2, 0, 1), graph(5, 9, 2)]
    batch = Batch.from_data_list([Data(*part) for part in parts])
    layer = nn.GATConv(4, 3, edge_dim=4).double()
    lifted = lift_edges(batch.x, batch.edge_index, batch.edge_attr, batch=batch.batch)
    expected = torch.stack([layer(*lift_edges(*part)[:3]).sum(0) for part in parts])
    assert_close(global_add_pool(layer(*lifted[:3]), lifted.batch), expected, torch.float64)


@pytest.mark.parametrize("name", ["gat", "egat"])
def test_layers_see_edge_features_through_the_lifted_graph(fast_kernel, name):
    x, edge_index, edge_attr = graph(5, 9)
    layer = nn.GATConv(4, 3, 2) if name == "gat" else nn.EGATConv(4, 4, 3, 3, 2)

    def run(backend, dtype, device):
        fuse(layer, backend).to(device, dtype)
        leaves = [tensor.to(device, dtype, copy=True).requires_grad_() for tensor in (x, edge_attr)]
        return results(layer, leaves, forward=lambda x, e: layer(*lift_edges(x, edge_index.to(device), e)[:3]))

    expected = run("pyg", torch.float64, "cpu")
    assert expected[2 if name == "gat" else 4].abs().min() > 0
    assert_all_close(run(fast_kernel.name, fast_kernel.precise, fast_kernel.device), expected, fast_kernel.precise)


def test_bad_input_names_the_argument():
    x, edge_index, edge_attr = graph(4, 7)
    with pytest.raises(ValueError, match="edge_attr must have shape"):
        lift_edges(x, edge_index, edge_attr[:, :3])
    with pytest.raises(ValueError, match="edge_attr must have a row per edge"):
        lift_edges(x, edge_index, edge_attr[:5])
    with pytest.raises(IndexError, match="edge_index holds"):
        lift_edges(x[:2], edge_index, edge_attr)
    with pytest.raises(ValueError, match="batch must have shape"):
        lift_edges(x, edge_index, edge_attr, batch=torch.zeros(3, dtype=torch.long))
