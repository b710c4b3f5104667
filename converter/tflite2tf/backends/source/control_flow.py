"""The bodies of loops and branches, as nested functions; and the lists in which a loop keeps its steps, as tuples."""

from collections.abc import Callable, Container, Sequence

from tflite2tf.backends.source.translator import LIST_TRANSLATIONS, Size, Translator, registers
from tflite2tf.codegen.expressions import Code, Variable, call, operation, subscript
from tflite2tf.codegen.statements import Body
from tflite2tf.errors import UnsupportedError
from tflite2tf.lowering.builder.scope import Function, Primitive, Tensor

COUNTERS = 2  # TensorFlow's own first arguments of a loop: the step, and the most steps


def nested_function(
    t: Translator,
    function: Function,
    name: str,
    outer: Sequence[Tensor],
    returned: Callable[[], Code],
    counters: int = 0,
    integers: Container[int] = (),
) -> Variable:
    """Writes a nested function, which gives `returned()`. It reads its last arguments, the `outer` ones, by closure.

    `integers` are the positions of the parameters that are Python's integers, and no tensors.
    """
    own = function.arguments[counters : len(function.arguments) - len(outer)]
    body = Body([Variable("index" if position in integers else "carried") for position in range(len(own))])
    for argument, tensor in zip(reversed(function.arguments), reversed(outer)):
        t.results[argument] = t.result(tensor)
    for position, (argument, parameter) in enumerate(zip(own, body.parameters)):
        t.results[argument] = [Size(None, parameter)] if position in integers else parameter
    t.results.update(dict.fromkeys(function.arguments[:counters], unread_counter()))
    outer_body = t.body
    outer_results = dict(t.results)
    t.body = body
    try:
        t.run(function.scope.nodes)
        body.returns(returned())
    finally:
        t.body = outer_body
        t.results = outer_results  # what was made inside is out of reach from here
    return t.body.define(name, body)


def unread_counter() -> UnsupportedError:
    return UnsupportedError("it is TensorFlow's own counter")


@registers("TensorListGetItem", LIST_TRANSLATIONS)
def _get_item(t: Translator, primitive: Primitive, items: Tensor, index: Tensor, item_shape: Tensor) -> Code:
    return subscript(t(items), *t.integers(index))


@registers("TensorListSetItem", LIST_TRANSLATIONS)
def _set_item(t: Translator, primitive: Primitive, items: Tensor, index: Tensor, item: Tensor) -> Code:
    [place] = t.integers(index)
    after = t.body.assign(operation("{} + 1", place), "after")
    return Code("(*{}, {}, *{})", [subscript(t(items), slice(place)), t(item), subscript(t(items), slice(after, None))])


@registers("TensorListPushBack", LIST_TRANSLATIONS)
def _push_back(t: Translator, primitive: Primitive, items: Tensor, item: Tensor) -> Code:
    return Code("(*{}, {})", [t(items), t(item)])


@registers("TensorListPopBack", LIST_TRANSLATIONS)
def _pop_back(t: Translator, primitive: Primitive, items: Tensor, item_shape: Tensor) -> tuple[Code, Code]:
    return subscript(t(items), slice(-1)), subscript(t(items), -1)


@registers("TensorListLength", LIST_TRANSLATIONS)
def _length(t: Translator, primitive: Primitive, items: Tensor) -> list[Size]:
    return [Size(None, t.body.assign(call("len", t(items)), "size"))]
