"""Functional control flow, laid out as TensorFlow's own, so that gradients pass through it.

A body is a Python function that emits nodes. The outer tensors that it uses become extra arguments.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias

from tflite2tf.ir import DType, Shape, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Function, Scope, Tensor, current

Body: TypeAlias = Callable[..., Sequence[Tensor]]


def _trace(role: str, body: Body, parameters: Sequence[tuple[DType, Shape]]) -> Function:
    with Scope(current()).entered() as scope:
        arguments = [scope.argument(dtype, shape) for dtype, shape in parameters]
        results = [emit.op("Identity", result) for result in body(*arguments)]
    scope.functions.append(Function(f"{role}_{len(scope.functions)}", scope, arguments, results))
    return scope.functions[-1]


def _share_captures(functions: Sequence[Function]) -> list[Tensor]:
    """The functions of one node take the same arguments, so each also takes what only the others use."""
    captured = list(dict.fromkeys(tensor for function in functions for tensor in function.scope.captures))
    for function in functions:
        function.arguments.extend(function.scope.local(tensor) for tensor in captured)
    return captured


def _call(name: str, functions: Sequence[Function], shapes: list[Shape], *inputs: Any, **attrs: Any) -> list[Tensor]:
    stateful = any(function.scope.is_stateful for function in functions)
    outputs = emit.ops(name if stateful else f"Stateless{name}", *inputs, output_shapes=shapes, **attrs)
    for tensor, shape in zip(outputs, shapes):
        tensor.shape = shape
    return outputs


def while_loop(
    condition: Callable[..., Tensor], body: Body, initial: Sequence[Tensor], shapes: Sequence[Shape] | None = None
) -> list[Tensor]:
    """Runs `body(*values)` while `condition(*values)`. `shapes` hold on every turn; by default, the initial ones."""
    shapes = [tensor.shape for tensor in initial] if shapes is None else list(shapes)
    # TensorFlow's gradient takes the first two variables for a counter and its limit, where -1 is none.
    parameters: list[tuple[DType, Shape]] = [(DType.INT32, ())] * 2
    parameters += [(tensor.dtype, shape) for tensor, shape in zip(initial, shapes)]
    test = _trace("while_condition", lambda _, __, *values: [emit.scalar(condition(*values))], parameters)
    step = _trace("while_body", lambda count, limit, *values: [count + 1, limit, *body(*values)], parameters)
    captured = _share_captures([test, step])
    step.results.extend(step.arguments[len(parameters) :])
    inputs = [emit.constant(0), emit.constant(-1), *initial, *captured]
    outputs = _call("While", [test, step], [a.shape for a in step.arguments], inputs, cond=test, body=step)
    outputs[0].node.attrs["_lower_using_switch_merge"] = True
    return outputs[2 : len(parameters)]


def _branches(role: str, bodies: Sequence[Body]) -> tuple[list[Function], list[Tensor], list[Shape], list[DType]]:
    functions = [_trace(role, body, []) for body in bodies]
    shapes = [reduce(dims.common, (r.shape for r in results)) for results in zip(*(f.results for f in functions))]
    return functions, _share_captures(functions), shapes, [result.dtype for result in functions[0].results]


def cond(predicate: Tensor, then: Body, otherwise: Body) -> list[Tensor]:
    functions, captured, shapes, dtypes = _branches("if_branch", [then, otherwise])
    branches = {"then_branch": functions[0], "else_branch": functions[1]}
    return _call("If", functions, shapes, emit.scalar(predicate), captured, Tout=dtypes, **branches)


def case(index: Tensor, bodies: Sequence[Body]) -> list[Tensor]:
    """An index that is out of range picks the last branch."""
    functions, captured, shapes, dtypes = _branches("case_branch", bodies)
    return _call("Case", functions, shapes, emit.scalar(index), captured, Tout=dtypes, branches=functions)


def _list_shape(shape: Shape) -> Tensor:
    return emit.constant(-1 if shape is None else [n if isinstance(n, int) else -1 for n in shape], DType.INT32)


def _reader(sequence: Tensor) -> Callable[[Tensor], Tensor]:
    """Through a tensor list: the gradient of a gather would be as large as the sequence on every turn."""
    shape = None if sequence.shape is None else sequence.shape[1:]
    items = emit.op("TensorListFromTensor", sequence, _list_shape(shape), out_shape=())
    return lambda time: emit.op(
        "TensorListGetItem", items, time, _list_shape(shape), element_dtype=sequence.dtype, out_shape=shape
    )


def scan(
    step: Callable[[list[Tensor], list[Tensor]], tuple[Sequence[Tensor], Sequence[Tensor]]],
    sequences: Sequence[Tensor],
    initial: Sequence[Tensor],
    outputs: Sequence[tuple[DType, Shape]],
) -> tuple[list[Tensor], list[Tensor]]:
    """Loops along axis 0 of the sequences. `step(items, state)` returns one item of each output, and the next state.

    `outputs` gives each item's type and shape. Returns the stacked outputs and the last state.
    """
    length = emit.size(sequences[0], 0)
    item_shapes = [_list_shape(shape) for _, shape in outputs]
    readers = [_reader(sequence) for sequence in sequences]
    lists = [
        emit.op("TensorListReserve", shape, length, element_dtype=dtype, out_shape=())
        for (dtype, _), shape in zip(outputs, item_shapes)
    ]

    def turn(time: Tensor, *carried: Tensor) -> list[Tensor]:
        items, state = step([read(time) for read in readers], list(carried[len(lists) :]))
        stored = [emit.op("TensorListSetItem", list_, time, item, out_shape=()) for list_, item in zip(carried, items)]
        return [time + 1, *stored, *state]

    _, *final = while_loop(lambda time, *_: time < length, turn, [emit.constant(0), *lists, *initial])
    stacked = [
        emit.op(
            "TensorListStack",
            list_,
            item_shape,
            element_dtype=dtype,
            num_elements=length if isinstance(length, int) else -1,
            out_shape=None if shape is None else (*emit.static_dims([length]), *shape),
        )
        for list_, item_shape, (dtype, shape) in zip(final, item_shapes, outputs)
    ]
    return stacked, final[len(lists) :]
