"""The comparison of a back end's plan with the one that PyTorch's own ops make."""

import torch

from egat_kernels.backends.interface import FakeBackend
from egat_kernels.graph.planning import flatten, new_plan, plan_with_torch


def assert_same_plans(backend, index, sizes, undirected=False):
    ours = new_plan(backend, index.to(backend.device).contiguous(), sizes, undirected)
    plain = new_plan(FakeBackend(index.device), index, sizes, undirected)
    stats, expected = backend.plan(ours), plan_with_torch(plain)
    assert stats.valid == expected.valid
    if expected.valid:
        assert stats == expected
        torch.testing.assert_close(flatten(ours.csrs), flatten(plain.csrs), rtol=0, atol=0, check_device=False)
