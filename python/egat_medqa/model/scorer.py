"""The question-answering model of the thesis's section 3.1."""

import copy

import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter, softmax

from ..config import Config
from ..features.batching import Batch, context_texts
from ..features.encoder import Encoder
from ..kg.subgraphs import RELEVANCE_FEATURES, NodeType
from .gnns import GraphNetwork


class QAModel(nn.Module):
    """Scores each option from its context's vector and, unless `gnn` is "none", from its subgraph."""

    def __init__(self, config: Config, encoder: Encoder, num_edge_types: int) -> None:
        super().__init__()
        self.config = config
        width, text_width = config.width, encoder.width
        self.encoder = None if config.freeze_encoder else copy.deepcopy(encoder)
        context_width = text_width if config.context == "joint" else 3 * text_width + 1
        self.context = nn.Linear(context_width, width) if config.reads_context else None
        self.gnn = None if config.gnn == "none" else GraphNetwork(config, text_width, num_edge_types)
        graph_width = 0
        if self.gnn is not None:
            self.entities = nn.Linear(text_width, width) if config.entity_text else None
            self.node_types = nn.Embedding(len(NodeType), width) if config.node_types else None
            self.relevance = nn.Linear(RELEVANCE_FEATURES, width) if config.relevance_features else None
            self.query = nn.Linear(width, self.gnn.out_width) if config.pooling == "attention" else None
            graph_width = 2 * self.gnn.out_width
        self.head = nn.Sequential(
            nn.Dropout(config.dropout),
            nn.Linear(width + graph_width, width),
            nn.GELU(),
            nn.Linear(width, 1, bias=False),
        )

    def forward(self, batch: Batch) -> Tensor:
        """The summed cross-entropy of the batch's questions."""
        scores = self.scores(batch).float().split([len(question.options) for question in batch.questions])
        padded = nn.utils.rnn.pad_sequence(list(scores), batch_first=True, padding_value=-torch.inf)
        answers = torch.tensor([question.answer for question in batch.questions], device=padded.device)
        return nn.functional.cross_entropy(padded, answers, reduction="sum")

    def scores(self, batch: Batch) -> Tensor:
        """[G]: one logit for each option."""
        context = self.encode_context(batch)
        parts = [nn.functional.gelu(context)]
        if self.gnn is not None:
            parts += self._read_graph(self.gnn, context, batch)
        return self.head(torch.cat(parts, dim=1)).squeeze(1)

    def encode_context(self, batch: Batch) -> Tensor:
        """[G, width]"""
        if self.context is None:
            return batch.relevance.new_zeros(len(batch.context_node), self.config.width)
        vectors = batch.text_vectors
        if self.encoder is not None:
            vectors = [self.encoder(texts) for texts in context_texts(batch.questions, self.config.context == "joint")]
        # The vectors have length 1; a layer's initial weights expect elements of that size.
        scale = vectors[0].shape[1] ** 0.5
        if self.config.context == "joint":
            return self.context(self._drop_text(vectors[0] * scale))
        counts = torch.tensor([len(question.options) for question in batch.questions], device=vectors[0].device)
        question, option = vectors[0].repeat_interleave(counts, dim=0, output_size=len(vectors[1])), vectors[1]
        product = question * option * scale
        text = self._drop_text(torch.cat([question, option, product], dim=1) * scale)
        return self.context(torch.cat([text, product.sum(1, keepdim=True)], dim=1))

    def node_features(self, batch: Batch, context: Tensor) -> Tensor:
        """[N, width]: the graph network's input."""
        if self.entities is None:
            entities = context.new_zeros(len(batch.entity_vectors), context.shape[1])
        else:
            entities = self.entities(self._drop_text(batch.entity_vectors * self.entities.in_features**0.5))
        x = torch.cat([context, entities]).index_select(0, batch.node_row)
        if self.node_types is not None:
            x = x + self.node_types(batch.node_type)
        if self.relevance is not None:
            x = x + self.relevance(batch.relevance * 10)
        return x

    def _drop_text(self, vectors: Tensor) -> Tensor:
        return nn.functional.dropout(vectors, self.config.text_dropout, self.training)

    def _read_graph(self, gnn: GraphNetwork, context: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Per option: its context node's state, and its pooled subgraph."""
        x, options, count = self.node_features(batch, context), batch.node_option, len(context)
        if self.query is None:
            answers = (batch.node_type == NodeType.ANSWER).nonzero().squeeze(1)  # a host sync
            states = gnn(x, batch, torch.cat([batch.context_node, answers]))
            return states[:count], scatter(states[count:], options[answers], 0, count, "mean")
        states = gnn(x, batch)
        logits = (states * self.query(context).index_select(0, options)).sum(1) / states.shape[1] ** 0.5
        weights = softmax(logits.float(), options, num_nodes=count).unsqueeze(1)
        return states.index_select(0, batch.context_node), scatter(states * weights, options, 0, count)
