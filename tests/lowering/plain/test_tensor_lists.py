"""Lists that pass through loops and branches are among the converter's models, in test_flex.py."""

import numpy as np

from tests.support.custom import check_definition
from tests.support.models import feed, op


def test_push_add_and_pop():
    rows, extra = feed(2, 3), feed(3)
    items = op("TensorListPushBack", op("TensorListFromTensor", rows, [3], out="variant"), extra)
    doubled = op("VariantAddN", items, op("VariantZerosLike", items), items)
    rest, last = op("TensorListPopBack", doubled, [-1], out=["variant", "float32"])
    outputs = [
        op("TensorListStack", rest, -1, out="float32"),
        last,
        op("TensorListLength", items, out="int32"),
        op("TensorListElementShape", rest, out="int32"),
    ]
    check_definition(outputs, rows.data * 2, extra.data * 2, np.int32(3), np.int32([3]))


def test_a_list_grows_and_unset_items_are_zero():
    item = feed(2, dtype="int32")
    empty = op("TensorListReserve", [2], 1, custom_options=b"\x02", out="variant")
    items = op("TensorListSetItem", empty, [2], item)
    outputs = [op("TensorListStack", items, [2], out="int32"), op("TensorListGetItem", items, 1, [2], out="int32")]
    check_definition(outputs, np.int32([[0, 0], [0, 0], item.data]), np.int32([0, 0]))
