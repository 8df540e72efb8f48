"""Shares groups out among programs, for the kernels that reduce a score over each group.

A *team* of lanes walks each group. Short groups go many to a program, with TEAM lanes per head each. A long one has
all the lanes of a program. No list of the long groups is needed: each holds a position that is a multiple of LONG, and
one *watcher* program looks at each such position. Watchers come first in the grid, since their groups take longest.

Tiles are flat, [LANES], with the heads running fastest. With more axes the compiler gives indices and scores different
layouts, and converts between them through shared memory at every step.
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
def claim(
    key: tl.tensor,
    ptr: tl.tensor,
    members: tl.tensor,
    groups: tl.tensor,
    watchers: tl.tensor,
    H: tl.constexpr,
    LONG: tl.constexpr,
    LANES: tl.constexpr,
    TEAM: tl.constexpr,
    HEADS: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Whether the program has work and its team's size; per lane its group, head, rank, and whether those exist."""
    BLOCKS: tl.constexpr = (H + HEADS - 1) // HEADS
    program, lane = tl.program_id(0) // BLOCKS, tl.arange(0, LANES)
    head, slot = tl.program_id(0) % BLOCKS * HEADS + lane % HEADS, lane // HEADS
    watches, position = program < watchers, tl.minimum(program, watchers) * LONG
    watched = tl.full((), -1, tl.int32)
    if position < tl.load(ptr + groups, watches, 0):
        found = tl.load(key + tl.load(members + position))
        begin, end = tl.load(ptr + found), tl.load(ptr + found + 1)
        watched = tl.where((end - begin >= LONG) & (position - begin < LONG), found, -1)
    row = tl.where(watches, watched, (program - watchers) * (LANES // HEADS // TEAM) + slot // TEAM)
    team, rank = tl.where(watches, LANES // HEADS, TEAM), tl.where(watches, slot, slot % TEAM)
    return (program >= watchers) | (watched >= 0), team, row, head, rank, (row < groups) & (head < H)


@triton.jit
def extent(
    ptr: tl.tensor, row: tl.tensor, live: tl.tensor, team: tl.tensor, LONG: tl.constexpr, TEAM: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Each lane's group's first position and size, and whether it is this program's and not a watcher's."""
    begin = tl.load(ptr + row, live, 0)
    size = tl.load(ptr + row + 1, live, 0) - begin
    live &= size <= tl.where(team == TEAM, LONG - 1, 1 << 30)
    return begin, tl.where(live, size, 0), live


@triton.jit
def _across(value: tl.tensor, MAXIMUM: tl.constexpr, TEAM: tl.constexpr, HEADS: tl.constexpr) -> tl.tensor:
    tile = tl.reshape(value, (value.shape[0] // (TEAM * HEADS), TEAM, HEADS))
    result = tl.max(tile, 1, keep_dims=True) if MAXIMUM else tl.sum(tile, 1, keep_dims=True)
    return tl.reshape(tl.broadcast_to(result, tile.shape), value.shape)


@triton.jit
def team_sum(value: tl.tensor, team: tl.tensor, TEAM: tl.constexpr, HEADS: tl.constexpr) -> tl.tensor:
    whole = _across(value, False, value.shape[0] // HEADS, HEADS)
    return tl.where(team == TEAM, _across(value, False, TEAM, HEADS), whole)


@triton.jit
def team_max(value: tl.tensor, team: tl.tensor, TEAM: tl.constexpr, HEADS: tl.constexpr) -> tl.tensor:
    """``value`` must hold no NaN."""
    whole = _across(value, True, value.shape[0] // HEADS, HEADS)
    return tl.where(team == TEAM, _across(value, True, TEAM, HEADS), whole)


def launch_groups(kernel: Kernel, rows: Groups, heads: int, **arguments: Any) -> None:
    head_tile = min(power_of_two(heads), MOST_HEADS)
    team, long, groups = TUNING.group_team, TUNING.group_long, rows.size
    group_tile = max(TUNING.group_tile // (team * head_tile), 2)  # so that a team's size tells its kind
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
        LANES=group_tile * team * head_tile,
        TEAM=team,
        HEADS=head_tile,
        **arguments,
    )
