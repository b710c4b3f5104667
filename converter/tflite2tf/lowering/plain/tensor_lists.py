"""LiteRT's own tensor-list ops, as the TensorFlow ops that they were made from."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.op_specs import BYTE_TYPES
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.registry import lowers


def _item_type(dtype: DType | None) -> DType | None:
    if dtype in BYTE_TYPES:
        raise UnsupportedError(f"TensorFlow's lists have no CPU kernel for {dtype}")
    return dtype


@lowers("CUSTOM:TensorListReserve")
def _reserve(node: Node, element_shape: Tensor, length: Tensor) -> Tensor:
    dtype = _item_type(node.options.element_type)
    return emit.op("TensorListReserve", element_shape, emit.scalar(length), element_dtype=dtype)


@lowers("CUSTOM:TensorListFromTensor CUSTOM:TensorListPushBack CUSTOM:TensorListLength", moves_codes=True)
def _direct(node: Node, *operands: Tensor) -> Tensor:
    return emit.op(node.custom_code, *operands)


@lowers("CUSTOM:TensorListSetItem", moves_codes=True)
def _set_item(node: Node, items: Tensor, index: Tensor, item: Tensor) -> Tensor:
    return emit.op("TensorListSetItem", items, emit.scalar(index), item, resize_if_index_out_of_bounds=True)


@lowers("CUSTOM:TensorListGetItem", moves_codes=True)
def _get_item(node: Node, items: Tensor, index: Tensor, element_shape: Tensor) -> Tensor:
    return emit.op(
        "TensorListGetItem", items, emit.scalar(index), element_shape, element_dtype=_item_type(node.output.dtype)
    )


@lowers("CUSTOM:TensorListPopBack CUSTOM:TensorListStack", moves_codes=True)
def _take(node: Node, items: Tensor, element_shape: Tensor) -> list[Tensor]:
    return emit.ops(node.custom_code, items, element_shape, element_dtype=_item_type(node.outputs[-1].dtype))


@lowers("CUSTOM:TensorListElementShape")
def _element_shape(node: Node, items: Tensor) -> Tensor:
    return emit.op("TensorListElementShape", items, shape_type=DType.INT32)


@lowers("CUSTOM:VariantZerosLike")
def _zeros_like(node: Node, items: Tensor) -> Tensor:
    return emit.op("ZerosLike", items)


@lowers("CUSTOM:VariantAddN")
def _add(node: Node, *lists: Tensor) -> Tensor:
    return emit.op("AddN", lists)
