"""A model with other layers is stored as the original was."""

import numpy as np
import pytest

import tflite2tf
from tests.support.changed_models import (
    IMAGES,
    dense,
    ends,
    error,
    features,
    operators,
    outputs,
    quantized,
    saved,
    softmax,
    weights,
)
from tests.support.metadata import AXIS_LABELS, described, stored, tensor
from tests.support.models import build, feed, op, result, variable
from tests.support.networks import integer_cnn
from tflite2tf.errors import UnsupportedError, UsageError, ValidationError
from tflite2tf.updating.changed import update as changed

ORIGINAL = softmax(dense(features(), 12))
TUNED = softmax(dense(features(feed(1, 6, 8, 3, name="args_0"), "RELU"), 16, seed=4), "output_0")


def kernels(path):
    nodes = tflite2tf.load(path).nodes()
    return [node.input(1) for node in nodes if node.op in ("CONV_2D", "FULLY_CONNECTED")]


def stored_types(path):
    nodes = [node for node in tflite2tf.load(path).nodes() if node.op in ("Const", "CONV_2D")]
    return {(node.op, str(node.output.dtype)) for node in nodes}


@pytest.mark.parametrize(
    ("to", "io_type", "allowed"),
    [
        ("int8", None, 0.1),
        ("int8", "int8", 0.1),
        ("int8", "uint8", 0.1),
        ("int16", "int16", 0.03),
        ("dynamic-range", None, 0.05),
        ("float16", None, 0.005),
    ],
)
def test_each_kind_of_original(to, io_type, allowed, tmp_path):
    original, tuned = quantized(ORIGINAL, tmp_path, to=to, io_type=io_type), saved(TUNED, tmp_path)
    data = IMAGES / 2 if "int" in to else None  # narrower than the original's input, which must keep its scale
    new = tflite2tf.update(original, tuned, tmp_path / "new.tflite", data=data)
    assert new.quantized_as == to and new.ends == {"args_0": "image", "output_0": "scores"}
    assert ends(new.destination) == ends(original)
    assert stored_types(new.destination) == stored_types(original)
    assert operators(new.destination) == operators(original)
    assert error(outputs(new.destination, IMAGES / 2)[0], outputs(tuned, IMAGES / 2)[0]) < allowed


def test_an_old_uint8_original(tmp_path):
    original, tuned = saved(integer_cnn("uint8"), tmp_path, "original.tflite"), saved(TUNED, tmp_path)
    new = tflite2tf.update(original, tuned, tmp_path / "new.tflite", data=IMAGES).destination
    assert ends(new) == ends(original) and stored_types(new) == stored_types(original)
    assert not {"QUANTIZE", "DEQUANTIZE"} & set(operators(new))
    assert all(kernel.quantization.is_per_tensor for kernel in kernels(new))
    assert error(outputs(new)[0], outputs(tuned)[0]) < 0.15


def test_an_operator_without_a_uint8_kernel_stays_float_and_is_named(tmp_path):
    tuned = saved(softmax(dense(op("GELU", features(), table="GeluOptions"), 5)), tmp_path)
    new = tflite2tf.update(build(integer_cnn("uint8")).data, tuned, tmp_path / "new.tflite", data=IMAGES)
    assert any("GELU" in warning for warning in new.warnings)
    assert error(outputs(new.destination)[0], outputs(tuned)[0]) < 0.15


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_kernels_that_have_not_moved_keep_their_codes_and_no_clamp_is_left(dtype, tmp_path):
    original = saved(integer_cnn(dtype), tmp_path, "original.tflite")
    tuned = tflite2tf.convert(original, tmp_path / "tuned.tflite", quantization="float").destination
    assert "MINIMUM" in operators(tuned)
    new = tflite2tf.update(original, tuned, tmp_path / "new.tflite", data=IMAGES * 4).destination
    assert operators(new) == operators(original)
    for ours, theirs in zip(kernels(new), kernels(original), strict=True):
        np.testing.assert_array_equal(ours.constant.numpy(), theirs.constant.numpy())
    assert error(outputs(new, IMAGES * 4)[0], outputs(tuned, IMAGES * 4)[0]) < 0.1


def test_a_float_front_end_stays_float(tmp_path):
    image = feed(1, 6, 8, 3, name="image")
    front = op("ABS", image, out=result(name="front"))
    original = quantized(softmax(dense(features(front), 12)), tmp_path, keep_float="front")
    tuned = saved(softmax(dense(features(op("MAXIMUM", image, op("NEG", image))), 2)), tmp_path)
    new = tflite2tf.update(original, tuned, tmp_path / "new.tflite", data=IMAGES).destination
    assert operators(new)[1:4] == ["MAXIMUM", "QUANTIZE", "CONV_2D"]


def test_state_is_carried_in_the_check_and_its_loss_is_warned_of(tmp_path):
    def recurrent(seed):
        operands = weights(seed, 4, 3), weights(2, 4, 4), weights(3, 4), variable(1, 4)
        return op("RNN", feed(1, 3), *operands, fused_activation_function="TANH")

    original, tuned, rows = build(recurrent(1)).data, saved(recurrent(5), tmp_path), IMAGES[:, 0, 0]
    new = tflite2tf.update(original, tuned, tmp_path / "new.tflite")
    assert not new.warnings and error(outputs(new.destination, rows)[0], outputs(tuned, rows)[0]) < 1e-5
    new = tflite2tf.update(original, saved(dense(feed(1, 3), 4, depth=3), tmp_path), new.destination, force=True)
    assert "carries state" in new.warnings[0]


def test_layers_behind_a_choice_are_judged_too(tmp_path):
    rounded = op("FLOOR", op("MUL", feed(1, 6, 8, 3), [4.0], out=result(name="scaled")))
    new = tflite2tf.update(build(ORIGINAL).data, saved(softmax(dense(features(rounded), 12)), tmp_path), tmp_path / "n")
    assert [output.name for output in new.outputs] == ["scores"]


def test_an_output_keeps_its_scale_only_while_that_holds_its_numbers(tmp_path):
    original = quantized(dense(features(), 12), tmp_path, io_type="int8")
    for factor, stays in [(0.5, True), (4.0, False)]:
        tuned = saved(op("MUL", dense(features(), 12), [factor]), tmp_path)
        new = tflite2tf.update(original, tuned, tmp_path / "new.tflite", data=IMAGES, force=True)
        assert (ends(new.destination) == ends(original)) == stays
        assert any("the app must take them" in warning for warning in new.warnings) != stays
        assert error(outputs(new.destination)[0], outputs(tuned)[0]) < 0.05


def test_labels_that_no_longer_fit_must_be_given(tmp_path):
    files = {"names.txt": "\n".join("abcdefghijkl").encode(), "licence.txt": b"MIT"}
    inputs, results = [tensor("photo", mean=127.5, std=127.5)], [tensor("kinds", labels=("names.txt", AXIS_LABELS))]
    original = described(ORIGINAL, inputs, results, files)
    tuned, new = saved(softmax(dense(features(), 2)), tmp_path), tmp_path / "new.tflite"
    with pytest.raises(UsageError, match=r"12 labels no longer fit .* --labels"):
        tflite2tf.update(original, tuned, new)
    with pytest.raises(UsageError, match="3 labels"):
        tflite2tf.update(original, tuned, new, labels=["ant", "bee", "cow"])
    assert not new.exists()
    tflite2tf.update(original, tuned, new, labels=["ant", "bee"])
    metadata, packed = stored(new)
    assert metadata.name == "Sorter" and metadata.inputs[0].mean == (127.5,)
    assert sorted(packed.values()) == [b"MIT", b"ant\nbee\n"]
    tflite2tf.update(original, saved(softmax(dense(features(), 12, seed=9)), tmp_path), new, force=True)
    assert stored(new) == stored(saved(original, tmp_path, "original.tflite"))


@pytest.mark.parametrize(("data", "reason"), [(None, "needs --data"), (IMAGES[:1], "one sample")])
def test_integers_need_data(data, reason, tmp_path):
    with pytest.raises(UsageError, match=reason):
        tflite2tf.update(build(integer_cnn()).data, saved(TUNED, tmp_path), tmp_path / "new.tflite", data=data)
    assert not (tmp_path / "new.tflite").exists()


@pytest.mark.parametrize(
    ("tuned", "reason"),
    [
        (integer_cnn(), "quantized already"),
        (op("Mystery", dense(features(), 12), out=result(shape=(1, 12))), "Mystery"),
        (op("LOG", op("NEG", ORIGINAL)), "NaNs"),
    ],
)
def test_what_cannot_take_the_place(tuned, reason, tmp_path):
    with pytest.raises((UsageError, UnsupportedError), match=reason):
        tflite2tf.update(build(ORIGINAL).data, saved(tuned, tmp_path), tmp_path / "new.tflite")
    assert not (tmp_path / "new.tflite").exists()


@pytest.mark.parametrize(("step", "reason"), [("join", "once it is converted"), ("store_as", "would not follow")])
def test_the_check_catches_a_fault_in_either_step(step, reason, tmp_path, monkeypatch):
    sound = getattr(changed, step)

    def faulty(model, *arguments):
        found = sound(model, *arguments)
        layer = next(node for node in (found.model if found else model).nodes() if node.op == "CONV_2D")
        layer.options = layer.options._replace(dilation_w_factor=2)
        return found

    monkeypatch.setattr(changed, step, faulty)
    with pytest.raises(ValidationError, match=reason):
        tflite2tf.update(build(integer_cnn()).data, saved(TUNED, tmp_path), tmp_path / "new.tflite", data=IMAGES)
    assert not (tmp_path / "new.tflite").exists()
