"""LiteRT's own tensor-list ops, and the shapes that they share with TensorFlow's. A list is a variant scalar."""

from typing import NamedTuple

from tflite2tf.ir import DType, Node, Shape, Value
from tflite2tf.ops.registry import define
from tflite2tf.ops.rules import entries
from tflite2tf.ops.traits import Axes, Codes, computing
from tflite2tf_schema.tflite import TENSOR_TYPE_NAMES

# A list records the type of its items, so its codes cannot become floats.
_ON_LISTS = computing(Axes.OPAQUE, codes=Codes.AS_INTEGERS)


class ListReserveOptions(NamedTuple):
    element_type: DType = DType.FLOAT32


def recorded_rank(value: Value) -> Shape:
    recorded = value.origin.shape if value.origin else None
    return None if recorded is None else (None,) * len(recorded)


def _item_shape(element_shape: Value) -> Shape:
    """A scalar stands for an unknown rank, and -1 for an unknown size. TensorFlow holds the items to the rest."""
    found = entries(element_shape) if element_shape.rank == 1 else None
    return None if found is None else tuple(None if isinstance(size, int) and size < 0 else size for size in found)


def list_output_shapes(node: Node, name: str, operands: dict[str, Value], count: int = -1) -> list[Shape]:
    """A list's length and items are out of sight, so of the file's shapes only the ranks are trusted."""
    shapes = [() if value.dtype is DType.VARIANT else recorded_rank(value) for value in node.outputs]
    if name == "TensorListLength":
        return [()]
    if name in ("TensorListPushBackBatch", "TensorListConcatLists", "TensorListElementShape"):
        return [recorded_rank(node.output)]
    if name in ("TensorListGetItem", "TensorListPopBack", "TensorListStack"):
        item = _item_shape(operands["element_shape"])
        if item is not None:
            shapes[-1] = (count if count >= 0 else None, *item) if name == "TensorListStack" else item
    return shapes


def _define(name: str, operands: str, *results: DType | None, **details: object) -> None:
    """A result of None is an item, whose type only the file records. TensorFlow checks it when the model runs."""

    def dtypes(node: Node) -> list[DType | None]:
        recorded = [value.origin.dtype if value.origin else value.dtype for value in node.outputs]
        return [result or fallback for result, fallback in zip(results, recorded)]

    def shapes(node: Node, *values: Value) -> list[Shape]:
        return list_output_shapes(node, name, dict(zip(operands.split(), values)))

    define(f"CUSTOM:{name}", operands, outputs=len(results), dtype=dtypes, shape=shapes, traits=_ON_LISTS, **details)


def _reserve_options(data: bytes) -> ListReserveOptions:
    return ListReserveOptions(DType[TENSOR_TYPE_NAMES[data[0]]])


_define("TensorListReserve", "element_shape length", DType.VARIANT, decode=_reserve_options)
_define("TensorListFromTensor", "tensor element_shape", DType.VARIANT)
_define("TensorListSetItem", "list index item", DType.VARIANT)
_define("TensorListPushBack", "list item", DType.VARIANT)
_define("TensorListGetItem", "list index element_shape", None)
_define("TensorListPopBack", "list element_shape", DType.VARIANT, None)
_define("TensorListStack", "list element_shape", None)
_define("TensorListLength", "list", DType.INT32)
_define("TensorListElementShape", "list", DType.INT32)
_define("VariantZerosLike", "list", DType.VARIANT)
_define("VariantAddN", "list others*", DType.VARIANT)
