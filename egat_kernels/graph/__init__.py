"""A graph's structure: checking it, planning it and transforming it."""

from .graph import Graph
from .transforms import lift_edges, unique_edges

__all__ = ["Graph", "lift_edges", "unique_edges"]
