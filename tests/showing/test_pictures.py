"""What is drawn where, which files may be replaced, and what a notebook shows."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import tflite2tf
from tests.support.metadata import AXIS_LABELS, described, tensor
from tests.support.models import build, constant, feed, op, result
from tests.support.pictures import GREY, answering, changed_part, write_photo, yolo
from tflite2tf import NoPictureError, UsageError
from tflite2tf.cli import main
from tflite2tf.showing.canvas import colour_of, tag_text

ROW = [0.25, 0.5, 0.75, 0.875, 0.9, 1]
DETECTOR = yolo([[ROW]])
MIDDLE = np.pad(np.ones((16, 16)), 8)[None, ..., None]  # of the input


def picture(model, photo="photo.png", **options):
    model = model if isinstance(model, bytes) else build(model).data
    return tflite2tf.run(model, photo, **options).samples[0].picture()


@pytest.mark.parametrize("is_turned", [False, True])
def test_the_command_draws_a_box_and_its_tag_on_the_upright_photo(is_turned, capsys):
    write_photo("photo.png", is_turned=is_turned)
    Path("m.tflite").write_bytes(DETECTOR)
    assert main(["run", "m.tflite", "--data", "photo.png", "-o", "out.png"]) == 0
    assert "dog [1]  0.9  100, 100, 300, 175\n\nWrote out.png" in capsys.readouterr().out
    with Image.open("out.png") as drawn:
        assert drawn.size == (400, 200) and not drawn.getexif()
        assert changed_part(drawn) == (100, 86, 301, 176)
        assert drawn.getpixel((300, 140)) == colour_of(1) and drawn.getpixel((200, 140)) == GREY


def test_only_visible_keypoints_are_drawn_and_only_a_body_has_limbs():
    points = np.zeros((17, 3))
    points[[5, 6, 7]] = [[0.3, 0.75, 1], [0.7, 0.75, 1], [0.5, 0.6, 0.2]]
    for name, has_limbs in (("person", True), ("tiger", False)):
        drawn = picture(yolo([[[*ROW[:5], 0, *points.flat]]], task="pose", names=[name], kpt_shape=[17, 3]))
        assert drawn.getpixel((120, 150)) == colour_of(0) and drawn.getpixel((200, 120)) == GREY
        assert (drawn.getpixel((200, 150)) != GREY) == has_limbs


def test_an_objects_mask_is_tinted():
    drawn = picture(yolo([[[*ROW, 1]]], MIDDLE - 0.5, task="segment"))
    assert drawn.getpixel((200, 140)) != GREY and drawn.getpixel((200, 160)) == drawn.getpixel((200, 70)) == GREY


@pytest.mark.parametrize(
    ("resize", "part"), [("stretch", (100, 50, 300, 150)), ("crop", (150, 50, 250, 150)), ("pad", (100, 0, 300, 200))]
)
@pytest.mark.parametrize("kind", ["scores", "first", "classes", "mask"])
def test_a_segmenters_pixels_lie_where_the_model_saw_them(kind, resize, part):
    scores = np.concatenate([1 - MIDDLE, MIDDLE], axis=-1)
    [output] = answering({"mask": MIDDLE, "first": scores.transpose(0, 3, 1, 2)}.get(kind, scores))
    if kind == "classes":
        output = op("ARG_MAX", output, constant(np.int32(3)), output_type="INT64", out=result("int64"))
    drawn = picture(output, resize=resize)
    drawn.paste(GREY, (0, 0, 80, 20))  # the legend
    assert changed_part(drawn) == pytest.approx(part, abs=7 if kind == "mask" else 1)


def test_labels_make_a_small_output_a_segmenters_and_name_the_background():
    scores = np.concatenate([1 - MIDDLE, MIDDLE], axis=-1)[:, ::4, ::4]
    with pytest.raises(NoPictureError):
        picture(answering(scores))
    assert picture(answering(scores), labels=["background", "cat"]).getpixel((390, 190)) == GREY
    assert picture(answering(scores), labels=["sky", "cat"]).getpixel((390, 190)) != GREY


@pytest.mark.parametrize(("black", "white"), [(0, 1), (-1, 1), (0, 255)])
def test_an_output_image_takes_the_place_of_what_the_model_saw(black, white):
    drawn = picture(answering(np.tile([white, white, black], (1, 32, 32, 1))), resize="crop")
    assert changed_part(drawn) == (100, 0, 300, 200) and drawn.getpixel((200, 100)) == (255, 255, 0)


def test_a_model_that_changes_nothing_gives_the_photo_back():
    same = op("NEG", op("NEG", feed(1, 32, 32, 3)))
    assert changed_part(picture(same, mean=[20, 60, 90], std=[50, 60, 70])) is None


def test_the_metadata_gives_an_images_levels_and_an_enlarged_one_keeps_its_pixels():
    write_photo("small.png", (32, 32))
    model = described(answering(np.full((1, 64, 64, 3), 0.25)), [tensor()], [tensor(mean=0, std=1 / 512)])
    drawn = picture(model, "small.png")
    assert drawn.size == (64, 64) and drawn.getpixel((9, 9)) == (128, 128, 128)
    assert picture(model).size == (400, 200)


def test_a_classifiers_labels_are_written_in_the_corner():
    left, top, _, bottom = changed_part(picture(answering([[0.2, 0.7, 0.1]]), labels=["a", "b", "c"], top=2))
    assert (left, top, bottom) == (0, 0, 28)


def test_a_tag_is_one_short_line_that_can_be_drawn():
    assert tag_text("a\n\x1b" + "b" * 99, 3, 0.5) == "a\\n\\x1b" + "b" * 29 + "... 0.50"
    assert tag_text("", 3) == tag_text("\U00013000", 3) == "class 3"


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_outputs_that_the_file_does_not_explain_are_printed_and_not_drawn(flags, capsys):
    Path("m.tflite").write_bytes(build(answering(np.full((1, 1, 17, 3), 0.5), np.ones((1, 96, 4)))).data)
    assert main(["run", "m.tflite", "--data", "photo.png", "-o", "out.png", *flags]) == 3
    printed, error = capsys.readouterr()
    assert json.loads(printed)["pictures"] == [] if flags else "from 0.5 to 0.5" in printed
    assert "the file does not say what its outputs ([1,1,17,3], [1,96,4]) mean" in error
    with pytest.raises(NoPictureError, match="the data has no photo"):
        tflite2tf.run(DETECTOR, "image=0", output="out")
    assert sorted(os.listdir()) == ["m.tflite", "photo.png"]


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_folder_gets_a_picture_for_each_photo_and_keeps_its_other_files():
    for name in ("photos/a/1.jpg", "photos/a/1.webp", "photos/b/1.jpg", "out/mine.png"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write_photo(name)
    before = contents()
    for _ in range(2):
        ran = tflite2tf.run(DETECTOR, "photos", output="out")
        assert [path.as_posix() for path in ran.pictures] == ["out/a/1.png", "out/a/1_1.png", "out/b/1.png"]
    assert contents().items() > before.items() and contents().keys() - before.keys() == set(ran.pictures)


@pytest.mark.parametrize(
    ("data", "output", "message"),
    [
        ("photo.png", "photo.png", "not an earlier picture"),
        ("photo.png", "link.png", "not an earlier picture"),
        ("photo.png", "edited.png", "has been edited"),
        ("earlier.png", "earlier.png", "is one of the photos"),
        (["a.jpg", "photo.png"], ".", "is one of the photos"),
        (["a.jpg", "edited.jpg"], ".", "has been edited"),
        (["a.jpg", "photo.png"], "one.png", "pass a folder"),
        ("photo.png", "notes", "is not a folder"),
        ("photo.png", "out.jpg", "needs the suffix"),
    ],
)
def test_nothing_of_the_users_is_replaced(data, output, message):
    write_photo("a.jpg")
    write_photo("edited.jpg")
    Path("notes").write_text("mine")
    os.link("photo.png", "link.png")
    tflite2tf.run(DETECTOR, "photo.png", output="earlier.png")
    with Image.open("earlier.png") as earlier:
        kept = PngImagePlugin.PngInfo()
        kept.add_text(*earlier.text.popitem())
        earlier.rotate(180).save("edited.png", pnginfo=kept)
    before = contents()
    with pytest.raises(UsageError, match=message):
        tflite2tf.run(DETECTOR, data, output=output)
    assert contents() == before


def test_a_notebook_shows_pictures_and_summaries_whose_text_stays_text():
    markup = '<script>"$x$'
    x = feed(1, 32, 32, 3, name=markup)
    said = [tensor(description=markup, labels=(markup, AXIS_LABELS))]
    model = described(op("MEAN", x, [1, 2], keep_dims=False), [tensor()], said, {markup: f"{markup}\nb\nc"})
    ran = tflite2tf.run(model, "photo.png")
    pages = [each._repr_html_() for each in (ran, tflite2tf.load(model), tflite2tf.inspect(model))]
    assert all("&lt;script&gt;&quot;" in page and "<script" not in page and "mathjax_ignore" in page for page in pages)
    assert '<img src="data:image/jpeg;base64,' in pages[0] and ran._repr_png_().startswith(b"\x89PNG")
    assert all("MEAN 1" in page and "float32[1,32,32,3]" in page for page in pages[1:])
    write_photo("photo.png", (9, 9))
    assert "<img" not in ran._repr_html_() and ran._repr_png_() is None
