"""What is paired with what, and what is said of the rest."""

import numpy as np
import pytest

from tests.support import state_models
from tests.support.comparing import BIASES, KERNELS, ROWS, WIDTH, chain, changed, dense, erring
from tests.support.models import build, constant, feed, op, result
from tests.support.networks import cnn
from tflite2tf import UsageError, compare, convert
from tflite2tf.comparing.results import Unpaired


def partners(found):
    return {layer.a: layer.b for layer in found.layers}


def test_without_a_name_in_common():
    found = compare(chain(), chain(changed(2), prefix="v2/"), data={"v2/x": ROWS})
    assert all(b == f"v2/{a}" for a, b in partners(found).items()) and len(found.layers) == 5
    assert erring(found, "own") == ["layer2"]
    assert found.outputs[0][1:4] == ("layer3", "v2/layer3", "structure")


def test_an_added_layer_of_the_same_shape_is_the_one_that_is_left():
    kernels = [KERNELS[0], np.eye(WIDTH), *KERNELS[1:]]
    found = compare(chain(), chain(kernels, [BIASES[0], np.zeros(WIDTH), *BIASES[1:]], prefix="v2/"))
    assert partners(found)["layer1"] == "v2/layer2"
    assert found.unpaired == [
        Unpaired("layer", "B", "v2/layer1"),
        Unpaired("weight", "B", "v2/layer1/kernel"),
        Unpaired("weight", "B", "v2/layer1/bias"),
    ]
    assert erring(found, "accumulated") == []


def test_retrained_layers_are_paired_past_added_operators():
    def reshaped(x, number):
        return op("RESHAPE", x, [1, WIDTH], out=result(name=f"reshape{number}")) if number == 1 else x

    found = compare(chain(), chain(-KERNELS, prefix="v2/", after=reshaped))
    assert all(b == f"v2/{a}" for a, b in partners(found).items()) and len(found.layers) == 5
    assert found.unpaired == [Unpaired("layer", "B", "reshape1")]


def test_outputs_in_another_order_and_under_other_names():
    def heads(order, names):
        x = feed(1, WIDTH)
        return build([dense(x, KERNELS[n], BIASES[n], name) for n, name in zip(order, names)]).data

    found = compare(heads((0, 1, 2), "abc"), heads((2, 0), "xy"))
    assert [(each.a, each.b, each.deviation.differing) for each in found.outputs] == [("a", "y", 0), ("c", "x", 0)]
    assert Unpaired("output", "A", "b") in found.unpaired


def test_a_missing_bias_is_one_of_zeros():
    first, second = (build(dense(feed(1, WIDTH), KERNELS[0], bias, "y")).data for bias in (None, BIASES[0]))
    [moved] = compare(first, second).moved_weights
    assert (moved.a, moved.deviation.largest) == ("y/bias", np.abs(BIASES[0]).max())


def test_another_layout_and_batch(tmp_path):
    model = build(cnn()).data
    other = convert(model, tmp_path / "m.tflite", channels_first=True, batch=3).destination
    for found in (compare(model, other), compare(other, model, data=np.ones((6, 6, 8, 3), "f"))):
        assert found.outputs[0].deviation.relative < 1e-5 and found.calls in (6, 9)
        assert len(found.layers) == 6 and erring(found, "own") == []


def test_signatures():
    def model(*keys):
        return build({key: dense(feed(1, WIDTH, name="x"), KERNELS[len(key)], None, "y") for key in keys}).data

    found = compare(model("a", "bb", "ccc"), model("bb", "a"))
    assert [(output.signature, output.deviation.differing) for output in found.outputs] == [("a", 0), ("bb", 0)]
    assert found.unpaired == [Unpaired("signature", "A", "ccc")]
    assert [output.signature for output in compare(model("a", "bb"), model("bb", "a"), signature="bb").outputs] == [
        "bb"
    ]
    with pytest.raises(UsageError, match="signature"):
        compare(model("a"), model("a"), signature="b")


def test_weights_inside_a_loop():
    looping = build(state_models.accumulated_in_a_loop()).data
    found = compare(looping, looping)
    assert found.calls == 9 and not found.unpaired and not found.outputs[0].deviation.differing


def test_models_that_cannot_run_still_have_their_weights_compared():
    def unknown(kernels):
        return chain(kernels, after=lambda x, number: op("Secret", x, out=result(shape=(1, WIDTH))))

    for data in (None, ROWS):
        found = compare(unknown(KERNELS), unknown(changed(0)), data=data)
        assert (found.calls, found.outputs[0].deviation, found.moved_weights[0].a) == (0, None, "layer0/kernel")
        assert any("A fails" in note and "Secret" in note for note in found.notes)


def test_inputs_and_outputs_of_other_shapes():
    wider = build(dense(feed(1, 9), np.ones((3, 9)), None, "y")).data
    assert compare(chain(), wider).notes[0].startswith("A takes [1,8], and B [1,9]")
    with pytest.raises(UsageError, match=r"\[1,9\]"):
        compare(chain(), wider, data=ROWS)
    found = compare(chain(), chain([*KERNELS[:3], KERNELS[3, :3]], [*BIASES[:3], BIASES[3, :3]]))
    assert found.outputs[0].deviation is None and "[1,8] and [1,3]" in found.notes[0]
    assert list(partners(found)) == ["x", "layer0", "layer1", "layer2"]


def test_indices_stay_within_their_table():
    def lookup(table):
        return build(op("GATHER", constant(table, name="table"), feed(6, dtype="int32", name="ids"))).data

    found = compare(lookup(KERNELS[0, :3]), lookup(KERNELS[0, :3] * 2))
    assert (found.calls, found.outputs[0].deviation.relative) == (9, pytest.approx(1))


def test_data_for_some_of_the_signatures(tmp_path):
    model = build({key: dense(feed(1, WIDTH, name=f"{key}_x"), KERNELS[0], None, "y") for key in "abc"}).data
    np.save(tmp_path / "rows.npy", ROWS)
    found = compare(model, model, data=[f"a_x={tmp_path}/rows.npy", "c_x=0.5"])
    assert [output.deviation is not None for output in found.outputs] == [True, False, True]
    assert found.calls == 21 and 'The data does not feed the signature "b".' in found.notes


def test_inputs_in_another_order_are_not_paired_by_their_numbers():
    def model(*names):
        inputs = {name: feed(1, 3, name=name) for name in names}
        return build(op("SUB", inputs["left"], inputs["right"])).data

    found = compare(model("left", "right"), model("right", "left"), data=["%0=1", "%1=3"])
    assert found.outputs[0].deviation[:2] == (0, 2)
