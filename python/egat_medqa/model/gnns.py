"""The graph networks behind `--gnn`, under one signature."""

from typing import cast

import torch
from torch import Tensor, nn

import egat_kernels
from egat_kernels import Graph
from egat_kernels import nn as layers

from ..config import ModelSettings
from ..features.batching import Batch
from ..kg.subgraphs import NodeType


class Steering(nn.Module):
    """Makes each edge's features depend on its question, so that attention can prefer the relation that is asked for.

    The question scales the relation's features, and adds a term for the cosine between the two texts. That term also
    serves wordings that training never saw.
    """

    def __init__(self, text_width: int, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.scale = nn.Linear(text_width, width)
        self.similarity = nn.Parameter(torch.randn(width))

    def forward(self, table: Tensor, batch: Batch) -> Tensor:
        """The relations' features [edge types, width] to the edges' [E, width]."""
        questions, option = batch.steering_vectors, batch.node_option[batch.edge_index[0]]
        assert questions is not None
        scale = 1 + self.scale(self.dropout(questions * self.scale.in_features**0.5))
        cosines = questions @ batch.relation_vectors.T
        # A question's cosines differ by about a fifth, and a layer's initial weights expect differences of 1.
        cosines = 5 * (cosines - cosines.mean(1, keepdim=True))
        features = table.index_select(0, batch.edge_type) * scale.index_select(0, option)
        return (features + cosines[option, batch.edge_type].unsqueeze(1) * self.similarity).to(table.dtype)


class GraphNetwork(nn.Module):
    """Node features [N, width] to node states [N, out_width].

    EGAT reads a relation's text; RGCN and QA-GNN read its number, and QA-GNN always reads node types and scores;
    GAT, GATv2 and GCN, as in the thesis, see relations only through lifted edges.
    """

    def __init__(self, settings: ModelSettings, text_width: int, num_edge_types: int) -> None:
        super().__init__()
        self.settings, self.num_edge_types = settings, num_edge_types
        width = settings.width
        self.out_width = width * settings.layers if settings.merge == "cat" else width
        self.relations = nn.Linear(text_width, width) if settings.gnn == "egat" or settings.lift_edges else None
        self.steering = Steering(text_width, width, settings.text_dropout) if settings.steers else None
        if settings.gnn == "egat":
            options = settings.model_dump(
                include={"merge", "dropout", "backend", "loop_fill", "via_fill", "negative_slope"}
            )
            self.egat = layers.EGAT(width, width, width, settings.layers, settings.heads, **options)
        else:
            self.convs = nn.ModuleList(self._conv() for _ in range(settings.layers))

    def _conv(self) -> nn.Module:
        s = self.settings
        if s.gnn == "gcn":
            return layers.GCNConv(s.width, s.width, backend=s.backend)
        if s.gnn == "rgcn":
            return layers.RGCNConv(s.width, s.width, self.num_edge_types, backend=s.backend)
        if s.gnn == "qagnn":
            return layers.QAGNNConv(s.width, len(NodeType), self.num_edge_types, s.heads, backend=s.backend)
        kind = layers.GATConv if s.gnn == "gat" else layers.GATv2Conv
        return kind(s.width, s.width // s.heads, s.heads, negative_slope=s.negative_slope, backend=s.backend)

    def inputs(self, x: Tensor, batch: Batch) -> tuple[Tensor, Graph, Tensor | None]:
        """What the first layer gets: node features, graph and edge features. Lifted nodes and edges come last.

        The edge features have a row for each of the graph's edge types, or with steering for each edge.
        """
        edge_index, table = batch.edge_index, None
        edge_type: Tensor | None = batch.edge_type
        if self.relations is not None:
            table = self.relations(batch.relation_vectors * self.relations.in_features**0.5).to(x.dtype)
            if self.steering is not None:
                table, edge_type = self.steering(table, batch), None
            if self.settings.lift_edges:
                x, edge_index, table, edge_type, _ = egat_kernels.lift_edges(x, edge_index, table, edge_type=edge_type)
        return x, Graph(edge_index, len(x), edge_type=edge_type, num_relations=self.num_edge_types), table

    def forward(self, x: Tensor, batch: Batch, nodes: Tensor | None = None) -> Tensor:
        """The states of `nodes`, or of all the batch's nodes."""
        s, count = self.settings, len(x)
        x, graph, table = self.inputs(x, batch)
        edge_type = graph.edge_type
        if nodes is None and s.lift_edges:
            nodes = torch.arange(count, device=x.device)
        if s.gnn == "egat":
            return self.egat(x, graph, table, edge_type=edge_type, nodes=nodes)
        extra: tuple[Tensor | None, ...] = (edge_type,) if s.gnn == "rgcn" else ()
        if s.gnn == "qagnn":
            lifted = (0, len(x) - count)
            node_type = nn.functional.pad(batch.node_type, lifted, value=NodeType.OTHER)
            graph = cast(layers.QAGNNConv, self.convs[0]).plan(graph, edge_type, node_type)
            extra = (None, None, nn.functional.pad(batch.relevance[:, 0], lifted).to(x.dtype))

        def read(features: Tensor) -> Tensor:
            return features if nodes is None else features.index_select(0, nodes)

        def activate(features: Tensor) -> Tensor:
            return egat_kernels.activate(features, "gelu", s.dropout, self.training, backend=s.backend)

        *inner, last = self.convs
        states = []
        for conv in inner:
            x = activate(conv(x, graph, *extra))
            states.append(read(x))
        states.append(activate(read(last(x, graph, *extra))))
        if s.merge == "cat":
            return torch.cat(states, dim=1)
        return torch.stack(states).sum(0) / (len(states) if s.merge == "mean" else 1)

    def orthogonality_penalty(self) -> Tensor:
        """Per weight matrix: the mean over its rows of the squared cosines to its other rows. Zero if orthogonal."""
        penalties = []
        for name, weight in self.named_parameters():
            if name.endswith("weight") and weight.dim() > 1:
                # Only the shorter side of a matrix can be orthogonal.
                rows = nn.functional.normalize(weight if weight.shape[-2] <= weight.shape[-1] else weight.mT, dim=-1)
                penalties.append((rows @ rows.mT).square().sum(-1).mean() - 1)
        return torch.stack(penalties).sum()
