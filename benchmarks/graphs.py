"""The benchmarks' graphs. Real ones come from the folder in ``EGAT_DATA``; without it, generated ones stand in."""

import functools
import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.datasets import Planetoid
from torch_geometric.utils import grid, remove_self_loops, subgraph

DATA = Path(os.environ["EGAT_DATA"]) if "EGAT_DATA" in os.environ else None
ENTITIES, RELATIONS = 9958, 15
# The real knowledge graph's degrees by rank. The stand-in interpolates between them.
DEGREES = {1: 2972, 2: 783, 6: 508, 10: 294, 100: 87, 1000: 18, 3000: 8, 5000: 5, 7000: 3, 9000: 2, ENTITIES: 1}
# Questions vary widely. With this seed, the first 2 and the first 8 generated ones are the size of the real ones.
TOPIC_SEED = 522


class Edges(NamedTuple):
    edge_index: Tensor
    nodes: int
    edge_type: Tensor
    relations: int

    def to(self, device: torch.device) -> "Edges":
        return self._replace(edge_index=self.edge_index.to(device), edge_type=self.edge_type.to(device))

    def pairs(self) -> int:
        """The size of the directed line graph."""
        out_degree, in_degree = (row.bincount(minlength=self.nodes) for row in self.edge_index)
        return int((out_degree * in_degree).sum())


def _seeded() -> torch.Generator:
    return torch.Generator().manual_seed(0)


def _typed(edge_index: Tensor, nodes: int, relations: int = 4) -> Edges:
    return Edges(edge_index, nodes, torch.randint(relations, edge_index.shape[1:], generator=_seeded()), relations)


def _both_ways(edges: Edges) -> Edges:
    edge_index = torch.cat([edges.edge_index, edges.edge_index.flip(0)], dim=1)
    return Edges(
        edge_index, edges.nodes, torch.cat([edges.edge_type, edges.edge_type + edges.relations]), 2 * edges.relations
    )


def _batch(graphs: list[Edges]) -> Edges:
    starts = torch.tensor([0] + [graph.nodes for graph in graphs]).cumsum(0).tolist()
    edge_index = torch.cat([graph.edge_index + start for graph, start in zip(graphs, starts, strict=False)], dim=1)
    return Edges(edge_index, starts[-1], torch.cat([graph.edge_type for graph in graphs]), graphs[0].relations)


def _skewed(nodes: int, edges: int, exponent: float, relations: int = 4) -> Edges:
    """Both ends drawn with probability about rank ** -exponent, the nodes then shuffled; no loops."""
    generator = _seeded()
    low, high = 0.5 ** (1 - exponent), (nodes + 0.5) ** (1 - exponent)
    rank = (low + (high - low) * torch.rand(2, edges, generator=generator, dtype=torch.float64)) ** (1 / (1 - exponent))
    rank = (rank - 0.5).long().clamp(0, nodes - 1)
    rank[1] = (rank[1] + (rank[0] == rank[1])) % nodes
    return _typed(torch.randperm(nodes, generator=generator)[rank], nodes, relations)


def _generated_facts() -> Edges:
    """Entities on a ring, with the real degrees. A fact tends to join a small entity to a larger one close by.

    The two spreads are fitted so that the questions' subgraphs have the real ones' degrees too.
    """
    generator = _seeded()
    ranks, degrees = np.log(list(DEGREES.items())).T
    degree = torch.from_numpy(np.exp(np.interp(np.log(np.arange(1, ENTITIES + 1)), ranks, degrees))).round().long()
    degree = degree[torch.randperm(ENTITIES, generator=generator)]
    ends = torch.arange(ENTITIES).repeat_interleave(degree)
    size_noise, place_noise = torch.randn(2, len(ends), generator=generator, dtype=torch.float64)
    size = degree[ends].log() + 1.3 * size_noise
    place = (ends + 4 * degree[ends] * place_noise) % ENTITIES
    halves = size.argsort()[: len(ends) // 2 * 2].view(2, -1)
    pairs = ends[halves.gather(1, place[halves].argsort())]
    return _typed(remove_self_loops(pairs)[0], ENTITIES, RELATIONS)


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.lower()))


@functools.cache
def _facts() -> tuple[Edges, dict[tuple[str, ...], int]]:
    """The knowledge graph with each fact once, and its entities by name."""
    if DATA is None:
        return _generated_facts(), {}
    names = json.loads((DATA / "ddb" / "ddb_names.json").read_bytes())
    number = {key: i for i, key in enumerate(sorted({key for key, _ in names.values()}))}
    rows = json.loads((DATA / "ddb" / "ddb_relas.json").read_bytes()).values()
    facts = torch.tensor(
        [(number[head], number[tail], int(code)) for head, tail, code in rows if {head, tail} <= number.keys()]
    ).t()
    codes, edge_type = facts[2].unique(return_inverse=True)
    edges = Edges(facts[:2].contiguous(), len(number), edge_type, len(codes))
    return edges, {_words(name): number[key] for name, (key, _) in names.items()}


def knowledge_graph() -> Edges:
    return _both_ways(_facts()[0])


def _generated_topics(facts: Edges, questions: int) -> list[Tensor]:
    """As in MedQA, a question names a few well-connected entities but hardly a hub, and 46% of the options name one."""
    degree, topics = facts.edge_index.flatten().bincount().double(), []
    generator = torch.Generator().manual_seed(TOPIC_SEED)
    weight = degree.where(degree < 200, 0)
    for _ in range(questions):
        found = weight.multinomial(13, generator=generator)
        in_question = range(4, 4 + int(torch.randint(10, (), generator=generator)))
        linked = (torch.rand(4, generator=generator) < 0.46).tolist()
        topics += [found[[*in_question, *[option] * linked[option]]] for option in range(4)]
    return topics


def _topics(questions: int, skip: int) -> list[Tensor]:
    """Per option, the entities that it or its question names. Plain dictionary match keeps the graphs fixed."""
    facts, entity = _facts()
    if DATA is None:
        return _generated_topics(facts, skip + questions)[4 * skip :]

    def link(text: str) -> set[int]:
        words = _words(text)
        spans = (words[i : i + length] for i in range(len(words)) for length in range(1, 7))
        return {entity[span] for span in spans if span in entity and len("".join(span)) > 4}

    lines = (DATA / "medqa" / "phrases_no_exclude_dev.jsonl").read_text(encoding="utf-8").splitlines()
    records = map(json.loads, lines[skip : skip + questions])
    found = [link(record["question"]) | link(option) for record in records for option in record["options"].values()]
    return [torch.tensor(sorted(entities), dtype=torch.long) for entities in found]


@functools.cache
def medqa(questions: int, *, common_neighbours: bool = False, skip: int = 0) -> Edges:
    """A subgraph per option: a context node, the linked entities and their (common) neighbours, cut to 200 nodes."""
    facts, (src, dst), generator, graphs = _facts()[0], knowledge_graph().edge_index, _seeded(), []
    for topics in _topics(questions, skip):
        reached = (dst[torch.isin(src, topics)] * facts.nodes + src[torch.isin(src, topics)]).unique() // facts.nodes
        neighbours, count = reached[~torch.isin(reached, topics)].unique(return_counts=True)
        order = (count + torch.rand(len(count), generator=generator)).argsort(descending=True)
        kept = torch.cat([topics, neighbours[order][count[order] > common_neighbours]])[:199]
        edge_index, edge_type = subgraph(
            kept, facts.edge_index, facts.edge_type, relabel_nodes=True, num_nodes=facts.nodes
        )
        mentions = torch.stack([torch.full_like(topics, len(kept)), torch.arange(len(topics))])
        edge_type = torch.cat([edge_type, torch.full_like(topics, facts.relations)])
        graphs.append(
            _both_ways(Edges(torch.cat([edge_index, mentions], dim=1), len(kept) + 1, edge_type, facts.relations + 2))
        )
    return _batch(graphs)


def star(leaves: int) -> Edges:
    return _both_ways(
        _typed(torch.stack([torch.zeros(leaves, dtype=torch.long), torch.arange(1, leaves + 1)]), leaves + 1)
    )


def power_law(edges: int) -> Edges:
    """Ten edges to a node, in both directions, with a degree exponent of 3."""
    return _both_ways(_skewed(max(edges // 10, 2), edges // 2, 0.5))


def molecule_batch(count: int) -> tuple[Edges, Tensor]:
    """Chains of 10 to 40 atoms, each closed into a ring here and there, and each atom's molecule."""
    generator, graphs = _seeded(), []
    sizes = torch.randint(10, 41, (count,), generator=generator)
    for atoms in sizes.tolist():
        chain, rings = torch.arange(atoms - 1), torch.randperm(atoms - 5, generator=generator)[: atoms // 8]
        graphs.append(_typed(torch.stack([torch.cat([chain, rings]), torch.cat([chain + 1, rings + 5])]), atoms))
    return _both_ways(_batch(graphs)), torch.repeat_interleave(sizes)


def molecules(count: int) -> Edges:
    return molecule_batch(count)[0]


def sampled_batch(seeds: int, fan_outs: tuple[int, ...]) -> tuple[Edges, Tensor]:
    """Neighbourhoods in the knowledge graph, sampled hop by hop and kept apart, and each node's neighbourhood."""
    whole, generator, graphs = knowledge_graph(), _seeded(), []
    src, dst = whole.edge_index
    neighbours = src[dst.argsort(stable=True)].split(dst.bincount(minlength=whole.nodes).tolist())
    for seed in torch.randperm(whole.nodes, generator=generator)[:seeds].tolist():
        numbers, edges, expanded = {seed: 0}, [], 0
        for fan_out in fan_outs:
            frontier, expanded = list(numbers)[expanded:], len(numbers)
            for node in frontier:
                drawn = neighbours[node][torch.randperm(len(neighbours[node]), generator=generator)[:fan_out]]
                edges += [(numbers.setdefault(other, len(numbers)), numbers[node]) for other in drawn.tolist()]
        graphs.append(_typed(torch.tensor(edges, dtype=torch.long).view(-1, 2).t(), len(numbers)))
    return _batch(graphs), torch.repeat_interleave(torch.tensor([graph.nodes for graph in graphs]))


def mesh(side: int) -> Edges:
    """A square grid; each node is joined to the eight around it."""
    return _typed(remove_self_loops(grid(side, side)[0])[0], side * side)


def dense(count: int, size: int) -> Edges:
    """`count` complete graphs."""
    return _batch([_typed((1 - torch.eye(size)).nonzero().t(), size)] * count)


def uniform(nodes: int, edges: int) -> Edges:
    """Directed, with both ends drawn evenly; no loops."""
    return _typed(remove_self_loops(torch.randint(nodes, (2, edges), generator=_seeded()))[0], nodes)


def small_world(nodes: int, reach: int) -> Edges:
    """A ring in which each node is joined to the next `reach`, and a tenth of those edges lead anywhere instead."""
    generator, src = _seeded(), torch.arange(nodes).repeat_interleave(reach)
    near, far = (
        src + 1 + torch.arange(reach).repeat(nodes),
        src + torch.randint(1, nodes, src.shape, generator=generator),
    )
    dst = far.where(torch.rand(src.shape, generator=generator) < 0.1, near) % nodes
    return _both_ways(_typed(torch.stack([src, dst]), nodes))


def tree(nodes: int, children: int) -> Edges:
    child = torch.arange(1, nodes)
    return _both_ways(_typed(torch.stack([(child - 1) // children, child]), nodes))


def nearest_neighbours(clouds: int, points: int, k: int) -> Edges:
    """Clouds of random points in a cube, in which each point receives from its `k` nearest."""
    places = torch.rand(clouds, points, 3, generator=_seeded())
    nearest = torch.cdist(places, places).topk(k + 1, largest=False).indices[..., 1:]
    dst = torch.arange(points).repeat_interleave(k)
    return _batch([_typed(torch.stack([src.flatten(), dst]), points) for src in nearest])


@functools.cache
def cora() -> Edges:
    if DATA is None:
        return _both_ways(_skewed(2708, 5278, 0.5))
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(DATA / "planetoid", folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        for path in (Path(folder), *Path(folder).rglob("*")):
            path.chmod(0o700)
        return _typed(Planetoid(folder, "Cora")[0].edge_index, 2708)
