"""Loops and branches, as functions inside a layer's `call`; and the lists in which a loop keeps its steps.

A list is a Python tuple of tensors. A loop that carries one, or whose tensors change their shapes, runs eagerly.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from tflite2tf.backends.keras.primitives.registry import translates
from tflite2tf.backends.keras.primitives.translator import Translator
from tflite2tf.backends.keras.stored_arrays import keras_type
from tflite2tf.backends.keras.vocabulary import ops
from tflite2tf.backends.source.control_flow import COUNTERS, nested_function, unread_counter
from tflite2tf.codegen.expressions import Code, call, literal, operation, subscript
from tflite2tf.ir import DType
from tflite2tf.lowering.builder.scope import Primitive, Tensor


def _tensor_list(t: Translator, tensors: Sequence[Tensor]) -> Code:
    return literal([t.as_tensor(tensor) for tensor in tensors])


def _may_change_shape(tensor: Tensor) -> bool:
    return tensor.shape is None or None in tensor.shape


@translates("While StatelessWhile")
def _while(t: Translator, primitive: Primitive, *inputs: Tensor) -> tuple[Any, ...]:
    t.require_layer("a loop")
    condition = primitive.attrs["cond"]
    body = primitive.attrs["body"]
    carried = slice(COUNTERS, len(inputs) - len(body.scope.captures))
    initial = inputs[carried]
    outer = inputs[carried.stop :]
    if any(tensor.dtype is DType.VARIANT or _may_change_shape(tensor) for tensor in body.arguments[carried]):
        t.needs_eager = True
    test = nested_function(t, condition, "condition", outer, partial(t, condition.results[0]), COUNTERS)
    step = nested_function(t, body, "step", outer, partial(_tensor_list, t, body.results[carried]), COUNTERS)
    loop = "eager_loop" if t.needs_eager else "ops.while_loop"
    results = t.body.unpack(call(loop, test, step, _tensor_list(t, initial)), ["result"] * len(initial))
    return *[unread_counter()] * COUNTERS, *results, *map(t.result, outer)


@translates("If StatelessIf Case StatelessCase")
def _branch(t: Translator, primitive: Primitive, selector: Tensor, *outer: Tensor) -> tuple[Code, ...]:
    t.require_layer("a choice between branches")
    attrs = primitive.attrs
    functions = attrs.get("branches") or [attrs["else_branch"], attrs["then_branch"]]
    branches = [
        nested_function(t, function, "branch", outer, partial(_tensor_list, t, function.results))
        for function in functions
    ]
    index = t.let(ops("cast", t(selector), "int32"))
    if "branches" in attrs:  # an index that is out of range picks the last
        is_outside = t.let(ops("logical_or", ops("less", index, 0), ops("greater_equal", index, len(branches))))
        index = t.let(ops("where", is_outside, len(branches) - 1, index))
    if any(map(_may_change_shape, primitive.outputs)):
        t.needs_eager = True
    if t.needs_eager:
        chosen = call(subscript(t.body.assign(literal(branches), "branches"), call("int", index)))
    else:
        chosen = ops("switch", index, branches)
    return tuple(t.body.unpack(chosen, ["result"] * len(primitive.outputs)))


@translates("TensorListFromTensor")
def _list_of(t: Translator, primitive: Primitive, x: Tensor, item_shape: Tensor) -> Code:
    t.require_eager("a loop")
    return call("tuple", ops("unstack", t(x)))


@translates("TensorListReserve")
def _reserve(t: Translator, primitive: Primitive, item_shape: Tensor, length: Tensor) -> Code:
    t.require_eager("a loop")
    sizes = t.constants(item_shape) if item_shape.shape != () else [-1]
    blank = None if -1 in sizes else ops("zeros", tuple(sizes), keras_type(primitive.attrs["element_dtype"]))
    return operation("{} * {}", (t.let(literal(blank)),), t.integers(length)[0])


@translates("TensorListStack")
def _stack(t: Translator, primitive: Primitive, items: Tensor, item_shape: Tensor) -> Code:
    return ops("stack", call("list", t(items)))
