"""Sizes that are read at each launch, and change only the speed and the rounding."""

from dataclasses import dataclass


@dataclass(slots=True)
class Tuning:
    hub_degree: int = 512  # A row of this many edges is a hub. It is at least 2.
    sum_chunk: int = 64  # A hub's weighted sum is split into chunks of this many edges.
    sweep_chunk: int = 32  # In the line block, a hub's sorted edges are cut into chunks of this many.
    score_parts: int = 512  # An attention vector's gradient has at most this many partial sums.

    # The rest are powers of two, and are compiled into the kernels. A tile has 16 or 32 rows and columns.
    sort_fan: int = 16  # Each sorting pass merges this many runs.
    sum_rows: int = 16  # A program of node attention or of aggregation takes this many vertices,
    sum_columns: int = 16  # this many of their edges at a time,
    sum_warps: int = 4  # with this many warps.
    tile_rows: int = 16  # A program of the line block takes this many edges,
    tile_columns: int = 16  # this many of the edges that they meet at a time,
    tile_warps: int = 8  # with this many warps.


TUNING = Tuning()

# Values worth timing on a card, one field at a time.
CANDIDATES: dict[str, tuple[int, ...]] = {
    "hub_degree": (128, 256, 512, 1024),
    "sum_chunk": (32, 64, 128),
    "sweep_chunk": (16, 32, 64),
    "score_parts": (256, 512, 1024),
    "sort_fan": (8, 16, 32),
    "sum_rows": (16, 32),
    "sum_columns": (16, 32),
    "sum_warps": (2, 4, 8),
    "tile_rows": (16, 32),
    "tile_columns": (16, 32),
    "tile_warps": (4, 8),
}
