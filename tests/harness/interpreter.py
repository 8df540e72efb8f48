"""What the tests add to Triton's interpreter."""

import dataclasses

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter

# With this tuning, a graph of a few dozen edges has hubs of several chunks and sorts in several passes.
SMALLEST = {"hub_degree": 4, "sum_chunk": 1, "sweep_chunk": 2, "sort_fan": 4, "score_parts": 1}


def dot_by_fmas(builder, a, b, sums, *options):
    """A float32 product as a card computes it: each entry is one chain of FMAs.

    NumPy's order of summation depends on where in the tile an entry lies, and the backward pass needs equal bits.
    """
    total = sums.data
    for products in a.data.T[:, :, None].astype(np.float64) * b.data[:, None, :]:
        total = (total + products).astype(np.float32)
    return interpreter.TensorHandle(total, sums.dtype.scalar)


def narrow_to_nearest(builder, value, dtype):
    """The interpreter cuts a float32 down to bfloat16, where a card rounds it."""
    if (value.dtype.scalar, dtype.scalar) != (tl.float32, tl.bfloat16):
        return builder.cast_impl(value, dtype)
    rounded = torch.from_numpy(value.data.copy()).bfloat16().view(torch.uint16)
    return interpreter.TensorHandle(rounded.numpy(), dtype.scalar)


def adapt(patch):
    """Halves the time that the interpreter takes, and makes it round as a card does."""
    patch.setattr(interpreter.InterpreterBuilder, "create_fp_trunc", narrow_to_nearest)
    patch.setattr(interpreter.InterpreterBuilder, "create_dot", dot_by_fmas)

    # Triton 3.6 turns a loop's bound into an int in a way that NumPy 2.4 refuses.
    patch_tensor = interpreter._patch_lang_tensor

    def patch_tensor_and_its_index(tensor, scope):
        patch_tensor(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    patch.setattr(interpreter, "_patch_lang_tensor", patch_tensor_and_its_index)

    # It does every integer operation twice, for overflow assertions that are off outside debug mode.
    builder = interpreter.interpreter_builder
    patch.setattr(builder, "options", dataclasses.replace(builder.options, sanitize_overflow=False))

    # It patches the language anew in every call of a device function; once per module and launch is enough.
    patched, call, launch = set(), interpreter.InterpretedFunction.__call__, interpreter.GridExecutor.__call__

    def call_patching_once(self, *args, **kwargs):
        if self.fn.__module__ in patched:
            return self.rewrite()(*args, **kwargs)
        patched.add(self.fn.__module__)
        return call(self, *args, **kwargs)

    def launch_afresh(self, *args, **kwargs):
        patched.clear()
        with np.errstate(all="ignore"):  # Masked lanes divide by zero, as they do on a card.
            return launch(self, *args, **kwargs)

    patch.setattr(interpreter.InterpretedFunction, "__call__", call_patching_once)
    patch.setattr(interpreter.GridExecutor, "__call__", launch_afresh)


def watch_accesses(patch):
    """Returns a list that gets the addresses and the program of each access, and whether it is a store.

    The interpreter ignores what a kernel tells the compiler about alignment, so this also checks that.
    """
    accesses, set_attr = [], interpreter.TensorHandle.set_attr

    def watch(name, mask_at, is_store):
        access = getattr(interpreter.InterpreterBuilder, name)

        def watched(self, pointers, *rest, **options):
            mask = np.broadcast_to(rest[mask_at].data, pointers.data.shape).astype(bool)
            accesses.append((pointers.data[mask].astype(np.int64), self.grid_idx[0], is_store))
            return access(self, pointers, *rest, **options)

        patch.setattr(interpreter.InterpreterBuilder, name, watched)

    def set_checked_attr(self, name, values):
        if name == "tt.divisibility":
            addresses = self.data.astype(np.int64)
            assert not (addresses[addresses > 2**20] % values[0]).any()  # Those of an absent operand lie near null.
        set_attr(self, name, values)

    watch("create_masked_load", 0, False)
    watch("create_masked_store", 1, True)
    patch.setattr(interpreter.TensorHandle, "set_attr", set_checked_attr)
    return accesses
