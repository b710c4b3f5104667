import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

import tflite2tf
from tests.lowering.plain.test_detection import detection
from tests.support import state_models
from tests.support.containers import task
from tests.support.files import with_packed_files
from tests.support.metadata import AXIS_LABELS, VALUE_LABELS, described, tensor
from tests.support.models import build, constant, feed, op, result
from tests.support.networks import cnn, integer_cnn
from tflite2tf import UsageError
from tflite2tf.backends import FORMATS, backend_of
from tflite2tf.cli import main
from tflite2tf.exports import open_export
from tflite2tf.inputs import ahead
from tflite2tf.runtimes.litert import LiteRTSession
from tflite2tf.runtimes.worker import LITERT, RuntimeFailure

COLOURS = {"colours.txt": "\ufeffred\r\ngreen\r\nblue\r\n"}
RUNNABLE = [format for format in FORMATS.values() if backend_of(format).session_class()]
every_format = pytest.mark.parametrize("format", RUNNABLE, ids=lambda format: format.name)


def colour_sorter(dtype="uint8"):
    """Its scores are the image's mean colour, from -1 to 1."""
    x = feed(1, 4, 6, 3, dtype=dtype, name="image:0")
    x = x.quantized(1 / 128, 128) if dtype == "uint8" else x
    window = dict(padding="VALID", stride_h=1, stride_w=1, filter_height=4, filter_width=6, table="Pool2DOptions")
    like = result(dtype, scale=x.scale, zero_point=x.zero_point)
    scores = op(
        "RESHAPE", op("AVERAGE_POOL_2D", x, out=like.but(name="pooled"), **window), [1, 3], out=like.but(name="y")
    )
    return described(
        scores, [tensor("photo", mean=128, std=128)], [tensor(labels=("colours.txt", AXIS_LABELS))], COLOURS
    )


@pytest.fixture(autouse=True)
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("m.tflite").write_bytes(colour_sorter())
    Image.new("RGB", (200, 100), (64, 192, 128)).save("lawn.png")
    return lambda *arguments: (main(arguments), *capsys.readouterr())


def labels_of(ran, sample=0):
    [output] = ran.samples[sample].outputs.values()
    return [(each.label, each.score) for each in output.labels[0]]


def test_the_command_prints_labels_and_saves_the_arrays(cli):
    status, printed, _ = cli("run", "m.tflite", "--data", "lawn.png", "--top", "2", "-o", "out.npz")
    assert status == 0 and "RGB, resized to 6x4; pixels of 0 to 255, as the metadata says" in printed
    assert "y  uint8[1,3]  dequantized: -0.5 0.5 0\n    green [1]  0.5\n    blue [2]   0\n\nWrote" in printed
    assert np.load("out.npz")["y"].tolist() == [[64, 192, 128]]
    document = json.loads(cli("run", "m.tflite", "--data", "photo=lawn.png", "--json", "-o", "out.npz")[1])
    assert document["samples"][0]["outputs"]["y"]["labels"][0][0] == {"label": "green", "number": 1, "score": 0.5}


def test_saving_replaces_only_an_earlier_result(cli):
    np.savez("mine.npz", photo=np.zeros((1, 4, 6, 3)))
    before = Path("mine.npz").read_bytes()
    status, _, complaint = cli("run", "m.tflite", "--data", "mine.npz", "-o", "mine.npz")
    assert status == 2 and "not an earlier result" in complaint and Path("mine.npz").read_bytes() == before


@every_format
def test_an_export_knows_how_to_be_fed_and_read(format):
    export = tflite2tf.convert("m.tflite", "export" + format.suffix).destination
    Path("m.tflite").unlink()
    assert labels_of(tflite2tf.run(export, "lawn.png")) == [("green", 0.5), ("blue", 0), ("red", -0.5)]


@pytest.mark.parametrize(
    "options", [dict(quantization="float", channels_first=True, batch=2), dict(quantization="float", trainable=True)]
)
def test_so_does_an_edited_one(options):
    tflite2tf.convert("m.tflite", "export", **options)
    ran = tflite2tf.run("export", "lawn.png")
    assert (
        labels_of(ran) == [("green", 0.5), ("blue", 0), ("red", -0.5)] and len(ran.samples[0].outputs["y"].labels) == 1
    )


@pytest.mark.parametrize(
    "format", [f for f in RUNNABLE if "explicit" in f.choices.get("state", ())], ids=lambda f: f.name
)
def test_state_runs_through_a_series_and_starts_afresh_for_each_file(format):
    model = build(state_models.accumulator(np.float32([1, 2, 3]))).data
    Path("series").mkdir()
    for name in "ab":
        np.save(f"series/{name}.npy", np.ones((2, 3)))
    expected = {name: y.tolist() for name, y in tflite2tf.run(model, "series").outputs.items()}
    assert expected["y"] == [[[-2, -3, -4], [-3, -4, -5]]] * 2
    for state in {"explicit", format.choices["state"][0]}:
        export = tflite2tf.convert(model, state + format.suffix, state=state).destination
        assert {name: y.tolist() for name, y in tflite2tf.run(export, "series").outputs.items()} == expected


@every_format
def test_inner_tensors(format):
    model = build(cnn()).data
    expected = tflite2tf.run(model, "lawn.png", outputs=["deep", "scores"]).outputs
    export = tflite2tf.convert(model, "export" + format.suffix).destination
    found = tflite2tf.run(export, "lawn.png", outputs=["deep", "scores"]).outputs
    assert list(found) == ["deep", "scores"] and expected["deep"].shape == (1, 6, 8, 4)
    np.testing.assert_allclose(
        np.sort(found["deep"], None), np.sort(expected["deep"], None), atol=1e-5
    )  # in any layout
    with pytest.raises(UsageError, match=r'no tensor "depe"; the nearest are "deep"'):
        tflite2tf.run(export, "lawn.png", outputs="depe")


@pytest.mark.parametrize(
    "name", ["float-plain", "float-cut.pb", "float-trainable", "int8-exact.pb", "state-explicit", "state-keep.pbtxt"]
)
def test_exports_without_a_card(name):
    stored = Path(__file__).parents[1] / "compatibility/format_1"
    original = stored / f"{name.partition('-')[0]}.tflite"
    options = open_export(stored / name).options
    [signature] = tflite2tf.load(original).signatures.values()
    [value] = signature.inputs.values()
    data = np.ones((2, *value.shape), value.dtype.numpy)
    expected = tflite2tf.run(original, data, outputs=options.outputs).outputs
    found = tflite2tf.run(stored / name, np.moveaxis(data, -1, 2) if options.channels_first else data).outputs
    assert found.keys() == expected.keys()
    tolerance = 1e-3 if options.weights_dtype == "float16" else 1e-5
    for key, array in expected.items():
        np.testing.assert_allclose(np.sort(found[key], None), np.sort(array, None), atol=tolerance)


def test_labels_without_metadata(cli):
    model = build(integer_cnn()).data
    Path("five.txt").write_text("a\nb\n\nd\ne\n")
    plain = labels_of(tflite2tf.run(model, "lawn.png", labels="five.txt"))
    assert {label for label, _ in plain} == {"a", "b", "", "d", "e"}
    packed = with_packed_files(model, {"labels.txt": "a\nb\n\nd\ne", "other_labels.txt": "x"})
    assert labels_of(tflite2tf.run(packed, "lawn.png")) == plain
    assert labels_of(tflite2tf.run(task({"m.tflite": model, "labels.txt": "a\nb\n\nd\ne"}), "lawn.png")) == plain
    with pytest.raises(UsageError, match="has 2 lines, but the outputs have 5 classes"):
        tflite2tf.run(model, "lawn.png", labels=["a", "b"])


def test_a_segmentation_gives_shares_of_pixels():
    Image.fromarray(np.uint8([[[255, 0, 0], [0, 0, 255]], [[0, 9, 255], [0, 0, 255]]])).save("four.png")
    scores = op("ABS", feed(1, 2, 2, 3))
    for case, kind in [
        (scores, AXIS_LABELS),
        (op("ARG_MAX", scores, 3, out="int32", output_type="int32"), VALUE_LABELS),
    ]:
        model = described(case, [tensor()], [tensor(labels=("colours.txt", kind))], COLOURS)
        assert labels_of(tflite2tf.run(model, "four.png")) == [("blue", 0.75), ("red", 0.25)]


def test_so_does_one_without_labels(cli):
    Path("s.tflite").write_bytes(build(op("ARG_MAX", feed(1, 2, 4, 3), 3, out="int32", output_type="int32")).data)
    assert "[1]  100.0% of pixels" in cli("run", "s.tflite", "--data", "lawn.png")[1]


@pytest.mark.parametrize(("count", "lines"), [(4, 4), (20, 1)])
def test_only_many_like_outputs_share_a_line(count, lines, cli):
    x = feed(2, name="x")
    Path("s.tflite").write_bytes(build([op("ABS", x, out=result(name=f"y_{n}")) for n in range(count)]).data)
    assert cli("run", "s.tflite", "--data", "x=1")[1].count("float32[2]") == lines


def test_the_scores_of_a_recording_are_its_windows_means():
    soundfile.write("s.wav", [0.5, 0, 0, 0, 0.75, 0, 0.25, 0, 0], 16000)
    model = described(op("ABS", feed(1, 3)), [tensor()], [tensor(labels=("colours.txt", AXIS_LABELS))], COLOURS)
    assert labels_of(tflite2tf.run(model, "s.wav")) == [("red", 0.25), ("green", 0.25), ("blue", 0)]


def detector():
    """Whatever the image, a "blue" of 0.75 in the top right quarter, and a "red" of 0.25 over all of it."""
    nothing = op("MUL", op("MEAN", feed(1, 4, 4, 3), [0, 1, 2, 3], table="ReducerOptions"), 0.0)
    scores = op("ADD", nothing, np.float32([[[0, 0, 0.75], [0.25, 0, 0]]]))
    anchors = constant(np.float32([[0.25, 0.75, 0.5, 0.5], [0.5, 0.5, 1, 1]]))
    return detection(constant(np.zeros((1, 2, 4), np.float32)), scores, anchors, num_classes=3, max_detections=3)


@pytest.mark.parametrize(
    ("resize", "box"), [("stretch", (100, 0, 200, 50)), ("crop", (100, 0, 150, 50)), ("pad", (100, -50, 200, 50))]
)
def test_detections_are_in_the_photo_s_pixels(resize, box):
    model = with_packed_files(build(detector()).data, {"labelmap.txt": "???\nred\ngreen\nblue"})
    [found] = tflite2tf.run(model, "lawn.png", resize=resize).samples[0].detections
    assert found[:4] == ("blue", 2, 0.75, pytest.approx(box))


def test_the_metadata_describes_a_detector_without_the_operator(cli):
    nothing = op("MUL", op("MEAN", feed(1, 4, 4, 3), [0, 1, 2, 3], table="ReducerOptions"), 0.0)
    outputs = [op("ADD", nothing, np.float32(data)) for data in ([[0.25, 0.125]], [[[2, 1, 3, 2]] * 2], [[1, 0]])]
    said = [
        tensor("score", threshold=0.2),
        tensor(box=([2, 3, 0, 1], 3, 1)),
        tensor("category", labels=("colours.txt", 3)),
    ]
    Path("d.tflite").write_bytes(described(outputs, [tensor()], said, COLOURS))
    assert "  1 detection\n    green [1]  0.25  100, 38, 200, 62\n" in cli("run", "d.tflite", "--data", "lawn.png")[1]
    assert "No detections" in cli("run", "d.tflite", "--data", "lawn.png", "--threshold", "0.9")[1]


def test_each_signature_that_the_data_feeds_is_run():
    ends = {
        key: op(name, feed(2, name=fed), out=result(name="y"))
        for key, name, fed in ["a ABS x".split(), "b NEG x".split(), "c SIN z".split()]
    }
    model, data = build(ends).data, {"x": [1.0, -2.0]}
    assert {name: y.tolist() for name, y in tflite2tf.run(model, data).outputs.items()} == {
        "a/y": [1, 2],
        "b/y": [-1, 2],
    }
    assert tflite2tf.run(model, data, signature="b").outputs["y"].tolist() == [-1, 2]


def test_what_litert_cannot_run_is_run_as_an_export(monkeypatch):
    def refuse(*arguments, **keywords):
        raise RuntimeFailure("unresolved custom op")

    monkeypatch.setattr(LiteRTSession, "_invoke", refuse)
    ran = tflite2tf.run("m.tflite", "lawn.png")
    assert (
        ran.runtime == "TensorFlow" and "unresolved custom op" in ran.notes[0] and labels_of(ran)[0] == ("green", 0.5)
    )


def test_text_and_nan_stay_printable(cli):
    Path("t.tflite").write_bytes(
        build(
            [
                op("GATHER", np.array([b"\x1b[2J"], object), feed(1, dtype="int32", name="i")),
                op("LOG", feed(9, name="x")),
            ]
        ).data
    )
    arguments = ("run", "t.tflite", "--data", "i=0", "--data", "x=-1", "-o", "t.npz")
    printed = cli(*arguments)[1]
    assert '"\\x1b[2J"' in printed and "9 NaN or infinite" in printed
    json.loads(cli(*arguments, "--json")[1], parse_constant=pytest.fail)
    assert next(iter(np.load("t.npz").values())).tolist() == [b"\x1b[2J"]


def test_a_tflite_runs_on_the_kernels_of_an_app_unless_the_reference_is_asked_for(cli):
    assert tflite2tf.run("m.tflite", "lawn.png").runtime.endswith("XNNPACK")
    assert "reference kernels" in cli("run", "m.tflite", "--data", "lawn.png", "--kernels", "reference")[1]
    with pytest.raises(UsageError, match="kernels must be one of default, reference"):
        tflite2tf.run("m.tflite", "lawn.png", kernels="fast")
    with pytest.raises(UsageError, match="not to an export"):
        tflite2tf.run(tflite2tf.convert("m.tflite", "m.onnx").destination, "lawn.png", kernels="default")


def test_the_files_of_a_folder_share_requests_and_keep_their_own_answers(monkeypatch):
    Path("photos").mkdir()
    for number in range(70):
        Image.new("RGB", (9, 7), (number, 2 * number, 255 - number)).save(f"photos/{number}.png")
    requests = []
    call = LITERT.call
    monkeypatch.setattr(LITERT, "call", lambda name, *rest, **how: requests.append(name) or call(name, *rest, **how))
    monkeypatch.setattr(ahead, "_SECONDS_FOR_A_GROUP", 60)
    ran = tflite2tf.run("m.tflite", "photos")
    assert ran.outputs["y"][:, 0].tolist() == [[number, 2 * number, 255 - number] for number in range(70)]
    assert requests.count("invoke_each") == 4
    Path("photos/40.png").write_bytes(b"\x89PNG")
    with pytest.raises(UsageError, match=r"cannot read the image .*40\.png"):
        tflite2tf.run("m.tflite", "photos")
