"""The types in which ONNX Runtime computes each operator, which are far fewer than ONNX allows."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType

_KERNELS = {
    op: frozenset(map(DType, dtypes.split()))
    for dtypes, ops in {
        "float32": """Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cosh Elu Erf Gelu
            GlobalAveragePool HardSigmoid HardSwish LeakyRelu LRN PRelu Selu Sinh Softplus Softsign Tan""",
        "float32 float64": """Ceil Cos DFT Exp Floor Gemm IsInf IsNaN Log LogSoftmax Reciprocal Round Sigmoid Sin
            Softmax SpaceToDepth Sqrt Tanh""",
        "float32 float64 int32": "Relu",
        "float32 float64 int32 int64": """CumProd CumSum Einsum MatMul Neg Pow Range ReduceMean ReduceProd ReduceSum
            TopK""",
        "float32 float64 int32 int64 uint64": """Abs Add Div Greater GreaterOrEqual Less LessOrEqual Mod Mul Sign
            Sub""",
        "float32 float64 int32 int64 uint64 bool string": "Equal",
        "float32 float64 int32 int64 uint64 int8 uint8": "Clip Max Min",
        "float32 float64 int32 int64 uint64 int8 uint8 bool": "Pad",
        "float32 float64 int32 int64 int8 uint8": "ArgMax ArgMin ReduceMax ReduceMin",
        "float32 float64 int32 int64 uint8 string": "Where",
        "float32 float64 int8 uint8": "MaxPool",
        "float32 float64 uint8": "DepthToSpace",
        "float32 int32 int8 uint8": "Resize",
        "float32 int32 int64 uint8 bool": "NonZero",
        "float32 float64 int64 int8 string": "Unique",
        "uint8 uint32 uint64": "BitShift",
    }.items()
    for op in ops.split()
}
_NARROW = (DType.INT32, DType.INT64, DType.FLOAT32)
# The types that hold every value of another, the best first.
_WIDER = {
    DType.BOOL: (DType.UINT8, *_NARROW),
    DType.INT8: _NARROW,
    DType.UINT8: _NARROW,
    DType.INT16: _NARROW,
    DType.UINT16: (*_NARROW, DType.UINT32),
    DType.INT32: (DType.INT64, DType.FLOAT64),
    DType.UINT32: (DType.INT64, DType.FLOAT64),
    DType.FLOAT16: (DType.FLOAT32,),
    DType.BFLOAT16: (DType.FLOAT32,),
}
_IGNORE_THE_SIGN = ("CumSum", "NonZero", "Unique", "Where")


def computing_type(op: str, dtype: DType) -> DType:
    kernels = _KERNELS.get(op)
    if kernels is None or dtype in kernels:
        return dtype
    if dtype is DType.UINT64 and op in _IGNORE_THE_SIGN:
        return DType.INT64
    for wider in _WIDER.get(dtype, ()):
        if wider in kernels:
            return wider
    raise UnsupportedError(f"ONNX Runtime has no {op} for {dtype}")
