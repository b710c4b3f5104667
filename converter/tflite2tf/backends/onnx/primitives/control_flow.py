"""TensorFlow's functional control flow, as Loop and If."""

from collections.abc import Sequence
from functools import partial

from tflite2tf.backends.onnx.graph.loops import branch, loop_while
from tflite2tf.backends.onnx.primitives.registry import translates
from tflite2tf.backends.onnx.primitives.tensor_lists import as_sequence
from tflite2tf.backends.onnx.translation import inline
from tflite2tf.ir import DType
from tflite2tf.lowering.builder.scope import Function, Primitive, Tensor

_COUNTERS = 2  # the builder's loops begin with a counter and its limit, which only TensorFlow's gradients read


def _source(x: Tensor) -> Tensor:
    while x.node.op == "Identity":
        x = x.node.inputs[0]
    return x


def _in_one_form(originals: Sequence[Tensor], tensors: Sequence[Tensor]) -> list[Tensor]:
    """A list that control flow hands on must be a sequence on every path."""
    return [as_sequence(x) if original.dtype is DType.VARIANT else x for original, x in zip(originals, tensors)]


def _stacked_item(body: Function, index: int) -> Tensor | None:
    """What each turn of a `scan` adds to one of its lists. A model's own lists say whether they may grow."""
    setter = _source(body.results[index]).node
    is_scan = setter.op == "TensorListSetItem" and "resize_if_index_out_of_bounds" not in setter.attrs
    return (
        setter.inputs[2]
        if is_scan and setter.inputs[:2] == [body.arguments[index], body.arguments[_COUNTERS]]
        else None
    )


@translates("While StatelessWhile")
def _while(primitive: Primitive, *inputs: Tensor, cond: Function, body: Function) -> list[Tensor]:
    changing = [i for i in range(_COUNTERS, len(inputs)) if _source(body.results[i]) is not body.arguments[i]]
    items = {index: item for index in changing if (item := _stacked_item(body, index))}
    carried = [index for index in changing if index not in items]
    originals = [body.results[index] for index in carried]

    def with_values(indices: Sequence[int], values: Sequence[Tensor]) -> list[Tensor]:
        replaced = dict(zip(indices, values))
        return [replaced.get(index, x) for index, x in enumerate(inputs)]

    def turn(*values: Tensor) -> list[Tensor]:
        results = inline(body, with_values(carried, values), [*originals, *items.values()])
        following = _in_one_form(originals, results)
        return [*inline(cond, with_values(carried, following), cond.results), *following, *results[len(carried) :]]

    if not changing:
        return list(inputs)
    initial = _in_one_form(originals, [inputs[index] for index in carried])
    (verdict,) = inline(cond, inputs, cond.results)
    finals = loop_while(verdict, initial, [body.arguments[index].shape for index in carried], turn)
    return with_values([*carried, *items], finals)


def _run(function: Function, captured: Sequence[Tensor]) -> list[Tensor]:
    return _in_one_form(function.results, inline(function, captured, function.results))


@translates("If StatelessIf")
def _if(
    primitive: Primitive, verdict: Tensor, *captured: Tensor, then_branch: Function, else_branch: Function
) -> list[Tensor]:
    return branch(verdict, partial(_run, then_branch, captured), partial(_run, else_branch, captured))


@translates("Case StatelessCase")
def _case(primitive: Primitive, index: Tensor, *captured: Tensor, branches: list[Function]) -> list[Tensor]:
    def among(first: int, last: int) -> list[Tensor]:
        """An index that is out of range takes the second half each time, and so reaches the last branch."""
        if first == last:
            return _run(branches[last], captured)
        middle = (first + last) // 2
        return branch((index >= 0) & (index <= middle), partial(among, first, middle), partial(among, middle + 1, last))

    return among(0, len(branches) - 1)
