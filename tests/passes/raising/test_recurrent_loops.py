import doctest
import importlib
from unittest.mock import Mock

import numpy as np
import pytest

import tflite2tf
from tests.support.models import build, constant, feed, op
from tests.support.raising import raised, raised_operators
from tests.support.recurrent import BATCH, CELLS, STEPS, WIDTH, floats
from tests.support.recurrent_loops import (
    ZEROS,
    add,
    dense,
    fused_lstm,
    layer,
    loop,
    mul,
    one_minus,
    sigmoid,
    simple_cell,
    spliced,
    split,
    swapped,
    tanh,
    updated,
    with_counter,
)
from tests.support.text_models import operators, parse
from tflite2tf.ir import Constant
from tflite2tf.passes.raising import raise_layers, recurrent


def loaded(case):
    return tflite2tf.load(build(case).data)


def named(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=list(cases))


@pytest.mark.parametrize("name", sorted({rewrite.__module__ for rewrite in recurrent.RECURRENT_PASSES}))
def test_picture(name):
    names = {rewrite.__name__: rewrite for rewrite in recurrent.RECURRENT_PASSES}
    names |= {"parse": parse, "operators": operators, "op": op, "dense": dense}
    names["loop_over"] = lambda cell: loaded(layer(cell))
    names["fused_lstm_then"] = lambda rest: loaded(rest(fused_lstm()))
    names["with_counter"] = lambda outputs: loaded(with_counter(outputs))
    failed, attempted = doctest.testmod(importlib.import_module(name), extraglobs=names)
    assert attempted and not failed


def lstm_cell(order="ifco", gate=sigmoid, squash=tanh, output_gate=None, peephole=False):
    def cell(x, state, memory):
        sums = dict(zip(order, split(add(floats(4 * CELLS), add(dense(state, 4), dense(x, 4))), 4)))
        forget = gate(add(sums["f"], mul(memory, floats(CELLS))) if peephole else sums["f"])
        memory = add(mul(squash(sums["c"]), gate(sums["i"])), mul(memory, forget))
        return [mul((output_gate or gate)(sums["o"]), squash(memory)), memory]

    return cell


def lstm_layer(**details):
    return layer(lstm_cell(**details), initial=(ZEROS, ZEROS))


def gru_cell(biases=(True, True), keeps=lambda update: (update, one_minus(update))):
    def cell(x, state):
        from_input, from_state = split(dense(x, 3, biases[0]), 3), split(dense(state, 3, biases[1]), 3)
        update, reset = (sigmoid(add(a, b)) for a, b in zip(from_input[:2], from_state))
        candidate = tanh(add(mul(from_state[2], reset), from_input[2]))
        old, new = keeps(update)
        return [add(mul(new, candidate), mul(state, old))]

    return cell


def gru_with_early_reset(x, state):
    update, reset = split(sigmoid(add(dense(x, 2, bias=True), dense(state, 2))), 2)
    candidate = tanh(add(dense(x, bias=True), dense(mul(reset, state), width=CELLS)))
    return [add(mul(update, state), mul(one_minus(update), candidate))]


def ramp(slope):
    return lambda x: op("MAXIMUM", op("MINIMUM", add(mul(x, slope), 0.5), 1.0), 0.0)


def activated(function):
    return layer(lambda x, state: [function(add(dense(x), dense(state)))])


def last_step(sequence, index=-1):
    masks = {"begin_mask": 6, "end_mask": 6, "shrink_axis_mask": 1}
    return op("STRIDED_SLICE", sequence, [index, 0, 0], [0, 0, 0], [1, 1, 1], **masks)


def both_directions(merge, *, turns_back=True, same_input=True):
    x = swapped(feed(BATCH, STEPS, WIDTH))
    other = x if same_input else swapped(feed(BATCH, STEPS, WIDTH))
    backward = layer(simple_cell, sequence=op("REVERSE_V2", other, [0]))
    return merge(layer(simple_cell, sequence=x), op("REVERSE_V2", backward, [1]) if turns_back else backward)


def joined(a, b, axis=2):
    return op("CONCATENATION", a, b, axis=axis)


def with_given_states():
    _, sequence, _, state, memory = loop(lstm_cell(), initial=(feed(BATCH, CELLS), floats(BATCH, CELLS)))
    return [swapped(sequence), state, memory]


def with_sequence_and_last_step():
    sequence = loop(simple_cell)[1]
    return [swapped(sequence), last_step(sequence)]


def then(function):
    return swapped(function(loop(simple_cell)[1]))


def with_weights_from_outside():
    def cell(x, state, kernel, biases):
        rows = op("TRANSPOSE", op("SLICE", kernel, [1, 0], [WIDTH, -1]), [1, 0])
        bias = op("UNPACK", biases, out=2, num=2, axis=0)[1]
        return [tanh(add(op("FULLY_CONNECTED", x, rows, bias, table="FullyConnectedOptions"), dense(state)))]

    return layer(cell, fixed=[floats(WIDTH + 1, CELLS), floats(2, CELLS)])


RAISED = {
    "weights from outside": (with_weights_from_outside(), "SimpleRnn"),
    "then stepwise": (then(lambda y: add(tanh(y), mul(y, floats(CELLS)))), "SimpleRnn TANH ScaleAndOffset ADD"),
    "then by time": (then(lambda y: mul(y, floats(STEPS, 1, 1))), "SimpleRnn MUL"),
    "then by row": (then(lambda y: mul(y, floats(BATCH, 1))), "SimpleRnn MUL"),
    "spliced": (layer(simple_cell, store=spliced), "SimpleRnn"),
    "last of all": (last_step(loop(simple_cell)[1]), "SimpleRnn"),
    "one slot": (last_step(loop(simple_cell, slots=1, store=lambda b, t, y: updated(b, 0, y))[1]), "SimpleRnn"),
    "state alone": (loop(simple_cell)[3], "SimpleRnn"),
    "sequence and last step": (with_sequence_and_last_step(), "SimpleRnn"),
    "mask of ones": (layer(lambda x, state: [add(dense(x), dense(mul(state, 1.0), width=CELLS))]), "SimpleRnn"),
    "linear": (activated(lambda x: x), "SimpleRnn"),
    "relu6": (activated(lambda x: op("RELU6", x)), "SimpleRnn"),
    "elu": (activated(lambda x: op("ELU", x)), "SimpleRnn"),
    "gelu": (activated(lambda x: op("GELU", x)), "SimpleRnn"),
    "leaky_relu": (activated(lambda x: op("LEAKY_RELU", x, alpha=0.2)), "SimpleRnn"),
    "silu": (activated(lambda x: mul(sigmoid(x), x)), "SimpleRnn"),
    "gates in another order": (lstm_layer(order="oifc"), "Lstm"),
    "Keras 2's hard sigmoid": (lstm_layer(gate=ramp(0.2), squash=sigmoid), "Lstm"),
    "given states": (with_given_states(), "Lstm"),
    "gru": (layer(gru_cell()), "Gru"),
    "gru without biases": (layer(gru_cell((False, False))), "Gru"),
    "gru with an early reset": (layer(gru_with_early_reset), "Gru"),
    "concat": (both_directions(joined), "Bidirectional"),
    "sum": (both_directions(lambda a, b: add(b, a)), "Bidirectional"),
    "sum and relu": (both_directions(lambda a, b: add(a, b, "RELU")), "Bidirectional RELU"),
    "halved relu": (both_directions(lambda a, b: mul(add(a, b, "RELU"), 0.5)), "Bidirectional RELU MUL"),
    "mul": (both_directions(mul), "Bidirectional"),
    "time first": (loop(simple_cell, feed(STEPS, BATCH, WIDTH))[1], "TRANSPOSE SimpleRnn TRANSPOSE"),
    "first step": (last_step(loop(simple_cell)[1], 0), "SimpleRnn TRANSPOSE STRIDED_SLICE"),
    "not turned back": (both_directions(joined, turns_back=False), "SimpleRnn SimpleRnn CONCATENATION"),
    "two inputs": (both_directions(add, same_input=False), "SimpleRnn SimpleRnn REVERSE_V2 ADD"),
    "backward first": (both_directions(lambda a, b: joined(b, a)), "SimpleRnn SimpleRnn REVERSE_V2 CONCATENATION"),
    "along time": (both_directions(lambda a, b: joined(a, b, 1)), "SimpleRnn SimpleRnn REVERSE_V2 CONCATENATION"),
    "forward also used": (both_directions(lambda a, b: [a, mul(a, b)]), "SimpleRnn SimpleRnn REVERSE_V2 MUL"),
}


@named(RAISED)
def test_it_is_raised(case):
    outputs, expected = case
    assert raised_operators(outputs) == expected.split()


@named(
    {
        "stops early": layer(simple_cell, turns=STEPS - 1),
        "starts late": layer(simple_cell, start=1),
        "spare slots": layer(simple_cell, slots=STEPS + 1),
        "reads one step only": layer(simple_cell, read=lambda time: constant(0)),
        "stores out of step": layer(simple_cell, store=lambda b, time, y: updated(b, add(time, 1), y)),
        "stores in one of many slots": layer(simple_cell, store=lambda b, time, y: updated(b, 0, y)),
        "stores something else": layer(simple_cell, store=lambda b, time, y: updated(b, time, op("NEG", y))),
        "counter is used": loop(simple_cell)[:2],
        "unknown activation": activated(lambda x: op("SIN", x)),
        "a softplus that levels off": activated(lambda x: op("LOG", add(op("EXP", x), 1.0))),
        "other leak": activated(lambda x: op("LEAKY_RELU", x, alpha=0.1)),
        "two biases": layer(lambda x, state: [tanh(add(dense(x, bias=True), dense(state, bias=True)))]),
        "residual": layer(lambda x, state: [add(simple_cell(x, state)[0], state)]),
        "other slope": lstm_layer(gate=ramp(0.25)),
        "unlike gates": lstm_layer(output_gate=tanh),
        "peephole": lstm_layer(peephole=True),
        "half a bias": layer(gru_cell((True, False))),
        "update turned round": layer(gru_cell(keeps=lambda update: (one_minus(update), update))),
    }
)
def test_a_near_miss_stays_a_loop(case):
    assert "WHILE" in operators(raised(build(case).data))


def test_the_layer_takes_the_place_of_the_loop_and_its_tensors():
    model = loaded(last_step(loop(simple_cell)[1]))
    (original,) = [node for node in model.nodes() if node.op == "WHILE"]
    weights = {(node.output.name, node.output.origin.tensor) for node in original.graphs[1].nodes if node.op == "Const"}
    (output,) = model.graphs[0].outputs
    node = raise_layers(model).graphs[0].nodes[-1]
    assert (node.position, node.outputs) == (original.position, [output, original.outputs[3]])
    assert not node.options.return_sequences and node.inputs[4] is None
    assert {(value.name, value.origin.tensor) for value in node.operands[1:]} < weights


def test_kernels_are_loaded_only_when_they_are_asked_for():
    model, load = loaded(layer(simple_cell)), Mock(return_value=np.ones((CELLS, WIDTH), np.float32))
    (kernel,) = [node for node in model.nodes() if node.op == "Const" and node.output.shape == (CELLS, WIDTH)]
    kernel.options = Constant(kernel.options.dtype, (CELLS, WIDTH), load)
    node = raise_layers(model).graphs[0].nodes[-1]
    load.assert_not_called()
    assert node.input(1).constant.numpy().shape == (WIDTH, CELLS)
    load.assert_called_once()


def test_a_counter_that_is_read_stays():
    assert "ASSIGN_VARIABLE" in raised_operators(with_counter(lambda x, count: op("NEG", count)))
