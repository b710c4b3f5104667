"""Checks of what callers pass to the public functions, so that a wrong kind of argument is a UsageError."""

import os
from pathlib import Path

from tflite2tf.containers import ModelFile, Source, open_source
from tflite2tf.errors import UsageError
from tflite2tf.ir import Model, verify
from tflite2tf.ir.copying import copy_model
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.planning import typed_model


def path_of(given: object, role: str) -> Path:
    """Returns the path. `role` names the argument in the error."""
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"{role} must be a path, not {type(given).__name__}")
    return Path(given)


def model_of(source: Source | ModelFile | Model, member: str | None = None) -> Model:
    """Returns a typed op graph that the caller may change. One that was passed in is copied."""
    if not isinstance(source, Model):
        return typed_model(open_source(source, member))
    _refuse_member(member)
    verify(source)  # the user may have edited the graph, so nothing in it is taken on trust
    return infer_types(copy_model(source))


def file_of(source: Source | ModelFile | Model, member: str | None = None) -> ModelFile:
    """Returns the bytes that LiteRT can run. An op graph is written as it now is, with the user's edits."""
    if not isinstance(source, Model):
        return open_source(source, member)
    from tflite2tf.backends.tflite.writer import model_bytes

    return open_source(model_bytes(model_of(source, member)))


def _refuse_member(member: str | None) -> None:
    if member is not None:
        raise UsageError("an op graph has no members; pass `member` to load()")
