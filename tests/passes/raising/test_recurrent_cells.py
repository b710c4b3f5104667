import numpy as np
import pytest

import tflite2tf
from tests.passes.raising.test_decoder_layers import each_of, proven
from tests.passes.raising.test_recurrent_loops import gru_cell, gru_with_early_reset, lstm_cell
from tests.support import tuning
from tests.support.layer_cases import reshape
from tests.support.models import build, feed, op, random
from tests.support.raising import raised
from tests.support.recurrent import BATCH, CELLS, WIDTH, floats
from tests.support.recurrent_loops import add, mul, sigmoid, split, tanh
from tests.support.runtimes import exported
from tests.support.text_models import operators
from tflite2tf.analyses.parameters import parameters


def x(**details):
    return feed(BATCH, WIDTH, **details)


def state(**details):
    return feed(BATCH, CELLS, **details)


def dense(rows, units, width, bias=False):
    return op("FULLY_CONNECTED", rows, floats(units, width), floats(units) if bias else None)


def gated(sums, memory):
    admit, forget, candidate, output = split(sums, 4)
    memory = add(mul(sigmoid(forget), memory), mul(sigmoid(admit), tanh(candidate)))
    return [mul(sigmoid(output), tanh(memory)), memory]


def pytorch_lstm():
    return gated(add(dense(state(), 4 * CELLS, CELLS, True), dense(x(), 4 * CELLS, WIDTH, True)), state())


def pytorch_gru():
    old = state()
    from_x, from_state = (split(dense(rows, 3 * CELLS, rows.shape[1], True), 3) for rows in (x(), old))
    reset, update = (sigmoid(add(a, b)) for a, b in zip(from_x[:2], from_state))
    candidate = tanh(add(from_x[2], mul(from_state[2], reset)))
    return add(mul(op("SUB", old, candidate), update), candidate)


def joined_lstm():
    return gated(dense(op("CONCATENATION", x(), state(), axis=1), 4 * CELLS, WIDTH + CELLS, True), state())


def cell_with_kept_weights():
    kernel, recurrent_kernel, bias = floats(4 * CELLS, WIDTH), floats(4 * CELLS, CELLS), floats(4 * CELLS)

    def step(state, memory):
        return gated(
            add(op("FULLY_CONNECTED", x(), kernel, bias), op("FULLY_CONNECTED", state, recurrent_kernel, None)), memory
        )

    return step, kernel


def two_steps():
    step, _ = cell_with_kept_weights()
    return step(*step(state(), state()))[0]


CELLS_BY_NAME = {
    "lstm": (lstm_cell()(x(), state(), state()), "Lstm"),
    "lstm with its gates in another order": (lstm_cell("oicf")(x(), state(), state()), "Lstm"),
    "lstm with a free batch": (lstm_cell()(x(dynamic=(0,)), state(dynamic=(0,)), state(dynamic=(0,))), "Lstm"),
    "lstm with two biases": (pytorch_lstm(), "Lstm"),
    "lstm with one kernel": (joined_lstm(), "Lstm"),
    "gru": (gru_cell()(x(), state()), "Gru"),
    "gru with an early reset": (gru_with_early_reset(x(), state()), "Gru"),
    "gru by a difference": (pytorch_gru(), "Gru"),
    "two steps": (two_steps(), "Lstm Lstm"),
}


@each_of(CELLS_BY_NAME)
def test_a_cell_is_a_layer_over_one_step(case):
    assert [node.op for node in proven(case[0]) if node.op != "RESHAPE"] == case[1].split()


def test_the_steps_of_a_cell_share_its_weights():
    assert len(parameters(raised(build(two_steps()).data))) == 3


def test_the_state_is_told_from_an_input_as_wide():
    frame = feed(BATCH, 1, CELLS, name="frame")
    old, memory = op("UNPACK", feed(2, BATCH, CELLS), num=2, out=2)
    sums = add(dense(old, 4 * CELLS, CELLS), dense(reshape(frame, BATCH, CELLS), 4 * CELLS, CELLS, True))
    new, memory = gated(sums, memory)
    _, layer = proven([reshape(new, BATCH, 1, CELLS), new, memory])
    assert layer.input(0).name == "frame" and layer.options.return_sequences


def with_a_gate_given():
    sums = dense(op("CONCATENATION", x(), state(), axis=1), 4 * CELLS, WIDTH + CELLS)
    return [*gated(sums, state()), sums]


def with_its_kernel_elsewhere():
    step, kernel = cell_with_kept_weights()
    return [*step(state(), state()), op("FULLY_CONNECTED", x(), kernel, None)]


NO_CELLS = {
    "a peephole": lstm_cell(peephole=True)(x(), state(), state()),
    "one state for all rows": lstm_cell()(x(), state(), feed(1, CELLS)),
    "a gate that is given too": with_a_gate_given(),
    "a kernel that another layer has too": with_its_kernel_elsewhere(),
    "a sum of two dense layers": tanh(add(dense(x(), CELLS, WIDTH), dense(state(), CELLS, CELLS))),
}


@each_of(NO_CELLS)
def test_what_is_no_such_cell_stays(case):
    assert not {"Lstm", "Gru", "SimpleRnn"} & set(operators(raised(build(case).data)))


@pytest.mark.parametrize("cell", [pytorch_lstm, joined_lstm])
def test_a_tuned_cell_goes_back(cell, tmp_path):
    _, tuned = tuning.updated(build(cell()).data, tmp_path)
    weights = tuning.keras_weights(tmp_path / "new.tflite")
    assert len(weights) == 3
    for name, weight in weights.items():
        np.testing.assert_allclose(weight, tuned[name], atol=1e-6)


def test_a_dynamic_range_cell_is_judged_by_its_float_form():
    """LiteRT's cell state has the noise of its rounded input, and is no input of the layer that could be pinned."""
    kernel = random(4 * CELLS, WIDTH + CELLS, dtype="int8", low=-127, scale=0.01)
    new, memory = gated(op("FULLY_CONNECTED", op("CONCATENATION", x(), state(), axis=1), kernel, None), state())
    data = build([reshape(new, BATCH, 1, CELLS), new, memory]).data
    with exported(data, ".py") as conversion:
        assert "layers.LSTM(" in conversion.destination.read_text()
        assert tflite2tf.validate(data, conversion.destination, backend="torch").passed
