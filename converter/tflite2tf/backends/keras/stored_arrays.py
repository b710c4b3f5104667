"""The arrays of a generated model, which are kept in an archive beside its source."""

from collections.abc import Callable

import numpy as np

from tflite2tf.backends.keras.body import identifier
from tflite2tf.backends.keras.code import Code, call, literal
from tflite2tf.backends.keras.layer_names import short_name
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Array, Constant, DType, Value
from tflite2tf.ir.constant import Derivation
from tflite2tf.text.names import unused_name
from tflite2tf.text.quoting import quoted

_MOST_INLINE = 16  # elements
# On JAX and PyTorch, Keras has no 64-bit arithmetic, and none on the wider unsigned types.
_NARROWED = {DType.INT64: DType.INT32, DType.FLOAT64: DType.FLOAT32}
KERAS_TYPES = {
    DType.BOOL,
    DType.UINT8,
    DType.INT8,
    DType.INT16,
    DType.INT32,
    DType.FLOAT16,
    DType.BFLOAT16,
    DType.FLOAT32,
}


def keras_type(dtype: DType | None) -> str:
    """What a value inside the model is computed in."""
    if dtype is None or _NARROWED.get(dtype, dtype) not in KERAS_TYPES:
        raise UnsupportedError(f"Keras has no {dtype} on all of its back ends")
    return str(_NARROWED.get(dtype, dtype))


def keras_shape(value: Value) -> tuple[int | None, ...]:
    if value.shape is None:
        raise UnsupportedError(
            f"Keras needs the rank of {quoted(value.name)}; give the inputs' shapes with --input-shape"
        )
    return tuple(size if isinstance(size, int) else None for size in value.shape)


def narrowed(array: Array) -> Array:
    dtype = keras_type(DType.of(array))
    if array.dtype == np.float64:  # what was finite stays so
        array = np.where(np.isinf(array), array, array.clip(np.finfo(np.float32).min, np.finfo(np.float32).max))
    result = array.astype("float32" if dtype == "bfloat16" else dtype, copy=False)
    if array.dtype == np.int64 and not np.array_equal(result, array):
        raise UnsupportedError("a constant needs 64 bits, and Keras computes integers in 32")
    return result


class StoredArrays:
    def __init__(self) -> None:
        self.weights: dict[str, Derivation] = {}  # by their paths in Keras
        self.tables: dict[str, Derivation] = {}
        self.idle: set[str] = set()  # weights that a layer insists on, and that change no result
        self._constants: dict[Constant, str] = {}

    def weight(self, path: str, constant: Constant, arrange: Callable[[Array], Array] = np.asarray) -> None:
        self.weights[path] = Derivation(arrange, (constant,))

    def keep_weights_of(self, layers: set[str]) -> None:
        """Drops the weights of all other layers, such as one whose result only gave its shape."""
        self.weights = {path: weight for path, weight in self.weights.items() if layers & set(path.split("/")[:-1][:2])}

    def constant(self, constant: Constant, hint: str) -> Code:
        """An array that is not trained."""
        dtype = keras_type(constant.dtype)
        if 0 < constant.size <= _MOST_INLINE:
            array: Code = call("np.array", narrowed(constant.numpy()), "float32" if dtype == "bfloat16" else dtype)
        elif constant.size == 0 or (constant.numpy() == constant.numpy().flat[0]).all():
            fill = narrowed(constant.numpy().ravel()[:1])
            array = call("np.zeros", constant.shape, str(fill.dtype))
            if fill.tobytes().strip(b"\0"):
                array = call("np.full", constant.shape, fill[0], str(fill.dtype))
        else:
            array = self.table(constant, hint)
        return call("ops.cast", array, dtype) if dtype == "bfloat16" else array

    def table(self, constant: Constant, hint: str) -> Code:
        """One that is read from the archive."""
        if constant not in self._constants:
            self._constants[constant] = key = unused_name(identifier(short_name(hint) or "table"), self.tables)
            self.tables[key] = Derivation(narrowed, (constant,))
        return Code("constant({})", [literal(self._constants[constant])])
