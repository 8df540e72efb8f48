"""Shares groups out among programs, for the kernels that reduce a score over each group.

Short groups go many to a program, on tiles of [STEP, GROUPS, HEADS]. A long one has a program to itself, on tiles of
[STEP * GROUPS, 1, HEADS]. No list of the long groups is needed: each holds a position that is a multiple of LONG, and
one *watcher* program looks at each such position. Watchers come first in the grid, since their groups take longest.
A kernel unrolls its body twice, once for each shape.
"""

from typing import Any

import triton
import triton.language as tl

from ..primitives import Groups
from .launch import Kernel, cdiv, power_of_two
from .tuning import TUNING

WARPS = 4
MOST_HEADS = 8


@triton.jit
def watched_group(
    key: tl.tensor,
    ptr: tl.tensor,
    members: tl.tensor,
    program: tl.tensor,
    groups: tl.tensor,
    watchers: tl.tensor,
    LONG: tl.constexpr,
) -> tl.tensor:
    """The long group whose first watcher this program is, or -1."""
    group = tl.full((), -1, tl.int32)
    if program < watchers:
        position = program * LONG
        if position < tl.load(ptr + groups):
            found = tl.load(key + tl.load(members + position))
            begin, end = tl.load(ptr + found), tl.load(ptr + found + 1)
            group = tl.where((end - begin >= LONG) & (position - begin < LONG), found, -1)
    return group


@triton.jit
def claim(
    ptr: tl.tensor,
    watched: tl.tensor,
    block: tl.tensor,
    groups: tl.tensor,
    ALONE: tl.constexpr,
    LONG: tl.constexpr,
    STEP: tl.constexpr,
    GROUPS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """The program's groups, which of them are its to write, their first positions and sizes, and a step's lanes."""
    if ALONE:
        row, lane = watched + tl.full((1, 1, 1), 0, tl.int32), tl.arange(0, STEP * GROUPS)
    else:
        row, lane = block * GROUPS + tl.arange(0, GROUPS)[None, :, None], tl.arange(0, STEP)
    live = row < groups
    begin = tl.load(ptr + row, live, 0)
    size = tl.load(ptr + row + 1, live, 0) - begin
    if not ALONE:
        live &= size < LONG
    return row, live, begin, tl.where(live, size, 0), lane[:, None, None]


def launch_groups(kernel: Kernel, rows: Groups, heads: int, **arguments: Any) -> None:
    head_tile = min(power_of_two(heads), MOST_HEADS)
    step, long, groups = TUNING.group_step, TUNING.group_long, rows.size
    group_tile = max(TUNING.group_tile // (step * head_tile), 1)
    watchers = cdiv(rows.arc.shape[0], long) if rows.longest >= long else 0
    kernel(
        (watchers + cdiv(groups, group_tile)) * cdiv(heads, head_tile),
        WARPS,
        key=rows.key,
        ptr=rows.ptr,
        members=rows.arc,
        groups=groups,
        watchers=watchers,
        H=heads,
        LONG=long,
        STEP=step,
        GROUPS=group_tile,
        HEADS=head_tile,
        **arguments,
    )
