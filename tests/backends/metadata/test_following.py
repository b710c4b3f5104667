"""The metadata of an edited .tflite describes the edited model."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tflite2tf
from tests.lowering.plain.test_detection import detection
from tests.support.files import with_packed_files
from tests.support.metadata import AXIS_LABELS, VALUE_LABELS, described, flatbuffer, stored, tensor, with_blob
from tests.support.models import build, feed, op, random, result
from tests.support.networks import SAME, cnn, integer_cnn
from tflite2tf.analyses.meanings import metadata_lines
from tflite2tf.backends.tflite.metadata import follow_edits, set_metadata
from tflite2tf.backends.tflite.writer import TfliteWriter
from tflite2tf.ir import Constant, DType
from tflite2tf_schema.tables import Table

PHOTO = tensor("photo", mean=124, std=58)
KINDS = tensor("kinds", labels=("kinds.txt", AXIS_LABELS))
FILES = {"kinds.txt": "a\nb\nc\nd\ne"}
SORTER = described(cnn(), [PHOTO], [KINDS], FILES)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def edited(source, **options):
    conversion = tflite2tf.convert(source, "m.tflite", force=True, **options)
    lines = metadata_lines(tflite2tf.load("m.tflite"))
    assert conversion.notes[: len(lines)] == lines
    return *stored("m.tflite"), " ".join([*conversion.notes, *conversion.warnings])


def blob(source):
    return tflite2tf.load(source).metadata["TFLITE_METADATA"].numpy().tobytes()


def first_subgraph():
    return Table.root(blob("m.tflite")).children(3)[0]


def statistics(entry, least, most):
    return entry | {5: {0: np.float32([most]), 1: np.float32([least])}}


@pytest.mark.parametrize(
    "model", [SORTER, described(cnn(), [], [KINDS, KINDS]), with_blob(cnn(), b"\xff" * 9)], ids=len
)
@pytest.mark.parametrize("options", [{}, {"signature": "serving_default"}, {"quantization": "float"}], ids=str)
def test_an_unedited_copy_keeps_its_metadata(model, options):
    tflite2tf.convert(model, "m.tflite", **options)
    assert blob("m.tflite") == blob(model)


def test_a_cut_takes_entries_and_their_files():
    metadata, files, said = edited(with_packed_files(SORTER, {"mine.json": "{}"}), inputs="stem", outputs="logits")
    assert [entry.name for entry in (*metadata.inputs, *metadata.outputs)] == ["stem", "logits"]
    assert not metadata.inputs[0].mean and metadata.author == "Acme" and files.keys() == {"mine.json"}
    assert '"kinds", which are gone' in said and 'Left out "kinds.txt"' in said and '"mine.json" are kept' in said


def test_an_entry_goes_with_its_output_through_several_edits():
    metadata, files, _ = edited(SORTER, outputs=["deep", "scores", "logits"])
    assert [entry.name for entry in metadata.outputs] == ["deep", "kinds", "logits"] and files.keys() == FILES.keys()
    again = Path("m.tflite").read_bytes()
    assert [entry.name for entry in edited(again, outputs=["scores", "deep"], batch=2)[0].outputs] == ["kinds", "deep"]


def test_groups_and_tokenizers_lose_what_is_gone():
    sums = op("ADD", op("ABS", feed(2), out=result(name="a")), feed(2), out=result(name="sum"), table="AddOptions")
    graph = {
        2: [tensor("ids"), tensor("mask")],
        3: [tensor("first"), tensor("second")],
        5: [{0: np.uint8(4), 1: {0: [{0: "vocab.txt"}]}}],
        8: [{0: "both", 1: ["first", "second"]}, {0: "last", 1: ["second"]}],
    }
    model = with_packed_files(with_blob([sums, op("NEG", sums)], flatbuffer({3: [graph]})), {"vocab.txt": "x"})
    metadata, files, _ = edited(model, outputs="sum")
    assert [(group.text(0), group.texts(1)) for group in first_subgraph().children(8)] == [("both", ["first"])]
    assert metadata.tokenizer and files
    metadata, files, _ = edited(model, inputs="a")
    assert [entry.name for entry in metadata.inputs] == ["mask", "a"] and not metadata.tokenizer and not files


@pytest.mark.parametrize("count", [1, 2])
def test_a_selected_signature_has_its_own_table(count):
    graphs = [{2: [PHOTO], 3: [KINDS]}, {2: [tensor("second in")], 3: [tensor("second out")]}][:count]
    model = with_blob({"one": cnn(), "two": op("ABS", feed(2))}, flatbuffer({0: "Two", 3: graphs}))
    model = with_packed_files(model, FILES)
    metadata, files, _ = edited(model, signature="two")
    assert metadata.name == "Two" and not files and not metadata.inputs[0].mean
    assert (metadata.outputs[0].name == "second out") == (count == 2)
    metadata, files, _ = edited(model, signature="one")
    assert metadata.inputs[0].mean and files and len(Table.root(blob("m.tflite")).children(3)) == 1


def masker():
    image = tensor("photo", "A photo. It is 6x8 pixels. At 0.6 it is grey.", mean=0, std=255)
    image[3][1][1] = {0: np.uint32(8), 1: np.uint32(6)}
    mask = tensor("mask", labels=("kinds.txt", AXIS_LABELS)) | {2: ["batch", "y", "x", "class"]}
    mask[3] = {0: np.uint8(2), 1: {0: np.uint8(2)}, 2: {0: np.int32(1), 1: np.int32(2)}}
    conv = op("CONV_2D", feed(1, 6, 8, 3, name="image"), random(5, 1, 1, 3), random(5), **SAME)
    return described(conv, [image], [mask], FILES)


def test_a_new_size_reaches_the_default_size_and_the_description():
    metadata, files, said = edited(masker(), input_shape={"image": [1, 12, None, 3]})
    size = first_subgraph().children(2)[0].child(3).child(1).child(1)
    assert (size.number(0, "I"), size.number(1, "I")) == (8, 12) and files
    assert metadata.inputs[0].description == "A photo. At 0.6 it is grey." and "The description of" in said


def test_labels_go_when_their_axis_changes():
    model = described(op("ABS", feed(1, 5, name="x")), [tensor()], [KINDS], FILES)
    metadata, files, said = edited(model, input_shape={"x": [1, 7]})
    assert not metadata.outputs[0].files and not files and "no longer has the 5 classes" in said
    assert edited(model, batch=3)[1]


def test_axes_move_with_the_channels():
    metadata, files, _ = edited(masker(), channels_first=True, batch=2)
    span = first_subgraph().children(3)[0].child(3).child(2)
    assert metadata.outputs[0].axes == ("batch", "class", "y", "x") and files
    assert (span.number(0, "i"), span.number(1, "i")) == (2, 3)


def test_a_file_with_its_channels_first_keeps_and_takes_labels():
    planar = tflite2tf.convert(masker(), "planar.tflite", channels_first=True).destination
    assert edited(planar, input_shape={"image": [1, 3, 7, 9]})[1].keys() == FILES.keys()
    assert edited(planar, labels=list("vwxyz"))[1]["kinds.txt"].startswith(b"v")
    with pytest.raises(tflite2tf.UsageError, match="have 5 classes"):
        edited(planar, labels=list("abcdefgh"))


@pytest.mark.parametrize("width", [5, 8])
def test_run_finds_the_labels_of_masks_with_their_channels_first(width):
    sized = tflite2tf.convert(masker(), "sized.tflite", input_shape={"image": [1, 6, width, 3]}).destination
    edited(sized, channels_first=True)
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, width, 3), np.uint8)).save("p.png")
    [[before], [after]] = (tflite2tf.run(each, "p.png").samples[0].outputs.values() for each in (sized, "m.tflite"))
    assert after.labels == before.labels and before.labels[0]


def test_an_added_batch_axis_is_named():
    total = op(
        "FULLY_CONNECTED", op("RESHAPE", feed(6), [1, 6]), random(5, 6), random(5), table="FullyConnectedOptions"
    )
    metadata, files, _ = edited(described(total, [tensor() | {2: ["time"]}], [KINDS], FILES), batch=2)
    assert metadata.inputs[0].axes == ("batch", "time") and files


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_a_photo_gives_the_same_answer_after_a_change_of_types(dtype):
    photo = statistics(tensor("photo", "A photo. Each value is a byte.", mean=0, std=1), 0, 255)
    model = described(integer_cnn(dtype), [photo], [statistics(KINDS, *DType(dtype).limits)], FILES)
    metadata, _, _ = edited(model, quantization="float")
    [image], [scores] = metadata.inputs, metadata.outputs
    assert (image.mean, image.std, image.min, image.max) == ((128,), (32,), (-4,), (127 / 32,))
    assert (image.description, scores.min, scores.max) == ("A photo.", (0,), (255 / 256,))
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)).save("p.png")
    before, after = (tflite2tf.run(each, "p.png").samples[0].outputs["scores"].real for each in (model, "m.tflite"))
    np.testing.assert_allclose(after, before, atol=0.05)


def test_statistics_in_real_numbers_stay():
    model = described(integer_cnn("uint8"), [PHOTO], [statistics(KINDS, 0, 1)], FILES)
    assert edited(model, quantization="float")[0].outputs[0].max == (1,)


@pytest.mark.parametrize(("std", "is_warned"), [(32, False), (58, True)])
def test_another_model_takes_over_the_metadata_by_name(std, is_warned):
    original = described(cnn(), [tensor("photo", mean=128, std=std)], [statistics(KINDS, 0, 0.5)], FILES)
    model = tflite2tf.load(build(integer_cnn("uint8")).data)
    follow_edits(model, tflite2tf.load(original))
    once = model.metadata["TFLITE_METADATA"]
    follow_edits(model)
    assert model.metadata["TFLITE_METADATA"] is once and bool(model.warnings) == is_warned
    TfliteWriter(model).write(Path("m.tflite"))
    metadata, files = stored("m.tflite")
    assert (metadata.inputs[0].max, metadata.outputs[0].max, files.keys()) == ((255,), (128,), FILES.keys())


def test_reordered_detections_get_the_names_that_mediapipe_looks_for():
    entries = [tensor("where"), tensor("what", labels=("kinds.txt", VALUE_LABELS)), tensor("how sure"), tensor("many")]
    model = described(list(detection(feed(1, 9, 4), feed(1, 9, 8))), [tensor(), tensor()], entries, FILES)
    names = list(tflite2tf.load(model).signatures["serving_default"].outputs)
    metadata, files, _ = edited(model, outputs=names[::-1])
    assert [entry.name for entry in metadata.outputs] == ["number of detections", "score", "category", "location"]
    assert files and metadata.outputs[2].files


def anchors_for(height, width):
    """Two of 3 and 6 pixels in each cell of 4 pixels, and one of 8 pixels in each cell of 8."""
    return [
        [(x + 0.5) * stride / width, (y + 0.5) * stride / height, size / width, size / height]
        for stride, sizes in ((4, (3, 6)), (8, (8,)))
        for y in range(height // stride)
        for x in range(width // stride)
        for size in sizes
    ]


def raw_detector(anchors, classes=3):
    image = feed(1, 8, 16, 3, name="image")

    def head(size, name):
        maps = [
            op("CONV_2D", image, random(count * size, 1, 1, 3), random(count * size), **SAME | strides)
            for count, strides in ((2, {"stride_w": 4, "stride_h": 4}), (1, {"stride_w": 8, "stride_h": 8}))
        ]
        return op(
            "CONCATENATION", *(op("RESHAPE", each, [1, -1, size]) for each in maps), axis=1, out=result(name=name)
        )

    decoding = {0: np.int32(classes), 1: np.int32(len(anchors)), 2: np.int32(4), 6: np.float32(10)}
    options = {1: {0: {0: [dict(enumerate(np.float32(anchor))) for anchor in anchors]}}, 2: decoding}
    entries = [tensor("score"), tensor("location", box=([1, 0, 3, 2], 1, 0))]
    custom = {"DETECTOR_METADATA": options, "MINE": {0: "mine"}}
    return described([head(classes, "scores"), head(4, "boxes")], [PHOTO], entries, custom=custom)


def custom_entries():
    return {custom.text(0): custom.raw(1) for custom in first_subgraph().children(9)}


def test_anchors_follow_a_new_size():
    said = edited(raw_detector(anchors_for(8, 16)), input_shape={"image": [1, 24, 8, 3]})[2]
    options = Table.root(custom_entries()["DETECTOR_METADATA"])
    anchors = [[anchor.number(field, "f") for field in range(4)] for anchor in options.child(1).child(0).children(0)]
    np.testing.assert_allclose(anchors, anchors_for(24, 8), atol=1e-6)
    assert (options.child(2).number(1, "i"), options.child(2).number(6, "f")) == (27, 10)
    assert custom_entries()["MINE"] == flatbuffer({0: "mine"}) and "MINE is kept as it was" in said


@pytest.mark.parametrize(
    ("anchors", "options"),
    [
        ([*anchors_for(8, 16)[:-1], [0.7, 0.5, 0.1, 0.1]], {"input_shape": {"image": [1, 16, 8, 3]}}),
        (anchors_for(8, 16)[:-3], {"input_shape": {"image": [1, 16, 16, 3]}}),
        (anchors_for(8, 16), {"input_shape": {"image": [1, None, None, 3]}}),
        (anchors_for(8, 16), {"outputs": "boxes"}),
    ],
)
def test_anchors_that_cannot_follow_are_left_out(anchors, options):
    metadata, _, said = edited(raw_detector(anchors), **options)
    assert custom_entries().keys() == {"MINE"} and "DETECTOR_METADATA is left out" in said
    assert not any(entry.box for entry in metadata.outputs)


def test_anchors_outlive_a_new_batch_labels_and_classes():
    model = raw_detector(anchors_for(8, 16))
    metadata, _, _ = edited(model, batch=2, labels=list("abc"))
    assert custom_entries()["DETECTOR_METADATA"] in blob(model) and metadata.outputs[0].files
    wider = tflite2tf.load(raw_detector([], classes=4))
    follow_edits(wider, tflite2tf.load(model))
    set_metadata(wider, labels=list("abcd"))
    metadata, _, _ = edited(wider)
    options = Table.root(custom_entries()["DETECTOR_METADATA"])
    assert options.child(2).number(0, "i") == 4 and len(options.child(1).child(0).children(0)) == 18
    assert [bool(entry.files) for entry in metadata.outputs] == [True, False]


def test_a_segmenters_activation_goes_with_its_mask():
    model = described(cnn(), [PHOTO], [tensor()], custom={"SEGMENTER_METADATA": {0: np.int8(2)}})
    assert edited(model, batch=2)[0].outputs[0].activation == "softmax"
    assert edited(model, outputs="deep")[0].outputs[0].activation == ""
    assert edited(model, outputs=["scores", "deep"])[0].outputs[1].activation == ""


def test_damaged_metadata_is_kept_with_a_warning():
    model = with_blob(cnn(), b"\xff" * 9)
    assert "damaged, and is kept" in tflite2tf.convert(model, "m.tflite", batch=2).warnings[0]
    assert blob("m.tflite") == blob(model)


def cut_by_an_older_release():
    """Its output is the logits, and its metadata that of the scores."""
    model = tflite2tf.load(tflite2tf.convert(build(cnn()).data, "cut.tflite", outputs="logits").destination)
    whole = tflite2tf.load(SORTER)
    options = Constant.of(list(json.dumps({"outputs": ["logits"]}).encode()), DType.UINT8)
    model.metadata = whole.metadata | {"tflite2tf_options": options}
    model.packed_files = whole.packed_files
    TfliteWriter(model).write(Path("old.tflite"))
    return Path("old.tflite").read_bytes()


@pytest.mark.parametrize("options", [{}, {"signature": "serving_default"}, {"batch": 2}, {"mean": 3}], ids=str)
def test_an_older_cut_is_read_rightly(options):
    old = cut_by_an_older_release()
    metadata, files, _ = edited(old, **options)
    for model in (old, "m.tflite"):
        lines = " ".join(metadata_lines(tflite2tf.load(model)))
        assert "photo" in lines and "kinds" not in lines
    if options:
        assert metadata.outputs[0].name == "logits" and not files
    else:
        assert blob("m.tflite") == blob(old)


def test_an_older_cut_takes_labels():
    edited(cut_by_an_older_release(), labels=list("vwxyz"))
    assert "Labels: labels.txt" in " ".join(metadata_lines(tflite2tf.load("m.tflite")))
