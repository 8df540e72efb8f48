"""Layers."""

from .egat import EGAT
from .egat_conv import EGATConv
from .gat_conv import GATConv
from .gatv2_conv import GATv2Conv
from .gcn_conv import GCNConv
from .qagnn_conv import QAGNNConv
from .rgcn_conv import RGCNConv

__all__ = ["EGAT", "EGATConv", "GATConv", "GATv2Conv", "GCNConv", "QAGNNConv", "RGCNConv"]
