"""The TFLite flatbuffer schema: LiteRT's generated bindings, and their enums by name."""

import warnings
from typing import Any

import numpy as np

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # on Python 3.10, LiteRT would warn on every command
    from ai_edge_litert import schema_py_generated

bindings: Any = schema_py_generated

FILE_IDENTIFIER = b"TFL3"
SCHEMA_VERSION = 3


def enum_names(enum: str) -> dict[int, str]:
    return {code: name for name, code in vars(getattr(bindings, enum)).items() if not name.startswith("_")}


OPERATOR_NAMES = enum_names("BuiltinOperator")
TENSOR_TYPE_NAMES = enum_names("TensorType")

# The bindings hold enums as bare integers, so the fields of option tables that are enums are listed here.
OPTION_ENUMS = {
    "algorithm": enum_names("RngAlgorithm"),
    "combiner": enum_names("CombinerType"),
    "fused_activation_function": enum_names("ActivationFunctionType"),
    "kernel_type": enum_names("LSTMKernelType"),
    "mode": enum_names("MirrorPadMode"),
    "padding": enum_names("Padding"),
    "reduce_function": enum_names("ReduceWindowFunction"),
    "type": enum_names("LSHProjectionType"),
    "weights_format": enum_names("FullyConnectedOptionsWeightsFormat"),
}
TENSOR_TYPE_OPTIONS = frozenset(
    {"idx_out_type", "key_dtype", "out_data_type", "out_type", "output_type", "quantized_bias_type", "value_dtype"}
)


def attribute_name(field: str) -> str:
    """The bindings' spelling of a schema field: `stride_w` is `strideW`."""
    first, *rest = field.split("_")
    return first + "".join(word.capitalize() for word in rest)


def subgraph_fields(table: Any) -> list[str]:
    """The attributes of an option table that hold the indices of subgraphs."""
    return [field for field in vars(table) if "subgraph" in field.lower()]


def items(vector: Any) -> list[Any]:
    """A vector field, which may be absent."""
    if vector is None:
        return []
    return vector.tolist() if isinstance(vector, np.ndarray) else list(vector)


def text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")
