"""EGAT's edge block as a sequence of primitives. docs/algorithm.md explains it."""

import functools

import torch
from torch import Tensor

from ..backends.primitives import (
    Gather,
    Line,
    LineFactors,
    LineMerge,
    LineMergeBackward,
    LineSort,
    Sweep,
    SweepMode,
    TopKeys,
)
from .block import Block, Gradients
from .steps import sum_scalars


class LineBlock(Block):
    """Uses the last node score (via) and the last two edge scores (query, key)."""

    @functools.cached_property
    def line(self) -> Line:
        plan = self.plan
        return Line(src=plan.src, dst=plan.dst, feature=plan.feature.key, edges=plan.edge.size, slope=self.slope)

    @property
    def rounds(self) -> int:
        """A second round is needed only where an edge can be both key and query of one vertex."""
        return 2 if self.kernels.dry or self.plan.sides == 2 or self.plan.dst.has_loops else 1

    def _sweep(self, mode: SweepMode, order: Tensor, factor: Tensor, **operands: Tensor) -> None:
        sides = range(2) if self.plan.sides == 2 and "out" in operands else (-1,)
        for turn in range(self.rounds):
            for side in sides:
                later = turn > 0 or side > 0
                call = Sweep(
                    line=self.line, mode=mode, order=order, factor=factor[turn], side=side, accumulate=later, **operands
                )
                self.kernels.run(call)

    def forward(self) -> tuple[list[Tensor], list[Tensor]]:
        """The new edges, and what ``backward`` needs."""
        kernels, line, arcs, rounds = self.kernels, self.line, self.plan.arcs, self.rounds
        query, key, via = self.edge_scores[-2], self.edge_scores[-1], self.node_scores[-1]
        top = self.scalars(2, self.x.shape[0])
        kernels.run(TopKeys(line=line, key_score=key, top=top))

        # An op's output sizes may not depend on the data, so there is always room for two rounds.
        factor = self.scalars(2, 2, 2 * arcs)
        if rounds == 1:
            factor[1].zero_()
        position, peak, own, own_rate = (
            self.scalars(2 * arcs),
            self.scalars(arcs),
            self.scalars(arcs),
            self.scalars(arcs),
        )
        scores = {"query_score": query, "key_score": key, "via_score": via}
        split = {"factor": factor[:rounds], "peak": peak, "own": own, "own_rate": own_rate}
        kernels.run(LineFactors(line=line, top=top, position=position, **scores, **split))
        order = (kernels.empty if self.plan.sides == 1 else kernels.zeros)((self.x.shape[1], 2 * arcs), torch.int32)
        kernels.run(LineSort(line=line, position=position, order=order))

        mass, keep, self_rate = self.per_arc(2), self.scalars(line.edges), self.scalars(line.edges)
        self._sweep(SweepMode.MASS, order, factor, pair=mass)
        kernels.run(
            LineMerge(line=line, mean_via=self.mean_fill, mass=mass, keep=keep, self_rate=self_rate, **scores, **split)
        )
        del top, position, peak, own, split
        out = kernels.empty((line.edges, *self.edges.shape[1:]), self.edges.dtype)
        self._sweep(SweepMode.FORWARD, order, factor, values=self.edges, keep=keep, out=out)
        return [out], [order, factor, mass, own_rate, keep, self_rate]

    def backward(self, saved: list[Tensor], grad: Tensor, grads: Gradients) -> None:
        kernels, plan, line = self.kernels, self.plan, self.line
        order, factor, mass, own_rate, keep, self_rate = saved
        probe, self_dot = self.per_arc(2), self.scalars(line.edges)
        self._sweep(SweepMode.PROBE, order, factor, values=self.edges, grad=grad, pair=probe, self_dot=self_dot)

        table = plan.relation is not None
        grad_scores = self.scalars(2, line.edges) if table else grads.edge_scores[-2:]
        merge = LineMergeBackward(
            line=line,
            probe=probe,
            self_dot=self_dot,
            mass=mass,
            own_rate=own_rate,
            keep=keep,
            self_rate=self_rate,
            delta=self.scalars(line.edges),
            grad_query=grad_scores[0],
            grad_key=grad_scores[1],
            grad_via_src=self.scalars(plan.arcs),
            grad_via_dst=self.scalars(plan.arcs) if self.mean_fill else None,
        )
        kernels.run(merge)
        sum_scalars(kernels, plan.src, merge.grad_via_src, grads.node_scores[-1])
        if merge.grad_via_dst is not None:
            sum_scalars(kernels, plan.dst, merge.grad_via_dst, grads.node_scores[-1], accumulate=True)

        out = kernels.empty(grad.shape, grad.dtype) if table else grads.edges
        operands = {"values": self.edges, "grad": grad, "keep": keep, "delta": merge.delta, "grad_key": merge.grad_key}
        self._sweep(SweepMode.TRANSPOSED, order, factor, out=out, **operands)
        if table:
            kernels.run(Gather(rows=plan.feature, x=out, index=plan.edge.key, out=grads.edges))
            for score in (-2, -1):
                sum_scalars(kernels, plan.feature, grad_scores[score], grads.edge_scores[score], index=plan.edge.key)
            if self.plan.sides == 2:  # each edge was summed once per arc
                grads.edges.mul_(0.5)
                grads.edge_scores[-2:].mul_(0.5)
