"""The types and arrays of a generated model. Its larger arrays are kept in an archive beside its source."""

from collections.abc import Callable, Container, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.analyses.tensor_names import short_name
from tflite2tf.backends.keras.vocabulary import RESERVED, ops
from tflite2tf.codegen.expressions import Code, LateText, call
from tflite2tf.codegen.labels import Label
from tflite2tf.codegen.names import NamePool, identifier
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Array, Constant, DType, Value
from tflite2tf.ir.constant import Derivation
from tflite2tf.text.quoting import quoted

_MOST_INLINE = 16  # elements
_LONGEST_INLINE = 76  # characters, of floats
_RANGE = ".range"  # as the templates spell it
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
    """Returns the type that a value inside the model is computed in."""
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
    """Returns the array in the type that Keras computes it in. One of bfloat16, which NumPy lacks, becomes float32."""
    dtype = keras_type(DType.of(array))
    if array.dtype == np.float64:  # what was finite stays so
        array = np.where(np.isinf(array), array, array.clip(np.finfo(np.float32).min, np.finfo(np.float32).max))
    result = array.astype("float32" if dtype == "bfloat16" else dtype, copy=False)
    if array.dtype == np.int64 and not np.array_equal(result, array):
        raise UnsupportedError("a constant needs 64 bits, and Keras computes integers in 32")
    return result


class _LayerWeight(NamedTuple):
    layer: LateText
    wrapper: str  # what a layer around that one adds to its name
    path: str  # inside the layer
    derivation: Derivation
    is_idle: bool


class StoredArrays:
    """The contents of the archive, which `finish` fills in once the layers have their names."""

    def __init__(self) -> None:
        self.weights: dict[str, Derivation] = {}  # by their paths in Keras
        self.idle: set[str] = set()  # the paths of weights that a layer insists on, and that change no result
        self.tables: dict[str, Derivation] = {}  # arrays that are not trained
        self._layer_weights: list[_LayerWeight] = []
        self._table_keys: dict[Constant, Label] = {}
        self._ranges: dict[tuple[LateText, str], Constant] = {}  # by a name and an ending
        self._key_pool = NamePool()

    def add_weight(
        self,
        layer: LateText,
        path: str,
        constant: Constant,
        arrange: Callable[[Array], Array] = np.asarray,
        wrapper: str = "",
        is_idle: bool = False,
    ) -> None:
        self._layer_weights.append(_LayerWeight(layer, wrapper, path, Derivation(arrange, (constant,)), is_idle))

    def constant(self, constant: Constant, hint: str) -> Code:
        """Returns the code for an array that is not trained. A small or uniform one is written in the source."""
        dtype = keras_type(constant.dtype)
        array: Code
        if 0 < constant.size <= _MOST_INLINE:
            entries = narrowed(constant.numpy())
            array = call("np.array", entries, str(entries.dtype))
            if len(str(array)) > _LONGEST_INLINE and dtype == "float32":
                array = self.table(constant, hint)
        elif constant.size == 0 or (constant.numpy() == constant.numpy().flat[0]).all():
            array = _uniform(constant)
        else:
            array = self.table(constant, hint)
        return ops("cast", array, dtype) if dtype == "bfloat16" else array

    def table(self, constant: Constant, hint: str) -> Code:
        """Returns the code that reads an array from the archive."""
        if constant not in self._table_keys:
            stem = identifier(short_name(hint) or "table", RESERVED)
            key = self._table_keys[constant] = Label("", "table")
            key.outside_blocks = partial(self._key_pool.claim, stem)
        return call("constant", self._table_keys[constant])

    def add_range(self, name: LateText, low: Any, high: Any, ending: str = _RANGE) -> None:
        """Stores the bounds of a layer's result, or with another `ending` those of its kernel."""
        self._ranges[name, ending] = Constant.of(np.array([low, high], np.float32))

    def has_no_range(self, name: LateText) -> bool:
        return (name, _RANGE) not in self._ranges

    def finish(self, layers: Container[Code], taken: Iterable[str]) -> None:
        """Takes the weights of the layers with these names. Others were dropped, like one that only gave a shape."""
        for layer, wrapper, path, derivation, is_idle in self._layer_weights:
            if layer not in layers:
                continue
            scope = f"{layer.text}{wrapper}/{layer.text}" if wrapper else layer.text
            self.weights[f"{scope}/{path}"] = derivation
            if is_idle:
                self.idle.add(f"{scope}/{path}")
        for (name, ending), constant in self._ranges.items():
            if name in layers:
                self.tables[name.text + ending] = Derivation(narrowed, (constant,))
        self._key_pool.taken.update(taken)
        for constant, key in self._table_keys.items():
            self.tables[key.text] = Derivation(narrowed, (constant,))


def _uniform(constant: Constant) -> Code:
    first = narrowed(constant.numpy().ravel()[:1])
    if any(first.tobytes()):  # unlike `first.any()`, this tells -0.0 from 0.0
        return call("np.full", constant.shape, first[0], str(first.dtype))
    return call("np.zeros", constant.shape, str(first.dtype))
