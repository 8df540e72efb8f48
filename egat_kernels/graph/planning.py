"""``torch.ops.egat.plan``: checks indices and builds their CSRs. It waits for the device once.

Its results' sizes depend on the inputs' sizes alone, so it compiles.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..backends import fastest_backend
from ..backends.csr import CSR
from ..backends.interface import Backend, FakeBackend
from ..backends.passes import Plan, PlanStats
from ..internals import is_traced, running_transform
from ..registry import READS_BACK, register

# Edges, their reverses and virtual loops are all numbered in int32.
MAX_EDGES = 500_000_000
MAX_NODES = 1_000_000_000


def empty_csr(backend: Backend, num_rows: int, nnz: int, num_loops: int = 0) -> CSR:
    empty = backend.empty
    return CSR(empty((nnz + num_loops,), torch.int32), empty((num_rows + 1,), torch.int32), empty((nnz,), torch.int32))


def new_plan(backend: Backend, index: Tensor, sizes: Sequence[int], undirected: bool, sorted_row: int = -1) -> Plan:
    nnz = index.shape[1] * (1 + undirected)
    num_loops = 0 if len(sizes) == 1 else (torch.sym_min if backend.is_fake else min)(*sizes)
    csrs = [empty_csr(backend, size, nnz, num_loops) for size in sizes]
    return Plan(index=index, undirected=undirected, num_loops=num_loops, sorted_row=sorted_row, csrs=csrs)


def csrs_with_torch(index: Tensor, sizes: Sequence[int], undirected: bool) -> list[CSR]:
    """The CSRs of valid indices, by ops that every tracer and transform can follow."""
    index, csrs = index.long(), []
    keys = rows = torch.cat([index, index.flip(0)], dim=1) if undirected else index
    if undirected:
        is_loop = index[0] == index[1]
        keys = torch.where(torch.cat([torch.zeros_like(is_loop), is_loop]), sizes[0], rows)
    edges = torch.arange(rows.shape[1], device=index.device)
    loops = torch.arange(sizes[0], device=index.device)[: sizes[1] if len(sizes) == 2 else 0]
    for side, size in enumerate(sizes):
        degree = index.new_zeros(size + 1).scatter_add(0, keys[side], torch.ones_like(edges))
        perm = (keys[side] * rows.shape[1] + edges).argsort()  # ONNX has no stable sort.
        csrs.append(CSR(torch.cat([rows[side], loops]).int(), pad(degree[:-1].cumsum(0), (1, 0)).int(), perm.int()))
    return csrs


def plan_with_torch(plan: Plan) -> PlanStats:
    """The pass in PyTorch's ops, for a device that has no kernels."""
    index, sizes = plan.index, [csr.num_rows for csr in plan.csrs]
    if any(((row < 0) | (row >= size)).any() for row, size in zip(index, sizes, strict=True)):
        return PlanStats(False, False, [])
    for out, found in zip(flatten(plan.csrs), flatten(csrs_with_torch(index, sizes, plan.undirected)), strict=True):
        out.copy_(found)
    max_degrees = [int(csr.rowptr.diff().max()) if csr.num_rows else 0 for csr in plan.csrs]
    return PlanStats(True, len(sizes) == 2 and bool((index[0] == index[1]).any()), max_degrees)


def _plan(index: Tensor, sizes: Sequence[int], undirected: bool, name: str, sorted_row: int = -1) -> list[CSR]:
    backend = fastest_backend(index.device)
    plan = new_plan(backend or FakeBackend(index.device), index.contiguous(), sizes, undirected, sorted_row)
    valid, has_loops, max_degrees = backend.plan(plan) if backend else plan_with_torch(plan)
    if not valid:
        for row, size in zip(index, sizes, strict=True):
            least, largest = map(int, row.aminmax())
            if least < 0 or largest >= size:
                value, unit = least if least < 0 else largest, "nodes" if len(sizes) == 2 else "types"
                raise IndexError(f"{name} holds {value}, which is outside [0, {size}) for {size} {unit}")
    return [CSR(*csr[:3], max_degree, has_loops) for csr, max_degree in zip(plan.csrs, max_degrees, strict=True)]


def flatten(csrs: Sequence[CSR]) -> list[Tensor]:
    return [tensor for csr in csrs for tensor in csr.tensors()]


def unflatten(tensors: Sequence[Tensor]) -> list[CSR]:
    return [CSR(tensors[i], tensors[i + 1], tensors[i + 2]) for i in range(0, len(tensors), 3)]


_op = register(
    "plan(Tensor index, SymInt[] sizes, bool undirected, str name) -> Tensor[]",
    lambda *arguments: flatten(_plan(*arguments)),
    lambda index, sizes, undirected, name: flatten(new_plan(FakeBackend(index.device), index, sizes, undirected).csrs),
    READS_BACK,
)


def plan(index: Tensor, sizes: list[int], undirected: bool, name: str, sorted_row: int = -1) -> list[CSR]:
    """A CSR for each row of ``index``, with as many rows as ``sizes`` says. An error blames the argument ``name``."""
    if running_transform():
        return csrs_with_torch(index, sizes, undirected)
    if is_traced(index):
        return unflatten(_op(index, sizes, undirected, name))
    return _plan(index, sizes, undirected, name, sorted_row)


def group_by(index: Tensor, size: int, name: str) -> CSR:
    """The positions of a vector, by its values."""
    return plan(index.unsqueeze(0), [size], False, name)[0]
