from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

import tflite2tf
from tests.support.metadata import described, tensor
from tests.support.models import build, feed, op, result
from tflite2tf import UsageError
from tflite2tf.inputs import Fitting, read_calls

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
TWO_INPUTS = build(op("ADD", feed(1, 6, 8, 3, name="a=b"), feed(1, 3, name="tint"))).data


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PIXELS).save("photo.png")


def taking(*shape, said=None, scale=None, zero_point=0, **details):
    x = feed(*shape, name="x", **details)
    case = op("RESHAPE", x.quantized(scale, zero_point) if scale else x, [-1])
    return described(case, [said], [tensor()]) if said else build(case).data


def calls(model, data, **fitting):
    return read_calls(data, tflite2tf.load(model), Fitting.checked(**fitting)).calls["serving_default"]


def fed(model, data="photo.png", **fitting):
    [call] = calls(model, data, **fitting)
    return call["x"]


def notes(model, data="photo.png"):
    return " ".join(read_calls(data, tflite2tf.load(model)).notes)


IMAGENET = tensor(mean=[124, 116, 104], std=[58, 57, 56])
UINT8, INT8 = dict(dtype="uint8", scale=1 / 128, zero_point=128), dict(dtype="int8", scale=0.02, zero_point=-10)
STANDARD = (PIXELS - np.array([124.0, 116, 104])) / [58, 57, 56]


@pytest.mark.parametrize(
    ("details", "flags", "expected"),
    [
        ({}, {}, PIXELS / 255),
        ({}, dict(mean=127.5, std=127.5), PIXELS / 127.5 - 1),
        ({}, dict(std=1), PIXELS),
        (dict(said=IMAGENET), {}, STANDARD),
        (dict(said=IMAGENET), dict(mean=0), PIXELS / np.array([58, 57, 56])),
        (dict(dtype="uint8"), {}, PIXELS),
        (dict(dtype="int32"), {}, PIXELS),
        (UINT8, {}, PIXELS),
        (dict(UINT8, said=tensor(mean=127.5, std=127.5)), {}, PIXELS),
        (dict(UINT8, said=tensor(mean=0, std=1)), {}, PIXELS),
        (dict(UINT8, said=tensor(mean=0, std=256)), {}, PIXELS),  # as MediaPipe feeds it
        (INT8, {}, PIXELS.astype(int) - 128),
        (dict(INT8, said=IMAGENET), {}, np.rint(STANDARD / np.float32(0.02) - 10)),
        (dict(dtype="int16", scale=2**-14), {}, np.rint(PIXELS / 255 * 2**14)),
    ],
)
def test_pixels_become_the_numbers_that_the_input_expects(details, flags, expected):
    data = fed(taking(1, 6, 8, 3, **details), **flags)
    assert data.dtype == details.get("dtype", "float32")
    np.testing.assert_allclose(data[0], expected, atol=1e-6)


def test_what_was_done_is_told():
    assert notes(taking(1, 3, 4, 3)) == "Input x: RGB, resized to 4x3; pixel / 255, by default (see --mean and --std)."
    assert "(pixel - [124, 116, 104]) / [58, 57, 56], as the metadata says" in notes(taking(1, 6, 8, 3, said=IMAGENET))


GREY = np.asarray(Image.fromarray(PIXELS).convert("L"))


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((6, 8, 3), PIXELS),
        ((1, 3, 6, 8), PIXELS.transpose(2, 0, 1)[None]),
        ((3, 6, 8), PIXELS.transpose(2, 0, 1)),
        ((2, 6, 8, 3), np.stack([PIXELS] * 2)),
        ((1, 6, 8, 1), GREY[None, ..., None]),
        ((1, 6, 8), GREY[None]),
        ((6, 8), GREY),
        ((1, 6, 8, 4), np.dstack([PIXELS, np.full((6, 8), 255)])[None]),
    ],
)
def test_layouts(shape, expected):
    np.testing.assert_array_equal(fed(taking(*shape, dtype="uint8")), expected.astype(np.uint8), strict=True)


def test_free_sizes_are_the_file_s_own_or_the_photo_s():
    assert fed(taking(1, 1, 1, 3, dynamic=(0, 1, 2))).shape == (1, 6, 8, 3)
    assert fed(taking(1, 32, 32, 3, dynamic=(1, 2))).shape == (1, 32, 32, 3)
    assert fed(taking(1, 12, 1, 3, dynamic=(2,))).shape == (1, 12, 16, 3)


def test_cropping_and_padding():
    np.testing.assert_array_equal(fed(taking(6, 6, 3, dtype="uint8"), resize="crop"), PIXELS[:, 1:7])
    padded = np.pad(PIXELS, [(1, 1), (0, 0), (0, 0)])
    np.testing.assert_array_equal(fed(taking(8, 8, 3, dtype="uint8"), resize="pad"), padded)


def test_photos_as_cameras_and_editors_save_them():
    model, exif = taking(6, 8, 3, dtype="uint8"), Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(np.rot90(PIXELS)).save("turned", "PNG", exif=exif)
    np.testing.assert_array_equal(fed(model, "turned"), PIXELS)
    assert "upright" in notes(model, "turned")
    Image.fromarray(GREY).save("grey.bmp")
    Image.fromarray(GREY.astype(np.uint16) * 257).save("deep.png")
    Image.fromarray(GREY).convert("P").save("palette.gif")
    for name in ("grey.bmp", "deep.png", "palette.gif"):
        np.testing.assert_array_equal(fed(model, name), np.dstack([GREY] * 3))
    is_opaque = GREY[..., None] > 128
    Image.fromarray(np.dstack([PIXELS, is_opaque * np.uint8(255)])).save("cut out.png")
    np.testing.assert_array_equal(fed(model, "cut out.png"), np.where(is_opaque, PIXELS, 255))
    Image.new("CMYK", (20, 20), (255, 0, 255, 0)).save("print.jpg")
    np.testing.assert_allclose(fed(model, "print.jpg")[0, 0], [0, 255, 0], atol=3)


def tone(rate, seconds=1.0):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT"])
def test_sound_is_mixed_resampled_and_cut_into_windows(subtype):
    soundfile.write("tone.wav", np.stack([1.5 * tone(44100), 0.5 * tone(44100)], 1), 44100, subtype)
    windows = [call["x"] for call in calls(taking(1, 3000, said=tensor(audio=(8000, 1))), "tone.wav")]
    joined = np.concatenate(windows, 1)[0]
    assert len(windows) == 3 and not joined[8000:].any()
    np.testing.assert_allclose(joined[100:7900], tone(8000)[100:7900], atol=0.01)


def test_the_forms_that_a_waveform_takes():
    stereo = np.arange(-20, 20, dtype=np.int16).reshape(20, 2) * 256
    soundfile.write("s.wav", stereo, 16000)
    np.testing.assert_array_equal(fed(taking(1, 20, 2, dtype="int16"), "s.wav")[0], stereo)
    np.testing.assert_array_equal(fed(taking(1, 2, 20), "s.wav")[0], stereo.T / 2**15)
    np.testing.assert_array_equal(fed(taking(40, said=tensor(audio=(16000, 2))), "s.wav"), stereo.ravel() / 2**15)
    free = taking(1, 1, dynamic=(0, 1))
    np.testing.assert_array_equal(fed(free, "s.wav"), [stereo.mean(1) / 2**15])
    assert fed(free, "s.wav", sample_rate=8000).shape == (1, 10)
    assert "16000 Hz, by default" in notes(free, "s.wav")


def test_arrays_are_fed_as_they_are():
    model, rows = taking(1, 4), np.arange(12.0).reshape(3, 4)
    np.save("row.npy", rows[0])
    np.savez("unnamed.npz", rows[:1])
    np.savez("more.npz", x=rows[:1], label=3)
    for data in ("row.npy", "x=row.npy", "%0=row.npy", "unnamed.npz", "more.npz", rows[:1], {"x": Path("row.npy")}):
        np.testing.assert_array_equal(fed(model, data), np.float32(rows[:1]), strict=True)
    for series in (rows, rows[:, None]):
        assert [call["x"].tolist() for call in calls(model, series)] == rows[:, None].tolist()


def test_a_folder_goes_in_the_order_of_its_numbers():
    Path("a=1/sub").mkdir(parents=True)
    for number in (10, 2, 1):
        Image.new("L", (4, 4), number).save(f"a=1/sub/frame {number}.PNG")
    for litter in (".DS_Store", "._frame 1.PNG", "labels.txt", "Thumbs.db"):
        Path("a=1", litter).write_bytes(b"\0\5\26\7")
    assert [call["x"][0, 0] for call in calls(taking(4, 4, dtype="uint8"), "a=1")] == [1, 2, 10]
    Path("a=1/broken.jpg").write_bytes(b"")
    with pytest.raises(UsageError, match=r"broken\.jpg"):
        calls(taking(4, 4), "a=1")


def test_several_inputs():
    np.save("tints.npy", np.eye(3))
    for data in (["a=b=photo.png", "tint=tints.npy"], ["photo.png", "tint=tints.npy"]):
        series = calls(TWO_INPUTS, data)
        assert [call["tint"].argmax() for call in series] == [0, 1, 2]
        np.testing.assert_allclose(series[2]["a=b"][0], PIXELS / 255, atol=1e-6)
    assert calls(TWO_INPUTS, ["photo.png", "tint=0.5"])[0]["tint"].tolist() == [[0.5] * 3]
    [call] = calls(TWO_INPUTS, ["*=2", "tint=1"])
    assert (call["a=b"].mean(), call["tint"].mean()) == (2, 1)


@pytest.mark.parametrize(
    ("model", "data", "flags", "message"),
    [
        (TWO_INPUTS, "photo.png", {}, 'the inputs are "a=b", "tint"; give each as --data NAME=FILE'),
        (taking(6, 8, 3), ["photo.png", "y=photo.png"], {}, 'the data has "y" and'),
        (taking(6, 8, 3), "x=gone.png", {}, "cannot read gone.png: No such file"),
        (taking(6, 8, 3), "cut.png", {}, "cannot read the image cut.png"),
        (taking(6, 8, 3), "phone.heic", {}, "save it as JPEG"),
        (taking(6, 8, 3), "notes.txt", {}, "not an .npz, a .npy, an image or a sound"),
        (taking(6, 8, 3), "empty", {}, "has no images"),
        (taking(6, 8, 3), "photo.png", dict(mean=[1, 2]), "one number, or 3"),
        (taking(6, 8, 3), "photo.png", dict(std=0), "may not be 0"),
        (taking(1, 640), "photo.png", {}, "which is no image"),
        (taking(1, 640, dynamic=(0,)), "photo.png", {}, "which is no image"),
        (taking(1, 16000, 1, dynamic=(0,)), "photo.png", {}, "which is no image"),
        (taking(1, 49, 10, 1), "silent.wav", {}, "which is no waveform"),
        (taking(1, 640), "silent.wav", {}, "has no sound"),
        (taking(1, 640), "cut.wav", {}, "cannot read the sound cut.wav"),
        (taking(1, 640), "pickled.npy", {}, "of plain arrays"),
        (taking(1, 4, dtype="int32"), "x=0.5", {}, "does not fit int32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_named(model, data, flags, message):
    Path("cut.png").write_bytes(Path("photo.png").read_bytes()[:80])
    Path("phone.heic").write_bytes(b"\0\0\0\x18ftypheic")
    Path("notes.txt").write_text("1 2 3")
    Path("empty").mkdir()
    soundfile.write("silent.wav", np.zeros(0), 16000)
    Path("cut.wav").write_bytes(Path("silent.wav").read_bytes()[:20])
    np.save("pickled.npy", np.array([{}], object))
    with pytest.raises(UsageError, match=message):
        calls(model, data, **flags)


def test_validation_takes_photos_of_any_size():
    Path("photos").mkdir()
    Image.fromarray(PIXELS).save("photos/wide.png")
    Image.fromarray(PIXELS[:, :5]).save("photos/narrow.png")
    model = build(op("SIN", feed(1, 1, 1, 3, dynamic=(1, 2), name="x"), out=result(name="y"))).data
    checked = tflite2tf.validate(model, data="photos", mean=128, channels_first=True)
    assert (checked.verdict, checked.calls) == ("match", 2) and "pixel - 128, as asked" in " ".join(checked.notes)


def test_damaged_files_are_read_or_named():
    rng, models = np.random.default_rng(0), [tflite2tf.load(taking(*shape)) for shape in [(6, 8, 3), (1, 100)]]
    for name in ("a.jpg", "a.tiff", "a.webp"):
        Image.fromarray(PIXELS).save(name)
    for name in ("a.wav", "a.flac"):
        soundfile.write(name, tone(8000, 0.02), 8000)
    np.save("a.npy", np.ones(100))
    np.savez_compressed("a.npz", np.ones(100))
    outcomes = []
    for path in sorted(Path().iterdir()) * 40:
        data = np.fromfile(path, np.uint8)
        data[rng.integers(min(len(data), 150), size=2)] = rng.integers(256, size=2)
        data.tofile("damaged")
        try:
            outcomes.append(bool(read_calls("damaged", models[path.suffix in (".wav", ".flac", ".npy", ".npz")])))
        except UsageError:
            outcomes.append(False)
    assert 50 < sum(outcomes) < len(outcomes) - 50


def test_numbers_beyond_a_quantized_input_are_said_to_be_clipped():
    model, halves = taking(1, 4, **UINT8), np.float32([[-1, 1, 200, 255]])
    assert "50% of it clipped to the input's -1 to 0.992" in notes(model, halves)
    assert "clipped" in notes(model, "x=3") and "clipped" not in notes(model, halves / 255)
    [note] = read_calls("photo.png", tflite2tf.load(taking(1, 6, 8, 3, **UINT8)), Fitting.checked(std=1)).notes
    assert "clipped" in note


def test_an_array_is_said_not_to_be_normalized_where_that_might_be_expected():
    model = taking(1, 6, 8, 3, said=IMAGENET)
    assert "not normalized" in notes(model, PIXELS) and "not normalized" not in notes(model, STANDARD)
    assert "not normalized" in read_calls(STANDARD, tflite2tf.load(model), Fitting.checked(mean=1)).notes[0]


def test_like_inputs_share_a_note():
    model = build([op("ABS", feed(2, name=f"cache_{n}")) for n in range(6)]).data
    assert (
        notes(model, ["cache_5=1", "cache_*=0"]) == "Input cache_{0..4}: filled with 0. Input cache_5: filled with 1."
    )


def test_a_folder_gives_every_image_and_names_what_it_passes_over():
    for name in ("photos", "elsewhere"):
        Path(name).mkdir()
    for name, format in {"1.jfif": "JPEG", "2.ppm": "PPM", "3.dib": "BMP", "../elsewhere/4.png": "PNG"}.items():
        Image.fromarray(PIXELS).save(Path("photos", name), format)
    Path("photos/linked").symlink_to("../elsewhere")
    Path("elsewhere/back").symlink_to("../photos")
    Path("photos/labels.csv").write_text("ID3,P1 cat")
    assert len(calls(taking(1, 6, 8, 3), "photos")) == 4
    assert 'Passed over what is no image, sound or array: "photos/labels.csv".' in notes(taking(1, 6, 8, 3), "photos")
    Path("photos/5.png").symlink_to("gone.png")
    with pytest.raises(UsageError, match=r"cannot read photos/5\.png"):
        calls(taking(1, 6, 8, 3), "photos")


@pytest.mark.parametrize("data", ["*.png", "x=*.png", "phot?.*", "[1]*"])
def test_wildcards_that_the_shell_has_left(data):
    for name in ("photo.jpg", "[1]a.bmp", "[1]b.png"):
        Image.fromarray(PIXELS).save(name)
    assert len(calls(taking(1, 6, 8, 3), data)) == 2


@pytest.mark.parametrize(("white", "peak"), [(1, 1), (1, 1.01), (1, 3.5), (255, 255), (255, 256.5), (65535, 65535)])
def test_a_float_image_that_overshoots_keeps_its_brightness(white, peak):
    levels = np.float32(PIXELS[..., 0] / 255 * white)
    levels[0, 0] = peak
    Image.fromarray(levels).save("float.tiff")
    np.testing.assert_array_equal(fed(taking(6, 8, dtype="uint8"), "float.tiff")[1:], PIXELS[1:, :, 0])
    assert ("clipped" in notes(taking(6, 8), "float.tiff")) == (peak > white)


@pytest.mark.parametrize("name", ["frames.gif", "pages.tiff"])
def test_further_frames_are_mentioned(name):
    Image.fromarray(PIXELS).save(name, save_all=True, append_images=[Image.fromarray(255 - PIXELS)])
    assert "only the first of its frames" in notes(taking(1, 6, 8, 3), name)
    assert "frames" not in notes(taking(1, 6, 8, 3))


def test_integers_that_are_taken_as_codes_are_mentioned():
    assert "taken as the input's codes" in notes(taking(2, **INT8), np.array([3, 100]))
    assert "codes" not in notes(taking(2, dtype="int32"), np.array([3, 100]))


@pytest.mark.parametrize("name", ["sound.wav", "sound.aiff"])
def test_a_recording_that_is_cut_short_is_mentioned(name):
    soundfile.write(name, np.zeros(16000), 16000)
    assert "header" not in notes(taking(1, 400), name)
    Path(name).write_bytes(Path(name).read_bytes()[:16050])
    assert f"{name} ends after 0.5 s, before its header says it does" in notes(taking(1, 400), name)
