"""The parameters of Keras's layers and operations, as far as blocks need them: for their defaults and their names."""

from collections.abc import Collection
from functools import partial
from typing import Any

from tflite2tf.backends.keras.layer_names import is_like_an_operation
from tflite2tf.backends.keras.vocabulary import RESERVED
from tflite2tf.codegen.definitions import REQUIRED, Dialect


def _signature(positional: str, **defaults: Any) -> dict[str, Any]:
    return dict.fromkeys(positional.split(), REQUIRED) | defaults


_WINDOW = {"strides": 1, "padding": "valid", "dilation_rate": 1}
_PRODUCT = {"activation": None, "use_bias": True}
_BY_NAMES = {
    "Conv1D Conv2D Conv3D": _signature("filters kernel_size", **_WINDOW, groups=1, **_PRODUCT),
    "Conv1DTranspose Conv2DTranspose": _signature("filters kernel_size", **_WINDOW, **_PRODUCT),
    "DepthwiseConv1D DepthwiseConv2D": _signature("kernel_size", **_WINDOW, depth_multiplier=1, **_PRODUCT),
    "Dense": _signature("units", **_PRODUCT),
    "EinsumDense": _signature("equation output_shape", activation=None, bias_axes=None),
    "MaxPooling1D MaxPooling2D AveragePooling1D AveragePooling2D": _signature(
        "pool_size", strides=None, padding="valid"
    ),
    "ZeroPadding1D ZeroPadding2D": _signature("padding"),
    "Cropping1D Cropping2D": _signature("cropping"),
    "UpSampling1D UpSampling2D": _signature("size"),
    "Resizing": _signature("height width"),
    "Reshape": _signature("target_shape"),
    "Permute": _signature("dims"),
    "Activation": _signature("activation"),
    "ReLU": _signature("", max_value=None),
    "LeakyReLU": _signature("negative_slope"),
    "Concatenate": _signature("", axis=-1),
    "Embedding": _signature("input_dim output_dim"),
    "LSTM GRU SimpleRNN": _signature("units"),
    "MultiHeadAttention": _signature("num_heads key_dim"),
}
SIGNATURES = {f"layers.{name}": signature for names, signature in _BY_NAMES.items() for name in names.split()} | {
    "Weight": _signature("shape"),
    "ops.pad": _signature("x pad_width"),
    "ops.reshape": _signature("x shape"),
    "ops.transpose": _signature("x axes"),
}


def dialect(operations: Collection[str]) -> Dialect:
    """`operations` are those that the model has, whose names no layer may take."""
    return Dialect(SIGNATURES, RESERVED, partial(is_like_an_operation, operations=operations), keeps_odd_names=True)
