"""Halves the time that Triton's interpreter takes, without changing what it computes."""

import dataclasses

from triton.runtime import interpreter


def speed_up(patch):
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
        return launch(self, *args, **kwargs)

    patch.setattr(interpreter.InterpretedFunction, "__call__", call_patching_once)
    patch.setattr(interpreter.GridExecutor, "__call__", launch_afresh)
