"""An archive of weights that the user has edited. Those that it leaves out stay as they are."""

from collections import Counter
from pathlib import Path

import numpy as np

from tflite2tf.backends.npz import NPZ
from tflite2tf.backends.npz.writer import named_weights
from tflite2tf.errors import UnsupportedError, UsageError, quoted
from tflite2tf.files.archives import member_names
from tflite2tf.files.arrays import read_arrays
from tflite2tf.ir import Array, Constant, DType, Model, Value
from tflite2tf.ir.constant import Derivation
from tflite2tf.options import RECORD_NAME, Options
from tflite2tf.runtimes.candidate import ExportFile
from tflite2tf.runtimes.tuning import Tuned, TunedReader, paired

_FIELDS = ("scale", "zero_point", "axis", "block_shape")


class NpzReader(TunedReader):
    unties_biases = False

    def open(self, path: Path, original: Model) -> ExportFile | None:
        keys, known = {name.removesuffix(".npy") for name in member_names(path)}, named_weights(original)
        weights = {key for key in keys if key in known or key.rpartition("/")[2] not in _FIELDS}
        if not weights & known.keys() or any(key.startswith(RECORD_NAME) for key in keys):  # Keras's have that
            return None
        arrays = read_arrays(path)
        if 2 * sum(key in known and arrays[key].shape == known[key].shape for key in weights) < len(weights):
            return None
        quantized = [key for key in weights & known.keys() if known[key].is_quantized]
        has_codes = any(f"{key}/scale" in keys or arrays[key].dtype.kind != "f" for key in quantized)
        return ExportFile(path, NPZ.name, Options(quantization="float" if quantized and not has_codes else "exact"))

    def read(self, export: ExportFile, model: Model, scratch: Path) -> Tuned:
        arrays, known = read_arrays(export.path), named_weights(model)
        given = {name: value for name, value in known.items() if name in arrays}
        repeats = Counter(value.name for value in known.values())
        if len(given) < len(known) and (vague := [name for name in given if repeats[given[name].name] > 1]):
            raise UsageError(
                f"several tensors are named {quoted(vague[0])}; pass the options that the archive was written with"
            )
        exported, found = {}, {name: array for name, array in arrays.items() if name not in given}
        for name, value in given.items():
            assert value.constant is not None
            fields = {field: found.pop(f"{name}/{field}") for field in _FIELDS if f"{name}/{field}" in found}
            if value.dtype is not DType.STRING:
                exported[name], found[name] = _as_reals(name, value, value.constant, arrays[name], fields)
            elif not np.array_equal(arrays[name], value.constant.numpy().astype("S")):
                raise UnsupportedError(f"{quoted(name)} holds strings, which are no weights, and they have changed")
        return Tuned(paired(export, exported, found), can_run=False)


def _as_reals(
    name: str, value: Value, stored: Constant, data: Array, fields: dict[str, Array]
) -> tuple[Derivation, Array]:
    """Both the exported weight and the edited one, with the scales that each has."""
    quantization = value.quantization
    if quantization is None or not value.is_quantized or data.shape != stored.shape:
        return Derivation(np.asarray, (stored,)), data
    edited = quantization._replace(
        scale=fields.get("scale", quantization.scale), zero_point=fields.get("zero_point", quantization.zero_point)
    )
    try:
        reals = edited.dequantize(data).reshape(data.shape)
    except (ValueError, IndexError) as error:
        raise UsageError(f"the scales or zero points of {quoted(name)} do not fit its shape") from error
    return Derivation(
        np.asarray, (Constant.derived(DType.FLOAT32, stored.shape, quantization.dequantize, stored),)
    ), reals
