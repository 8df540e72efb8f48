"""How both GPU back ends plan: one launch, PyTorch's stable sort, another launch, and one read-back."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .interface import Backend
from .passes import Plan, PlanStats

MAX_BLOCKS, ITEMS_PER_BLOCK = 1024, 1024


@dataclass(slots=True, kw_only=True)
class PlanSort:
    """The arguments of both launches. Each has a block per row of ``stats``.

    The first fills every CSR's ``index``, and writes ``keys[c·nnz + edge]`` for CSR ``c``: the edge's row, or the
    number of rows for a reversed loop or an index out of range, plus ``csrs[0].num_rows + 1`` if ``c`` is 1.
    The second gets the keys sorted, and fills ``rowptr`` and ``perm``.
    """

    plan: Plan
    keys: Tensor  # int32
    order: Tensor | None = None  # int64: where each sorted key came from
    stats: Tensor  # int32 [blocks, 4]: from the first launch "out of range" and "loop", from the second max degrees


def plan_by_sorting(
    backend: Backend, plan: Plan, write_keys: Callable[[PlanSort], None], write_rows: Callable[[PlanSort], None]
) -> PlanStats:
    count, nnz = len(plan.csrs), plan.csrs[0].nnz
    blocks = min(max(nnz, *(csr.num_rows for csr in plan.csrs)) // ITEMS_PER_BLOCK + 1, MAX_BLOCKS)
    keys, stats = backend.empty((count * nnz,), torch.int32), backend.empty((blocks, 4), torch.int32)
    write_keys(PlanSort(plan=plan, keys=keys, stats=stats))
    if plan.sorted_row < 0:
        keys, order = keys.sort(stable=True)
    else:
        order, first = torch.arange(count * nnz, device=keys.device), (1 - plan.sorted_row) * nnz
        rest = slice(first, first + nnz)
        keys[rest], places = keys[rest].sort(stable=True)
        order[rest] = places.add_(first)
    write_rows(PlanSort(plan=plan, keys=keys, order=order, stats=stats))
    out_of_range, has_loops, *max_degrees = stats.cpu().amax(0).tolist()  # This waits for the device.
    return PlanStats(not out_of_range, bool(has_loops), max_degrees[:count])
