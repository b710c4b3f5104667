"""The other commands take a PyTorch export: `--force`, `validate`, `run`, `compare` and `update`."""

import numpy as np
import pytest

import tflite2tf
from tests.support.models import build, feed, op, result
from tests.support.networks import cnn, integer_cnn
from tests.support.runtimes import assert_same
from tests.support.torch_models import UNLIKE, convolution, recurrent, segmenter, text
from tests.support.torch_runtime import USER, torch_export
from tflite2tf.backends.torch.weights import as_stored, read_arrays, write_arrays
from tflite2tf.cli import main
from tflite2tf.errors import UnsupportedError, UsageError, ValidationError


def change_arrays(source, change):
    """Saves the weights again, after `change` has edited their dict."""
    path = source.with_suffix(".safetensors")
    arrays = {name: np.array(array) for name, array in read_arrays(path).items()}
    change(arrays)
    write_arrays(path, {name: as_stored(array) for name, array in arrays.items()})


def key_of(arrays, shape):
    return next(name for name, array in arrays.items() if array.shape == shape)


def shift_second_layer(arrays):
    arrays[key_of(arrays, (4, 1, 3, 3))] += 0.25


def edit(source, old, new):
    assert old in source.read_text()
    source.write_text(source.read_text().replace(old, new))


def test_force_replaces_only_what_is_unedited(tmp_path):
    data, source, _ = torch_export(cnn(), tmp_path)
    with pytest.raises(UsageError, match="--force"):
        tflite2tf.convert(data, source, format="torch")
    for spoil in (lambda: edit(source, "relu6", "relu"), lambda: change_arrays(source, shift_second_layer)):
        tflite2tf.convert(data, source, format="torch", force=True)
        untouched = {path: path.read_bytes() for path in tmp_path.iterdir()}
        spoil()
        spoiled = {path: path.read_bytes() for path in tmp_path.iterdir()}
        with pytest.raises(UsageError):
            tflite2tf.convert(data, source, format="torch", force=True)
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == spoiled != untouched
        for path, contents in untouched.items():
            path.write_bytes(contents)


def test_other_weights_of_that_name_are_not_replaced(tmp_path):
    (tmp_path / "net.safetensors").write_bytes(b"mine")
    with pytest.raises(UsageError):
        torch_export(cnn(), tmp_path, force=True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"mine"]


@pytest.mark.parametrize("name", ["net.pt", "net.safetensors"])
def test_source_gets_no_name_that_promises_weights(name, tmp_path):
    with pytest.raises(UsageError, match=r"write a \.py file"):
        tflite2tf.convert(build(cnn()).data, tmp_path / name, format="torch")
    assert not list(tmp_path.iterdir())


def test_cuts_and_free_sizes(tmp_path):
    options = {"outputs": "stem", "input_shape": {"image": (None, None, None, 3)}}
    x = convolution(feed(1, 6, 8, 3, name="image"), 3, 4, stride=2, out=result(name="stem"))
    data, source, _ = torch_export(op("TANH", x), tmp_path, **options)
    assert tflite2tf.validate(data, source).passed
    results = USER.call("through_each_tool", source, [np.ones((2, 3, 7, 10), "float32")])
    assert {outputs[0].shape for outputs in results.values()} == {(2, 4, 4, 5)}


def test_the_flag_keeps_the_layout_of_the_file(tmp_path, capsys):
    (tmp_path / "m.tflite").write_bytes(torch_export(cnn(), tmp_path)[0])
    for flags, shape in (([], "[1, 3, 6, 8]"), (["--no-channels-first"], "[1, 6, 8, 3]")):
        arguments = [
            "convert",
            str(tmp_path / "m.tflite"),
            "-o",
            str(tmp_path / "m.py"),
            "--format",
            "torch",
            "--force",
        ]
        assert main([*arguments, *flags]) == 0
        assert f"torch.ones({shape}" in capsys.readouterr().out


@pytest.mark.parametrize("name", UNLIKE)
def test_it_validates_with_inner_tensors(name, tmp_path):
    make, options = UNLIKE[name]
    data, source, _ = torch_export(make(), tmp_path, **options)
    found = tflite2tf.validate(data, source)
    assert found.passed and "matched" in {operator.status for operator in found.operators}, found.reason


@pytest.mark.parametrize("make", [cnn, integer_cnn])
def test_validation_names_the_layer_whose_weights_are_wrong(make, tmp_path):
    data, source, _ = torch_export(make(), tmp_path)
    change_arrays(source, shift_second_layer)
    found = tflite2tf.validate(data, source)
    assert found.verdict == "differs" and "DEPTHWISE_CONV_2D" in found.reason


def test_an_edited_source_is_validated_as_it_now_is(tmp_path):
    data, source, _ = torch_export(cnn(), tmp_path)
    edit(source, "import torch.nn", "\n\n# A note.\nimport torch.nn")
    assert tflite2tf.validate(data, source).passed
    edit(source, "F.relu6", "F.gelu")
    assert tflite2tf.validate(data, source).verdict == "differs"


def test_run_takes_it_and_reaches_its_layers(tmp_path):
    data, source, [image] = torch_export(cnn(), tmp_path)
    planes = image.transpose(0, 3, 1, 2)
    assert_same(tflite2tf.run(data, image).outputs["scores"], tflite2tf.run(source, planes).outputs["scores"])
    layer = key_of(read_arrays(source.with_suffix(".safetensors")), (4, 1, 3, 3)).removesuffix(".weight")
    [inner] = tflite2tf.run(source, planes, outputs=layer).outputs.values()
    assert_same(tflite2tf.run(data, image, outputs="deep").outputs["deep"], np.moveaxis(inner, -3, -1))


def test_compare_finds_the_changed_layer(tmp_path):
    (tmp_path / "other").mkdir()
    case = cnn()
    data, source, _ = torch_export(case, tmp_path)
    _, other, _ = torch_export(case, tmp_path / "other")
    change_arrays(other, shift_second_layer)
    result = tflite2tf.compare(source, other)
    changed = [pair.a for pair in result.weights if pair.deviation.largest]
    assert changed == [key_of(read_arrays(source.with_suffix(".safetensors")), (4, 1, 3, 3))]
    assert result.layers and tflite2tf.compare(data, source).outputs


def first_output(model, feeds):
    outputs = tflite2tf.run(model, feeds[0]).outputs
    return np.asarray(next(array for array in outputs.values() if array.dtype.kind == "f"))


@pytest.mark.parametrize(
    ("make", "way", "name"),
    [
        (cnn, "state_dict", "tuned.pt"),
        (cnn, "state_dict", "net.safetensors"),
        (cnn, "parameters", "tuned.pth"),
        (segmenter, "checkpoint", "tuned.ckpt"),
        (text, "compiled", "tuned.safetensors"),
        (text, "bfloat16", "tuned.safetensors"),
        (recurrent, "state_dict", "tuned.pt"),
    ],
)
def test_update_takes_a_state_dict(make, way, name, tmp_path):
    data, source, feeds = torch_export(make(), tmp_path, channels_first=False)
    [tuned, *_] = USER.call("tune", source, feeds, tmp_path / name, way)
    new = tflite2tf.update(data, tmp_path / name, tmp_path / "new.tflite").destination
    assert_same(tuned.ravel(), first_output(new, feeds).ravel())
    assert np.abs(tuned.ravel() - first_output(data, feeds).ravel()).max() > 1e-3


@pytest.mark.parametrize("quantization", ["float", "fake-quant"])
def test_update_takes_the_source_of_a_quantized_model(quantization, tmp_path):
    data, source, feeds = torch_export(integer_cnn(), tmp_path, channels_first=False, quantization=quantization)
    USER.call("tune", source, feeds, source.with_suffix(".safetensors"))
    result = tflite2tf.update(data, source, tmp_path / "new.tflite")
    assert result.outputs and result.destination.read_bytes() != data


@pytest.mark.parametrize("given", ["net.py", "net.pt"])
def test_weights_of_an_edited_source_are_refused(given, tmp_path):
    data, source, feeds = torch_export(cnn(), tmp_path, channels_first=False)
    edit(source, "F.relu6", "F.gelu")
    USER.call("tune", source, feeds, source.with_suffix(".pt" if given == "net.pt" else ".safetensors"))
    with pytest.raises(ValidationError, match="more than its weights"):
        tflite2tf.update(data, tmp_path / given, tmp_path / "new.tflite")
    assert not (tmp_path / "new.tflite").exists()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda arrays: arrays.pop(key_of(arrays, (7, 8))), "it lacks the weight"),
        (lambda arrays: arrays.update(head=np.ones(2, np.float32)), 'the original has no weight "head"'),
        (lambda arrays: arrays[key_of(arrays, (8,))].sort(), "is a buffer and no weight, and it has changed"),
    ],
)
def test_update_refuses_what_has_no_place(change, complaint, tmp_path):
    data, source, _ = torch_export(text(), tmp_path)
    change_arrays(source, change)
    with pytest.raises(UnsupportedError, match=complaint):
        tflite2tf.update(data, source.with_suffix(".safetensors"), tmp_path / "new.tflite")


def test_update_runs_no_code_of_a_pickle(tmp_path):
    data, _, _ = torch_export(cnn(), tmp_path)
    USER.call("save_with_code", tmp_path / "tuned.pt", tmp_path / "touched")
    with pytest.raises(UsageError, match="more than tensors"):
        tflite2tf.update(data, tmp_path / "tuned.pt", tmp_path / "new.tflite")
    assert not (tmp_path / "touched").exists()


def test_weights_that_are_cut_short_are_an_error(tmp_path):
    data, source, _ = torch_export(cnn(), tmp_path)
    weights = source.with_suffix(".safetensors")
    weights.write_bytes(weights.read_bytes()[:-900])
    with pytest.raises(UsageError, match="damaged"):
        tflite2tf.update(data, weights, tmp_path / "new.tflite")
