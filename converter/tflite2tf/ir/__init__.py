"""The op graph: TFLite's operators in SSA form."""

from tflite2tf.ir.constant import Constant
from tflite2tf.ir.dims import Dim, Shape, Symbol
from tflite2tf.ir.dtypes import Array as Array
from tflite2tf.ir.dtypes import DType
from tflite2tf.ir.graph import Graph, Node, Signature, Value
from tflite2tf.ir.model import Model
from tflite2tf.ir.origins import TensorOrigin
from tflite2tf.ir.printer import format_model
from tflite2tf.ir.quantization import Quantization
from tflite2tf.ir.verifier import verify

__all__ = [
    "Constant",
    "DType",
    "Dim",
    "Graph",
    "Model",
    "Node",
    "Quantization",
    "Shape",
    "Signature",
    "Symbol",
    "TensorOrigin",
    "Value",
    "format_model",
    "verify",
]
