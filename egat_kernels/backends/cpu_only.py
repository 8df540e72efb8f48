"""The records that only the ``cpu`` back end runs. On other devices, PyTorch's own ops do the planning."""

from dataclasses import dataclass

from torch import Tensor

from .primitives import Groups


@dataclass(slots=True, kw_only=True)
class Group:
    """Fills ``out`` from a contiguous, unchecked int32 or int64 key per arc.

    If a key is out of range, ``out.longest`` is negative and nothing else is valid.
    """

    index: Tensor
    out: Groups


@dataclass(slots=True, kw_only=True)
class GroupEdges:
    """A :class:`Group` by each row of ``edge_index``, and the groups by edge. Twice as many arcs mean undirected."""

    edge_index: Tensor
    src: Groups
    dst: Groups
    edge: Groups


@dataclass(slots=True, kw_only=True)
class GroupPairs:
    """Fills the fields of :class:`~egat_kernels.ops.pairs.Pairs`."""

    receivers: Groups
    relations: Groups
    by_pair: Groups
    by_receiver: Groups
    offsets: Tensor


@dataclass(slots=True, kw_only=True)
class DegreeWeights:
    """``out`` is the result of :func:`~egat_kernels.ops.degrees.degree_weights`."""

    senders: Groups
    receivers: Groups
    looped: bool
    has_loops: bool
    symmetric: bool
    out: Tensor


@dataclass(slots=True, kw_only=True)
class UnsortedGcn:
    """``out = A @ x + bias`` for GCN's normalised matrix, or if ``transposed`` its transpose.

    ``x`` and ``out`` are float32 or float64 matrices. ``edge_index`` is unchecked, and may raise ``IndexError``. Its
    second row holds the senders if ``reversed``. With ``looped``, virtual loops replace the real ones.
    """

    edge_index: Tensor
    x: Tensor
    bias: Tensor | None
    out: Tensor
    looped: bool
    reversed: bool
    transposed: bool
