"""Layers."""

from .egat import EGAT
from .egat_conv import EGATConv

__all__ = ["EGAT", "EGATConv"]
