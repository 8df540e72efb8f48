"""Tile sizes. They are read at each launch, and change only the speed and the rounding. All are powers of two."""

from dataclasses import dataclass

from .launch import cdiv, power_of_two


@dataclass(slots=True)
class Tuning:
    # With no more arcs than this, and no longer group, a launch costs more than the hub that it would split.
    small_arcs: int = 32768
    small_longest: int = 256

    row_tile: int = 256  # channels of a row, over all heads, that a program holds at a time
    dots_channels: int = 16  # channels of a head per step: few, so that few threads share each sum
    dots_tile: int = 2048  # features per step of HeadDots; its backward takes half
    dots_parts: int = 1024  # partial sums of an attention vector's gradient

    gather_warps: int = 2
    gather_tile: int = 2048  # features loaded per step
    gather_step: int = 4  # arcs of a group per step
    gather_split: int = 32  # arcs of a long group that are summed on their own, and such sums that are summed again

    group_tile: int = 256  # scores per step of Softmax and TopKeys
    group_team: int = 4  # arcs of a short group per step
    group_long: int = 32  # arcs from which a group has a program to itself

    sort_run: int = 32  # items that the first pass ranks by counting
    sort_ways: int = 16  # runs that a later pass merges

    sweep_warps: int = 1  # per 64 channels of a tile
    sweep_tile: int = 16  # rows of a chunk: its items and its two carries
    sweep_channels: int = 128
    sweep_reach: int = 8  # chunk borders inside a vertex from which its partial sums are scanned

    def is_small(self, arcs: int, longest: int) -> bool:
        return arcs <= self.small_arcs and longest <= self.small_longest

    def row_shape(self, heads: int, width: int) -> tuple[int, int, int]:
        """The heads and channels of a tile, and the number of tiles that cover the heads."""
        channels = min(power_of_two(width), self.row_tile)
        block = min(power_of_two(heads), self.row_tile // channels)
        return block, channels, cdiv(heads, block)


TUNING = Tuning()

# Values worth timing on a card, one field at a time.
CANDIDATES: dict[str, tuple[int, ...]] = {
    "small_longest": (64, 256, 1024),
    "row_tile": (128, 256, 512),
    "dots_channels": (8, 16, 32, 64),
    "dots_tile": (1024, 2048, 4096),
    "dots_parts": (512, 1024, 2048),
    "gather_warps": (1, 2, 4),
    "gather_tile": (1024, 2048, 4096),
    "gather_step": (2, 4, 8),
    "gather_split": (16, 32, 64, 128),
    "group_tile": (128, 256, 512, 1024),
    "group_team": (2, 4, 8),
    "group_long": (16, 32, 64, 128),
    "sort_run": (16, 32, 64),
    "sort_ways": (8, 16, 32),
    "sweep_warps": (1, 2, 4),
    "sweep_tile": (16, 32),
    "sweep_channels": (64, 128, 256),
    "sweep_reach": (4, 8, 16, 32),
}
