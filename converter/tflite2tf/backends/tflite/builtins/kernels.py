"""The types and ranks that LiteRT's kernels take, for the builtins that a rewrite may add.

An op is often a Flex op because its builtin lacks a type or a rank, and LiteRT says so only when the model runs.
"""

from collections.abc import Sequence

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType
from tflite2tf.lowering.builder.scope import Tensor

_FLOAT = frozenset({DType.FLOAT32})
_WORDS = _FLOAT | {DType.INT32}
_NUMBERS = _WORDS | {DType.INT64}
_PLAIN = _NUMBERS | {DType.BOOL}
_NARROW = frozenset({DType.FLOAT16, DType.BFLOAT16, DType.INT8, DType.UINT8, DType.INT16, DType.UINT16})

_KERNELS = {
    """ATAN2 AVERAGE_POOL_2D BATCH_MATMUL CEIL CONV_2D CONV_3D COS DEPTHWISE_CONV_2D ELU EXP FLOOR LEAKY_RELU LOG
    LOGISTIC LOG_SOFTMAX MAX_POOL_2D RELU RELU6 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RFFT2D ROUND RSQRT SIN SOFTMAX
    SQRT TANH TRANSPOSE_CONV""": _FLOAT,
    """ABS ARG_MAX ARG_MIN DIV FLOOR_DIV POW SIGN SQUARED_DIFFERENCE UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN
    UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM""": _WORDS,
    """ADD CUMSUM FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL MAXIMUM MEAN MINIMUM MIRROR_PAD MUL NEG PACK RANGE
    REDUCE_MAX REDUCE_MIN REDUCE_PROD SCATTER_ND SUB SUM TOPK_V2""": _NUMBERS,
    "CONCATENATION DYNAMIC_UPDATE_SLICE EQUAL GATHER GATHER_ND NOT_EQUAL ONE_HOT PAD PADV2 REVERSE_V2 WHERE": _PLAIN,
    "FILL SELECT_V2 SLICE STRIDED_SLICE TILE TRANSPOSE": _PLAIN | {DType.FLOAT64},
    "CAST": _PLAIN | _NARROW | {DType.FLOAT64},
    "EXPAND_DIMS RESHAPE SHAPE SQUEEZE": _PLAIN | _NARROW | {DType.FLOAT64, DType.COMPLEX64},
    "LOGICAL_AND LOGICAL_NOT LOGICAL_OR REDUCE_ALL REDUCE_ANY": {DType.BOOL},
    "BROADCAST_ARGS RANDOM_STANDARD_NORMAL RANDOM_UNIFORM": {DType.INT32},
    "COMPLEX_ABS IMAG REAL": {DType.COMPLEX64},
}
TYPES = {op: types for names, types in _KERNELS.items() for op in names.split()}

# The operand whose type selects the kernel, where that is not the first.
_DATA_OPERANDS = {"FILL": 1, "SCATTER_ND": 1, "SELECT_V2": 1, "ONE_HOT": 2, "TRANSPOSE_CONV": 2}
_MOST_AXES = 8
_FEWER_AXES = {
    **dict.fromkeys(["BATCH_MATMUL", "MIRROR_PAD", "PAD", "PADV2"], 5),
    **dict.fromkeys(["CONCATENATION", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "SUM"], 6),
}


def require_kernel(op: str, operands: Sequence[Tensor]) -> None:
    dtype = operands[_DATA_OPERANDS.get(op, 0)].dtype
    if dtype not in TYPES[op]:
        raise UnsupportedError(f"LiteRT's {op} has no kernel for {dtype}")
    rank = max(len(x.shape or ()) for x in operands)
    if rank > (most := _FEWER_AXES.get(op, _MOST_AXES)):
        raise UnsupportedError(f"LiteRT's {op} takes at most {most} axes, and not {rank}")
