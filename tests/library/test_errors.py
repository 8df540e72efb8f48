"""Bad input is refused by name, before any kernel runs."""

import warnings

import pytest
import torch

from egat_kernels import BackendUnavailable, Graph, available_backends, backends, graph_attention, line_attention
from egat_kernels.__main__ import describe
from egat_kernels.backends import native
from egat_kernels.nn import EGAT, EGATConv

EDGES = torch.tensor([[0, 1, 2], [1, 2, 3]])
META = torch.device("meta")


def arguments(device, **changes):
    good = {"x": torch.ones(4, 2, 5), "edge_index": EDGES, "edge_attr": torch.ones(3, 2, 6)}
    good |= {"att_dst": torch.ones(2, 5), "att_src": torch.ones(2, 5), "att_edge": torch.ones(2, 6)}
    movable = (torch.Tensor, Graph)
    return {k: v.to(device) if isinstance(v, movable) and v.device != META else v for k, v in (good | changes).items()}


BAD = [
    ({"edge_index": torch.tensor([[0, 1, 4], [1, 2, 3]])}, IndexError, "edge_index holds 4"),
    ({"edge_index": torch.tensor([[0, 1, 2], [1, -1, 3]])}, IndexError, "edge_index holds -1"),
    ({"edge_index": EDGES + 2**32}, IndexError, "edge_index holds 4294967298"),
    ({"edge_index": EDGES.float()}, TypeError, "edge_index.*float32"),
    ({"edge_index": EDGES.t()}, ValueError, r"edge_index.*\[3, 2\]"),
    ({"edge_index": EDGES.tolist()}, TypeError, "edge_index.*list"),
    ({"edge_index": EDGES.to_sparse()}, ValueError, "sparse edge_index must have a row per destination"),
    ({"edge_index": EDGES.to(META)}, ValueError, "edge_index.*meta"),
    ({"edge_index": Graph(EDGES, 5)}, ValueError, r"edge_index.*\(5, 5\)"),
    ({"edge_index": Graph(EDGES, (3, 4))}, ValueError, r"edge_index.*\(3, 4\)"),
    ({"edge_index": Graph(EDGES, 4), "undirected": True}, ValueError, "undirected=False"),
    ({"edge_index": Graph(EDGES, 4, edge_type=EDGES[0])}, ValueError, "edge_attr is ambiguous"),
    ({"x": torch.ones(3, 2, 5)}, IndexError, "edge_index holds 3.*3 nodes"),
    ({"x": torch.ones(4, 10)}, ValueError, r"x must.*\[4, 10\]"),
    ({"x": torch.ones(4, 2, 0)}, ValueError, "x must have at least"),
    ({"x": torch.ones(4, 2, 5, dtype=torch.long)}, TypeError, "x must.*int64"),
    ({"edge_attr": torch.ones(2, 2, 6)}, ValueError, "edge_attr.*2 rows"),
    ({"edge_attr": torch.ones(3, 1, 6)}, ValueError, r"edge_attr.*\[3, 1, 6\]"),
    ({"edge_attr": torch.ones(3, 2, 6).half()}, TypeError, "edge_attr.*float16"),
    ({"edge_attr": torch.ones(3, 2, 6, device=META)}, ValueError, "edge_attr.*meta"),
    ({"edge_attr": None}, TypeError, "edge_attr.*NoneType"),
    ({"edge_type": torch.tensor([0, 3, 1])}, IndexError, "edge_type holds 3"),
    ({"edge_type": torch.tensor([0, -2, 1])}, IndexError, "edge_type holds -2"),
    ({"edge_type": torch.tensor([0, 1])}, ValueError, r"edge_type.*\[2\]"),
    ({"att_src": torch.ones(2, 6)}, ValueError, r"att_src.*\[2, 6\]"),
    ({"att_edge": torch.ones(2, 6, device=META)}, ValueError, "att_edge.*meta"),
    ({"negative_slope": 1.5}, ValueError, "negative_slope.*1.5"),
    ({"negative_slope": float("nan")}, ValueError, "negative_slope.*nan"),
    ({"loop_fill": "max"}, ValueError, "loop_fill.*max"),
]


@pytest.mark.parametrize(("changes", "error", "message"), BAD, ids=[row[2] for row in BAD])
def test_bad_arguments(target, changes, error, message):
    with pytest.raises(error, match=message):
        graph_attention(**arguments(target.device, **changes), backend=target.name)


def test_line_attention_checks_its_own_vectors():
    x, edge_index, edge_attr, node_sized, _, edge_sized = arguments("cpu").values()
    with pytest.raises(ValueError, match="att_via"):
        line_attention(x, edge_index, edge_attr, edge_sized, edge_sized, edge_sized)
    with pytest.raises(ValueError, match="att_dst"):
        line_attention(x, edge_index, edge_attr, node_sized, edge_sized, node_sized)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Graph(EDGES, -1), "num_nodes"),
        (lambda: Graph(EDGES, 4.0), "num_nodes"),
        (lambda: Graph(EDGES, torch.tensor(4.0)), "num_nodes"),
        (lambda: Graph(EDGES, torch.tensor(True)), "num_nodes"),
        (lambda: Graph(EDGES, 2**31), "num_nodes must be at most"),
        (lambda: Graph(EDGES[:, :1].expand(2, 2**30), 4), "edge_index must have at most"),
        (lambda: Graph(EDGES, (3, 4), undirected=True), "undirected"),
        (lambda: EGATConv(3, 2, 0, 1), "out_channels"),
        (lambda: EGATConv(3, 2, 1, 1, backend="gpu"), "backend.*gpu"),
        (lambda: EGATConv(3, 2, 1, 1, via_fill="ones"), "via_fill"),
        (lambda: EGATConv(3, 2, 1, 1)(torch.ones(4, 5), EDGES, torch.ones(3, 2)), r"x must.*\[4, 5\]"),
        (lambda: EGAT(3, 2, 10, 2, heads=4), "heads must divide"),
        (lambda: EGAT(3, 2, 8, 2, merge="max"), "merge"),
    ],
)
def test_bad_settings(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.fixture
def fresh_choice():
    caches = (backends.get_backend, backends.fastest_backend, backends._resolve, native.load)
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


def test_with_no_kernel_fused_warns_once_and_a_named_back_end_refuses(fresh_choice, monkeypatch):
    monkeypatch.setitem(backends.FACTORIES, "cpu", lambda device: native.load("missing"))
    with warnings.catch_warnings(record=True, action="always") as caught:
        results = [graph_attention(**arguments("cpu")) for _ in range(2)]
    assert ["pip install" in str(warning.message) for warning in caught] == [True]
    torch.testing.assert_close(results[0], graph_attention(**arguments("cpu"), backend="pyg"))
    assert "cpu" not in available_backends()
    with pytest.raises(BackendUnavailable, match=r"'cpu' cannot run.*pip install"):
        graph_attention(**arguments("cpu"), backend="cpu")


def test_on_a_gpu_fused_prefers_cuda_and_falls_back_to_triton(fresh_choice, monkeypatch):
    monkeypatch.setitem(backends.FACTORIES, "triton", lambda device: object())
    monkeypatch.setitem(backends.FACTORIES, "cuda", lambda device: object() if device.index else native.load("missing"))
    assert [backends.kernels_for("fused", torch.device("cuda", i), torch.float32) for i in (0, 1)] == ["triton", "cuda"]
    with pytest.raises(BackendUnavailable, match="float64"):
        backends.resolve("cuda", torch.device("cuda", 1), torch.float64)


def test_cuda_refuses_cpu_tensors():
    with pytest.raises(BackendUnavailable, match="needs CUDA tensors"):
        native.CudaBackend(torch.device("cpu"))


def test_a_build_from_other_sources_is_refused(fresh_choice, monkeypatch):
    native.load(native.instruction_set())
    native.load.cache_clear()
    monkeypatch.setattr(native, "fingerprint", lambda sources: "edited")
    with pytest.raises(RuntimeError, match="built from other sources"):
        graph_attention(**arguments("cpu"))


def test_the_report_names_what_can_run():
    facts = describe()
    assert {"fused", "cpu", "pyg"} <= set(facts["backends"].split(", "))
    assert facts["torch"] == torch.__version__
