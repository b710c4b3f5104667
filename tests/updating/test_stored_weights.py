"""Each weight returns to its layout and storage, and nothing else in the file changes."""

import numpy as np
import pytest

import tflite2tf
from tests.support import metadata
from tests.support.blocks import in_blocks
from tests.support.files import sparse
from tests.support.layer_cases import conv
from tests.support.models import build, feed, op, random, result
from tests.support.networks import cnn, integer_cnn
from tests.support.recurrent import hybrid, lstm, lstm_parameters
from tests.support.recurrent_loops import layer, simple_cell
from tests.support.tuning import keras_weights, only, updated
from tflite2tf.errors import UnsupportedError

RNG = np.random.default_rng(0)
PRUNED = np.where(RNG.random((4, 8)) < 0.5, RNG.uniform(-1, 1, (4, 8)), 0).astype("float32")


def dense(weights, bias=None, x=None, name="head"):
    x = x or feed(1, weights.shape[1] if weights.shape else 8)
    return op("FULLY_CONNECTED", x, weights, bias, out=result(name=name), table="FullyConnectedOptions")


def halved(*shape):
    return op("DEQUANTIZE", random(*shape, dtype="float16"), out=result(shape=shape))


def pruned():
    return op("DENSIFY", sparse(PRUNED, (0, 1), "ds"), out=result(shape=PRUNED.shape))


# With the most that storing may move a weight, as a share of its tensor's largest.
STORAGES = {
    "float32": (cnn(), 0),
    "float16": (dense(halved(4, 8), halved(4)), 2**-10),
    "sparse": (dense(pruned(), random(4)), 0),
    "int8": (integer_cnn(), 1 / 127),
    "uint8": (integer_cnn("uint8"), 1 / 127),
    "dynamic range": (dense(hybrid(4, 32), random(4)), 1 / 127),
    "int4 in blocks": (dense(in_blocks(RNG, "int4", (4, 32), (1, 16), "float16"), random(4)), 1 / 7),
    "transposed": (dense(op("TRANSPOSE", random(8, 4), [1, 0], out=result(shape=(4, 8)))), 0),
    "sliced": (dense(op("SLICE", random(6, 8), [1, 0], [4, 8], out=result(shape=(4, 8)))), 0),
    "fused LSTM": (lstm(lstm_parameters(), time_major=False), 0),
    "loop": (layer(simple_cell), 0),
}


def structure(model):
    loaded = tflite2tf.load(model)
    operators = [(node.op, node.options) for node in loaded.nodes() if node.op != "Const"]
    tensors = [(value.name, value.dtype) for graph in loaded.graphs for value in graph.values()]
    return operators, tensors, list(loaded.signatures)


def constant_named(model, like):
    """The stored tensor at the place where the original has `like`: (operator, operand)."""
    return next(node for node in tflite2tf.load(model).nodes() if node.op == like[0]).inputs[like[1]]


@pytest.mark.parametrize("name", STORAGES)
def test_untouched_weights_give_the_original(name, tmp_path):
    data = build(STORAGES[name][0]).data
    outcome, _ = updated(data, tmp_path, lambda name, weight: weight)
    assert (outcome.destination.read_bytes(), outcome.changed) == (data, [])


@pytest.mark.parametrize("name", STORAGES)
def test_tuned_weights_come_out_of_the_new_file_again(name, tmp_path):
    case, rounding = STORAGES[name]
    outcome, tuned = updated(data := build(case).data, tmp_path)
    assert structure(outcome.destination) == structure(data)
    assert outcome.changed and outcome.outputs
    before, after = keras_weights(data), keras_weights(outcome.destination)
    for key, weight in tuned.items():
        np.testing.assert_allclose(after[key], weight, 1e-6, rounding * np.abs(before[key]).max(), err_msg=key)
    assert not any(tensor.widened_scales for tensor in outcome.changed)


@pytest.mark.parametrize("size", [4, 100])
@pytest.mark.parametrize("tuned_name", ["kernel", "bias", ""])
def test_a_normalization_that_the_file_computes_from_its_statistics(size, tuned_name, tmp_path):
    """As in a model for training on a device. The export has its scale and offset, which the file does not store."""
    scale = op("MUL", random(size, low=0.5), random(size, low=0.5))
    offset = op("SUB", random(size), op("MUL", scale, random(size)))
    data = build(op("ADD", op("MUL", op("TANH", feed(2, size)), scale), offset)).data
    outcome, tuned = updated(data, tmp_path, lambda name, weight: weight * 0.75 if tuned_name in name else weight)
    assert len(tuned) == 2 and outcome.changed
    for name, weight in keras_weights(outcome.destination).items():
        np.testing.assert_allclose(weight, tuned[name], 1e-5, 1e-5)


def test_metadata_and_packed_files_stay(tmp_path):
    data = metadata.described(cnn(), [metadata.tensor(mean=[3.0], std=[2.0])], files={"labels.txt": "a\nb"})
    old, new = tflite2tf.load(data), tflite2tf.load(updated(data, tmp_path)[0].destination)
    before, after = (
        {name: stored.numpy().tobytes() for name, stored in (model.metadata | model.packed_files).items()}
        for model in (old, new)
    )
    assert before == after and set(after) == {"TFLITE_METADATA", "labels.txt"}


def _first_kernel(data):
    return next(name for name in keras_weights(data) if name.endswith("kernel"))


def test_only_the_channel_that_has_outgrown_its_scale_is_widened_with_its_bias(tmp_path):
    data = build(integer_cnn()).data
    outcome, tuned = updated(data, tmp_path, only(_first_kernel(data), lambda kernel: kernel * [1, 3, 1, 1]))
    (old, old_bias), (new, new_bias) = (
        [constant_named(model, ("CONV_2D", operand)).quantization.scale for operand in (1, 2)]
        for model in (data, outcome.destination)
    )
    assert (new != old).tolist() == [False, True, False, False]
    np.testing.assert_allclose(new_bias / old_bias, new / old, 1e-6)
    after = keras_weights(outcome.destination)
    for name, weight in tuned.items():
        np.testing.assert_allclose(after[name], weight, 0, new.max() / 2 + 1e-6)
    ranges = [
        [node.output.quantization.scale for node in tflite2tf.load(model).nodes() if node.op != "Const"]
        for model in (data, outcome.destination)
    ]
    np.testing.assert_array_equal(*ranges)


def test_a_uint8_range_moves_its_zero_point_too(tmp_path):
    data = build(integer_cnn("uint8")).data
    outcome, tuned = updated(data, tmp_path, only(name := _first_kernel(data), lambda kernel: kernel + 0.6))
    quantization = constant_named(outcome.destination, ("CONV_2D", 1)).quantization
    assert quantization.zero_point[0] < 10
    np.testing.assert_allclose(keras_weights(outcome.destination)[name], tuned[name], 0, quantization.scale[0])


def test_a_sparse_tensor_that_training_filled_is_warned_of(tmp_path):
    outcome, tuned = updated(build(dense(pruned())).data, tmp_path, lambda name, weight: weight + 1)
    assert "so the file is larger" in outcome.warnings[0]
    np.testing.assert_equal(keras_weights(outcome.destination), tuned)


def test_layers_that_shared_a_bias_of_zeros_each_get_their_own(tmp_path):
    zeros = random(4, low=0, high=0)
    data = build(dense(random(4, 4), zeros, dense(random(4, 8), zeros, name="first"))).data
    outcome, tuned = updated(data, tmp_path, lambda name, weight: weight + len(name))
    assert len({weight[0] for name, weight in tuned.items() if name.endswith("bias")}) == 2
    np.testing.assert_equal(keras_weights(outcome.destination), tuned)


@pytest.mark.parametrize(
    ("case", "value", "reason"),
    [(conv(feed(1, 4, 4, 2), 3, 2, 2, 2), np.nan, "diverged"), (dense(halved(4, 8)), 1e6, "cannot hold")],
)
def test_weights_that_the_file_cannot_hold_are_refused(case, value, reason, tmp_path):
    with pytest.raises(UnsupportedError, match=reason):
        updated(build(case).data, tmp_path, lambda name, weight: np.full_like(weight, value))
    assert not (tmp_path / "new.tflite").exists()
