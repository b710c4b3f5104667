"""An archive of weights that the user has edited. Those that it leaves out stay as they are."""

from collections import Counter
from pathlib import Path

import numpy as np

from tflite2tf.backends.npz.comments import recorded_options
from tflite2tf.backends.npz.formats import NPZ
from tflite2tf.backends.npz.writer import named_weights
from tflite2tf.errors import UnsupportedError, UsageError
from tflite2tf.files.archives import member_names
from tflite2tf.files.arrays import read_arrays
from tflite2tf.ir import Array, Constant, DType, Model, Quantization, Value
from tflite2tf.ir.constant import Derivation
from tflite2tf.record.file_tensors import Untying
from tflite2tf.record.format import RECORD_NAME
from tflite2tf.record.older import OPTIONS_NAME
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.tuning import Clamps, Original, Tuned, TunedReader, TunedWeight, require_shapes
from tflite2tf.text.quoting import quoted

_FIELDS = ("scale", "zero_point", "axis", "block_shape")
_FLOAT_ROUNDING = 1e-6
_MOST_GROWTH = 8  # the factor within which an edited array is taken to be as large as the original


class NpzReader(TunedReader):
    untying = Untying(biases=False, by_names=True)

    def open(self, path: Path, original: Model) -> ExportFile | None:
        keys = {name.removesuffix(".npy") for name in member_names(path)}
        known = named_weights(original)
        weights = {key for key in keys if key in known or key.rpartition("/")[2] not in _FIELDS}
        is_of_keras = any(key.startswith((RECORD_NAME, OPTIONS_NAME)) for key in keys)
        if is_of_keras or not weights & known.keys():
            return None
        arrays = read_arrays(path)
        if 2 * sum(key in known and arrays[key].shape == known[key].shape for key in weights) < len(weights):
            return None
        return ExportFile(path, NPZ.name, recorded_options(path), {}, arrays)

    def read(self, export: ExportFile, original: Original, scratch: Path) -> Tuned:
        arrays: dict[str, Array] = export.contents
        known = named_weights(original.convert())
        given = {name: value for name, value in known.items() if name in arrays}
        repeats = Counter(value.name for value in known.values())
        if len(given) < len(known) and (vague := [name for name in given if repeats[given[name].name] > 1]):
            raise UsageError(
                f"several tensors are named {quoted(vague[0])}; pass the options that the archive was written with"
            )
        exported: dict[str, Derivation] = {}
        found = {name: array for name, array in arrays.items() if name not in given}
        for name, value in given.items():
            assert value.constant is not None
            fields = {field: found.pop(f"{name}/{field}") for field in _FIELDS if f"{name}/{field}" in found}
            if value.dtype is not DType.STRING:
                exported[name], found[name] = _as_reals(name, value, value.constant, arrays[name], fields)
            elif not np.array_equal(arrays[name], value.constant.numpy().astype("S")):
                raise UnsupportedError(f"{quoted(name)} holds strings, which are no weights, and they have changed")
        require_shapes(export, {name: derivation.sources[0].shape for name, derivation in exported.items()}, found)
        weights = [TunedWeight(name, derivation, found[name]) for name, derivation in exported.items()]
        return Tuned(_without_stale_copies(weights, given), None, clamps=Clamps.UNKNOWN)


def _without_stale_copies(weights: list[TunedWeight], values: dict[str, Value]) -> list[TunedWeight]:
    """Drops a shared weight's unedited copies, which other signatures have under their own names."""
    edited = {weight.name for weight in weights if not np.array_equal(weight.data, weight.exported.load())}
    constants = {values[name].constant for name in edited}
    return [weight for weight in weights if weight.name in edited or values[weight.name].constant not in constants]


def _as_reals(
    name: str, value: Value, stored: Constant, data: Array, fields: dict[str, Array]
) -> tuple[Derivation, Array]:
    """Returns both the exported weight and the edited one in real numbers."""
    quantization = value.quantization
    if quantization is None or not value.is_quantized or data.shape != stored.shape:
        return Derivation(np.asarray, (stored,)), data
    exported = Derivation(np.asarray, (Constant.derived(DType.FLOAT32, stored.shape, quantization.dequantize, stored),))
    if not _holds_codes(name, data, stored.numpy(), quantization, "scale" in fields):
        before = exported.load()  # a float export may have multiplied by a bias's scale in another order
        return exported, np.where(np.isclose(data, before, _FLOAT_ROUNDING, 0), before, data)
    edited = quantization._replace(
        scale=fields.get("scale", quantization.scale), zero_point=fields.get("zero_point", quantization.zero_point)
    )
    try:
        return exported, edited.dequantize(data).reshape(data.shape)
    except (ValueError, IndexError) as error:
        raise UsageError(f"the scales or zero points of {quoted(name)} do not fit its shape") from error


def _holds_codes(name: str, data: Array, codes: Array, quantization: Quantization, has_scales: bool) -> bool:
    """Decides whether an array for a quantized tensor has codes or real numbers. Raises UsageError if it may be either.

    Integers are codes, and floats without scales are real numbers. But `codes * 0.9` is floats, and real numbers may
    have been put beside the old scales, so floats are also held against the size of the original in both forms.
    """
    if data.dtype.kind != "f":
        return True
    if not np.isfinite(data).all():
        return False  # which is refused for what it is
    like_codes, like_reals = (_are_alike_in_size(data, form) for form in (codes, quantization.dequantize(codes)))
    if not has_scales and (like_reals or not like_codes):
        return False
    are_whole = np.array_equal(data, np.rint(data))
    if has_scales and like_codes != like_reals:
        return like_codes
    if has_scales and are_whole and (data.any() or not quantization.zero_point.any()):
        return True
    raise UsageError(
        f"{quoted(name)} is floats that may be codes or real numbers. Store codes as integers; give real numbers"
        f" without {quoted(name + '/scale')}, or if they are as large as the codes, as integers with a scale"
    )


def _are_alike_in_size(first: Array, second: Array) -> bool:
    smaller, larger = sorted(float(np.abs(array.astype(np.float32)).mean()) for array in (first, second))
    return 0 < larger <= _MOST_GROWTH * smaller
