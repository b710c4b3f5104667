"""What `quantize` says, what it refuses, and that its check notices a wrong file."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tflite2tf
from tests.support.comparing import ROWS, chain, dense
from tests.support.metadata import described, stored, tensor
from tests.support.models import build, feed, op
from tests.support.networks import cnn
from tests.support.quantizing import answers, interpreter, normal
from tflite2tf.cli import main
from tflite2tf.inputs.ahead import read_ahead
from tflite2tf.quantizer import integers, weights_only
from tflite2tf.quantizer.correcting import BiasCorrection


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.tflite").write_bytes(chain())
    np.save("rows.npy", ROWS)


def photos(count=12):
    pixels = np.random.default_rng(0).integers(0, 256, (count, 6, 8, 3), "uint8")
    Path("photos").mkdir()
    for number, each in enumerate(pixels):
        Image.fromarray(each).save(f"photos/{number:02}.png")
    return pixels[:, None]


def test_the_report(capsys):
    assert main(["quantize", "m.tflite", "-o", "new.tflite", "--data", "rows.npy"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("Wrote new.tflite as int8")
    assert "Calibrated on 18 samples. Against the original, on 2 held back" in printed
    assert "Every operator is an integer one." in printed

    assert main(["quantize", "m.tflite", "-o", "new.tflite", "--data", "rows.npy", "--json", "--force"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["bytes"] == Path("new.tflite").stat().st_size
    assert {cost["tensor"] for cost in facts["costs"]} == {f"layer{number}" for number in range(4)}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "int8 needs --data"),
        ({"to": "int16"}, "int16 needs --data"),
        ({"to": "int3"}, "must be one of"),
        ({"to": "float16", "io_type": "int8"}, "--io-type applies to int8 and int16"),
        ({"data": ROWS[0]}, "the data has one sample"),
        ({"data": "missing.npy"}, "missing.npy"),
    ],
)
def test_refusals_write_nothing(arguments, cause):
    with pytest.raises(tflite2tf.Tflite2tfError, match=cause):
        tflite2tf.quantize("m.tflite", "new.tflite", **arguments)
    assert sorted(path.name for path in Path().iterdir()) == ["m.tflite", "rows.npy"]


def test_the_original_is_never_replaced():
    with pytest.raises(tflite2tf.Tflite2tfError):
        tflite2tf.quantize("m.tflite", "m.tflite", data=ROWS, force=True)
    assert Path("m.tflite").read_bytes() == chain()


def test_a_wrong_file_is_not_written(monkeypatch):
    tflite2tf.quantize("m.tflite", "new.tflite", data=ROWS)
    before = Path("new.tflite").read_bytes()
    right = integers.rounded
    monkeypatch.setattr(integers, "rounded", lambda weights, *rest: right(-weights, *rest))
    monkeypatch.setattr(integers.Rounded, "mean_error", lambda *_: 0)
    monkeypatch.setattr(BiasCorrection, "correct", lambda *_: None)
    with pytest.raises(tflite2tf.ValidationError, match="off by"):
        tflite2tf.quantize("m.tflite", "new.tflite", data=ROWS, force=True)
    assert Path("new.tflite").read_bytes() == before


def test_wrong_scores_are_noticed_among_a_thousand(monkeypatch, capsys):
    logits = dense(feed(1, 8), normal(1000, 8) * 2, None, "logits", "NONE")
    Path("many.tflite").write_bytes(build(op("SOFTMAX", logits, beta=1.0)).data)
    command = ["quantize", "many.tflite", "-o", "new.tflite", "--to", "dynamic-range", "--force"]
    assert main(command) == 0

    right = weights_only.rounded
    monkeypatch.setattr(weights_only, "rounded", lambda weights, *rest, **more: right(-weights, *rest, **more))
    assert main([*command, "--data", "rows.npy"]) == 1
    assert main(command) == 3
    assert "on noise; give --data" in capsys.readouterr().err


def test_the_check_is_on_samples_that_did_not_calibrate():
    rows = ROWS.copy()
    rows[-2:] *= 30
    found = tflite2tf.quantize("m.tflite", "new.tflite", data=rows)
    assert "on your data" in found.warnings[0]


def test_a_uint8_image_takes_pixels():
    original = described(cnn(), [tensor("image", mean=127.5, std=127.5)], [tensor("scores")])
    pixels, counts = photos(), []
    found = tflite2tf.quantize(original, "new.tflite", data="photos", io_type="uint8", progress=counts.append)
    assert counts == list(range(1, 12))
    assert "outputs off by up to" in repr(found)
    step, zero = interpreter(found.destination).get_output_details()[0]["quantization"]
    scores = (np.float32(answers(found.destination, pixels)[0]) - zero) * step
    np.testing.assert_allclose(scores, answers(original, np.float32(pixels) / 127.5 - 1)[0], atol=0.06)
    assert stored(found.destination)[0] is not None


def test_uint8_is_refused_where_channels_are_normalized_apart():
    photos()
    with pytest.raises(tflite2tf.UnsupportedError, match="cannot be uint8"):
        tflite2tf.quantize(build(cnn()).data, "new.tflite", data="photos", io_type="uint8", mean=[90, 120, 150], std=60)


def test_reading_ahead_keeps_the_order_and_the_error():
    def numbers():
        yield from range(1, 6)
        raise tflite2tf.UsageError("unreadable")

    seen = []
    with pytest.raises(tflite2tf.UsageError, match="unreadable"):
        seen.extend(read_ahead(numbers()))
    assert seen == [1, 2, 3, 4, 5]
