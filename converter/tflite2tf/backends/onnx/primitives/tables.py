"""Hash tables. The standard domain has none, so a key is compared with every key of the table."""

import numpy as np

from tflite2tf.backends.onnx.graph.build import cast, onnx
from tflite2tf.backends.onnx.primitives.registry import translates
from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor, current


@translates("HashTableV2")
def _table(primitive: Primitive, *, shared_name: str) -> Tensor:
    """A tensor that is never written, and only leads to the keys and the values."""
    table = current().argument(DType.RESOURCE, ())
    table.node.attrs["contents"] = [current().constant(constant) for constant in primitive.attrs["contents"]]
    return table


@translates("LookupTableFindV2")
def _find(primitive: Primitive, table: Tensor, queries: Tensor, default: Tensor) -> Tensor:
    """The default stands before the values, where ArgMax points if nothing matches."""
    keys, values = table.node.attrs["contents"]
    matches = cast(onnx("Equal", emit.expand_dims(emit.flatten(queries), 1), keys), DType.UINT8)
    places = onnx("ArgMax", emit.pad(matches, [(0, 0), (1, 0)]), axis=1, keepdims=0)
    found = emit.gather(emit.concat([emit.flatten(default), values], 0), places)
    return emit.op("Reshape", found, emit.shape_of(queries), out_shape=queries.shape)


@translates("LookupTableSizeV2")
def _size(primitive: Primitive, table: Tensor) -> Tensor:
    return emit.constant(np.int64(table.node.attrs["contents"][0].constant.size))
