"""What a benchmark is, and how its step is run, checked and weighed."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.profiler import ProfilerActivity, profile

Step = Callable[[], list[Tensor]]
Arguments = tuple[Any, ...]


@dataclass
class Workload:
    """One call of a module, for every contender.

    Attributes:
        module: Builds the module for a value of ``backend``.
        arguments: What ours is called with. Tensors that require a gradient get one.
        peers: PyG's forms by name, each giving its module (with the same state dict) and arguments. They are timed
            eager and compiled, and the first is the reference for results.
        floor: The work that no implementation can avoid, given our module.
        floor_inputs: What else the floor reads that gets a gradient.
        is_random: Whether contenders draw different masks in training, so that they must be compared without.
        has_batch_norm: Whether compiled code rounds its statistics so differently that only eager results compare.
        peer_bytes: About what the peers need; they are left out where that does not fit.
    """

    module: Callable[[str], nn.Module]
    arguments: Arguments
    peers: Mapping[str, Callable[[], tuple[nn.Module, Arguments]]] = field(default_factory=dict)
    floor: Callable[[Any], Any] | None = None
    floor_inputs: Sequence[Tensor] = ()
    is_random: bool = False
    has_batch_norm: bool = False
    peer_bytes: int = 0
    note: str = ""

    @functools.cached_property
    def state(self) -> dict[str, Tensor]:
        torch.manual_seed(0)
        return copy.deepcopy(self.module("pyg").state_dict())

    def step(self, contender: str, train: bool = True, dynamic: bool = False, checking: bool = False) -> Step:
        """A back end's name, ``floor``, a peer's name, or that followed by ``-compiled``."""
        name = contender.removesuffix("-compiled")
        module, arguments = (
            self.peers[name]()
            if name in self.peers
            else (self.module("fused" if name == "floor" else name), self.arguments)
        )
        first = next(value for value in self.arguments if isinstance(value, Tensor) and value.is_floating_point())
        module.load_state_dict(self.state)
        module.to(first.device, first.dtype).train(train and not (checking and self.is_random))
        forward = functools.partial(module if name == contender else torch.compile(module, dynamic=dynamic), *arguments)
        if name == "floor" and self.floor is not None:
            forward, arguments = functools.partial(self.floor, module), (*arguments, *self.floor_inputs)
        inputs = [value for value in arguments if isinstance(value, Tensor) and value.requires_grad]
        return _step(forward, [*inputs, *(value for _, value in sorted(module.named_parameters()))], train)


def _step(forward: Callable[[], Any], leaves: list[Tensor], train: bool) -> Step:
    """Forward, and when training backward from every output. Returns the outputs, then the gradients."""
    grads: list[Tensor] = []

    def step() -> list[Tensor]:
        with torch.set_grad_enabled(train):
            result = forward()
        outputs = [out for out in (result if isinstance(result, (tuple, list)) else [result]) if out is not None]
        if not train:
            return outputs
        if not grads:
            generator = torch.Generator().manual_seed(1)
            grads.extend(torch.randn(out.shape, generator=generator).to(out) for out in outputs)
        found = torch.autograd.grad(outputs, leaves, grads, allow_unused=True)
        return outputs + [grad for grad in found if grad is not None]

    return step


def finished(step: Step, device: torch.device) -> Callable[[], None]:
    """The step, waiting for the device."""

    def run() -> None:
        step()
        if device.type == "cuda":
            torch.cuda.synchronize(device)

    return run


def disagreement(results: list[Tensor], reference: list[Tensor]) -> float:
    """The largest relative error in norm; NaN if any value is.

    A gradient that is zero but for rounding (a bias before a batch norm, say) is measured against a thousandth of the
    largest result instead of against itself.
    """
    sizes = torch.stack([want.detach().float().norm() for want in reference])
    errors = torch.stack(
        [(got.detach().float() - want.detach().float()).norm() for got, want in zip(results, reference, strict=True)]
    )
    return (errors / sizes.clamp(min=sizes.max() / 1000)).max().item()


def tolerance(dtype: torch.dtype) -> float:
    """Random scores can land on either side of LeakyReLU's kink, so this is looser than the tests' tolerance."""
    return 2e-3 if dtype == torch.float32 else 1e-1


def peak_bytes(step: Step, device: torch.device) -> int:
    """The most tensor memory that one step holds beyond its inputs; results and kernels' scratch included."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        step()
        return torch.cuda.max_memory_allocated(device) - before
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as trace:
        step()
    events = [event for event in trace.profiler.kineto_results.events() if event.name() == "[memory]"]
    return int(
        torch.tensor([event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]).cumsum(0).max()
    )
