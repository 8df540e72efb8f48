"""Node classification on Cora's public split with GCN, GAT, GATv2 and EGAT.

    python examples/cora.py --data data/planetoid --models gcn gat --seeds 10

Each run keeps the epoch with the lowest validation loss, and reports that epoch's test accuracy.
"""

import argparse
import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, elu
from torch_geometric.datasets import Planetoid
from torch_geometric.transforms import NormalizeFeatures
from torch_geometric.utils import to_dense_adj

from egat_kernels import Graph
from egat_kernels.nn import EGATConv, GATConv, GATv2Conv, GCNConv

MODELS = ("gcn", "gat", "gatv2", "egat")


def drop_words(x: Tensor, rate: float, training: bool) -> Tensor:
    """Dropout on sparse features: 99% of Cora's are zero."""
    values = dropout(x.values(), rate, training)
    return torch.sparse_coo_tensor(x.indices(), values, x.shape, is_coalesced=True, check_invariants=False)


class TwoLayers(nn.Module):
    """GCN, GAT or GATv2, with the sizes and dropout rates of the GCN and GAT papers."""

    def __init__(self, name: str, words: int, classes: int, backend: str) -> None:
        super().__init__()
        if name == "gcn":
            self.rate, self.act = 0.5, torch.relu
            self.first, self.second = GCNConv(words, 16, backend=backend), GCNConv(16, classes, backend=backend)
        else:
            self.rate, self.act = 0.6, elu
            conv, options = (GATConv, {}) if name == "gat" else (GATv2Conv, {"share_weights": True})
            self.first = conv(words, 8, heads=8, dropout=0.6, backend=backend, **options)
            self.second = conv(64, classes, dropout=0.6, backend=backend, **options)

    def forward(self, x: Tensor, graph: Graph, edge_attr: Tensor) -> Tensor:
        x = self.act(self.first(drop_words(x, self.rate, self.training), graph))
        return self.second(dropout(x, self.rate, self.training), graph)


class TwoEGATLayers(nn.Module):
    def __init__(self, words: int, classes: int, backend: str) -> None:
        super().__init__()
        self.embed = nn.Linear(words, 64, bias=False)
        self.first = EGATConv(64, 3, 8, 2, heads=8, backend=backend)
        self.second = EGATConv(64, 16, classes, 4, update_edges=False, backend=backend)

    def forward(self, x: Tensor, graph: Graph, edge_attr: Tensor) -> Tensor:
        x = dropout(self.embed(drop_words(x, 0.6, self.training)), 0.6, self.training)
        x, edge_attr, _ = self.first(x, graph, edge_attr)
        return self.second(dropout(elu(x), 0.6, self.training), graph, elu(edge_attr))[0]


def edge_features(edge_index: Tensor) -> Tensor:
    """Citations have no features, so EGAT gets the degrees of an edge's ends and their number of common neighbours."""
    adjacency, (src, dst) = to_dense_adj(edge_index)[0], edge_index
    degree = adjacency.sum(1)
    return torch.stack([degree[src], degree[dst], (adjacency[src] * adjacency[dst]).sum(1)], dim=1).log1p()


def train(name: str, data: Any, inputs: tuple[Tensor, Graph, Tensor], options: argparse.Namespace) -> Tensor:
    """One run's validation and test accuracy."""
    sizes = data.num_features, int(data.y.max()) + 1, options.backend
    model = (TwoEGATLayers(*sizes) if name == "egat" else TwoLayers(name, *sizes)).to(options.device)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01 if name == "gcn" else 0.005, weight_decay=5e-4)
    best_loss, best_epoch, best_state = torch.inf, 0, model.state_dict()
    for epoch in range(options.epochs or (200 if name == "gcn" else 1000)):
        optimiser.zero_grad()
        cross_entropy(model.train()(*inputs)[data.train_mask], data.y[data.train_mask]).backward()
        optimiser.step()
        with torch.no_grad():
            loss = cross_entropy(model.eval()(*inputs)[data.val_mask], data.y[data.val_mask]).item()
        if loss < best_loss:
            best_loss, best_epoch, best_state = loss, epoch, copy.deepcopy(model.state_dict())
        elif epoch - best_epoch >= 100:
            break
    model.load_state_dict(best_state)
    correct = model.eval()(*inputs).argmax(1) == data.y
    return torch.stack([correct[data.val_mask].float().mean(), correct[data.test_mask].float().mean()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", default="data/planetoid", help="a writable folder; PyG downloads Cora into it")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--epochs", type=int, help="at most; by default 200 for GCN and 1,000 for the others")
    parser.add_argument("--backend", default="fused")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()

    data = Planetoid(options.data, "Cora", transform=NormalizeFeatures())[0].to(options.device)
    inputs = data.x.to_sparse(), Graph(data.edge_index, data.num_nodes), edge_features(data.edge_index)
    for name in options.models:
        runs = []
        for seed in range(options.seeds):
            torch.manual_seed(seed)
            runs.append(100 * train(name, data, inputs, options))
        spread, mean = torch.std_mean(torch.stack(runs), dim=0, correction=min(len(runs) - 1, 1))
        print(f"{name}: validation {mean[0]:.1f}%, test {mean[1]:.1f}% ± {spread[1]:.1f}", flush=True)


if __name__ == "__main__":
    main()
