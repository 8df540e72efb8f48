import pytest


@pytest.fixture
def fast_kernel(kernel):
    """Every kernel back end but the slow Triton interpreter: for layer logic, on paths that other tests run there."""
    if kernel.name == "triton" and kernel.emulated:
        pytest.skip("adds no kernel path, and the interpreter is slow")
    return kernel
