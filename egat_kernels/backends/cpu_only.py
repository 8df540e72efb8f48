"""The arguments of the kernels that only the ``cpu`` back end has. csrc/cpu/cpu_only.h mirrors them."""

from dataclasses import dataclass

from torch import Tensor

from .csr import CSR


@dataclass(slots=True, kw_only=True)
class PlanPairs:
    """Fills the fields of :class:`~egat_kernels.graph.relation_pairs.RelationPairs`."""

    dst: CSR
    relation: CSR
    edges_by_pair: CSR
    pairs_by_dst: CSR
    offsets: Tensor


@dataclass(slots=True, kw_only=True)
class DegreeWeights:
    """``out`` is the result of :func:`~egat_kernels.graph.degrees.degree_weights`."""

    src: CSR
    dst: CSR
    add_self_loops: bool
    has_loops: bool
    symmetric: bool
    out: Tensor


@dataclass(slots=True, kw_only=True)
class UnsortedGcn:
    """``out = A @ x + bias`` for GCN's normalised matrix, or if ``transposed`` its transpose.

    ``x`` and ``out`` are float32 or float64 matrices. ``edge_index`` is unchecked, and may raise ``IndexError``. Its
    second row holds the sources if ``reversed``. With ``add_self_loops``, virtual loops replace the real ones.
    """

    edge_index: Tensor
    x: Tensor
    bias: Tensor | None
    out: Tensor
    add_self_loops: bool
    reversed: bool
    transposed: bool
