"""Inputs for the attention ops, and the comparison that every back end must pass."""

from dataclasses import dataclass

import torch
from hypothesis import strategies as st

from egat_kernels import graph_attention, line_attention
from egat_kernels.ops.attention import run_blocks
from egat_kernels.ops.blocks import Blocks

from . import oracle

NAMES = ["new x", "edge sum", "new edges"] + [
    f"gradient of {name}"
    for name in ("x", "edge_attr", "att_dst", "att_src", "att_edge", "line dst", "line src", "line via")
]
# Relative to the largest entry: a few roundings of the stored result, or of the float32 sums behind it.
TOLERANCE = {torch.float64: 1e-11, torch.float32: 2e-5, torch.float16: 3e-3, torch.bfloat16: 2.4e-2}


def on_grid(*shape, generator, step=0.125):
    """Numbers that every dtype holds exactly, as it does their dot products' signs: no back end crosses a kink."""
    return torch.randint(-8, 9, shape, generator=generator).double() * step


def star(leaves):
    """Node 0 joined to every leaf, in both directions."""
    out = torch.stack([torch.zeros(leaves, dtype=torch.long), torch.arange(1, leaves + 1)])
    return torch.cat([out, out.flip(0)], dim=1)


def skewed_edges(nodes, edges, seed=0):
    """An unsorted multigraph with hubs, loops and isolated nodes."""
    uniform = torch.rand(2, edges, generator=torch.Generator().manual_seed(seed))
    return (uniform**3 * nodes).long()


def with_degrees(degrees, seed=0):
    """Shuffled edges that give each of the first vertices its (in, out) degree, one a loop, and the number of nodes."""
    generator, edges, nodes = torch.Generator().manual_seed(seed), [], len(degrees)
    for vertex, (into, out_of) in enumerate(degrees):
        loop = into > 0 and (out_of > 0 or into % 2)
        edges += [(vertex, vertex)] * loop + [(nodes + i, vertex) for i in range(into - loop)]
        edges += [(vertex, nodes + i) for i in range(out_of - loop)]
        nodes += max(into, out_of)
    return torch.tensor(edges).t()[:, torch.randperm(len(edges), generator=generator)], nodes


def assert_close(actual, expected, dtype, name="result"):
    assert actual.shape == expected.shape, name
    scale = max(1.0, expected.abs().max().item()) if expected.numel() else 1.0
    tolerance = TOLERANCE[dtype] * scale
    torch.testing.assert_close(
        actual.cpu().double(), expected.cpu().double(), rtol=0, atol=tolerance, msg=lambda text: f"{name}: {text}"
    )


@dataclass
class Problem:
    edge_index: torch.Tensor
    nodes: int
    heads: int = 2
    width: int = 5
    edge_width: int = 6
    relations: int = 0
    slope: float = 0.25
    loop_fill: str = "mean"
    via_fill: str = "mean"
    undirected: bool = False
    sharpness: float = 0.125  # the attention vectors' step
    seed: int = 0

    def __post_init__(self):
        generator = torch.Generator().manual_seed(self.seed)
        edges, heads, c, ce = self.edge_index.shape[1], self.heads, self.width, self.edge_width
        self.edge_type = torch.randint(self.relations, (edges,), generator=generator) if self.relations else None
        self.inputs = [
            on_grid(rows, heads, width, generator=generator)
            for rows, width in ((self.nodes, c), (self.relations or edges, ce))
        ]
        self.inputs += [
            on_grid(heads, width, generator=generator, step=self.sharpness) for width in (c, c, ce, ce, ce, c)
        ]
        self.grads = [
            on_grid(rows, heads, width, generator=generator)
            for rows, width in ((self.nodes, c), (self.nodes, ce), (edges, ce))
        ]

    def indices(self, device):
        return self.edge_index.to(device), None if self.edge_type is None else self.edge_type.to(device)

    def together(self, backend, x, e, *att):
        """Both blocks in one op, as the layer calls them."""
        edge_index, edge_type = self.indices(x.device)
        blocks = Blocks(att[:3], att[3:], self.slope, self.loop_fill, self.via_fill)
        return run_blocks(x, edge_index, e, edge_type, self.undirected, blocks, backend)

    def apart(self, backend, x, e, *att):
        """The two public ops."""
        edge_index, edge_type = self.indices(x.device)
        options = {
            "edge_type": edge_type,
            "negative_slope": self.slope,
            "undirected": self.undirected,
            "backend": backend,
        }
        return [
            *graph_attention(x, edge_index, e, *att[:3], loop_fill=self.loop_fill, **options),
            line_attention(x, edge_index, e, *att[3:], via_fill=self.via_fill, **options),
        ]

    def literal(self, _, x, e, *att):
        e = e if self.edge_type is None else e[self.edge_type]
        return oracle.egat(x, self.edge_index, e, att, self.slope, self.loop_fill, self.via_fill, self.undirected)

    def leaves(self, dtype=torch.float64, device="cpu"):
        real = torch.promote_types(dtype, torch.float32)
        return [t.to(device, dtype if t.dim() == 3 else real, copy=True).requires_grad_() for t in self.inputs]

    def solve(self, backend, dtype=torch.float64, device="cpu", route=None):
        """The three outputs and all eight gradients."""
        leaves = self.leaves(dtype, device)
        outputs = (route or self.together)(backend, *leaves)
        pairs = [(out, grad.to(out)) for out, grad in zip(outputs, self.grads, strict=True) if out.requires_grad]
        grads = torch.autograd.grad(
            [out for out, _ in pairs], leaves, [grad for _, grad in pairs], materialize_grads=True
        )
        return [*(out.detach() for out in outputs), *grads]

    def check(self, targets, dtype=None, route=None, literal=False):
        """Compares with the loop or, for graphs too large for it, with `pyg` in float64, which the loop checks."""
        expected = self.solve("pyg", route=self.literal if literal else None)
        for target in targets if isinstance(targets, list) else [targets]:
            wanted = dtype or target.precise
            actual = self.solve(target.name, wanted, target.device, route)
            assert all(out.dtype == wanted for out in actual[:5])
            for name, got, want in zip(NAMES, actual, expected, strict=True):
                assert_close(got, want, wanted, f"{target.name}, {name}")


@st.composite
def problems(draw, max_nodes=7, max_edges=16):
    nodes = draw(st.integers(1, max_nodes))
    node = st.integers(0, nodes - 1)
    edges = draw(st.lists(st.tuples(node, node), max_size=max_edges))
    fills, widths = st.sampled_from(["mean", "zeros"]), st.sampled_from([1, 2, 3, 4, 7, 8, 25, 50])
    return Problem(
        torch.tensor(edges, dtype=torch.long).view(-1, 2).t(),
        nodes,
        heads=draw(st.sampled_from([1, 2, 3, 4])),
        width=draw(widths),
        edge_width=draw(widths),
        relations=draw(st.sampled_from([0, 0, 1, 3])),
        slope=draw(st.sampled_from([0.25, 0.02, 0.0, 1.0])),
        loop_fill=draw(fills),
        via_fill=draw(fills),
        undirected=draw(st.booleans()),
        sharpness=draw(st.sampled_from([0.125, 0.0, 1 / 64, 0.5])),
        seed=draw(st.integers(0, 2**16)),
    )
