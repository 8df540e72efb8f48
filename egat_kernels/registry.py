"""Registers ops with ``torch.library``, as ``torch.ops.egat.<name>``, and gives them their autograd rule.

Saved programs and ``torch.compile``'s cache know an op by its name. So a released op keeps its schema and the shapes of
its results; one that must change gets a new name, ending in ``_v2``. tests/library/released_ops.txt lists them.

Eager calls skip the dispatcher unless something traces them, since that takes longer than a small graph's kernels.
"""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple, TypeVar, get_type_hints

import torch
from torch import Tensor

from .backends import get_backend
from .backends.csr import CSR
from .backends.interface import Backend, FakeBackend, require_fallback
from .derivatives import Tensors, vector_jacobian, widened
from .internals import is_batched, is_traced

LIBRARY = torch.library.Library("egat", "DEF")
# An op's host side reads the device's data. Inside a CUDA graph that would fail, or repeat what it read at capture.
READS_BACK = (torch.Tag.cudagraph_unsafe,)
SCHEMA_TYPES = {
    Tensor: "Tensor",
    Tensor | None: "Tensor?",
    CSR: "Tensor[]",
    CSR | None: "Tensor[]",
    bool: "bool",
    int: "int",
    float: "float",
}
Inputs = TypeVar("Inputs", bound=tuple)
Forward = Callable[[Backend, Inputs], list[Tensor]]


class Incoming(NamedTuple):
    """What a backward function gets beside the inputs."""

    saved: Sequence[Tensor]  # the forward function's results, from the first that it keeps for this purpose
    grads: Sequence[Any]  # of its differentiable results; None for an unused one, but never for a lone output
    wanted: Sequence[bool]  # whether each tensor among the inputs needs a gradient


def register(schema: str, compute: Callable, fake: Callable, tags: Sequence[torch.Tag] = ()) -> Any:
    """Defines an op for every device, and returns it."""
    name = schema.split("(", 1)[0]
    LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag, *tags))
    LIBRARY.impl(name, compute, "CompositeExplicitAutograd")
    torch.library.register_fake(f"egat::{name}", fake, lib=LIBRARY)
    return getattr(torch.ops.egat, name).default


def _to_arguments(inputs: tuple, csr_fields: list[int]) -> list[Any]:
    arguments = list(inputs)
    for field in csr_fields:
        arguments[field] = [] if inputs[field] is None else inputs[field].tensors()
    return arguments


def _from_arguments(arguments: Sequence[Any]) -> list[Any]:
    return [(CSR(*value) if value else None) if isinstance(value, list) else value for value in arguments]


def _no_grads(needs: Sequence[Any]) -> list[Any]:
    return [[None] * len(need) if isinstance(need, list) else None for need in needs]


def differentiable_op(
    inputs_type: type[Inputs],
    backward: Callable[[Backend, Inputs, Incoming], Sequence[Tensor | None]],
    reference: Callable[[Inputs], Sequence[Tensor]],
    *,
    outputs: int = 1,
    returns_weights: bool = False,
    saves_output: bool = False,
    tags: Sequence[torch.Tag] = (),
) -> Callable[[Forward[Inputs]], Callable[[str, Inputs], Sequence[Tensor]]]:
    """Makes ``forward(backend, inputs)`` an op of the same name, to be called with a back end's name and the inputs.

    ``inputs_type`` is a NamedTuple whose tensors come first; its fields are the op's schema. ``forward`` returns its
    ``outputs`` and then what it saves. With ``returns_weights`` the first saved tensor is differentiable too, and
    with ``saves_output`` the last output is saved before the others. ``backward`` returns a gradient for each tensor
    that is wanted, and anything for the others. Both also serve as fake implementations, so they read no tensor's
    values when ``backend.is_fake``. ``reference`` gives the differentiable results in plain PyTorch, for second
    derivatives and batched gradients.
    """
    types = {field: SCHEMA_TYPES[kind] for field, kind in get_type_hints(inputs_type).items()}
    schema = ", ".join(f"{kind} {field}" for field, kind in types.items())
    csr_fields = [position for position, kind in enumerate(types.values()) if kind == "Tensor[]"]
    num_tensors = sum(kind in ("Tensor", "Tensor?") for kind in types.values())
    num_results = outputs + returns_weights

    def reference_grads(tensors: Tensors, options: Sequence[Any], wanted: Sequence[bool], grads: Tensors) -> Tensors:
        def twin(leaves: Tensors) -> Tensors:
            fields: list[Any] = [*map(widened, leaves), *options]
            return reference(inputs_type(*fields))

        return vector_jacobian(twin, tensors, wanted, grads)

    def save_for_second(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
        ctx.backend, ctx.wanted = inputs[0], inputs[-num_results - 1]
        ctx.options = _from_arguments(inputs[1 + num_tensors : 1 + len(types)])
        ctx.save_for_backward(*inputs[1 : 1 + num_tensors], *inputs[-num_results:])

    def second_derivative(ctx: Any, grads: Tensors) -> tuple[Any, ...]:
        def first(leaves: Tensors) -> Tensors:
            found = reference_grads(leaves[:num_tensors], ctx.options, ctx.wanted, leaves[num_tensors:])
            return list(compress(found, ctx.wanted))

        require_fallback(ctx.backend, "a second derivative")
        needs = ctx.needs_input_grad
        found = vector_jacobian(first, ctx.saved_tensors, [*needs[1 : 1 + num_tensors], *needs[-num_results:]], grads)
        return None, *found[:num_tensors], *_no_grads(needs[1 + num_tensors : -num_results]), *found[num_tensors:]

    def decorate(forward: Forward[Inputs]) -> Callable[[str, Inputs], Sequence[Tensor]]:
        def define(name: str, extra: str, body: Callable[..., list[Tensor]]) -> Any:
            def run(backend: Backend, arguments: Sequence[Any]) -> list[Tensor]:
                return body(backend, inputs_type(*_from_arguments(arguments[: len(types)])), *arguments[len(types) :])

            return register(
                f"{name}(str backend, {schema}{extra}) -> Tensor[]",
                lambda backend, *arguments: run(get_backend(backend, arguments[0].device), arguments),
                lambda backend, *arguments: run(FakeBackend(arguments[0].device, backend), arguments),
                tags,
            )

        def wanted_grads(backend: Backend, inputs: Inputs, saved: Any, wanted: Any, *grads: Any) -> list[Tensor]:
            found = backward(backend, inputs, Incoming(saved, grads, wanted))
            return [grad for grad, want in zip(found, wanted, strict=True) if want and grad is not None]

        grad_schema = "".join(f", Tensor? grad_{result}" for result in range(num_results))
        op = define(forward.__name__, "", forward)
        backward_op = define(
            f"{forward.__name__}_backward", f", Tensor[] saved, bool[] wanted{grad_schema}", wanted_grads
        )

        def save(ctx: Any, backend: str, inputs: Sequence[Any], results: Sequence[Tensor]) -> None:
            ctx.backend, ctx.options, ctx.shape = backend, inputs[num_tensors:], results[0].shape
            ctx.save_for_backward(*inputs[:num_tensors], *results[outputs - saves_output :])
            ctx.set_materialize_grads(False)

        def gradients(ctx: Any, grads: Sequence[Any], wanted: Sequence[bool]) -> Sequence[Tensor | None]:
            tensors = ctx.saved_tensors
            inputs, saved = inputs_type(*tensors[:num_tensors], *ctx.options), tensors[num_tensors:]
            if outputs == 1 and grads[0] is None:
                grads = (tensors[0].new_zeros(ctx.shape), *grads[1:])
            if any(map(is_batched, grads)):
                require_fallback(ctx.backend, "a batch of gradients")
                return reference_grads(tensors[:num_tensors], ctx.options, wanted, grads)
            if not (torch.is_grad_enabled() or is_traced(tensors[0])):
                found = backward(get_backend(ctx.backend, tensors[0].device), inputs, Incoming(saved, grads, wanted))
                return [grad if want else None for grad, want in zip(found, wanted, strict=True)]
            saved = [tensor.detach() for tensor in saved]
            listed = iter(backward_op(ctx.backend, *_to_arguments(inputs, csr_fields), saved, wanted, *grads))
            return [next(listed) if want else None for want in wanted]

        def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
            save(ctx, inputs[0], _from_arguments(inputs[1:]), output)
            ctx.mark_non_differentiable(*output[num_results:])

        def op_backward(ctx: Any, grads: Sequence[Any]) -> tuple[Any, ...]:
            needs = ctx.needs_input_grad
            found = gradients(ctx, grads[:num_results], list(needs[1 : 1 + num_tensors]))
            return None, *found, *_no_grads(needs[1 + num_tensors :])

        torch.library.register_autograd(op, op_backward, setup_context=setup_context, lib=LIBRARY)
        torch.library.register_autograd(backward_op, second_derivative, setup_context=save_for_second, lib=LIBRARY)

        class Eager(torch.autograd.Function):
            @staticmethod
            def forward(ctx: Any, backend: str, inputs: Inputs, *tensors: Any) -> tuple[Tensor, ...]:
                results = forward(get_backend(backend, tensors[0].device), inputs)
                save(ctx, backend, inputs, results)
                return tuple(results[:num_results])

            @staticmethod
            def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
                return None, None, *gradients(ctx, grads, ctx.needs_input_grad[2:])

        Eager.__name__ = Eager.__qualname__ = forward.__name__

        def call(backend: str, inputs: Inputs) -> Sequence[Tensor]:
            if is_traced(inputs[0]):
                return op(backend, *_to_arguments(inputs, csr_fields))[:num_results]
            if torch.is_grad_enabled():
                return Eager.apply(backend, inputs, *inputs[:num_tensors])
            return forward(get_backend(backend, inputs[0].device), inputs)[:num_results]

        return call

    return decorate
