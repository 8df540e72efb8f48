"""Link prediction on QA-GNN's medical knowledge graph with RGCN and EGAT encoders and a DistMult decoder.

    python examples/link_prediction.py path/to/ddb_relas.json

Facts are split by the pair of entities that they join, so no edge between a held-out pair, in either direction or of
any relation, takes part in message passing. Each training step hides its own targets in the same way.
"""

import argparse
import copy
import json
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

from egat_kernels import Graph
from egat_kernels.nn import EGAT, RGCNConv

MODELS = ("none", "rgcn", "egat")
WIDTH, NEGATIVES, TARGET_SHARE = 64, 256, 0.1


def read_facts(path: Path) -> tuple[Tensor, int, int]:
    """``[3, facts]`` heads, tails and relations, each fact also reversed; the numbers of entities and relations."""
    entity: dict[str, int] = {}
    relation: dict[str, int] = {}
    rows = [
        (
            entity.setdefault(head, len(entity)),
            entity.setdefault(tail, len(entity)),
            relation.setdefault(code, len(relation)),
        )
        for head, tail, code in json.loads(path.read_bytes()).values()
    ]
    head, tail, kind = facts = torch.tensor(rows).unique(dim=0).t()
    return torch.cat([facts, torch.stack([tail, head, kind + len(relation)])], dim=1), len(entity), 2 * len(relation)


def pair_numbers(facts: Tensor, entities: int) -> Tensor:
    """The same number for all facts between the same two entities."""
    low, high = facts[:2].aminmax(dim=0)
    return (low * entities + high).unique(return_inverse=True)[1]


def split(facts: Tensor, entities: int) -> list[Tensor]:
    """90% of the pairs for training, 5% for validation and 5% for the test."""
    pair = pair_numbers(facts, entities)
    draw = torch.rand(pair.shape[0], generator=torch.Generator().manual_seed(0)).to(pair.device)[pair]
    return [facts[:, (low <= draw) & (draw < high)] for low, high in ((0, 0.9), (0.9, 0.95), (0.95, 1))]


class Model(nn.Module):
    """An entity's embedding plus the encoder's output; ``none`` has no encoder."""

    def __init__(self, name: str, entities: int, relations: int, backend: str) -> None:
        super().__init__()
        self.name, self.relations = name, relations
        self.entity = nn.Parameter(0.1 * torch.randn(entities, WIDTH))
        self.relation = nn.Parameter(torch.randn(relations, WIDTH))
        self.popularity = nn.Parameter(torch.zeros(entities))
        if name == "rgcn":
            self.convs = nn.ModuleList(RGCNConv(WIDTH, WIDTH, relations, backend=backend) for _ in range(2))
        elif name == "egat":
            self.table = nn.Parameter(0.1 * torch.randn(relations, 16))
            self.stack = EGAT(WIDTH, 16, WIDTH, num_layers=2, heads=4, backend=backend)

    def encode(self, facts: Tensor) -> Tensor:
        x = dropout(self.entity, 0.2, self.training)
        if self.name == "none":
            return x
        graph = Graph(facts[:2], x.shape[0], edge_type=facts[2], num_relations=self.relations)
        if self.name == "rgcn":
            return x + self.convs[1](self.convs[0](x, graph).relu(), graph)
        return x + self.stack(x, graph, self.table, graph.edge_type)

    def queries(self, x: Tensor, facts: Tensor) -> Tensor:
        """A tail's score is its dot product with this, plus its popularity."""
        return x.index_select(0, facts[0]) * self.relation.index_select(0, facts[2])

    def loss(self, x: Tensor, targets: Tensor) -> Tensor:
        """Softmax over each true tail and a shared sample of entities."""
        queries, sample = self.queries(x, targets), torch.randint(x.shape[0], (NEGATIVES,), device=x.device)
        true = (queries * x.index_select(0, targets[1])).sum(1) + self.popularity[targets[1]]
        scores = torch.cat([true[:, None], queries @ x[sample].t() + self.popularity[sample]], dim=1)
        return cross_entropy(scores, torch.zeros_like(targets[0]))


def filtered_ranks(scores: Tensor, asked: Tensor, known: Tensor) -> Tensor:
    """Each asked tail's rank among the entities that are not also a known answer. Ties share their ranks."""
    row, fact = ((asked[0, :, None] == known[0]) & (asked[2, :, None] == known[2])).nonzero().t()
    true = scores.gather(1, asked[1, :, None])
    others = scores.index_put((row, known[1, fact]), scores.new_tensor(-torch.inf))
    return 1 + (others > true).sum(1) + (others == true).sum(1) / 2


@torch.no_grad()
def evaluate(model: Model, messages: Tensor, asked: Tensor, known: Tensor) -> tuple[float, float]:
    """Filtered MRR and hits at 10. Reversed facts make this cover heads as well as tails."""
    x, ranks = model.eval().encode(messages), []
    for part in asked.split(256, dim=1):
        relevant = known[:, torch.isin(known[0], part[0])]
        ranks.append(filtered_ranks(model.queries(x, part) @ x.t() + model.popularity, part, relevant))
    rank = torch.cat(ranks)
    return rank.reciprocal().mean().item(), (rank <= 10).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("facts", type=Path, help="ddb_relas.json: row -> [head, tail, relation]")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", default="fused")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()

    facts, entities, relations = read_facts(options.facts)
    facts = facts.to(options.device)
    train, validation, test = split(facts, entities)
    pair = pair_numbers(train, entities)
    for name in options.models:
        torch.manual_seed(options.seed)
        model = Model(name, entities, relations, options.backend).to(options.device)
        optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
        best, best_state = 0.0, model.state_dict()
        for step in range(1, options.steps + 1):
            is_target = torch.rand(pair.shape[0], device=options.device)[pair] < TARGET_SHARE
            optimiser.zero_grad()
            model.loss(model.train().encode(train[:, ~is_target]), train[:, is_target]).backward()
            optimiser.step()
            if step % 100 == 0 or step == options.steps:
                mrr, _ = evaluate(model, train, validation, facts)
                if mrr > best:
                    best, best_state = mrr, copy.deepcopy(model.state_dict())
        model.load_state_dict(best_state)
        mrr, hits = evaluate(model, train, test, facts)
        print(f"{name}: validation MRR {best:.3f}, test MRR {mrr:.3f}, test hits@10 {hits:.3f}", flush=True)


if __name__ == "__main__":
    main()
