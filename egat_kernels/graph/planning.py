"""``torch.ops.egat.plan``: checks indices and builds their CSRs. It waits for the device once.

Its results' sizes depend on the inputs' sizes alone, so it compiles.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..backends import fastest_backend
from ..backends.csr import CSR
from ..backends.interface import Backend, FakeBackend
from ..backends.passes import Plan, PlanStats
from ..internals import is_traced
from ..registry import READS_BACK, register

# Edges, their reverses and virtual loops are all numbered in int32.
MAX_EDGES = 500_000_000
MAX_NODES = 1_000_000_000


def empty_csr(backend: Backend, num_rows: int, nnz: int, num_loops: int = 0) -> CSR:
    empty = backend.empty
    return CSR(empty((nnz + num_loops,), torch.int32), empty((num_rows + 1,), torch.int32), empty((nnz,), torch.int32))


def new_plan(backend: Backend, index: Tensor, sizes: Sequence[int], undirected: bool) -> Plan:
    nnz = index.shape[1] * (1 + undirected)
    num_loops = 0 if len(sizes) == 1 else (torch.sym_min if backend.is_fake else min)(*sizes)
    csrs = [empty_csr(backend, size, nnz, num_loops) for size in sizes]
    return Plan(index=index, undirected=undirected, num_loops=num_loops, csrs=csrs)


def plan_with_torch(plan: Plan) -> PlanStats:
    """The pass in PyTorch's ops, for a device that has no kernels."""
    index, nnz = plan.index, plan.csrs[0].nnz
    if any(((row < 0) | (row >= csr.num_rows)).any() for row, csr in zip(index, plan.csrs, strict=True)):
        return PlanStats(False, False, [])
    is_loop = index[0] == index[-1]
    dropped = torch.cat([torch.zeros_like(is_loop), is_loop])[:nnz]
    max_degrees = []
    for row, csr in zip(torch.cat([index, index.flip(0)], dim=1) if plan.undirected else index, plan.csrs, strict=True):
        numbers = torch.arange(csr.num_rows + 1, device=index.device)
        csr.index.copy_(torch.cat([row, numbers[: plan.num_loops]]))
        keys, perm = row.masked_fill(dropped, csr.num_rows).sort(stable=True)
        csr.rowptr.copy_(torch.searchsorted(keys, numbers))
        csr.perm.copy_(perm)
        max_degrees.append(int(csr.rowptr.diff().max()) if csr.num_rows else 0)
    return PlanStats(True, len(plan.csrs) == 2 and bool(is_loop.any()), max_degrees)


def _plan(index: Tensor, sizes: Sequence[int], undirected: bool, name: str) -> list[CSR]:
    backend = fastest_backend(index.device)
    plan = new_plan(backend or FakeBackend(index.device), index.contiguous(), sizes, undirected)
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


def plan(index: Tensor, sizes: list[int], undirected: bool, name: str) -> list[CSR]:
    """A CSR for each row of ``index``, with as many rows as ``sizes`` says. An error blames the argument ``name``."""
    if is_traced(index):
        return unflatten(_op(index, sizes, undirected, name))
    return _plan(index, sizes, undirected, name)


def group_by(index: Tensor, size: int, name: str) -> CSR:
    """The positions of a vector, by its values."""
    return plan(index.unsqueeze(0), [size], False, name)[0]
