"""Layers."""

from .egat import EGAT
from .egat_conv import EGATConv
from .gat_conv import GATConv
from .gatv2_conv import GATv2Conv
from .gcn_conv import GCNConv
from .gin_conv import GINConv, GINEConv
from .qagnn_conv import QAGNNConv
from .rgcn_conv import RGCNConv
from .sage_conv import SAGEConv
from .transformer_conv import TransformerConv

__all__ = [
    "EGAT",
    "EGATConv",
    "GATConv",
    "GATv2Conv",
    "GCNConv",
    "GINConv",
    "GINEConv",
    "QAGNNConv",
    "RGCNConv",
    "SAGEConv",
    "TransformerConv",
]
