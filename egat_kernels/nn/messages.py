"""The order in which PyG lists a layer's messages, which its dropout, edge masks and attention weights follow."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..graph.adjacency import Adjacency
from ..graph.graph import Graph, derive


class Messages:
    """Maps between the kernels' messages and PyG's.

    When PyG adds loops it leaves out the real ones. It lists the new ones last, or in a matrix in their places.
    """

    def __init__(self, graph: Graph, adjacency: Adjacency) -> None:
        self.graph, self.adjacency, self.kept = graph, adjacency, None
        if adjacency.replaces_loops or (adjacency.add_self_loops and graph.matrix is not None):
            self.kept = derive(graph, "messages", self._find_kept)
        self.count = adjacency.num_messages if self.kept is None else self.kept.shape[0]

    def _find_kept(self) -> Tensor:
        is_kept = pad(~self.adjacency.is_loop(), (0, self.adjacency.num_loops), value=True)
        kept, matrix = is_kept.nonzero().view(-1), self.graph.matrix  # This waits for the device.
        if matrix is None:
            return kept
        # A loop comes after the entries of earlier rows, those before it in its own row, and the earlier loops.
        major, minor = matrix.edge_index[matrix.major].long(), matrix.edge_index[1 - matrix.major]
        first_loop_after = (major + (minor > major))[major != minor]
        count, loops = first_loop_after.shape[0], self.adjacency.num_loops
        places = first_loop_after.bincount(minlength=loops)[:loops].add_(1).cumsum(0).sub_(1)
        is_loop = torch.zeros_like(kept, dtype=torch.bool).index_fill_(0, places, True)
        return torch.empty_like(kept).masked_scatter_(is_loop, kept[count:]).masked_scatter_(~is_loop, kept[:count])

    def to_pyg(self, rows: Tensor) -> Tensor:
        return rows if self.kept is None else rows.index_select(0, self.kept)

    def edge_index(self) -> Tensor:
        """The edges as PyG lists them."""
        ends = [self.to_pyg(side.index[: self.adjacency.num_messages]) for side in (self.graph.src, self.graph.dst)]
        return torch.stack(ends).long()

    def from_pyg(self, rows: Tensor) -> Tensor:
        if self.kept is None:
            return rows
        return rows.new_zeros(self.adjacency.num_messages, rows.shape[1]).index_copy(0, self.kept, rows)
