"""A signature that was not tuned follows the weights that it shares, keeps the others, or stops the update."""

import numpy as np
import pytest
import tensorflow as tf

import tflite2tf
from tests.support.models import build, constant, feed, op, result
from tests.support.tuning import keras_weights, updated
from tflite2tf.errors import UnsupportedError, ValidationError
from tflite2tf.updating import writing

RNG = np.random.default_rng(0)
KERNEL = RNG.uniform(-1, 1, (4, 6)).astype("float32")
BIAS, ONES, ZEROS = np.float32([0.5, -0.25, 0.75, 0.1]), np.ones(4, "float32"), np.zeros(4, "float32")
CODES = np.rint(KERNEL * 127).astype("int8")
ROW = RNG.uniform(-1, 1, (1, 6)).astype("float32")


def dense(x, kernel=KERNEL, bias=None, **details):
    return op("FULLY_CONNECTED", x, kernel, bias, table="FullyConnectedOptions", **details)


def x(rows=1):
    return feed(rows, 6, name="x")


def quantized(rows, step, suffix):
    """The kernel's buffer is shared. The bias's is not, since its scale has the input's as a factor."""
    codes = op("QUANTIZE", x(rows), out=result("int8", scale=step, zero_point=0))
    kernel = constant(CODES, name=f"kernel{suffix}").quantized(1 / 127)
    bias = constant(np.rint(BIAS * 127 / step), "int32", name=f"bias{suffix}").quantized(step / 127)
    return op("DEQUANTIZE", dense(codes, kernel, bias, out=result("int8", scale=0.04, zero_point=0)), out="float32")


def tuned(name, weight):
    return (weight * 0.7 + (0.9 if weight.ndim == 1 else 0)).astype(weight.dtype)


def answer(model, key, rows=1):
    [output] = tflite2tf.run(model, np.repeat(ROW, rows, 0), signature=key).samples[0].outputs.values()
    return output.data[0]


def scaled(value):
    return op("MUL", op("TANH", value), ONES)


# The first signature is tuned, and the second computes the same from the same weights.
TWINS = {
    "other scales": (quantized(1, 0.01, ""), quantized(2, 0.013, "1")),
    "other buffers": (dense(x(), KERNEL, BIAS), dense(x(2), KERNEL.copy(), BIAS.copy())),
    "transposed": (dense(x(), KERNEL, BIAS), op("ADD", op("BATCH_MATMUL", x(2), KERNEL.T.copy(), adj_x=False), BIAS)),
    "another type": (dense(x(), KERNEL, BIAS), quantized(2, 0.013, "1")),
    "zeros": (dense(x(), KERNEL, ZEROS), dense(x(2), KERNEL, ZEROS.copy())),
    "ones": (scaled(dense(x())), scaled(op("RESHAPE", dense(x(2)), [2, 4]))),
}


@pytest.mark.parametrize("name", TWINS)
def test_a_shared_weight_is_followed(name, tmp_path):
    data = build(dict(zip(("one", "many"), TWINS[name]))).data
    outcome, _ = updated(data, tmp_path, tuned, signature="one")
    assert np.abs(answer(outcome.destination, "one") - answer(data, "one")).max() > 0.2
    tolerance = 0.05 if "scales" in name or "type" in name else 1e-6
    np.testing.assert_allclose(answer(outcome.destination, "many", 2), answer(outcome.destination, "one"), 0, tolerance)
    assert {output.signature for output in outcome.outputs} == {"one", "many"}


@pytest.mark.parametrize("is_whole", [False, True])
def test_an_archive_that_is_edited_for_one_signature(is_whole, tmp_path):
    data = build(dict(zip(("one", "many"), TWINS["other scales"]))).data
    arrays = dict(np.load(tflite2tf.convert(data, tmp_path / "all.npz", quantization="float").destination))
    edits = {name: tuned(name, arrays[name]) for name in ("kernel", "bias")}
    np.savez(tmp_path / "edited.npz", **(arrays | edits if is_whole else edits))
    new = tflite2tf.update(data, tmp_path / "edited.npz", tmp_path / "new.tflite").destination
    np.testing.assert_allclose(answer(new, "many", 2), ROW[0] @ edits["kernel"].T + edits["bias"], 0, 0.05)


def test_a_second_copy_in_a_signature_that_has_the_first_too(tmp_path):
    decoded = dense(dense(x()), KERNEL.T.copy())
    outcome, _ = updated(build({"encode": dense(x()), "both": decoded}).data, tmp_path, tuned, signature="encode")
    np.testing.assert_allclose(answer(outcome.destination, "both"), 0.49 * ROW[0] @ KERNEL.T @ KERNEL, 1e-5)


@pytest.mark.parametrize(("key", "kept"), [("long", 0), ("short", 2)])
def test_the_leading_rows_of_a_table(key, kept, tmp_path):
    data = build({"long": dense(x()), "short": dense(x(), KERNEL[:2].copy())}).data
    new = updated(data, tmp_path, tuned, signature=key)[0].destination
    np.testing.assert_allclose(answer(new, "short"), 0.7 * answer(data, "short"), 1e-5)
    np.testing.assert_allclose(answer(new, "long"), answer(data, "long") * ([0.7] * (4 - kept) + [1] * kept), 1e-5)


def test_an_unclear_weight_that_the_tuned_model_has_stays_with_a_warning(tmp_path):
    kernels = {"one": constant(KERNEL, name="w"), "other": constant(KERNEL / 2, name="halved")}
    data = build({key: dense(x(), kernel) for key, kernel in kernels.items()}).data
    np.savez(tmp_path / "edited.npz", w=KERNEL * 3, halved=KERNEL / 2)
    outcome = tflite2tf.update(data, tmp_path / "edited.npz", tmp_path / "new.tflite")
    assert [tensor.name for tensor in outcome.changed] == ["w"] and 'whether "halved"' in outcome.warnings[0]


def test_a_buffer_that_signatures_share_is_still_stored_once(tmp_path):
    data = build({"one": dense(x()), "many": dense(x(2))}).data
    new = tflite2tf.load(updated(data, tmp_path, tuned, signature="one")[0].destination)
    assert len({node.input(1).constant for node in new.nodes() if node.op != "Const"}) == 1


UNRELATED = {
    "another operator": op("ADD", dense(x()), ONES),
    "after another layer": scaled(dense(x(), KERNEL[::-1].copy())),
    "alone": op("MUL", op("SLICE", x(), [0, 0], [1, 4]), ONES),
}


@pytest.mark.parametrize("name", UNRELATED)
def test_unrelated_ones_in_the_same_buffer_stay(name, tmp_path):
    data = build({"one": scaled(dense(x())), "other": UNRELATED[name]}).data
    outcome, _ = updated(data, tmp_path, lambda _, weight: weight * 2 if weight.size == 4 else weight, signature="one")
    np.testing.assert_allclose(answer(outcome.destination, "one"), 2 * answer(data, "one"), 1e-6)
    np.testing.assert_array_equal(answer(outcome.destination, "other"), answer(data, "other"))


def test_ones_beyond_a_cut_stay(tmp_path):
    ones = constant(ONES)
    first = op("MUL", op("TANH", dense(x())), ones, out=result(name="features"))
    data = build(op("ADD", first, ones)).data
    outcome, _ = updated(
        data, tmp_path, lambda _, weight: weight * 2 if weight.size == 4 else weight, outputs="features"
    )
    np.testing.assert_allclose(answer(outcome.destination, None), 2 * np.tanh(KERNEL @ ROW[0]) + 1, 1e-5)


@pytest.mark.parametrize(
    ("one", "other", "reason"),
    [
        (scaled(dense(x())), op("MUL", op("SIN", dense(x())), ONES), "does not tell whether"),
        (dense(x()), dense(x(), KERNEL * np.float32([[1], [2], [-3], [4]])), "does not tell whether"),
        (dense(x()), op("ADD", dense(x()), dense(x(), KERNEL / 2)), "does not tell whether"),
        (dense(x(), KERNEL, ZEROS), dense(x()), "has that layer with no bias"),
        (dense(x(), KERNEL, BIAS), dense(x(), KERNEL, BIAS + 1), "or with another"),
    ],
)
def test_where_the_file_cannot_tell_the_update_is_refused(one, other, reason, tmp_path):
    with pytest.raises(UnsupportedError, match=reason) as raised:
        updated(build({"one": one, "other": other}).data, tmp_path, tuned, signature="one")
    assert '"other"' in str(raised.value) and "--signature" in str(raised.value)
    assert not (tmp_path / "new.tflite").exists()


def test_the_way_out_is_a_file_of_one_signature(tmp_path):
    data = build({"one": dense(x(), KERNEL, ZEROS), "other": dense(x())}).data
    with pytest.raises(UnsupportedError):
        updated(data, tmp_path, tuned, signature="one")
    alone = tflite2tf.convert(data, tmp_path / "alone.tflite", signature="one").destination
    new = tflite2tf.update(alone, tmp_path / "model.py", tmp_path / "new.tflite").destination
    assert all(weight.any() for weight in keras_weights(new).values())


def test_a_fault_in_another_signature_is_caught(tmp_path, monkeypatch):
    """The fault is planted: the twins are not written."""
    store = writing.Editor.store

    def only_first_signature(self, slots, changes, scales):
        kept = {slot: stored for slot, stored in changes.items() if slot.places[0].value.origin.subgraph == 0}
        store(self, slots, kept, scales)

    monkeypatch.setattr(writing.Editor, "store", only_first_signature)
    with pytest.raises(ValidationError, match="subgraph 1"):
        updated(build(dict(zip(("one", "many"), TWINS["other buffers"]))).data, tmp_path, tuned, signature="one")


def test_a_trainable_saved_model_ties_only_what_is_one_weight(tmp_path):
    data = build({"one": scaled(dense(x())), "many": scaled(dense(x(2))), "other": UNRELATED["another operator"]}).data
    loaded = tf.saved_model.load(str(tflite2tf.convert(data, tmp_path / "model", trainable=True).destination))
    assert sorted(variable.shape.num_elements() for variable in loaded.trainable_variables) == [4, 4, 24]
    with tf.GradientTape() as tape:
        [output] = loaded.signatures["one"](x=ROW).values()
    for variable, gradient in zip(loaded.trainable_variables, tape.gradient(output, loaded.trainable_variables)):
        if gradient is not None and variable.shape.num_elements() == 4:
            variable.assign(variable * 2)
    tf.saved_model.save(loaded, str(tmp_path / "tuned"), loaded.signatures)
    new = tflite2tf.update(data, tmp_path / "tuned", tmp_path / "new.tflite").destination
    np.testing.assert_allclose(answer(new, "many", 2), 2 * answer(data, "one"), 1e-6)
    np.testing.assert_array_equal(answer(new, "other"), answer(data, "other"))
