"""Each step that keeps the error low, on a model that needs it; and what must stay float."""

import numpy as np
import pytest

import tflite2tf
from tests.support.comparing import dense, rounded
from tests.support.models import build, constant, feed, op, result
from tests.support.quantizing import RESOLVERS, answers, errors, normal, operators, relative_error, staying

KERNEL = normal(16, 16, seed=1) / 4
ROWS = normal(200, 1, 16)
OTHER_ROWS = normal(50, 1, 16, seed=9)


@pytest.fixture
def quantized(tmp_path):
    def quantize(outputs, data=ROWS, **options):
        original = build(outputs).data
        return original, tflite2tf.quantize(original, tmp_path / "new.tflite", data=data, force=True, **options)

    return quantize


def first_layer():
    return dense(feed(1, 16, name="x"), KERNEL, KERNEL[0], "first", "NONE")


def test_narrow_channels_are_evened_out(quantized):
    factors = np.float32([30, 1] * 8)
    hidden = dense(feed(1, 16, name="x"), KERNEL * factors[:, None], None, "hidden")
    original, found = quantized(dense(hidden, KERNEL / factors, None, "y", "NONE"))
    assert errors(original, found.destination, OTHER_ROWS)[0] < 0.05
    comparison = tflite2tf.compare(original, found.destination, data=OTHER_ROWS)
    assert [layer.a for layer in comparison.layers] == ["x", "hidden", "y"]
    assert max(layer.accumulated.relative for layer in comparison.layers) < 0.05


def test_channels_that_few_samples_have_shown_are_not_widened_until_they_clip(quantized):
    kernel = normal(64, 64, seed=1) / 8
    hidden = dense(feed(1, 64), kernel, kernel[0], "hidden")
    original, found = quantized(dense(hidden, kernel.T, None, "y", "NONE"), normal(20, 1, 64))
    assert errors(original, found.destination, normal(200, 1, 64, seed=9))[0] < 0.05  # 0.17 if they are


def test_rounding_and_bias_make_up_for_weights_that_all_round_down(quantized):
    kernel = np.full((4, 64), 0.4 / 127, "f")
    kernel[:, 0] = 1
    rows = 1 + normal(200, 1, 64) / 10
    original, found = quantized(dense(feed(1, 64), kernel, np.zeros(4), "y", "NONE"), rows)
    assert errors(original, found.destination, rows)[0] < 0.01  # to the nearest, they lose a sixth of the sum


def test_a_bias_makes_up_for_an_input_that_always_rounds_down(quantized):
    rows = ROWS / np.abs(ROWS).max()
    step = (rows.max() - rows.min()) / 255
    rows[..., 8:] = 20.45 * step
    kernel = np.concatenate([KERNEL[:, :8] / 4, np.ones((16, 8))], axis=1)
    hidden = dense(feed(1, 16), kernel, KERNEL[0] / 8 - 8 * 20.45 * step, "hidden")
    original, found = quantized(dense(hidden, KERNEL, KERNEL[1] / 8, "y", "NONE"), rows)
    assert errors(original, found.destination, rows)[0] < 0.05  # 0.32 without the correction


def test_biases_are_corrected_on_calls_of_several_sizes(quantized, tmp_path):
    x = feed(1, 16, dynamic=(0,), name="x")
    data = [tmp_path / f"{count}.npy" for count in range(1, 30)]
    for count, file in enumerate(data, 1):
        np.save(file, normal(count, 16, seed=count))
    original, found = quantized(dense(x, KERNEL, KERNEL[0], "y", "NONE"), data)
    assert not any("biases" in note for note in found.notes)
    assert errors(original, found.destination, OTHER_ROWS)[0] < 0.03


@pytest.mark.parametrize(("offset", "operator"), [(0, "MEAN"), (20, "AVERAGE_POOL_2D")])
def test_the_average_of_an_image_gets_its_own_scale_where_that_is_finer(quantized, offset, operator):
    window = {"filter_height": 16, "filter_width": 16, "stride_h": 1, "stride_w": 1, "padding": "VALID"}
    images = normal(100, 1, 16, 16, 4) + offset
    original, found = quantized(op("AVERAGE_POOL_2D", feed(1, 16, 16, 4), **window), images)
    assert [node.op for node in operators(found.destination)] == ["QUANTIZE", operator, "DEQUANTIZE"]
    for kernels in RESOLVERS:
        assert errors(original, found.destination, images, kernels=kernels)[0] < 0.03  # 0.16 on the image's scale


def test_a_term_before_a_sigmoid_covers_only_what_the_other_term_can_bring_back(quantized):
    x = feed(1, 16)
    gate = op("ADD", dense(x, KERNEL * 100, None, "large", "NONE"), dense(x, KERNEL.T, None, "small", "NONE"))
    original, found = quantized(op("LOGISTIC", gate))
    (large,) = (node.output for node in operators(found.destination) if node.output.name == "large")
    assert large.quantization.scale[0] < 0.1  # 2.8 for all of its range
    assert errors(original, found.destination, OTHER_ROWS)[0] < 0.05


def test_what_the_file_rounds_next_is_not_rounded_twice(quantized):
    original, found = quantized(rounded(op("MUL", rounded(feed(1, 16), 0.03, "x"), 0.7), 0.0271, "y"))
    assert errors(original, found.destination, OTHER_ROWS)[0] < 0.005


def test_a_sigmoid_s_input_covers_only_what_matters(quantized):
    _, found = quantized(op("LOGISTIC", dense(feed(1, 16), KERNEL * 20, None, "logits", "NONE")))
    (sigmoid,) = (node for node in operators(found.destination) if node.op == "LOGISTIC")
    assert sigmoid.input(0).quantization.scale[0] < 0.06


@pytest.mark.parametrize("kind", ["joined", "channels"])
def test_scores_beside_boxes_are_not_lost(quantized, kind):
    x = feed(1, 16)
    if kind == "joined":
        boxes, scores = dense(x, KERNEL * 300, None, "boxes", "NONE"), dense(x, KERNEL, None, "scores", "NONE")
        output = op("CONCATENATION", boxes, scores, axis=1)
    else:
        output = dense(x, np.concatenate([KERNEL * 300, KERNEL]), None, "both", "NONE")
    original, found = quantized(output)
    (want,), (got,) = (answers(model, OTHER_ROWS) for model in (original, found.destination))
    assert relative_error(want[..., :16], got[..., :16]) < 0.03
    assert relative_error(want[..., 16:], got[..., 16:]) < 0.03
    assert {node.output.dtype for node in operators(found.destination) if node.op == "FULLY_CONNECTED"} == {"int8"}

    _, found = quantized(output, io_type="int8")
    assert "no one scale can hold both" in found.warnings[0]


def _masked(x):
    return op("SOFTMAX", op("ADD", x, constant(np.float32([0, -1e9] * 8))), beta=1.0, out=result(name="kept"))


def _logarithm_of_powers(x):
    square = op("MUL", x, x)
    return op("LOG", op("ADD", op("MUL", square, square), 1e-6), out=result(name="kept"))


@pytest.mark.parametrize(
    ("tail", "reason"),
    [
        (lambda x: op("SIN", x, out=result(name="kept")), "no integer kernel"),
        (lambda x: op("SOFTMAX", x, beta=-1.0, out=result(name="kept")), "no integer kernel"),
        (lambda x: op("SOFTMAX", x, table="SoftmaxOptions", out=result(name="kept")), "no integer kernel"),
        (_masked, "span more than the codes"),
        (_logarithm_of_powers, "span more than the codes"),
    ],
)
def test_what_stays_float_is_named(quantized, tail, reason):
    original, found = quantized(tail(dense(op("TANH", feed(1, 16)), KERNEL, KERNEL[0], "first", "NONE")))
    assert reason in staying(found)["kept"]
    assert "first" not in staying(found)
    for kernels in RESOLVERS:
        assert errors(original, found.destination, OTHER_ROWS, kernels=kernels)[0] < 0.15


@pytest.mark.parametrize("form", ["select", "add", "subtract"])
def test_a_mask_works_though_calibration_never_applied_it(quantized, form):
    scores, padding = first_layer(), feed(1, 16, name="padding")
    masked = {
        "select": op(
            "ADD", scores, op("SELECT_V2", op("GREATER", padding, 0.5, out="bool"), -3e38, 0.0, out="float32")
        ),
        "add": op("ADD", scores, op("RESHAPE", op("MUL", padding, -1e4), [1, 16])),
        "subtract": op("SUB", scores, op("MUL", padding, 1e9)),
    }
    original, found = quantized(op("SOFTMAX", masked[form], beta=1.0), {"x": ROWS, "padding": np.zeros_like(ROWS)})
    padded = np.float32(OTHER_ROWS[::-1] > 0)
    assert "first" not in staying(found)
    assert errors(original, found.destination, OTHER_ROWS, padded)[0] < 0.05


def _log_spectrum(bands):
    return op("LOG", op("ADD", op("MUL", bands, bands), 1e-9))


def _normalized(bands):
    power = op("MEAN", op("MUL", bands, bands), [1], keep_dims=True)
    return op("MUL", bands, op("RSQRT", op("ADD", power, 1e-9)))


@pytest.mark.parametrize("magnified", [_log_spectrum, _normalized])
def test_the_filters_before_a_logarithm_or_a_normalization_stay_float(quantized, magnified):
    signals = normal(200, 1, 64) * np.float32(10 ** np.linspace(-3, 0, 200))[:, None, None]
    np.random.default_rng(0).shuffle(signals)
    bands = dense(feed(1, 64), normal(16, 64, seed=1) / 8, None, "bands", "NONE")
    original, found = quantized(dense(magnified(bands), KERNEL, None, "y", "NONE"), signals)
    assert "filters a signal" in staying(found)["bands"]
    assert "y" not in staying(found)
    assert errors(original, found.destination, signals)[0] < 0.03


def test_layers_with_an_activation_are_no_such_filters(quantized):
    signals = ROWS * np.float32(10 ** np.linspace(-3, 0, 200))[:, None, None]
    bands = dense(dense(feed(1, 16), KERNEL, None, "hidden"), KERNEL, None, "bands", "NONE")
    _, found = quantized(op("SIGN", op("ADD", _normalized(bands), 5.0)), signals)
    assert not {"hidden", "bands"} & set(staying(found))


def test_keep_float(quantized):
    model = dense(first_layer(), KERNEL.T, None, "second")
    for name in ("first", "first/kernel"):
        _, found = quantized(model, keep_float=name)
        assert staying(found) == {"first": "--keep-float says so"}
        layers = [node for node in operators(found.destination) if node.op == "FULLY_CONNECTED"]
        assert [node.input(1).dtype for node in layers] == ["float32", "int8"]
    with pytest.raises(tflite2tf.UsageError, match="frist"):
        quantized(model, keep_float="frist")


def test_the_layer_that_costs_most_comes_first(quantized):
    offset = dense(first_layer(), KERNEL.T, np.full(16, 30), "coarse", "NONE")
    _, found = quantized(dense(op("SUB", offset, 30.0, out=result(name="back")), KERNEL, None, "last"))
    assert found.costs[0].tensor == "coarse"
