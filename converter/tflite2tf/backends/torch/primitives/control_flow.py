"""Loops and branches, as functions inside `forward`.

A loop's counter is a Python integer. So a loop of a fixed length never looks at data, and tracing unrolls it.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from tflite2tf.backends.source.control_flow import COUNTERS, nested_function, unread_counter
from tflite2tf.backends.source.translator import Size
from tflite2tf.backends.torch.primitives.registry import translates
from tflite2tf.backends.torch.translator import Translator
from tflite2tf.backends.torch.vocabulary import method, torch
from tflite2tf.codegen.expressions import Code, call, literal, operation, subscript
from tflite2tf.lowering.builder.scope import Function, Primitive, Tensor


def _source(tensor: Tensor) -> Tensor:
    while tensor.node.op == "Identity":
        tensor = tensor.node.inputs[0]
    return tensor


def _is_counter(t: Translator, first: Tensor, argument: Tensor, result: Tensor) -> bool:
    """Whether a loop variable starts from a size, and each turn adds a constant to it or leaves it as it is."""
    if first.shape != () or not first.dtype.is_integer or t.sizes(first) is None:
        return False
    step = _source(result).node
    if step.op != "AddV2":
        return _source(result) is argument
    return _source(step.inputs[0]) is argument and step.inputs[1].constant is not None and step.inputs[1].shape == ()


def _truth(t: Translator, test: Tensor) -> Code:
    """Returns what Python can test."""
    if isinstance(t.results.get(test), list):
        return literal(t.integers(test)[0])
    t.needs_eager = True
    return t(test)


def _results(t: Translator, code: Code, count: int) -> Sequence[Code]:
    results = t.body.unpack(code, ["result"] * count)
    t.from_control_flow.update(results)
    return results


@translates("While StatelessWhile")
def _while(
    t: Translator, primitive: Primitive, *inputs: Tensor, cond: Function, body: Function, parallel_iterations: int
) -> tuple[Any, ...]:
    carried = slice(COUNTERS, len(inputs) - len(body.scope.captures))
    outer = inputs[carried.stop :]
    variables = zip(inputs[carried], body.arguments[carried], body.results[carried])
    integers = {position for position, variable in enumerate(variables) if _is_counter(t, *variable)}

    def listed(tensors: Sequence[Tensor]) -> Code:
        return literal([t.integers(x)[0] if position in integers else t(x) for position, x in enumerate(tensors)])

    test = nested_function(t, cond, "condition", outer, partial(_truth, t, cond.results[0]), COUNTERS, integers)
    step = nested_function(t, body, "step", outer, partial(listed, body.results[carried]), COUNTERS, integers)
    first = t.let(listed(inputs[carried]))
    results = _results(t, call("while_loop", test, step, first), len(inputs[carried]))
    last = [[Size(None, result)] if position in integers else result for position, result in enumerate(results)]
    return *[unread_counter()] * COUNTERS, *last, *map(t.result, outer)


def _branch(t: Translator, function: Function, name: str, outer: Sequence[Tensor]) -> Code:
    return nested_function(t, function, name, outer, lambda: literal([t(x) for x in function.results]))


@translates("If StatelessIf")
def _if(
    t: Translator, primitive: Primitive, test: Tensor, *outer: Tensor, then_branch: Function, else_branch: Function
) -> tuple[Code, ...]:
    then = call(_branch(t, then_branch, "then", outer))
    otherwise = call(_branch(t, else_branch, "otherwise", outer))
    is_true = t.body.assign(_truth(t, test), "is_true")
    return tuple(_results(t, operation("{} if {} else {}", then, is_true, otherwise), len(primitive.outputs)))


@translates("Case StatelessCase")
def _case(t: Translator, primitive: Primitive, index: Tensor, *outer: Tensor, branches: list[Function]) -> Any:
    """An index that is out of range picks the last branch."""
    functions = t.body.assign(literal([_branch(t, function, "branch", outer) for function in branches]), "branches")
    [number] = t.integers(index)
    chosen = t.body.assign(operation("{} if 0 <= {} < {} else -1", number, number, len(branches)), "choice")
    return tuple(_results(t, call(subscript(functions, chosen)), len(primitive.outputs)))


@translates("TensorListFromTensor")
def _list_of(t: Translator, primitive: Primitive, x: Tensor, item_shape: Tensor) -> Code:
    return method(t(x), "unbind")


@translates("TensorListReserve")
def _reserve(t: Translator, primitive: Primitive, item_shape: Tensor, length: Tensor) -> Code:
    sizes = t.constants(item_shape) if item_shape.shape != () else [-1]
    placement = t.placement(primitive.attrs["element_dtype"])
    blank = None if -1 in sizes else t.body.assign(torch("zeros", tuple(sizes), **placement), "blank")
    return operation("{} * {}", (blank,), t.integers(length)[0])


@translates("TensorListStack")
def _stack(t: Translator, primitive: Primitive, items: Tensor, item_shape: Tensor, *, num_elements: int) -> Code:
    return torch("stack", t(items))
