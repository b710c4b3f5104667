"""Checks of what callers pass to the public functions, so that a wrong kind of argument is a UsageError."""

import inspect
import os
from collections.abc import Callable, Mapping
from numbers import Integral
from pathlib import Path
from typing import TypeVar

import numpy as np

from tflite2tf.containers import ModelFile, Source, open_source
from tflite2tf.errors import UsageError
from tflite2tf.ir import Constant, DType, Model, verify
from tflite2tf.ir.copying import copy_model
from tflite2tf.options import ConversionOptions
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.planning import typed_model

_Function = TypeVar("_Function", bound=Callable[..., object])


def shows_options(function: _Function) -> _Function:
    """Has `help` and a notebook's completion list the keywords for which `**options` stands."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    options = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint.__forward_arg__)
        for name, hint in ConversionOptions.__annotations__.items()
    ]
    function.__signature__ = signature.replace(parameters=[*own, *options])  # type: ignore[attr-defined]
    return function


def path_of(given: object, role: str) -> Path:
    """Returns the path. `role` names the argument in the error."""
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"{role} must be a path, not {type(given).__name__}")
    return Path(given)


def checked_seed(seed: int) -> int:
    if not isinstance(seed, Integral):
        raise UsageError(f"the seed must be a whole number, not {seed!r}")
    if seed < 0:
        raise UsageError(f"the seed may not be negative, but is {seed}")
    return int(seed)


def model_of(source: Source | ModelFile | Model, member: str | None = None) -> Model:
    """Returns a typed op graph that the caller may change. One that was passed in is copied."""
    if not isinstance(source, Model):
        return typed_model(open_source(source, member))
    _refuse_member(member)
    verify(source)  # the user may have edited the graph, so nothing in it is taken on trust
    model = copy_model(source)
    model.metadata = _as_constants(source.metadata, "metadata")
    model.packed_files = _as_constants(source.packed_files, "packed_files")
    return infer_types(model)


def file_of(source: Source | ModelFile | Model, member: str | None = None) -> ModelFile:
    """Returns the bytes that LiteRT can run. An op graph is written as it now is, with the user's edits."""
    if not isinstance(source, Model):
        return open_source(source, member)
    from tflite2tf.backends.tflite.metadata import follow_edits
    from tflite2tf.backends.tflite.writer import model_bytes

    model = model_of(source, member)
    follow_edits(model)
    return open_source(model_bytes(model))


def _as_constants(blobs: Mapping[str, object], field: str) -> dict[str, Constant]:
    """Users may have put bytes there."""
    constants = {}
    for name, blob in blobs.items():
        if isinstance(blob, bytes | bytearray | memoryview):
            blob = Constant.of(np.frombuffer(bytes(blob), np.uint8))
        if not isinstance(name, str) or not isinstance(blob, Constant) or blob.dtype is not DType.UINT8:
            raise UsageError(
                f"{field} holds bytes or uint8 constants by their names, and {name!r} is not such an entry"
            )
        constants[name] = blob
    return constants


def _refuse_member(member: str | None) -> None:
    if member is not None:
        raise UsageError("an op graph has no members; pass `member` to load()")
