"""Blocks as classes, with their weights' keys, their ranges, and numbered inputs."""

import re

import numpy as np
import pytest

import tflite2tf
from tests.support.models import Subgraph, build, feed, op, random, result
from tests.support.networks import integer_cnn
from tests.support.runtimes import assert_same, assert_same_results, calls_of, run_litert
from tests.support.state_models import add
from tests.support.torch_models import separable_network
from tests.support.torch_runtime import USER, run_torch, torch_export
from tflite2tf.backends.torch.weights import read_arrays


def test_a_block_is_one_class_and_its_uses_a_sequential(tmp_path):
    case = separable_network()
    _, source, [image] = torch_export(case, tmp_path)
    classes, shapes, _ = USER.call("contents", source)
    assert classes["Sequential"] == 1 and source.read_text().count("groups=") == 1
    assert shapes["blocks.3.depthwise.weight"] == (6, 1, 3, 3) and shapes["blocks.4.pointwise.weight"] == (8, 8, 1, 1)
    [want] = run_litert(build(case))[0].values()
    assert_same(want, USER.call("call", source, [image.transpose(0, 3, 1, 2)])[0].transpose(0, 2, 3, 1))


def test_tensors_inside_blocks_are_validated(tmp_path):
    data, source, _ = torch_export(separable_network(), tmp_path)
    statuses = [each.status for each in tflite2tf.validate(data, source).operators if each.operator != "TRANSPOSE"]
    assert set(statuses) == {"matched"} and len(statuses) > 10


def chained_caches(count):
    """Each layer reads a numbered input and gives a numbered output. They come as their names sort: 0, 1, 10, 2."""
    x = feed(1, 4, name="x")
    caches, outputs = {}, {}
    for number in range(count):
        cache = caches[f"cache_{number}"] = feed(1, 4, name=f"cache_{number}")
        features = op("FULLY_CONNECTED", x, random(4, 4, low=-0.5, high=0.5), random(4), table="FullyConnectedOptions")
        outputs[f"new_{number}"] = add(features, cache, out=result(name=f"new_{number}"))
        x = op("TANH", op("SIN", outputs[f"new_{number}"]))
    return caches, [x, *(outputs[name] for name in sorted(outputs))]


@pytest.mark.parametrize("order", [sorted, list, lambda names: list(names)[::-1]], ids=["text", "numbers", "reversed"])
def test_numbered_inputs_reach_their_own_layers(order, tmp_path):
    caches, outputs = chained_caches(12)
    first = outputs[1].producer.inputs[0].producer.inputs[0]
    built = build(Subgraph(outputs, [*(caches[name] for name in order(caches)), first]))
    assert_same_results(run_litert(built), run_torch(built.data, calls_of(built)))
    source = tflite2tf.convert(built.data, tmp_path / "net.py", format="torch").destination.read_text()
    assert source.count("nn.Linear(") == 1 and "nn.ModuleList" in source


def test_ranges_are_with_the_weights_and_can_be_left_out(tmp_path):
    _, source, [image] = torch_export(integer_cnn(), tmp_path, channels_first=False)
    bounds = {name: array for name, array in read_arrays(source.with_suffix(".safetensors")).items() if not array.ndim}
    assert any(np.isclose(bound, 0.03 * 135) for bound in bounds.values())
    assert not re.search(r"\d\.\d\d\d", source.read_text().partition("def __init__")[2])
    [clamped], [free] = (USER.call("call", source, [image * 4], {"ranges": ranges}) for ranges in (True, False))
    assert np.abs(clamped - free).max() > 0.01


def test_a_model_that_is_tuned_without_ranges_is_calibrated_again(tmp_path):
    data, source, [image] = torch_export(integer_cnn(), tmp_path, channels_first=False)
    images = np.random.default_rng(0).uniform(-4, 4, (16, *image.shape[1:])).astype("float32")
    [tuned] = USER.call("tune", source, [images], tmp_path / "tuned.pt", "state_dict", {"ranges": False})
    new = tflite2tf.update(data, tmp_path / "tuned.pt", tmp_path / "new.tflite", data=images).destination

    def step_of_deep(model):
        values = tflite2tf.load(model).graphs[0].values()
        return next(value.quantization.scale.item() for value in values if value.name == "deep")

    assert step_of_deep(new) > step_of_deep(data)
    assert (tflite2tf.run(new, images).outputs["scores"].reshape(16, 5).argmax(1) == tuned.argmax(1)).all()


def test_a_long_forward_calls_sections(tmp_path):
    image = feed(1, 4)
    x = early = op("TANH", image)
    for kind in np.random.default_rng(0).choice(["SIN", "COS", "TANH", "ABS", "NEG", "LOGISTIC"], 200):
        x = op(str(kind), x)
        if kind in ("SIN", "ABS"):
            x = op("FULLY_CONNECTED", x, random(4, 4), random(4), table="FullyConnectedOptions")
    built = build(Subgraph([add(x, early)], [image]))
    assert_same_results(run_litert(built), run_torch(built.data, calls_of(built)))
    source = tflite2tf.convert(built.data, tmp_path / "net.py", format="torch").destination.read_text()
    assert "self.backbone" in source
