"""The weights by name, as an archive that `numpy.load` reads."""

import io
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tflite2tf.analyses.stored_weights import weights_of
from tflite2tf.backends.npz.comments import comment_for
from tflite2tf.files.archives import write_archive
from tflite2tf.ir import Array, DType, Model, Quantization, Value
from tflite2tf.limits import DATA_BYTES
from tflite2tf.options import Options
from tflite2tf.text.names import unused_name
from tflite2tf.text.quoting import printable

_NOT_IN_NUMPY = (DType.BFLOAT16, DType.FLOAT8_E4M3FN, DType.FLOAT8_E5M2)
_LONGEST_NAME = 2**15  # bytes; a zip archive's field for the length has 16 bits


def write_npz(model: Model, options: Options, path: Path) -> None:
    arrays = _arrays(model, widens_floats=options.quantization == "float")
    write_archive(path, ((name + ".npy", _npy(array)) for name, array in arrays), comment_for(options))


def named_weights(model: Model) -> dict[str, Value]:
    named: dict[str, Value] = {}
    repeats = Counter[str]()
    for value in weights_of(model):
        # Unpacking the archive must not lead out of its folder.
        parts = printable(value.name).replace("\\", "_").split("/")
        name = "/".join("_" if part in ("", "..") else part for part in parts) if value.name else "weights"
        name = name.encode()[:_LONGEST_NAME].decode(errors="ignore")
        named[unused_name(f"{name}_{repeats[name]}" if repeats[name] else name, named)] = value
        repeats[name] += 1
    return named


def _arrays(model: Model, widens_floats: bool) -> Iterator[tuple[str, Array]]:
    weights = named_weights(model)
    budget = DATA_BYTES.budget(model.file_bytes)
    for value in weights.values():
        budget.spend(_member_bytes(value))
    taken = set(weights)
    for name, value in weights.items():
        assert value.constant is not None
        array = value.constant.numpy()
        dtype = value.constant.dtype
        if dtype in _NOT_IN_NUMPY or (widens_floats and dtype is DType.FLOAT16):
            array = array.astype(np.float32)
        yield name, array.astype("S") if dtype is DType.STRING else array
        if value.is_quantized and (quantization := value.quantization):
            parameters = _parameters(quantization, array.shape)
            layout = (
                ("block_shape", quantization.block_shape) if quantization.block_shape else ("axis", quantization.axis)
            )
            for field, data in (*parameters.items(), layout):
                taken.add(key := unused_name(f"{name}/{field}", taken))
                yield key, np.asarray(data)


def _parameters(quantization: Quantization, shape: tuple[int, ...]) -> dict[str, Array]:
    """Returns the scales and zero points. Blocks have an entry each, also where the file has one for several."""
    parameters = {"scale": quantization.scale, "zero_point": quantization.zero_point}
    if quantization.block_shape is None:
        return parameters
    blocks = [-(-size // step) for size, step in zip(shape, quantization.block_shape)]
    return {
        field: np.broadcast_to(data.astype(np.float32) if DType.of(data) in _NOT_IN_NUMPY else data, blocks)
        for field, data in parameters.items()
    }


def _member_bytes(value: Value) -> int:
    """Returns what it takes in the archive, where every string is as long as the longest."""
    constant = value.constant
    assert constant is not None
    width = max(map(len, constant.numpy().flat), default=0) if constant.dtype is DType.STRING else 0
    scales = _parameters(value.quantization, constant.shape)["scale"].size if value.quantization else 0
    return constant.size * (width or constant.dtype.numpy.itemsize) + 12 * scales


def _npy(array: Array) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=False)
    return stream.getvalue()
