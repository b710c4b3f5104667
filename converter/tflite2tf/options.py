"""What a conversion can be asked to do."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Literal, NamedTuple, TypedDict

from tflite2tf.errors import UsageError

CHOICES = {
    "quantization": ("exact", "float", "fake-quant", "qdq"),
    "state": ("keep", "reset", "explicit"),
    "weights_dtype": ("float32", "float16", "bfloat16"),
    "qdq_types": ("uint8", "mixed", "int8"),
}
QUANTIZE_TARGETS = ("int8", "int16", "dynamic-range", "int4", "float16")
IO_TYPES = ("int8", "uint8", "int16")
KERAS_BACKENDS = ("tensorflow", "jax", "torch")
KERNELS = ("default", "reference")  # of LiteRT, for `run`
RESIZINGS = ("stretch", "crop", "pad")  # how a photo gets the size of an input
VERBOSE_VARIABLE = "TFLITE2TF_VERBOSE"  # set in the environment, it lets the runtimes' logs through


class ConversionOptions(TypedDict, total=False):
    """The options as the API's functions take them. None stands for the format's default."""

    quantization: Literal["exact", "float", "fake-quant", "qdq"] | None
    state: Literal["keep", "reset", "explicit"] | None
    signature: str | Sequence[str] | None
    inputs: str | Sequence[str] | None
    outputs: str | Sequence[str] | None
    batch: int | Literal["dynamic"] | None
    input_shape: Mapping[str, Sequence[int | None]] | None
    channels_first: bool | None
    weights_dtype: Literal["float32", "float16", "bfloat16"] | None
    trainable: bool | None
    qdq_types: Literal["uint8", "mixed", "int8"] | None
    builtins_only: bool | None
    flat: bool | None


class Options(NamedTuple):
    """The options that change what the export computes. An export records them, so that it can be validated later."""

    quantization: str = "exact"
    state: str = "keep"
    signature: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    batch: int | str | None = None
    input_shape: tuple[tuple[str, tuple[int | None, ...]], ...] = ()
    channels_first: bool = False
    weights_dtype: str = "float32"
    trainable: bool = False
    qdq_types: str = "uint8"
    builtins_only: bool = False
    flat: bool = False  # Keras source without blocks, as exports of format version 2 were

    @staticmethod
    def checked(given: Mapping[str, Any]) -> Options:
        """From keyword arguments, where None stands for the default."""
        if unknown := given.keys() - Options._fields:
            raise UsageError(f"there is no option {min(unknown)!r}; the options are {', '.join(Options._fields)}")
        options = Options(**{name: _checked(name, value) for name, value in given.items() if value is not None})
        if options.trainable and options.weights_dtype != "float32":
            raise UsageError(f"trainable weights are float32, so they cannot be stored as {options.weights_dtype}")
        return options

    def changed(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        return {name: value for name, value in self._asdict().items() if value != self._field_defaults[name]}


def _checked(name: str, value: Any) -> Any:
    if name in CHOICES and value not in CHOICES[name]:
        raise UsageError(f"{name} must be one of {', '.join(CHOICES[name])}, not {value!r}")
    if name in ("signature", "inputs", "outputs"):
        return names_of(name, value)
    if name == "batch" and value != "dynamic":
        return _size(value, "batch must be a positive number or 'dynamic'")
    if name == "input_shape":
        return _shapes(value)
    return bool(value) if name in ("channels_first", "trainable", "builtins_only", "flat") else value


def names_of(option: str, value: Any) -> tuple[str, ...]:
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(name, str) for name in names):
        raise UsageError(f"{option} takes a name or a list of names, not {value!r}")
    return tuple(dict.fromkeys(names))


def _shapes(value: Any) -> tuple[tuple[str, tuple[int | None, ...]], ...]:
    try:
        shapes = {name: list(shape) for name, shape in dict(value).items()}
    except (TypeError, ValueError) as error:
        raise UsageError(f"input_shape takes shapes by name, as in {{'image': (1, 8, 8, 3)}}, not {value!r}") from error
    complaint = "each size of an input shape must be positive, or ? (None in Python) to leave it free"
    return tuple(
        (name, tuple(None if size in (None, -1) else _size(size, complaint) for size in shapes[name]))
        for name in names_of("input_shape", shapes)
    )


def _size(value: Any, complaint: str) -> int:
    if not isinstance(value, Integral) or not 0 < int(value) < 2**31:
        raise UsageError(f"{complaint}, not {value!r}")
    return int(value)
