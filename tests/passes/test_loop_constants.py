import doctest

import numpy as np
import pytest

import tflite2tf
from tests.support.keras_runtime import run_keras
from tests.support.models import Subgraph, build, constant, feed, given, op, random, result
from tests.support.onnx_runtime import export, op_types, run_onnx
from tests.support.recurrent import BATCH, CELLS, STEPS, WIDTH, floats
from tests.support.recurrent_loops import ZEROS, add, mul, sigmoid, swapped, tanh
from tests.support.runtimes import assert_same_results, calls_of, exported, run_litert
from tflite2tf.passes import loop_constants


def while_loop(operands, condition, body):
    return op(
        "WHILE",
        *operands,
        out=[result(tensor.dtype, tensor.shape) for tensor in body.inputs],
        cond_subgraph_index=condition,
        body_subgraph_index=body,
    )


def counting_subgraphs():
    tested, (count, step, limit) = ([given(0), given(0), given(0)] for _ in range(2))
    condition = Subgraph([op("LESS", tested[0], tested[2])], tested)
    return condition, Subgraph([add(count, step), step, limit], [count, step, limit])


def test_picture():
    def counting_loop(step, limit):
        return tflite2tf.load(build(while_loop([given(0), step, limit], *counting_subgraphs())[0]).data)

    failed, attempted = doctest.testmod(loop_constants, extraglobs={"counting_loop": counting_loop})
    assert attempted and not failed


def test_loops_that_share_their_subgraphs_keep_their_own_constants():
    subgraphs, start = counting_subgraphs(), given(1)
    first, second = while_loop([start, 2, 6], *subgraphs), while_loop([start, 5, 20], *subgraphs)
    built = build([first[0], second[0], add(second[1], start)])
    assert_same_results(run_litert(built), run_onnx(built.data, calls_of(built)))


def lstm(sums, memory, axis):
    admit, forget, candidate, output = op("SPLIT", axis, sums, out=4, num_splits=4)
    memory = add(mul(sigmoid(forget), memory), mul(sigmoid(admit), tanh(candidate)))
    return mul(sigmoid(output), tanh(memory)), memory


def no_stock_cell(sums, memory, axis):
    state, memory = lstm(sums, memory, axis)
    return op("SIN", state), memory


def loop_of_2020(cell, matrix=floats):
    """Its weights, its limit, its axes and the numbers that it makes slices of are all variables."""
    sequence = swapped(feed(BATCH, STEPS, WIDTH))
    weights = [matrix(4 * CELLS, WIDTH), matrix(4 * CELLS, CELLS), floats(4 * CELLS)]
    numbers = [constant(number) for number in (STEPS, 1, [1], 0, [0], -1, [-1])]
    operands = [constant(0), constant(ZEROS), constant(ZEROS), constant([ZEROS] * STEPS), sequence, *weights, *numbers]
    shapes = [(STEPS, BATCH, WIDTH) if tensor is sequence else tensor.shape for tensor in operands]
    tested, variables = (
        [feed(*shape, dtype=like.dtype, scale=like.scale) for like, shape in zip(operands, shapes)] for _ in range(2)
    )
    time, state, memory, buffer, steps, kernel, recurrent_kernel, bias = variables[:8]
    _, one, ones, zero, zeros, minus_one, minus_ones = variables[8:]

    def dense(x, matrix):
        return op("FULLY_CONNECTED", x, matrix, None, table="FullyConnectedOptions")

    def joined(*parts):
        return op("CONCATENATION", *parts, axis=0)

    sums = add(add(dense(op("GATHER", steps, time, axis=0), kernel), dense(state, recurrent_kernel)), bias)
    state, memory = cell(sums, memory, one)
    rank, next_time = op("RESHAPE", op("RANK", state, out="int32"), ones), add(time, one)
    starts, lengths = op("FILL", rank, zero), op("FILL", rank, minus_one)
    before = op("SLICE", buffer, joined(zeros, starts), joined(op("RESHAPE", time, ones), lengths))
    after = op("SLICE", buffer, joined(op("RESHAPE", next_time, ones), starts), joined(minus_ones, lengths))
    stored = joined(before, op("EXPAND_DIMS", state, zero), after)
    condition = Subgraph([op("LESS", tested[0], tested[8])], tested)
    body = Subgraph([next_time, state, memory, stored, *variables[4:]], variables)
    return build(swapped(while_loop(operands, condition, body)[3]))


@pytest.mark.parametrize("cell", [lstm, no_stock_cell])
@pytest.mark.parametrize("run", [run_keras, run_onnx])
def test_a_loop_of_2020_converts(cell, run):
    built = loop_of_2020(cell)
    assert_same_results(run_litert(built), run(built.data, calls_of(built)))


def test_an_lstm_of_2020_is_one_layer():
    source = loop_of_2020(lstm).data
    assert "LSTM" in op_types(source) and "Loop" not in op_types(source)
    with exported(source, ".py") as conversion:
        assert "layers.LSTM(" in conversion.destination.read_text()


@pytest.mark.parametrize("by_channel", [False, True])
def test_a_dynamic_range_lstm_is_one_operator_that_keeps_its_codes(by_channel):
    def codes(rows, columns):
        scale = np.linspace(0.002, 0.006, rows) if by_channel else 0.004
        return random(rows, columns, dtype="int8", low=-127).quantized(scale)

    built = loop_of_2020(lstm, codes)
    graph = export(built.data)[0].graph
    assert "LSTM" in [node.op_type for node in graph.node]
    stored = sorted(tuple(tensor.dims) for tensor in graph.initializer if tensor.data_type == tensor.INT8)
    assert stored == sorted([(1, 4 * CELLS, WIDTH), (1, 4 * CELLS, CELLS)])
    [want], [got] = run_litert(built), run_onnx(built.data, calls_of(built))
    np.testing.assert_allclose(*got.values(), *want.values(), atol=0.02)  # LiteRT rounds the activations too
    assert_same_results(run_keras(built.data, calls_of(built)), [got])
