import numpy as np
import pytest

import tflite2tf
from tests.support.models import build, feed, op, random, variable
from tests.support.spoiling import spoil_outputs
from tflite2tf.runtimes import model_bytes
from tflite2tf.runtimes.worker import LITERT
from tflite2tf.validator import large_batches

ROWS = 23


def made_for_five_rows():
    return build(op("TANH", op("FULLY_CONNECTED", feed(5, 3), random(2, 3), None))).data


def network():
    x = op("CONV_2D", feed(1, 5, 4, 3), random(6, 1, 1, 3), random(6), padding="SAME", stride_w=1, stride_h=1)
    x = op("TRANSPOSE", op("RESHAPE", op("TANH", x), [20, 6]), [1, 0])
    return build(op("LOGISTIC", op("MUL", x, random(6, 1)))).data


def recurrent():
    state = variable(1, 4)
    return build(
        op("RNN", feed(1, 3), random(4, 3), random(4, 4), random(4), state, fused_activation_function="TANH")
    ).data


def without_a_batch_axis():
    return build(op("NEG", op("TANH", feed(5)))).data


@pytest.fixture(autouse=True)
def small_groups(monkeypatch):
    monkeypatch.setattr(large_batches, "_GROUP_BYTES", 20_000)


def test_the_order_of_rows_has_no_like_neighbours_and_no_period():
    order = large_batches.row_order(4, 64)
    assert set(order) == {0, 1, 2, 3} and np.diff(order).all()
    assert not any(np.array_equal(order, np.roll(order, shift)) for shift in range(1, 64))


@pytest.mark.parametrize(
    ("make", "options", "calls"),
    [
        (network, {}, 4),
        (network, {"channels_first": True}, 4),
        (network, {"format": "tflite"}, 4),
        (recurrent, {}, 4),
        (without_a_batch_axis, {}, 4),
        (made_for_five_rows, {}, 2),
    ],
)
def test_litert_computes_only_a_few_rows_of_a_large_batch(make, options, calls, monkeypatch, tmp_path):
    tflite2tf.convert(model := make(), tmp_path / "out", batch=ROWS, **options)
    slots, call = set(), LITERT.call

    def noting(function, *arguments, **settings):
        slots.update(arguments[:1])
        return call(function, *arguments, **settings)

    monkeypatch.setattr(LITERT, "call", noting)
    found = tflite2tf.validate(model, tmp_path / "out", per_op=True)
    assert found.verdict == "match", found.reason
    assert all(operator.isolated for operator in found.operators)
    assert sum(slot.startswith("reference") for slot in slots) == calls


def _one_wrong(row):
    return lambda y: y + np.float32(0.01) * (np.arange(ROWS) == row)[:, None]


@pytest.mark.parametrize(
    "spoil", [_one_wrong(0), _one_wrong(11), _one_wrong(ROWS - 1), lambda y: np.roll(y, 4, 0), lambda y: y[:4]]
)
@pytest.mark.parametrize("original_rows", [1, 3, 5])
def test_a_fault_in_any_row_is_found(spoil, original_rows, monkeypatch):
    spoil_outputs(monkeypatch, spoil)
    model = build(op("FULLY_CONNECTED", feed(original_rows, 3), random(2, 3), None)).data
    assert tflite2tf.validate(model, batch=ROWS).verdict == "differs"


def test_the_wrong_operator_is_named_when_tensors_come_in_groups(tmp_path):
    x, weights = feed(1, 300), random(300)

    def chain(factor):
        y = op("MUL", op("TANH", op("NEG", x)), weights.but(data=weights.data * np.float32(factor)))
        return build(op("ABS", op("SIN", y))).data

    tflite2tf.convert(chain(1.01), tmp_path / "wrong", batch=ROWS)
    found = tflite2tf.validate(chain(1), tmp_path / "wrong")
    assert [operator.operator for operator in found.operators if operator.status == "differs"] == ["MUL"]


@pytest.mark.parametrize("options", [{}, {"weights_dtype": "bfloat16"}, {"outputs": ["t5"]}])
def test_a_large_model_reaches_litert_as_a_file_that_is_removed_again(options, monkeypatch, tmp_path):
    monkeypatch.setattr(model_bytes, "_MOST_PIPED_BYTES", 0)
    monkeypatch.setattr(model_bytes.tempfile, "tempdir", str(tmp_path))
    assert tflite2tf.validate(network(), **options).passed
    assert not list(tmp_path.iterdir())
