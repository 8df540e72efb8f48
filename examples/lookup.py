"""The dictionary lookup task of Brody et al. (arXiv 2105.14491), which GATv2 solves and GAT cannot.

    python examples/lookup.py

A graph has k entries, each a key with a value, and k queries, each a key. Every entry sends to every query, and a query
must output the value of its key. GAT ranks the entries in one order for all queries, so one head cannot pick them out.
"""

import argparse

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from egat_kernels import Graph
from egat_kernels.nn import GATConv, GATv2Conv

WIDTH, GRAPHS = 64, 32


class Lookup(nn.Module):
    def __init__(self, conv: type[GATConv | GATv2Conv], keys: int, backend: str) -> None:
        super().__init__()
        self.key, self.value = nn.Embedding(keys, WIDTH), nn.Embedding(keys, WIDTH)
        self.conv = conv((WIDTH, WIDTH), WIDTH, add_self_loops=False, backend=backend)
        self.out = nn.Linear(WIDTH, keys)
        nn.init.zeros_(self.out.weight)

    def forward(self, keys: Tensor, values: Tensor, graph: Graph) -> Tensor:
        entries, queries = self.key(keys) + self.value(values), self.key(keys)
        return self.out(self.conv((entries, queries), graph).relu())


def complete_graphs(keys: int) -> Graph:
    pairs = torch.cartesian_prod(torch.arange(keys), torch.arange(keys))
    return Graph(torch.cat([pairs + graph * keys for graph in range(GRAPHS)]).t(), GRAPHS * keys)


def train(conv: type[GATConv | GATv2Conv], options: argparse.Namespace) -> float:
    """The accuracy on new dictionaries."""
    model, graph = Lookup(conv, options.keys, options.backend), complete_graphs(options.keys)
    model, graph = model.to(options.device), graph.to(options.device)
    keys = torch.arange(options.keys, device=options.device).repeat(GRAPHS)

    def dictionaries() -> Tensor:
        return torch.rand(GRAPHS, options.keys, device=options.device).argsort(1).flatten()

    # Attention that learns faster than the embeddings can saturate on a wrong entry and stay there.
    rates = {model.conv: 3e-4, model.key: 3e-3, model.value: 3e-3, model.out: 3e-3}
    optimiser = torch.optim.Adam([{"params": part.parameters(), "lr": rate} for part, rate in rates.items()])
    for _ in range(options.steps):
        values = dictionaries()
        optimiser.zero_grad()
        cross_entropy(model(keys, values, graph), values).backward()
        optimiser.step()
    with torch.no_grad():
        hits = [model(keys, values, graph).argmax(1) == values for values in (dictionaries() for _ in range(16))]
    return torch.cat(hits).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--keys", type=int, default=10)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--backend", default="fused")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    for conv in (GATConv, GATv2Conv):
        accuracies = []
        for seed in range(options.seeds):
            torch.manual_seed(seed)
            accuracies.append(f"{train(conv, options):.1%}")
        print(f"{conv.__name__}: {', '.join(accuracies)}", flush=True)


if __name__ == "__main__":
    main()
