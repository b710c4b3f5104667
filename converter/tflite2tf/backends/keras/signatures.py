"""The parameters of Keras's layers and operations, as far as blocks need them: for their defaults and their names."""

from collections.abc import Collection
from functools import partial

from tflite2tf.backends.keras.layer_names import is_like_an_operation
from tflite2tf.backends.keras.vocabulary import RESERVED
from tflite2tf.codegen.definitions import Dialect, signature

_WINDOW = {"strides": 1, "padding": "valid", "dilation_rate": 1}
_PRODUCT = {"activation": None, "use_bias": True}
_BY_NAMES = {
    "Conv1D Conv2D Conv3D": signature("filters kernel_size", **_WINDOW, groups=1, **_PRODUCT),
    "Conv1DTranspose Conv2DTranspose": signature("filters kernel_size", **_WINDOW, **_PRODUCT),
    "DepthwiseConv1D DepthwiseConv2D": signature("kernel_size", **_WINDOW, depth_multiplier=1, **_PRODUCT),
    "Dense": signature("units", **_PRODUCT),
    "EinsumDense": signature("equation output_shape", activation=None, bias_axes=None),
    "MaxPooling1D MaxPooling2D AveragePooling1D AveragePooling2D": signature(
        "pool_size", strides=None, padding="valid"
    ),
    "ZeroPadding1D ZeroPadding2D": signature("padding"),
    "Cropping1D Cropping2D": signature("cropping"),
    "UpSampling1D UpSampling2D": signature("size"),
    "Resizing": signature("height width"),
    "Reshape": signature("target_shape"),
    "Permute": signature("dims"),
    "Activation": signature("activation"),
    "ReLU": signature("", max_value=None),
    "LeakyReLU": signature("negative_slope"),
    "Concatenate": signature("", axis=-1),
    "Embedding": signature("input_dim output_dim"),
    "LSTM GRU SimpleRNN": signature("units"),
    "MultiHeadAttention": signature("num_heads key_dim"),
}
SIGNATURES = {f"layers.{name}": each for names, each in _BY_NAMES.items() for name in names.split()} | {
    "Weight": signature("shape"),
    "clamp": signature("x low high"),
    "ops.clip": signature("x low high"),
    "ops.pad": signature("x pad_width"),
    "ops.reshape": signature("x shape"),
    "ops.transpose": signature("x axes"),
}


def dialect(operations: Collection[str]) -> Dialect:
    """`operations` are those that the model has, whose names no layer may take."""
    return Dialect(SIGNATURES, RESERVED, partial(is_like_an_operation, operations=operations), keeps_odd_names=True)
