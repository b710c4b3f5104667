"""How the ends of a model with other layers are paired with the original's, and what is joined on to them."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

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
    stem,
)
from tests.support.models import constant, feed, op, result
from tflite2tf.errors import UnsupportedError, UsageError

CLASSIFIER = softmax(dense(features(), 5))
DETECTOR = "TFLite_Detection_PostProcess"


@pytest.fixture
def update(tmp_path):
    def updated(original, tuned, **options):
        original = original if isinstance(original, type(tmp_path)) else saved(original, tmp_path, "original.tflite")
        new = tflite2tf.update(original, saved(tuned, tmp_path), tmp_path / "new.tflite", force=True, **options)
        assert ends(new.destination) == ends(original)
        return new

    return updated


def two_heads(units, seeds, names):
    shared = features()
    return [dense(shared, *each) for each in zip(units, seeds, names)]


def test_channels_first_and_outputs_in_another_order(update, tmp_path):
    image = feed(1, 6, 8, 3, name="image")
    original = {"find": [stem(image), dense(features(image), 5)]}
    image = op("TRANSPOSE", feed(1, 3, 6, 8, name="args_0"), [0, 2, 3, 1])
    planes = op("TRANSPOSE", op("TANH", stem(image)), [0, 3, 1, 2], out=result(name="output_1"))
    new = update(original, [dense(features(image), 2, 7, "output_0"), planes]).destination
    scores, planes = outputs(tmp_path / "tuned.tflite", IMAGES.transpose(0, 3, 1, 2))
    assert max(map(error, outputs(new), [planes.transpose(0, 2, 3, 1), scores])) < 1e-5
    assert "TRANSPOSE" not in operators(new)


@pytest.mark.parametrize(
    ("seeds", "names", "options"),
    [
        ((7, 8), ("age", "mood"), {}),
        ((4, 8), ("Identity", "Identity_1"), {}),  # the first has the weights of "age"
        ((7, 8), ("Identity", "Identity_1"), {"outputs": ["age", "mood"]}),
    ],
)
def test_outputs_of_one_shape_go_by_name_by_weights_or_as_asked(seeds, names, options, update, tmp_path):
    new = update(two_heads((5, 5), (3, 4), ("mood", "age")), two_heads((5, 5), seeds, names), **options)
    assert max(map(error, outputs(new.destination), outputs(tmp_path / "tuned.tflite")[::-1])) < 1e-5


def test_names_that_a_converter_has_counted_tell_nothing(update):
    names = "Identity", "Identity_1"
    with pytest.raises(UsageError, match='which of the outputs "Identity", "Identity_1"'):
        update(two_heads((5, 5), (3, 4), names), two_heads((5, 5), (7, 8), names))


def test_inputs_of_one_shape(update):
    original = op("SUB", feed(1, 4, name="left"), feed(1, 4, name="right"))
    tuned = op("DIV", feed(1, 4, name="args_0"), feed(1, 4, name="args_1"))
    with pytest.raises(UsageError, match="which of the inputs"):
        update(original, tuned)
    new = update(original, tuned, inputs=["right", "left"]).destination
    np.testing.assert_allclose(outputs(new, np.full((1, 4), 2), np.full((1, 4), 6))[0], 3)


@pytest.mark.parametrize(
    ("tuned", "reason"),
    [
        (op("MEAN", feed(1, 9, 9, 3, name="large"), [1, 2]), r'"large" float32\[1,9,9,3\], do not fit'),
        (two_heads((5, 5), (3, 4), "ab"), '"a" .* and "b" .* do not fit'),
        (features(), "comes from an inner layer"),
    ],
)
def test_ends_that_do_not_fit_are_named(tuned, reason, update, tmp_path):
    with pytest.raises(UsageError, match=reason):
        update(CLASSIFIER, tuned)
    assert not (tmp_path / "new.tflite").exists()


@pytest.mark.parametrize(
    ("tuned", "options", "wanted"),
    [
        (dense(features(), 5, 7), {}, softmax(dense(features(), 5, 7))),
        (dense(features(), 5, 7), {"outputs": "scores"}, dense(features(), 5, 7)),
        (dense(features(), 2), {}, softmax(dense(features(), 2))),
        (dense(features(), 2), {"outputs": "logits"}, softmax(dense(features(), 2))),
        (softmax(dense(features(), 5, 7)), {"outputs": "logits"}, softmax(dense(features(), 5, 7))),
        (features(None, "RELU_N1_TO_1"), {"outputs": "features"}, softmax(dense(features(None, "RELU_N1_TO_1"), 5))),
        (softmax(dense(features(), 2)), {"outputs": "features"}, softmax(dense(features(), 2))),
        (softmax(dense(feed(1, 96), 2)), {"inputs": "features"}, softmax(dense(features(), 2))),
    ],
)
def test_what_was_cut_off_is_joined_on_unless_the_model_has_its_own(tuned, options, wanted, update, tmp_path):
    new = update(CLASSIFIER, tuned, **options).destination
    assert error(outputs(new)[0], outputs(saved(wanted, tmp_path, "wanted.tflite"))[0]) < 1e-5


def test_a_single_logit_gets_no_softmax(update):
    with pytest.raises(UsageError, match="do not fit"):
        update(CLASSIFIER, dense(features(), 1), outputs="logits")
    assert "held probabilities" in update(CLASSIFIER, dense(features(), 1)).warnings[0]


def test_an_output_that_would_keep_the_old_backbone_is_refused(update):
    with pytest.raises(UsageError, match='"age" needs more of the replaced layers'):
        update(two_heads((5, 3), (3, 4), ("mood", "age")), dense(features(), 5, 7), outputs="mood")


def test_several_signatures_are_refused(update):
    with pytest.raises(UnsupportedError, match="convert --signature"):
        update({"one": CLASSIFIER, "other": features()}, CLASSIFIER)


def test_a_free_batch_stays_free(update):
    original = dense(feed(1, 96, name="x", dynamic=(0,)), 5)
    new = update(original, op("RESHAPE", dense(feed(1, 96), 2), [1, 2])).destination
    assert tflite2tf.run(new, np.ones((3, 96), "float32")).outputs["logits"].shape == (3, 2)


def test_the_rows_of_a_free_batch_are_samples(update, tmp_path):
    rows = IMAGES.reshape(-1, 96)
    source = saved(softmax(dense(feed(1, 96, name="x", dynamic=(0,)), 5)), tmp_path, "float.tflite")
    original = tflite2tf.quantize(source, tmp_path / "original.tflite", data=rows, io_type="int8")
    assert original.calibration_samples == 54
    assert update(original.destination, softmax(dense(feed(1, 96), 2)), data=rows).outputs[0].difference.error < 0.05


def raw_detections(classes, seed):
    shared = features()
    boxes = op("RESHAPE", dense(shared, 24, seed, "b"), [1, 6, 4], out=result(name=f"boxes_{seed}"))
    scores = op("RESHAPE", dense(shared, 6 * (classes + 1), seed + 1, "s"), [1, 6, classes + 1])
    return boxes, op("LOGISTIC", scores, out=result(name=f"scores_{seed}"))


def detector(classes, seed):
    anchors = constant(np.float32([[row / 6, 0.5, 0.1, 0.3] for row in range(6)]))
    options = {"max_detections": 2, "max_classes_per_detection": 1, "num_classes": classes}
    options |= {"nms_score_threshold": 0.0, "nms_iou_threshold": 0.5}
    options |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    results = [result(name=name) for name in ("where", "what", "how sure", "how many")]
    return op(
        DETECTOR, *raw_detections(classes, seed), anchors, out=results, custom_options=bytes(flexbuffers.Dumps(options))
    )


@pytest.mark.parametrize("classes", [1, 3, 4])
def test_a_detector_gets_its_post_processing_back(classes, update, tmp_path):
    new = update(detector(4, 3), list(raw_detections(classes, 7))[::-1])
    assert any(DETECTOR in note for note in new.notes)
    wanted = outputs(saved(detector(classes, 7), tmp_path, "wanted.tflite"))
    for ours, theirs in zip(outputs(new.destination), wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5)


def test_a_quantized_detector_is_judged_before_it_picks(update, tmp_path):
    original = quantized(detector(4, 3), tmp_path, io_type="uint8")
    new = tflite2tf.update(original, saved(list(raw_detections(2, 7)), tmp_path), tmp_path / "n.tflite", data=IMAGES)
    assert len(new.outputs) == 2 and all(0 < output.difference.error < 0.05 for output in new.outputs)
    wanted = outputs(saved(detector(2, 7), tmp_path, "wanted.tflite"))
    assert error(outputs(new.destination)[2], wanted[2]) < 0.03
