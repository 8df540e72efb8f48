"""A layer with its arguments, and the comparison with PyG's own layer that every back end must pass."""

import copy
from dataclasses import dataclass, field

import torch
import torch_geometric.nn as pyg
from torch.utils._pytree import tree_leaves, tree_map_only

from egat_kernels import fuse
from egat_kernels.nn import QAGNNConv

from ..problems import assert_close

DROP_INS = ["gat", "gatv2", "transformer", "gcn", "rgcn", "sage", "sage-max", "gin", "gine"]
LAYERS = [*DROP_INS, "qagnn"]
ATTENTION_LAYERS = DROP_INS[:3]
RELATIONS, NODE_TYPES, EDGE_DIM = 3, 2, 3

# PyG generates a class's code from its first instance, and leaves out sparse input if that one's aggr is a module.
pyg.SAGEConv(1, 1), pyg.GINConv(torch.nn.Identity())


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def randomised(layer):
    """In float64, with no parameter left at zero or one, where a missing term would go unseen."""
    for parameter in layer.double().parameters():
        parameter.data += randn(*parameter.shape) / 8
    return layer


def floats(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor) and leaf.is_floating_point()]


def results(layer, args, kwargs=None, forward=None):
    """Everything that a call returns, then the gradient of every input and parameter."""
    torch.manual_seed(1)
    outputs = [
        out for out in tree_leaves((layer if forward is None else forward)(*args, **(kwargs or {}))) if out is not None
    ]
    generator = torch.Generator().manual_seed(2)
    losses = [(out * torch.randn(out.shape, generator=generator).to(out)).sum() for out in floats(outputs)]
    leaves = [leaf for leaf in (*floats(args), *layer.parameters()) if leaf.requires_grad]
    return [*(out.detach() for out in outputs), *torch.autograd.grad(sum(losses), leaves, materialize_grads=True)]


def assert_all_close(actual, expected, dtype):
    for position, (got, want) in enumerate(zip(actual, expected, strict=True)):
        assert_close(got, want, dtype, f"result {position}")


@dataclass
class Call:
    reference: torch.nn.Module  # PyG's layer, in float64
    args: tuple
    kwargs: dict = field(default_factory=dict)

    def inputs(self, dtype=torch.float64, device="cpu"):
        def move(tensor):
            if not tensor.is_floating_point():
                return tensor.to(device)
            return tensor.detach().to(device, dtype, copy=True).requires_grad_()

        return tree_map_only(torch.Tensor, move, self.args)

    def on(self, target, dtype=None):
        """Our layer with the reference's parameters, and its arguments."""
        dtype = dtype or target.precise
        layer = fuse(copy.deepcopy(self.reference), target.name)
        return layer.to(target.device, dtype), self.inputs(dtype, target.device)

    def expected(self):
        return results(copy.deepcopy(self.reference), self.inputs(), self.kwargs)

    def check(self, target):
        assert_all_close(results(*self.on(target), self.kwargs), self.expected(), target.precise)


def mlp(width, out):
    return torch.nn.Sequential(torch.nn.Linear(width, out), torch.nn.Softplus(), torch.nn.Linear(out, out))


def with_dropout(name):
    return {"dropout": 0.5} if name in ATTENTION_LAYERS else {}


def standard(name, edge_index, nodes, width=6, **options):
    """A call of each layer that uses edge features, weights or types, and maps `width` to `width`."""
    torch.manual_seed(0)
    x, edges = randn(nodes, width), edge_index.shape[1]
    edge_type = torch.randint(RELATIONS, (edges,))
    if name in ATTENTION_LAYERS:
        kind = {"gat": pyg.GATConv, "gatv2": pyg.GATv2Conv, "transformer": pyg.TransformerConv}[name]
        layer, rest = kind(width, width // 2, 2, edge_dim=EDGE_DIM, **options), (randn(edges, EDGE_DIM),)
    elif name == "gcn":
        layer, rest = pyg.GCNConv(width, width, **options), (randn(edges).abs() + 0.5,)
    elif name.startswith("sage"):
        layer, rest = pyg.SAGEConv(width, width, "max" if name == "sage-max" else "mean", **options), ()
    elif name == "gin":
        layer, rest = pyg.GINConv(mlp(width, width), train_eps=True, **options), ()
    elif name == "gine":
        layer = pyg.GINEConv(mlp(width, width), train_eps=True, edge_dim=EDGE_DIM, **options)
        rest = (randn(edges, EDGE_DIM),)
    elif name == "rgcn":
        layer, rest = pyg.RGCNConv(width, width, RELATIONS, **options), (edge_type,)
    else:
        layer = QAGNNConv(width, NODE_TYPES, RELATIONS, 2, backend="pyg").eval()
        rest = (edge_type, torch.randint(NODE_TYPES, (nodes,)), randn(nodes))
    return Call(randomised(layer), (x, edge_index, *rest))


def single_loops(edge_index):
    """At most one loop per node. PyG's GCN uses one of several, but credits its gradient to them all."""
    seen, kept = set(), []
    for source, destination in edge_index.t().tolist():
        kept.append(source != destination or source not in seen)
        if source == destination:
            seen.add(source)
    return edge_index[:, torch.tensor(kept, dtype=torch.bool)]


def small(name, edges=24, nodes=9, **options):
    """Unsorted, with loops, repeats and nodes that receive nothing."""
    edge_index = (torch.rand(2, edges, generator=torch.Generator().manual_seed(edges)) ** 2 * nodes).long()
    return standard(name, single_loops(edge_index), nodes, **options)
