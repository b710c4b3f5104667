"""The back ends. A new one is a folder here, and an entry in `BACKENDS`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tflite2tf.backends.keras import KerasBackend
from tflite2tf.backends.npz import NpzBackend
from tflite2tf.backends.onnx import OnnxBackend
from tflite2tf.backends.protocol import Backend, Format
from tflite2tf.backends.tensorflow import TensorFlowBackend
from tflite2tf.backends.tflite import TfliteBackend
from tflite2tf.backends.torch import TorchBackend
from tflite2tf.containers.kinds import PACKED_SUFFIXES
from tflite2tf.errors import UsageError
from tflite2tf.options import Options

BACKENDS: tuple[Backend, ...] = (
    TensorFlowBackend(),
    KerasBackend(),
    TorchBackend(),
    OnnxBackend(),
    TfliteBackend(),
    NpzBackend(),
)
FORMATS = {format.name: format for backend in BACKENDS for format in backend.formats}
DEFAULT_FORMAT = BACKENDS[0].formats[0]

_OTHER_SPELLINGS = dict.fromkeys((".lite", ".tfl", *PACKED_SUFFIXES), ".tflite")
_RESTRICTED_OPTIONS = ("trainable", "state", "weights_dtype", "quantization", "qdq_types", "builtins_only", "flat")


def backend_of(format: Format) -> Backend:
    return next(backend for backend in BACKENDS if format in backend.formats)


def format_of(destination: Path, requested: str | None = None) -> Format:
    if requested is None:
        suffix = destination.suffix.lower()
        suffix = _OTHER_SPELLINGS.get(suffix, suffix)
        return next((format for format in FORMATS.values() if format.suffix == suffix), DEFAULT_FORMAT)
    if not isinstance(requested, str) or requested not in FORMATS:
        raise UsageError(f"format must be one of {', '.join(FORMATS)}, not {requested!r}")
    return FORMATS[requested]


def options_for(format: Format, given: Mapping[str, Any]) -> Options:
    """The options with the format's defaults filled in. Raises UsageError for one that it does not take."""
    defaults = {name: values[0] for name, values in format.choices.items() if given.get(name) is None}
    options = Options.checked({**given, **defaults})
    for name in _RESTRICTED_OPTIONS:
        value = getattr(options, name)
        if not _takes(format, name, value):
            flag = f"--{name.replace('_', '-')}" + (f" {value}" if isinstance(value, str) else "")
            takers = ", ".join(other.name for other in FORMATS.values() if _takes(other, name, value))
            raise UsageError(f"{flag} applies to {takers}, not to {format.name}")
    return options


def _takes(format: Format, option: str, value: Any) -> bool:
    return value in format.choices.get(option, (Options._field_defaults[option],))
