"""EGAT's node block as a sequence of primitives."""

from torch import Tensor

from ..backends.primitives import Gather, Logits, LoopFill, Softmax, SoftmaxBackward
from .block import Block, Gradients
from .steps import sum_scalars


class NodeBlock(Block):
    """Uses the first two node scores (destination, source) and the first edge score."""

    def _logits(self) -> Logits:
        return Logits(
            rows=self.plan.dst,
            neighbour=self.plan.src.key,
            row_score=self.node_scores[0],
            neighbour_score=self.node_scores[1],
            arc_score=self.edge_scores[0],
            arc_index=self.plan.feature.key,
            loops=self.x.shape[0],
            fill=LoopFill.MEAN if self.mean_fill else LoopFill.ZEROS,
            slope=self.slope,
        )

    def forward(self) -> tuple[list[Tensor], list[Tensor]]:
        """The new nodes and the sums of edge features, and what ``backward`` needs."""
        kernels, plan, nodes = self.kernels, self.plan, self.x.shape[0]
        weight, edge_weight = self.per_arc(loops=nodes), self.per_arc()
        kernels.run(Softmax(logits=self._logits(), weight=weight, edge_weight=edge_weight))
        new_x = kernels.empty(self.x.shape, self.x.dtype)
        kernels.run(Gather(rows=plan.dst, loops=nodes, x=self.x, index=plan.src.key, weight=weight, out=new_x))
        edge_sum = kernels.empty((nodes, *self.edges.shape[1:]), self.x.dtype)
        kernels.run(Gather(rows=plan.dst, x=self.edges, index=plan.feature.key, weight=edge_weight, out=edge_sum))
        return [new_x, edge_sum], [weight, edge_weight]

    def backward(
        self, saved: list[Tensor], grad_new_x: Tensor, grad_edge_sum: Tensor, grads: Gradients, add_to_edges: bool
    ) -> None:
        kernels, plan, nodes = self.kernels, self.plan, self.x.shape[0]
        weight, edge_weight = saved
        # One walk by source gives both the features' gradient and the weights'; likewise one by edge feature.
        grad_weight, grad_edge_weight = self.per_arc(loops=nodes), self.per_arc()
        kernels.run(
            Gather(
                rows=plan.src, loops=nodes, x=grad_new_x, index=plan.dst.key, weight=weight, out=grads.x,
                y=self.x, dots=grad_weight,
            )
        )  # fmt: skip
        kernels.run(
            Gather(
                rows=plan.feature, x=grad_edge_sum, index=plan.dst.key, weight=edge_weight, out=grads.edges,
                accumulate=add_to_edges, y=self.edges, dots=grad_edge_weight,
            )
        )  # fmt: skip
        row_per_arc = plan.relation is None and plan.sides == 1
        grad_logit = self.per_arc(loops=nodes)
        grad_arc_score = grads.edge_scores[0] if row_per_arc else self.per_arc()
        kernels.run(
            SoftmaxBackward(
                logits=self._logits(),
                weight=weight,
                grad_weight=grad_weight,
                grad_edge_weight=grad_edge_weight,
                grad_logit=grad_logit,
                grad_row_score=grads.node_scores[0],
                grad_arc_score=grad_arc_score,
            )
        )
        sum_scalars(kernels, plan.src, grad_logit, grads.node_scores[1], loops=nodes)
        if not row_per_arc:
            sum_scalars(kernels, plan.feature, grad_arc_score, grads.edge_scores[0])
