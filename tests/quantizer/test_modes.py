"""What each mode writes, and what it keeps of the file."""

import numpy as np
import pytest

import tflite2tf
from tests.support.comparing import dense
from tests.support.metadata import described, stored, tensor
from tests.support.models import Subgraph, build, constant, feed, given, op, result
from tests.support.networks import cnn, integer_cnn
from tests.support.quantizing import RESOLVERS, answers, errors, interpreter, normal, operators, relative_error, staying
from tests.support.recurrent import BATCH, STEPS, WIDTH, lstm, lstm_parameters
from tests.support.state_models import add, assign, call_once, handle, initializer, read

KERNEL = normal(64, 64, seed=1) / 8
ROWS = normal(60, 1, 64)
OTHER_ROWS = normal(20, 1, 64, seed=9)
IMAGES = np.random.default_rng(3).uniform(-1, 1, (40, 1, 6, 8, 3)).astype("f")


def wide():
    hidden = dense(feed(1, 64, name="x"), KERNEL, KERNEL[0], "hidden")
    return build(dense(hidden, KERNEL.T, KERNEL[1], "y", "NONE")).data


@pytest.fixture
def new(tmp_path):
    return tmp_path / "new.tflite"


def layers(model):
    return [node for node in operators(model) if node.op == "FULLY_CONNECTED"]


def ends(model):
    runner = interpreter(model)
    details = runner.get_input_details() + runner.get_output_details()
    return [(each["name"], each["dtype"], list(each["shape"])) for each in details]


@pytest.mark.parametrize(
    ("to", "weights", "activations", "version", "most_error"),
    [
        ("int8", "int8", "int8", 4, 0.03),
        ("int16", "int8", "int16", 7, 0.012),
        ("dynamic-range", "int8", "float32", 12, 0.02),
        ("int4", "int4", "float32", 12, 0.16),
    ],
)
def test_each_mode_has_its_types_and_versions(new, to, weights, activations, version, most_error):
    found = tflite2tf.quantize(wide(), new, to=to, data=ROWS)
    written = {(node.input(1).dtype, node.output.dtype, node.version) for node in layers(new)}
    assert written == {(weights, activations, version)}
    assert ends(new) == ends(wide())
    assert found.bytes == new.stat().st_size < 0.45 * found.original_bytes
    for kernels in RESOLVERS:
        assert 0 < errors(wide(), new, OTHER_ROWS, kernels=kernels)[0] < most_error
    assert found.outputs[0].deviation.relative == pytest.approx(errors(wide(), new, ROWS[-6:])[0], rel=1e-3)


def test_float16_halves_the_weights_without_data(new):
    found = tflite2tf.quantize(wide(), new, to="float16")
    assert {node.input(1).producer.input(0).dtype for node in layers(new)} == {"float16"}
    assert found.bytes < 0.55 * found.original_bytes
    assert 0 < errors(wide(), new, OTHER_ROWS)[0] < 1e-3


def test_weights_beyond_float16_stay_float32(new):
    original = build(dense(feed(1, 64), KERNEL * 1e6, None, "y", "NONE")).data
    found = tflite2tf.quantize(original, new, to="float16")
    assert layers(new)[0].input(1).dtype == "float32"
    assert "y/kernel" in found.notes[0]


def test_the_same_input_gives_the_same_bytes(tmp_path):
    one, other = (tflite2tf.quantize(build(cnn()).data, tmp_path / f"{name}.tflite", data=IMAGES) for name in "ab")
    assert one.destination.read_bytes() == other.destination.read_bytes()


def test_float16_and_dynamic_range_models_are_taken(tmp_path, new):
    for to in ("float16", "dynamic-range"):
        first = tflite2tf.quantize(wide(), tmp_path / f"{to}.tflite", to=to).destination
        assert tflite2tf.quantize(first, new, data=ROWS, force=True).float_operators == []
        assert errors(wide(), new, OTHER_ROWS)[0] < 0.03
    for before, after in zip(layers(first), layers(new), strict=True):
        np.testing.assert_array_equal(before.input(1).constant.numpy(), after.input(1).constant.numpy())


def test_a_dynamic_range_layer_keeps_its_float32_bias(tmp_path, new):
    first = tflite2tf.quantize(wide(), tmp_path / "first.tflite", to="dynamic-range").destination
    tflite2tf.quantize(first, new, to="float16")
    assert errors(first, new, OTHER_ROWS) == [0]


def test_what_is_quantized_already_stays(new):
    original = build(integer_cnn()).data
    codes = (IMAGES * 100).astype("int8")
    found = tflite2tf.quantize(original, new, data=codes)
    assert "Nothing was left to quantize" in " ".join(found.notes)
    np.testing.assert_array_equal(answers(original, codes)[0], answers(new, codes)[0])


def test_signatures_keep_their_names_and_order_and_share_their_weights(new):
    def graph(name):
        x = feed(1, 64, name=name)
        y = dense(x, KERNEL, KERNEL[0], f"{name}/y")
        return [op("TANH", y, out=result(name=f"z/{name}")), y]

    original = build({"second": graph("b"), "first": graph("a")}).data
    tflite2tf.quantize(original, new, data={"a": ROWS, "b": ROWS})
    assert interpreter(new).get_signature_list() == interpreter(original).get_signature_list()
    assert list(tflite2tf.load(new).signatures) == ["second", "first"]
    assert ends(new) == ends(original)
    assert new.stat().st_size < 3 * KERNEL.size

    with pytest.raises(tflite2tf.UsageError, match='does not feed the signature "second'):
        tflite2tf.quantize(original, new, data={"a": ROWS}, force=True)


def test_metadata_and_labels_stay(new):
    labelled = [tensor("scores", labels=("kinds.txt", 2))]
    original = described(cnn(), [tensor("image", mean=127.5, std=127.5)], labelled, {"kinds.txt": b"a\nb\nc\nd\ne\n"})
    (path := new.with_name("original.tflite")).write_bytes(original)
    tflite2tf.quantize(path, new, data=IMAGES)
    assert stored(new) == stored(path)


@pytest.mark.parametrize("io_type", ["int8", "uint8", "int16"])
def test_integer_ends(new, io_type):
    tflite2tf.quantize(wide(), new, data=ROWS, io_type=io_type)
    assert [(name, np.dtype(dtype).name) for name, dtype, _ in ends(new)] == [("x", io_type), ("y", io_type)]
    runner = interpreter(new)
    step, zero = runner.get_input_details()[0]["quantization"]
    limits = np.iinfo(io_type)
    (codes,) = answers(new, np.clip(np.rint(OTHER_ROWS / step) + zero, limits.min, limits.max).astype(io_type))
    step, zero = runner.get_output_details()[0]["quantization"]
    assert relative_error(answers(wide(), OTHER_ROWS)[0], (np.float64(codes) - zero) * step) < 0.03


def test_a_loop_s_layers_are_quantized(new):
    count, test_count, value, test_value = given(0), given(0), feed(1, 64), feed(1, 64)
    condition = Subgraph([op("LESS", test_count, 3)], [test_count, test_value])
    body = Subgraph([add(count, 1), dense(value, KERNEL, KERNEL[0], "step")], [count, value])
    outputs = [result("int32"), result(shape=(1, 64))]
    loop = op("WHILE", 0, feed(1, 64), out=outputs, cond_subgraph_index=condition, body_subgraph_index=body)
    original = build(loop[1]).data
    tflite2tf.quantize(original, new, data=ROWS)
    assert [node.output.dtype for node in layers(new)] == ["int8"]
    assert errors(original, new, OTHER_ROWS)[0] < 0.04


def test_state_is_carried_as_before(new):
    start, total = call_once(initializer(constant(np.zeros((1, 64), "f")))), handle()
    mixed = add(op("MUL", read(total, (1, 64)), 0.5), feed(1, 64))
    y = dense(mixed, KERNEL, KERNEL[0], "y")
    original = build(Subgraph([y], effects=[start, assign(total, y)])).data
    found = tflite2tf.quantize(original, new, data=ROWS)
    assert "the model's state is float" in staying(found).values()
    assert [node.output.dtype for node in layers(new)] == ["int8"]
    assert errors(original, new, OTHER_ROWS)[0] < 0.03


def test_an_lstm_keeps_its_state_in_integers(new):
    original = build(lstm(lstm_parameters(), time_major=False)).data
    assert tflite2tf.quantize(original, new, data=normal(60, BATCH, STEPS, WIDTH)).float_operators == []
    for kernels in RESOLVERS:
        assert errors(original, new, normal(20, BATCH, STEPS, WIDTH, seed=4), kernels=kernels)[0] < 0.04
