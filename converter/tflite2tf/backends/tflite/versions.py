"""The version that an operator needs for its types and options. A runtime refuses one that is newer than it knows."""

from collections.abc import Callable, Iterator

from tflite2tf.ir import DType, Node, Value
from tflite2tf.ops import traits_of

# The versions that brought int8 and int16. An operator that is not listed has had them from the first.
_INTEGER_VERSIONS = {
    "ABS RELU RELU6 RSQRT LOGISTIC TANH SOFTMAX MEAN REDUCE_MAX REDUCE_MIN AVERAGE_POOL_2D MAX_POOL_2D": (2, 3),
    "ADD BATCH_MATMUL CONCATENATION PACK PAD PADV2 MIRROR_PAD TOPK_V2 DEQUANTIZE LESS GREATER_EQUAL": (2, 3),
    "MUL MAXIMUM MINIMUM GATHER SLICE SPLIT UNPACK RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR NOT_EQUAL": (2, 4),
    "SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND": (2, 4),
    "SUB TRANSPOSE EQUAL": (2, 5),
    "EXP LOG SQRT REDUCE_PROD": (2, 2),
    "ARG_MAX ARG_MIN GELU L2_NORMALIZATION LOG_SOFTMAX SELECT SPLIT_V SQUARED_DIFFERENCE STRIDED_SLICE SUM": (2, 1),
    "SPACE_TO_DEPTH DEPTH_TO_SPACE GREATER LESS_EQUAL": (2, 1),
    "TILE REVERSE_V2 SVDF": (3, 1),
    "BROADCAST_TO FILL": (3, 3),
    "LEAKY_RELU": (1, 2),
    "GATHER_ND": (1, 3),
    "DYNAMIC_UPDATE_SLICE": (1, 4),
    "CONV_2D": (3, 4),
    "DEPTHWISE_CONV_2D": (3, 5),
    "FULLY_CONNECTED": (4, 7),
    "TRANSPOSE_CONV": (2, 2),
}
_BY_TYPE = {
    (name, dtype): version
    for names, versions in _INTEGER_VERSIONS.items()
    for name in names.split()
    for dtype, version in zip((DType.INT8, DType.INT16), versions)
}
_BY_TYPE |= {("DEQUANTIZE", DType.FLOAT16): 3, ("DEQUANTIZE", DType.INT4): 6}
_TYPED_BY = {"SPLIT": 1, "SELECT": 1, "FILL": 1, "TRANSPOSE_CONV": 2}  # the others go by their first operand
# The versions that brought int8 weights beside float data: with one scale, and with one for each channel.
_HYBRID_VERSIONS = {
    "CONV_2D": (2, 5),
    "DEPTHWISE_CONV_2D": (4, 6),
    "FULLY_CONNECTED": (3, 12),
    "EMBEDDING_LOOKUP": (3, 4),
    "LSTM": (3, 3),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (2, 2),
    "RNN": (2, 2),
    "UNIDIRECTIONAL_SEQUENCE_RNN": (2, 2),
    "SVDF": (2, 2),
}


def _has_more_axes(count: int) -> Callable[[Node], bool]:
    return lambda node: any((value.rank or 0) > count for value in node.operands)


def _option(*names: str) -> Callable[[Node], bool]:
    return lambda node: any(getattr(node.options, name) for name in names)


def _is_grouped(node: Node) -> bool:
    image, kernel = node.input(0).shape, node.input(1).shape
    return bool(image and kernel and isinstance(image[-1], int) and image[-1] != kernel[-1])


def _has_int4_weights(node: Node) -> bool:
    return node.input(1).dtype is DType.INT4


def _has_many_scales(value: Value) -> bool:
    return value.is_quantized and value.quantization is not None and not value.quantization.is_per_tensor


def _scales_up(node: Node) -> bool:
    """Tells whether a MUL's result has a finer scale than the product of its operands."""
    schemes = [value.quantization for value in (*node.operands, node.output) if value.is_quantized]
    scales = [float(scheme.scale.flat[0]) for scheme in schemes if scheme]
    return len(scales) == 3 and scales[0] * scales[1] >= scales[2]


# What else calls for a later version.
_FEATURES: dict[str, list[tuple[int, Callable[[Node], bool]]]] = {
    "BROADCAST_TO": [(2, lambda node: True)],
    "CONV_2D": [(6, _is_grouped), (7, _has_int4_weights)],
    "DEPTHWISE_CONV_2D": [(2, lambda node: max(node.options.dilation_h_factor, node.options.dilation_w_factor) > 1)],
    "DEQUANTIZE": [(5, lambda node: _has_many_scales(node.input(0)))],
    "FULLY_CONNECTED": [
        (5, _option("keep_num_dims")),
        (6, lambda node: len(node.inputs) == 2),
        (9, _option("asymmetric_quantize_inputs")),
        (10, _has_int4_weights),
    ],
    "GATHER": [(5, _option("batch_dims"))],
    "MUL": [(3, _scales_up)],
    "PAD": [(4, _has_more_axes(4))],
    "PADV2": [(4, _has_more_axes(4))],
    "QUANTIZE": [(2, lambda node: node.output.dtype is DType.INT16)],
    "RESIZE_BILINEAR": [(3, _option("half_pixel_centers"))],
    "RESIZE_NEAREST_NEIGHBOR": [(3, _option("half_pixel_centers", "align_corners"))],
    "SLICE": [(5, _has_more_axes(4))],
    "STRIDED_SLICE": [(4, _has_more_axes(4)), (6, _option("ellipsis_mask", "new_axis_mask"))],
    "TRANSPOSE": [(4, _has_more_axes(4)), (6, _has_more_axes(5))],
    "TRANSPOSE_CONV": [
        (3, lambda node: node.optional_input(3) is not None),
        (4, lambda node: node.options.fused_activation_function != "NONE"),
    ],
}


def version_for(node: Node) -> int:
    """Returns the version to write. An operator that is as the file has it keeps the file's."""
    if node.op == "CUSTOM" or not node.operands or _is_as_read(node):
        return node.version
    return max(node.version, *_needed(node))


def _is_as_read(node: Node) -> bool:
    """Operands that are new or have another type may call for a later version. Floats in place of codes do not."""
    narrow = (value for value in node.operands if value.is_quantized or value.dtype is DType.FLOAT16)
    return node.file_table is not None and all(value.origin and value.origin.dtype is value.dtype for value in narrow)


def _needed(node: Node) -> Iterator[int]:
    data = node.input(_TYPED_BY.get(node.op, 0))
    yield _BY_TYPE.get((node.op, data.dtype or DType.FLOAT32), 1)
    yield from (version for version, applies in _FEATURES.get(node.op, ()) if applies(node))
    weights = [value for value in node.operands if value.is_quantized]
    if node.op not in _HYBRID_VERSIONS or not weights:
        return
    is_hybrid = node.output.dtype is DType.FLOAT32 and traits_of(node).hybrid_weights
    if is_hybrid or data.dtype is DType.FLOAT32:
        yield _HYBRID_VERSIONS[node.op][any(map(_has_many_scales, weights))]
