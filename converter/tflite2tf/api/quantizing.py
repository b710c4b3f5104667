"""Making a .tflite smaller."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Literal

from tflite2tf.api.arguments import file_of, path_of
from tflite2tf.api.editing import find_tensor
from tflite2tf.api.labels import labels_of
from tflite2tf.api.tflite_destination import TfliteDestination
from tflite2tf.containers import Source
from tflite2tf.errors import UnsupportedError, UsageError
from tflite2tf.inputs import Data, Fitting
from tflite2tf.ir import DType, Model
from tflite2tf.options import IO_TYPES, QUANTIZE_TARGETS, names_of
from tflite2tf.planning import typed_model
from tflite2tf.quantizer.quantize import Quantizer, Request
from tflite2tf.quantizer.results import QuantizationResult
from tflite2tf.runtimes.worker import RuntimeUnavailable, exclusive_use


def quantize(
    source: Source | Model,
    destination: str | os.PathLike[str],
    *,
    to: Literal["int8", "int16", "dynamic-range", "int4", "float16"] = "int8",
    data: Data | None = None,
    io_type: Literal["int8", "uint8", "int16"] | None = None,
    keep_float: str | Sequence[str] | None = None,
    labels: str | os.PathLike[str] | Sequence[str] | None = None,
    member: str | None = None,
    force: bool = False,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    resize: str | None = None,
    sample_rate: int | None = None,
    progress: Callable[[int], None] | None = None,
) -> QuantizationResult:
    """Writes a quantized copy of a .tflite, and measures it against the original.

    int8 and int16 calibrate on `data`, of which a tenth is held back for that. `progress` gets the number of samples.
    """
    if to not in QUANTIZE_TARGETS:
        raise UsageError(f"to must be one of {', '.join(QUANTIZE_TARGETS)}, not {to!r}")
    if io_type not in (None, *IO_TYPES):
        raise UsageError(f"io_type must be one of {', '.join(IO_TYPES)}, not {io_type!r}")
    file = file_of(source, member)
    target = TfliteDestination(path_of(destination, "the destination"), file, force, command="quantize")
    file = target.without_companions(file)
    model = typed_model(file)
    request = Request(
        to=to,
        data=data,
        fitting=Fitting.checked(mean, std, resize, sample_rate),
        io_type=DType(io_type) if io_type else None,
        keep_float=[find_tensor(model, name) for name in names_of("keep_float", keep_float or ())],
        labels=labels_of(labels),
        progress=progress,
    )
    quantizer = Quantizer(file, model, request)
    with exclusive_use(), target.staged(is_read_back=True) as staging:
        try:
            result = quantizer.write(staging)
        except RuntimeUnavailable as error:
            raise UnsupportedError(str(error)) from error
    result.destination = target.path
    result.notes += target.notes
    result.warnings += target.warnings
    return result
