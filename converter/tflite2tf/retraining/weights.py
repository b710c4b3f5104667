"""The new layer's weights and bias, stored as the original stores its own."""

import numpy as np

from tflite2tf.analyses.stored_values import stored_source
from tflite2tf.ir import Array, Constant, DType, Node, Quantization, Value
from tflite2tf.passes.rewriting.nodes import NodeList
from tflite2tf.quantization.codes import exact_reals, nearest_codes, unrounded_codes
from tflite2tf.quantization.ranges import covering
from tflite2tf.quantization.scales import bias_quantization

_LARGEST_BIAS_CODE = 2**29  # it leaves an int32 sum room for the products
_SMALLEST_STEP = 1e-9


class StoredLayer:
    def __init__(
        self, nodes: NodeList, name: str, features: Value, shape: tuple[int, ...], example: Node | None
    ) -> None:
        """Appends blank weights of this shape and a bias. `example` is the layer whose types they take."""
        self.shape = shape
        self._features = features
        old_weights = stored_source(example.input(1)) if example else None
        old_bias = example.optional_input(2) if example else None
        self._is_per_channel = _is_per_channel(old_weights, len(shape))
        dtype = _weights_type(features, old_weights)
        is_unpacked = example is not None and example.input(1).dtype is DType.FLOAT32 and not features.is_quantized
        self._weights = nodes.constant(np.zeros(shape), dtype, f"{name}/weights")
        self._bias = nodes.constant(np.zeros(shape[0]), _bias_type(features, old_bias), f"{name}/bias")
        self.operands = [
            _as_floats(nodes, self._weights) if is_unpacked or dtype is DType.FLOAT16 else self._weights,
            _as_floats(nodes, self._bias) if self._bias.dtype is DType.FLOAT16 else self._bias,
        ]
        self.store(np.zeros((shape[0], shape[-1])), np.zeros(shape[0]), np.zeros(shape[-1]))

    @property
    def storage(self) -> str:
        return str(self._weights.dtype)

    def store(self, weights: Array, bias: Array, mean: Array) -> None:
        """Takes real weights of [classes, depth]. The bias makes up for their rounding, at the features' `mean`."""
        dtype = self._weights.dtype
        assert dtype is not None and self._bias.dtype is not None
        scheme = self._weights.quantization = self._quantization(weights, bias) if dtype.is_integer else None
        stored = _as_stored(weights, dtype, scheme)
        _set_data(self._weights, stored.reshape(self.shape))
        bias = bias + (weights - exact_reals(stored, scheme)) @ mean
        if scheme is not None and self._features.is_quantized and self._features.quantization is not None:
            self._bias.quantization = bias_quantization(self._features.quantization, scheme, self._bias.dtype)
        _set_data(self._bias, _as_stored(bias, self._bias.dtype, self._bias.quantization))

    def _quantization(self, weights: Array, bias: Array) -> Quantization:
        least_steps = np.full(len(bias), _SMALLEST_STEP)
        if self._features.is_quantized and self._features.quantization is not None:
            least_steps += np.abs(bias) / (self._features.quantization.scale.item() * _LARGEST_BIAS_CODE)
        if self._weights.dtype is DType.UINT8:
            low = weights.min()
            return covering(low, max(weights.max(), low + 255 * least_steps.max()), DType.UINT8)
        steps = np.maximum(np.abs(weights).max(axis=1) / DType.INT8.limits[1], least_steps)
        steps = steps if self._is_per_channel else steps.max(keepdims=True)
        return Quantization(DType.INT8, steps.astype(np.float32), np.zeros(len(steps), np.int64))


def _weights_type(features: Value, old: Value | None) -> DType:
    """Returns int8 for all narrower and rarer codes: the layer is small, and every runtime has that."""
    if features.is_quantized:
        return DType.UINT8 if features.dtype is DType.UINT8 else DType.INT8
    if old is not None and old.is_quantized:
        return DType.INT8
    return DType.FLOAT16 if old is not None and old.dtype is DType.FLOAT16 else DType.FLOAT32


def _is_per_channel(old: Value | None, rank: int) -> bool:
    """Older runtimes misread several scales, so the new weights have those only if the same operator had them."""
    return old is not None and old.rank == rank and old.quantization is not None and not old.quantization.is_per_tensor


def _bias_type(features: Value, old: Value | None) -> DType:
    stored = stored_source(old) if old else None
    old_type = stored.dtype if stored else None
    if features.is_quantized:
        return DType.INT64 if features.dtype is DType.INT16 and old_type is not DType.INT32 else DType.INT32
    return DType.FLOAT16 if old_type is DType.FLOAT16 else DType.FLOAT32


def _as_floats(nodes: NodeList, stored: Value) -> Value:
    if stored.dtype is DType.FLOAT32:
        return stored
    return nodes.op("DEQUANTIZE", stored, into=Value(f"{stored.name}/float", DType.FLOAT32))


def _as_stored(reals: Array, dtype: DType, scheme: Quantization | None) -> Array:
    if scheme is None:
        largest = np.finfo(dtype.numpy).max
        return reals.clip(-largest, largest).astype(dtype.numpy)
    return nearest_codes(unrounded_codes(reals, scheme), 1, limits=dtype.limits).astype(dtype.numpy)


def _set_data(value: Value, data: Array) -> None:
    assert value.producer is not None
    value.producer.options = Constant.of(data, value.dtype)
    value.contents = None
