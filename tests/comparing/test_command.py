"""`compare` on the command line, with photos; and the accuracy in `compare`, `run` and `update`."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tflite2tf
from tests.support.comparing import chain, changed, dense
from tests.support.containers import task
from tests.support.metadata import AXIS_LABELS, described, tensor
from tests.support.models import build, feed, op, result
from tflite2tf.cli import main

COLOURS = {"red": (200, 20, 20), "green": (20, 200, 20), "blue": (20, 20, 200)}
BLIND_TO_BLUE = np.diag([1, 1, 0])


@pytest.fixture(autouse=True)
def printed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, colour in COLOURS.items():
        Path("photos", name.title()).mkdir(parents=True)
        for number in range(2):
            Image.new("RGB", (5, 5), colour).save(f"photos/{name.title()}/{number}.png")

    def command(line, status=0):
        assert main(line.split()) == status
        return "".join(capsys.readouterr())

    return command


def sorter(path, kernel=None, labels=tuple(COLOURS), is_quantized=False, **normalization):
    x = feed(1, 4, 4, 3, name="image")
    if is_quantized:
        x = op("DEQUANTIZE", feed(1, 4, 4, 3, dtype="uint8", name="codes").quantized(1 / 128, 128), out=result())
    scores = dense(op("MEAN", x, [1, 2]), np.eye(3) if kernel is None else kernel, None, "scores", "NONE")
    if labels:
        output = tensor(labels=("names.txt", AXIS_LABELS))
        data = described(scores, [tensor(**normalization)], [output], {"names.txt": "\n".join(labels)})
    Path(path).write_bytes(data if labels else build(scores).data)
    return path


def test_what_is_printed(printed):
    Path("a.tflite").write_bytes(chain())
    Path("b.tflite").write_bytes(chain(changed(1)))
    text = printed("compare a.tflite b.tflite")
    assert "XNNPACK" in text and "On 9 calls with random inputs, seed 0" in text
    assert re.search(r"own +accumulated\n +2 +FULLY_CONNECTED .* layer1\n", text)
    assert re.search(r"1 of 8 tensors moved\n +20% .* layer1/kernel", text)
    assert text == printed("compare a.tflite b.tflite") != printed("compare a.tflite b.tflite --seed 1")
    assert printed("compare a.tflite a.tflite").count("equal") == 3
    document = json.loads(printed("compare a.tflite b.tflite --json"))
    assert document["layers"][2]["own"]["relative"] > 0.1 and document["a"]["name"] == "a.tflite"


def test_bad_requests(printed):
    Path("a.tflite").write_bytes(chain())
    Path("notes.html").write_text("mine")
    assert "missing" in printed("compare a.tflite missing", 2)
    assert "no image" in printed("compare a.tflite a.tflite --data photos", 2)
    assert "negative" in printed("compare a.tflite a.tflite --seed -1", 2)
    assert "not a container" in printed("compare a.tflite a.tflite --member x", 2)
    assert "not an earlier report" in printed("compare a.tflite a.tflite --report notes.html", 2)
    assert Path("notes.html").read_text() == "mine"


def test_members(printed):
    Path("a.tflite").write_bytes(chain())
    Path("m.task").write_bytes(task({"old.tflite": chain(), "new.tflite": chain(changed(1))}))
    assert "--member" in printed("compare a.tflite m.task", 2)
    assert "moved" in printed("compare a.tflite m.task --member new")
    assert "moved" not in printed("compare m.task m.task --member new")
    assert "moved" in printed("compare m.task m.task --member old --member-b new")


def test_the_page_marks_the_fault_and_keeps_names_as_text():
    hostile = '<script>"\x1b'
    tflite2tf.compare(chain(prefix=hostile), chain(changed(1), prefix=hostile), report="page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert "<script" not in page and "\x1b" not in page
    dots = re.findall(r'<circle class="own ?(\w*)" cx="[\d.]+" cy="([\d.]+)"', page)
    assert [status for status, _ in dots] == ["", "", "differs", "", ""]
    assert np.argmin([float(height) for _, height in dots]) == 2
    assert re.search(r'--by-own:1"><td>2 FULLY_CONNECTED', page)


def test_accuracy_with_the_labels_of_either(printed):
    sorter("a.tflite", labels=())
    sorter("b.tflite", BLIND_TO_BLUE)
    text = printed("compare a.tflite b.tflite --data photos")
    assert "Accuracy: A 100.0% (6 of 6), B 66.7% (4 of 6)" in text and "same top class 66.7% (4 of 6)" in text
    assert "pass --labels" in printed("compare a.tflite a.tflite --data photos")
    assert tflite2tf.compare("a.tflite", "a.tflite", data="photos", labels=list(COLOURS)).b.accuracy.share == 1


def test_classes_in_another_order_agree_by_their_labels():
    found = tflite2tf.compare(sorter("a"), sorter("b", np.eye(3)[::-1], tuple(COLOURS)[::-1]), data="photos")
    assert found.outputs[0].same_top_class.share == found.b.accuracy.share == 1


@pytest.mark.parametrize("data", ["photos", np.full((1, 4, 4, 3), 200, np.uint8), np.full((1, 4, 4, 3), 0.5, "f")])
def test_a_float_model_gets_the_numbers_that_the_codes_stand_for(data):
    found = tflite2tf.compare(sorter("a", labels=()), sorter("b", labels=(), is_quantized=True), data=data)
    assert found.outputs[0].deviation.relative < 1e-6 < found.outputs[0].deviation.size


def test_models_that_say_how_they_want_photos_each_get_that():
    a = sorter("a", mean=[0], std=[255])
    found = tflite2tf.compare(a, sorter("b", np.eye(3) / 255, mean=[0], std=[1]), data="photos")
    assert found.outputs[0].deviation.relative < 1e-6


def test_run_gives_the_accuracy_and_the_confusions(printed):
    sorter("m.tflite", BLIND_TO_BLUE)
    ending = "Accuracy 66.7% (4 of 6); the most common confusions\n  2  Blue  taken for red [0]\n"
    assert printed("run m.tflite --data photos").endswith(ending)
    assert json.loads(printed("run m.tflite --data photos --threshold 9 --json"))["accuracy"]["right"] == 4
    assert "ccuracy" not in printed("run m.tflite --data photos/Red/0.png")


def test_update_gives_the_accuracy_before_and_after(printed):
    sorter("m.tflite", BLIND_TO_BLUE)
    np.savez("tuned.npz", **{"scores/kernel": np.eye(3, dtype="f")})
    text = printed("update m.tflite tuned.npz -o new.tflite --data photos")
    assert "Accuracy on your data: 100.0% (6 of 6); before tuning: 66.7% (4 of 6)" in text
