"""Runs the model, and reads EGAT's attention from the very inputs that the model gave it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from egat_kernels.nn import EGAT

from ..features.batching import Examples
from ..model.evaluation import score_options
from ..model.scorer import QAModel
from .editing import edge_ids, subgraphs_of
from .results import Neighbour, Weights


def rounded(weights: np.ndarray) -> list[Weights]:
    """[n, layers, heads] as lists, without the digits that float32 does not have."""
    return weights.astype(np.float64).round(7).tolist()


class Trace:
    """One pass of the model over `examples`, which must fit one micro-batch. No other thread may use the model."""

    def __init__(self, model: QAModel, examples: Examples) -> None:
        self.subgraphs = subgraphs_of(examples)
        self._first_edge = examples.subgraphs["first_edge"]
        self._egat = next((module for module in model.modules() if isinstance(module, EGAT)), None)
        self._calls: list[tuple[Sequence[Any], dict[str, Any]]] = []
        if self._egat is None:
            self.scores = score_options(model, examples)
        else:
            with self._egat.register_forward_pre_hook(lambda _, *call: self._calls.append(call), with_kwargs=True):
                self.scores = score_options(model, examples)

    @torch.no_grad()
    def _attention(self, edges: list[int]) -> list[Any]:
        assert self._egat is not None
        [((x, graph, table), keywords)] = self._calls
        chosen = torch.tensor(edges, device=self.scores.device) if edges else None
        return self._egat.attention(x, graph, table, keywords["edge_type"], edges=chosen)

    def edge_attention(self) -> Sequence[np.ndarray | None]:
        """Per subgraph [edges, 2, layers, heads]: each edge forwards and inverted. None unless the network is EGAT."""
        if self._egat is None:
            return [None] * len(self.subgraphs)
        count = self._first_edge[-1]
        weights = torch.stack([layer.edge for layer in self._attention([])], dim=1).cpu().numpy()
        return np.split(np.stack([weights[:count], weights[count : 2 * count]], axis=1), self._first_edge[1:-1])

    def line_attention(self, option: int, edge: str, inverse: bool) -> list[Neighbour]:
        """What one direction of one edge attends to, itself included, the strongest first."""
        if self._egat is None:
            return []
        ids, first, count = edge_ids(self.subgraphs[option]), int(self._first_edge[option]), int(self._first_edge[-1])
        layers = [one for one in self._attention([first + ids.index(edge) + inverse * count]) if len(one.line_key)]
        if not layers:
            return []
        weights = torch.stack([layer.line_weight for layer in layers], dim=1).cpu().numpy()
        # A batch holds all edges, then their inverses, then the lifted edges of both.
        blocks, rows = np.divmod(layers[0].line_key.cpu().numpy(), count)
        neighbours = [
            Neighbour(ids[row - first], inverse=block % 2 == 1, lifted=block >= 2, weights=weight)
            for block, row, weight in zip(blocks.tolist(), rows.tolist(), rounded(weights), strict=True)
        ]
        return [neighbours[i] for i in np.argsort(-weights.mean((1, 2)), kind="stable")]
