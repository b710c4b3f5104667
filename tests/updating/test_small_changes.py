"""Fine-tuning moves weights by less than a step, and the file must keep what that gained."""

import doctest

import numpy as np
import pytest

import tflite2tf
from tests.support.models import build, constant, feed, op, result
from tests.support.tuning import keras_weights, tuned_source, updated
from tflite2tf.cli import main
from tflite2tf.errors import ValidationError
from tflite2tf.quantization import small_changes
from tflite2tf.updating import rounding

RNG = np.random.default_rng(0)
STEP = 2**-10
CODES = RNG.integers(-100, 100, (8, 512))
# What a classifier learns: each row comes to answer to one pattern, whose signs do not line up.
PATTERNS = RNG.choice([-1, 1], CODES.shape)


def dense(weights):
    return op("FULLY_CONNECTED", feed(1, 512, name="x"), weights, None, table="FullyConnectedOptions")


def unpacked(weights):
    return dense(op("DEQUANTIZE", weights, out=result(shape=CODES.shape)))


STORAGES = {
    "int8": unpacked(constant(CODES, "int8").quantized([STEP] * 8)),
    "uint8": unpacked(constant(CODES + 128, "uint8").quantized(STEP, 128)),
    "float16": unpacked(constant(np.sign(CODES + 0.5) * 1.5 + CODES * STEP, "float16")),
}


def test_picture():
    failed, attempted = doctest.testmod(small_changes)
    assert attempted and not failed


@pytest.mark.parametrize("share", [0.05, 0.2, 0.45])
@pytest.mark.parametrize("storage", STORAGES)
def test_the_file_answers_as_the_tuned_model_does(storage, share, tmp_path):
    data = build(STORAGES[storage]).data
    outcome, _ = updated(data, tmp_path, lambda name, weight: weight + np.float32(share * STEP * PATTERNS.T))
    before, after = (
        np.diagonal(tflite2tf.run(model, np.float32(PATTERNS)).samples[0].outputs.popitem()[1].data[:, 0])
        for model in (data, outcome.destination)
    )
    np.testing.assert_allclose(after - before, 512 * share * STEP, atol=2.01 * STEP)


@pytest.mark.parametrize("seed", range(20))
def test_each_weight_goes_to_a_code_beside_it_and_each_channel_keeps_its_sum(seed):
    rng = np.random.default_rng(seed)
    shape, axis = rng.integers(1, 9, 3), rng.integers(3)
    changes = rng.normal(0, 0.1, shape) * (rng.random(shape) < 0.7)
    errors = changes - np.rint(changes)
    moves = np.rint(changes) + small_changes.extra_steps(errors, np.ones(shape), changes, axis)
    assert (np.abs(moves - changes) < 1).all() and not moves[changes == 0].any()
    assert (np.abs(np.moveaxis(moves - changes, axis, 0).sum((1, 2))) <= 1).all()


def test_short_channels_keep_their_changes_on_average():
    changes = np.full((300, 3), 0.02)
    assert small_changes.extra_steps(changes, np.ones(changes.shape), changes, 0).sum() == pytest.approx(18, abs=2)


def test_weights_that_moved_far_get_the_nearest_codes(tmp_path):
    wanted = np.float32(RNG.uniform(-100, 100, CODES.T.shape) * STEP)
    outcome, _ = updated(build(STORAGES["int8"]).data, tmp_path, lambda name, weight: wanted)
    [stored] = keras_weights(outcome.destination).values()
    np.testing.assert_array_equal(stored, np.rint(wanted / STEP) * STEP)


def test_the_same_weights_give_the_same_bytes(tmp_path):
    data = build(STORAGES["int8"]).data
    source = tuned_source(data, tmp_path, lambda name, weight: weight + np.float32(0.1 * STEP))
    files = [tflite2tf.update(data, source.with_suffix(".weights.npz"), tmp_path / f"{n}.tflite") for n in range(2)]
    assert files[0].destination.read_bytes() == files[1].destination.read_bytes() != data


def test_a_file_that_loses_the_tuning_is_not_written(tmp_path, monkeypatch, capsys):
    """The fault is planted: every weight goes back to its nearest code."""
    weights = constant(np.tile([1, -1], (8, 256)), "int8").quantized([STEP] * 8)
    (original := tmp_path / "original.tflite").write_bytes(data := build(unpacked(weights)).data)
    source = tuned_source(data, tmp_path, lambda name, weight: weight + np.float32(0.4 * STEP))
    command = ["update", str(original), str(source.with_suffix(".weights.npz")), "-o", str(tmp_path / "new.tflite")]
    with monkeypatch.context() as patch:
        patch.setattr(rounding, "extra_steps", lambda errors, *_: np.zeros(errors.shape))
        assert main(command) == 1
    message = capsys.readouterr().err
    assert "would not follow the tuned model" in message and "fake-quant" in message
    assert not (tmp_path / "new.tflite").exists()
    assert main(command) == 0


def test_a_weight_beyond_a_range_that_cannot_grow_is_refused(tmp_path):
    table = constant(CODES, "int8", name="table").quantized(STEP)
    rows = op("GATHER", table, feed(3, dtype="int32", low=0, high=7), axis=0)  # whose codes are the model's output
    with pytest.raises(ValidationError, match='weights of "table" have outgrown a range'):
        updated(build(rows).data, tmp_path, lambda name, weight: weight * 3)
    assert not (tmp_path / "new.tflite").exists()


def test_on_noise_a_choice_is_judged_by_the_numbers_before_it(tmp_path, monkeypatch):
    """All classes have the same weights, so any rounding tips the choice."""
    weights = constant(np.tile(CODES[0], (8, 1)), "int8").quantized([STEP] * 8)
    data = build(op("ARG_MAX", unpacked(weights), 1, out="int32", output_type="int32")).data
    source = tuned_source(data, tmp_path, lambda name, weight: weight + np.float32(0.01 * STEP * PATTERNS.T))
    arguments = data, source.with_suffix(".weights.npz"), tmp_path / "new.tflite"
    with pytest.raises(ValidationError, match="would not follow"):
        tflite2tf.update(*arguments, data=np.float32(RNG.uniform(-1, 1, (40, 512))))
    with monkeypatch.context() as patch, pytest.raises(ValidationError, match="would not follow"):
        patch.setattr(rounding, "extra_steps", lambda errors, *_: RNG.integers(-27, 27, errors.shape))
        tflite2tf.update(*arguments)
    assert "changes what output" in tflite2tf.update(*arguments).warnings[0]
