"""Fused edge-aware graph attention."""

from . import nn
from .backends import available_backends
from .backends.interface import BackendUnavailable
from .convert import fuse, unfuse
from .graph import Graph, lift_edges, unique_edges
from .ops.activate import activate
from .ops.attention import graph_attention, line_attention
from .ops.products import fast_products
from .ops.weights import AttentionWeights
from .report import fusion_report

__version__ = "0.3.0"

__all__ = [
    "AttentionWeights",
    "BackendUnavailable",
    "Graph",
    "activate",
    "available_backends",
    "fast_products",
    "fuse",
    "fusion_report",
    "graph_attention",
    "lift_edges",
    "line_attention",
    "nn",
    "unfuse",
    "unique_edges",
]
