"""`nn.LSTM`, `nn.GRU` and `nn.RNN`. A cell that these cannot say is lowered to a loop."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tflite2tf.analyses.recurrences import may_clip_cell
from tflite2tf.backends.source.parameters import Weight
from tflite2tf.backends.torch.builder import ModuleBuilder
from tflite2tf.backends.torch.forms.registry import Result, form_of
from tflite2tf.backends.torch.vocabulary import indexed_along, method, one_or_tuple, torch
from tflite2tf.codegen.expressions import Code, call, operation, subscript, unless_default
from tflite2tf.ir import Array, Dim, Node, Value
from tflite2tf.lowering.recurrent.operands import fixed_size
from tflite2tf.ops.raised.recurrent_layers import UNBOUNDED, Direction, directions

_CLASSES = {"Lstm": "LSTM", "Gru": "GRU", "SimpleRnn": "RNN"}
_MERGES = {"sum": "{} + {}", "mul": "{} * {}", "ave": "({} + {}) / 2"}


def _is_stock_cell(way: Direction) -> bool:
    options = way.options
    if options.cell == "SimpleRnn":
        return options.activation in ("tanh", "relu")
    is_usual = options.activation == "tanh" and options.recurrent_activation == "sigmoid"
    return is_usual and (options.cell == "Lstm" or options.reset_after)


def _given(state: Value | None) -> Value | None:
    """Returns a first state, unless it is zeros."""
    is_zero = state is None or (state.constant is not None and not state.constant.numpy().any())
    return None if is_zero else state


def _clipping(way: Direction, length: Dim) -> dict[str, Any]:
    """Returns the settings that only a `ClippedLSTM` has."""
    options = way.options
    return unless_default(
        cell_clip=(float(options.cell_clip) if may_clip_cell(way, length) else 0, 0),
        input_clip=(float(options.input_clip), 0),
        output_range=(options.output_range, UNBOUNDED),
    )


def _weights(way: Direction, ending: str) -> dict[str, Weight]:
    def by_gate(array: Array) -> Array:
        """A GRU has its reset gate first in PyTorch."""
        if way.options.cell != "Gru":
            return array.T
        update, reset, candidate = np.split(array.T, 3)
        return np.concatenate([reset, update, candidate])

    weights = {"weight_ih": Weight(way.kernel, by_gate), "weight_hh": Weight(way.recurrent_kernel, by_gate)}
    if way.bias and way.options.reset_after:
        weights["bias_ih"] = Weight(way.bias, lambda array: by_gate(array[0]))
        weights["bias_hh"] = Weight(way.bias, lambda array: by_gate(array[1]))
    elif way.bias:  # PyTorch adds two biases, and so does `update`
        weights["bias_ih"] = Weight(way.bias)
        weights["bias_hh"] = Weight(way.bias, np.zeros_like)
    return {f"{name}_l0{ending}": weight for name, weight in weights.items()}


def _layer(builder: ModuleBuilder, node: Node, ways: Sequence[Direction], role: str, length: Dim) -> Code:
    """Returns a module for one direction, or for two that are alike."""
    way = ways[0]
    settings = unless_default(
        nonlinearity=(way.options.activation, "tanh"),
        bias=(way.bias is not None, True),
        bidirectional=(len(ways) > 1, False),
    )
    clipping = _clipping(way, length)
    kind = "ClippedLSTM" if clipping else f"nn.{_CLASSES[way.options.cell]}"
    settings |= clipping or {"batch_first": True}
    weights: dict[str, Weight] = {}
    for each, ending in zip(ways, ("", "_reverse")):
        weights |= _weights(each, ending)
    sizes = fixed_size(way.kernel), fixed_size(way.recurrent_kernel)
    return builder.layer(node, kind, *sizes, role=role, is_part="_" in role, weights=weights, **settings)


def _first_state(builder: ModuleBuilder, ways: Sequence[Direction]) -> list[Any]:
    """Returns the layer's further argument, if it needs one. Each state has a first axis for the directions."""
    given = [state for way in ways for state in way.initial_states if state]
    if not given:
        return []

    def read(state: Value | None) -> Code:
        return builder.read(state) if state else builder.let(torch("zeros_like", builder.read(given[0])))

    def stacked(states: Sequence[Value | None]) -> Code:
        return subscript(read(states[0]), None) if len(states) == 1 else torch("stack", list(map(read, states)))

    return [one_or_tuple([builder.let(stacked(states)) for states in zip(*(way.initial_states for way in ways))])]


def _run(builder: ModuleBuilder, node: Node, ways: Sequence[Direction], role: str) -> list[Code]:
    """Returns the result of one module, and then the last states of each of its directions."""
    options = ways[0].options
    x = builder.read(node.input(0))
    if options.go_backwards:
        x = builder.let(method(x, "flip", 1))
    layer = _layer(builder, node, ways, role, (node.input(0).shape or (None, None))[1])
    steps, state = builder.body.unpack(call(layer, x, *_first_state(builder, ways)), ["steps", "state"])
    finals = builder.body.unpack(state, ["hidden", "cell"]) if options.cell == "Lstm" else [state]
    states = [subscript(final, number) for number in range(len(ways)) for final in finals]
    if options.return_sequences:
        return [steps, *states]
    if len(ways) == 1:
        return [indexed_along(steps, 1, -1), *states]
    return [torch("cat", [subscript(finals[0], 0), subscript(finals[0], 1)], dim=1), *states]


def _are_one_module(node: Node, forward: Direction, backward: Direction) -> bool:
    options = forward.options
    mirrored = options._replace(go_backwards=True, name=backward.options.name)
    shapes = [(way.kernel.shape, way.bias and way.bias.shape) for way in (forward, backward)]
    is_alike = mirrored == backward.options and shapes[0] == shapes[1] and not options.go_backwards
    return is_alike and node.options.merge_mode == "concat" and not _clipping(forward, None)


@form_of("Lstm Gru SimpleRnn Bidirectional")
def _recurrent(builder: ModuleBuilder, node: Node) -> list[Result] | None:
    ways = [way._replace(initial_states=list(map(_given, way.initial_states))) for way in directions(node)]
    weights = [value for way in ways for value in (way.kernel, way.recurrent_kernel, way.bias)]
    if not all(map(_is_stock_cell, ways)) or not builder.can_own(node, *weights):
        return None
    role = _CLASSES[ways[0].options.cell].lower()
    if len(ways) == 1 or _are_one_module(node, *ways):
        return [*_run(builder, node, ways, role)]
    forward, *forward_states = _run(builder, node, ways[:1], f"forward_{role}")
    backward, *backward_states = _run(builder, node, ways[1:], f"backward_{role}")
    if node.options.backward.return_sequences:
        backward = method(backward, "flip", 1)
    both = [builder.let(forward), builder.let(backward)]
    mode = node.options.merge_mode
    merged = torch("cat", both, dim=-1) if mode == "concat" else operation(_MERGES[mode], *both)
    return [merged, *forward_states, *backward_states]
