"""Loops and branches, as functions inside a layer's `call`; and the lists in which a loop keeps its steps.

A list is a Python tuple of tensors. A loop that carries one, or whose tensors change their shapes, runs eagerly.
"""

from collections.abc import Sequence
from typing import Any

from tflite2tf.backends.keras.body import Body
from tflite2tf.backends.keras.code import Code, Variable, call, indexed, literal, operation, ops
from tflite2tf.backends.keras.primitives.translator import Size, Translator, translates
from tflite2tf.backends.keras.stored_arrays import keras_type
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType
from tflite2tf.lowering.builder.scope import Function, Primitive, Tensor


def _function(t: Translator, function: Function, name: str, outer: Sequence[Tensor], skipped: int = 0) -> Variable:
    """Its last arguments are the `outer` tensors, which it reads by closure. The first `skipped` are counters."""
    own = function.arguments[skipped : len(function.arguments) - len(outer)]
    parameters, around = [Variable("carried") for _ in own], t.body
    for argument, tensor in zip(function.arguments[::-1], outer[::-1]):
        t.results[argument] = t.result(tensor)
    t.results.update(zip(own, parameters))
    t.results.update(dict.fromkeys(function.arguments[:skipped], UnsupportedError("it is TensorFlow's own counter")))
    known, t.body = dict(t.results), Body(parameters)
    try:
        t.run(function.scope.nodes)
        if name == "condition":
            t.body.returns(t(function.results[0]))
        else:
            results = function.results[skipped : skipped + len(own)] if skipped else function.results
            t.body.returns(literal([t.as_tensor(tensor) for tensor in results]))
        variable = Variable(name)
        around.add(call(Code("def {}", [variable]), *parameters), t.body, [variable])
    finally:
        t.results, t.body = known, around  # what was made inside is out of reach from here
    return variable


@translates("While StatelessWhile")
def _while(t: Translator, primitive: Primitive, *inputs: Tensor) -> tuple[Any, ...]:
    t.require_layer("a loop")
    condition, body = primitive.attrs["cond"], primitive.attrs["body"]
    count = len(inputs) - len(body.scope.captures)
    initial, outer = inputs[2:count], inputs[count:]
    if any(
        tensor.dtype is DType.VARIANT or tensor.shape is None or None in tensor.shape
        for tensor in body.arguments[2:count]
    ):
        t.needs_eager = True
    test, step = _function(t, condition, "condition", outer, 2), _function(t, body, "step", outer, 2)
    loop = "eager_loop" if t.needs_eager else "ops.while_loop"
    results = t.body.unpack(
        call(loop, test, step, [t.as_tensor(tensor) for tensor in initial]), ["result"] * len(initial)
    )
    unused = UnsupportedError("it is TensorFlow's own counter")
    return unused, unused, *results, *map(t.result, outer)


@translates("If StatelessIf Case StatelessCase")
def _branch(t: Translator, primitive: Primitive, selector: Tensor, *outer: Tensor) -> tuple[Code, ...]:
    t.require_layer("a choice between branches")
    attrs = primitive.attrs
    functions = attrs.get("branches") or [attrs["else_branch"], attrs["then_branch"]]
    branches = [_function(t, function, "branch", outer) for function in functions]
    index = t.let(ops("cast", t(selector), "int32"))
    if "branches" in attrs:  # an index that is out of range picks the last
        is_outside = t.let(ops("logical_or", ops("less", index, 0), ops("greater_equal", index, len(branches))))
        index = t.let(ops("where", is_outside, len(branches) - 1, index))
    if t.needs_eager or any(tensor.shape is None or None in tensor.shape for tensor in primitive.outputs):
        t.needs_eager = True
        chosen = call(Code("{}[int({})]", [t.body.assign(literal(branches), "branches"), index]))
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


@translates("TensorListGetItem")
def _get_item(t: Translator, primitive: Primitive, items: Tensor, index: Tensor, item_shape: Tensor) -> Code:
    return indexed(t(items), t.integers(index))


@translates("TensorListSetItem")
def _set_item(t: Translator, primitive: Primitive, items: Tensor, index: Tensor, item: Tensor) -> Code:
    [place] = t.integers(index)
    after = t.body.assign(operation("{} + 1", place), "after")
    return Code(
        "(*{}, {}, *{})",
        [
            indexed(t(items), [slice(place)], is_list=True),
            t(item),
            indexed(t(items), [slice(after, None)], is_list=True),
        ],
    )


@translates("TensorListPushBack")
def _push_back(t: Translator, primitive: Primitive, items: Tensor, item: Tensor) -> Code:
    return Code("(*{}, {})", [t(items), t(item)])


@translates("TensorListPopBack")
def _pop_back(t: Translator, primitive: Primitive, items: Tensor, item_shape: Tensor) -> tuple[Code, Code]:
    return indexed(t(items), [slice(-1)], is_list=True), indexed(t(items), [-1])


@translates("TensorListLength")
def _length(t: Translator, primitive: Primitive, items: Tensor) -> list[Size]:
    return [Size(None, t.body.assign(call("len", t(items)), "size"))]


@translates("TensorListStack")
def _stack(t: Translator, primitive: Primitive, items: Tensor, item_shape: Tensor) -> Code:
    return ops("stack", call("list", t(items)))
