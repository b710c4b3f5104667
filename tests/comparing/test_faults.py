"""A comparison points at a planted fault, and at nothing else."""

import numpy as np
import pytest

from tests.support import state_models
from tests.support.comparing import (
    BIASES,
    KERNELS,
    ROWS,
    WIDTH,
    chain,
    changed,
    dense,
    erring,
    errors,
    in_numpy,
    rounded,
)
from tests.support.models import build, constant, feed, op, result
from tests.support.networks import SAME, integer_cnn
from tflite2tf import compare, convert
from tflite2tf.comparing.deviations import deviation_of


def root_mean_square(array):
    return np.sqrt(np.mean(np.square(array)))


def test_one_changed_layer():
    found = compare(chain(), chain(changed(1)), data=ROWS)
    assert erring(found, "own") == ["layer1"]
    assert erring(found, "accumulated") == ["layer1", "layer2", "layer3"]
    assert [(each.a, round(each.deviation.relative, 5)) for each in found.moved_weights] == [("layer1/kernel", 0.2)]
    assert (found.calls, len(found.weights), found.unpaired) == (20, 8, [])

    before, after = in_numpy(), in_numpy(changed(1))
    for number, (a, b) in enumerate(zip(before, after)):
        expected = root_mean_square(b - a) / root_mean_square(a)
        assert errors(found, "accumulated")[f"layer{number}"] == pytest.approx(expected, abs=1e-5)
    [output] = found.outputs
    assert output.deviation.error == pytest.approx(root_mean_square(after[3] - before[3]), 1e-4)
    assert output.deviation.largest == pytest.approx(np.abs(after[3] - before[3]).max(), 1e-4)


@pytest.mark.parametrize("coarse_first", [False, True])
@pytest.mark.parametrize("other_step", [None, 0.04])
def test_one_coarse_layer_is_not_blamed_on_the_next(coarse_first, other_step):
    def quantized(steps):
        return chain(after=lambda x, number: rounded(x, steps[number], x.name) if steps[number] else x)

    models = [quantized([other_step] * 4), quantized([other_step, 0.8, other_step, other_step])]
    found = compare(*models[:: -1 if coarse_first else 1], data=ROWS)
    assert erring(found, "own") == ["layer1"]
    assert erring(found, "accumulated", 0.02) == ["layer1", "layer2", "layer3"]
    assert (found.worst_layers[0].a, found.moved_weights, found.unpaired) == ("layer1", [], [])


def test_how_often_the_top_class_agrees():
    kernels = KERNELS.copy()
    kernels[3] += np.random.default_rng(0).normal(0, 0.4, kernels[3].shape)
    same = int((in_numpy()[3].argmax(-1) == in_numpy(kernels)[3].argmax(-1)).sum())
    assert 0 < same < 20
    assert compare(chain(), chain(kernels), data=ROWS).outputs[0].same_top_class == (same, 20)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_codes_are_compared_as_real_numbers(dtype, tmp_path):
    codes = build(integer_cnn(dtype)).data
    floats = convert(codes, tmp_path / "float.tflite", quantization="float").destination
    found = compare(floats, codes)
    assert len(found.layers) == 6 and not found.unpaired
    assert max(weight.deviation.relative for weight in found.weights) < 1e-6
    for layer, step in (("stem", 6 / 255), ("deep", 0.03), ("logits", 0.1)):
        [own] = (each.own for each in found.layers if each.a == layer)
        assert 0 < own.largest < 0.6 * step


def test_state_is_carried_in_both():
    stateful = build(state_models.accumulator(np.zeros(3, "f"))).data
    found = compare(stateful, build(op("NEG", feed(3), out=result(name="y"))).data, data=np.ones((4, 3), "f"))
    assert found.outputs[0].deviation.largest == 3
    assert erring(compare(stateful, stateful), "own") == []


def test_nan_in_one_model_comes_first():
    biases = BIASES.copy()
    biases[3, 0] = np.nan
    found = compare(chain(), chain(changed(0, 3), biases), data=ROWS)
    assert found.moved_weights[0].a == "layer3/bias"
    assert "NaN" in str(found.moved_weights[0].deviation)


def test_masks_and_equal_infinities_hide_no_error():
    found = deviation_of(np.array([1, -1e9, np.inf, np.nan, 2]), np.array([1.5, -1e9, np.inf, np.nan, np.inf]))
    assert (found.relative, found.not_finite, found.differing) == (0.5, 1, 0.4)


def evened_out(stem, deep, side, inputs=None, spoiled=1):
    """A network with these factors on its tensors' channels, as `quantize` writes it; the original has none."""
    rng = np.random.default_rng(3)

    def weights(name, shape, factors):
        return constant(np.float32(rng.normal(0, 0.5, shape) * factors), name=name)

    def named(name, factors):
        return result(name=name + (";rescaled" if factors is not None else ""))

    s, d, t, i = (np.ones(n) if f is None else f for f, n in zip((stem, deep, side, inputs), (4, 4, 2, 3)))
    x = feed(1, 4, 4, 3, name="image")
    if inputs is not None:
        x = op("MUL", x, constant(np.float32(i), name="image/factors"), out=named("image", inputs))
    operands = weights("k1", (4, 3, 3, 3), s[:, None, None, None] / i), weights("b1", 4, s)
    if stem is None:
        y = op("RELU", op("CONV_2D", x, *operands, out=result(name="conv"), **SAME), out=result(name="stem"))
    else:
        y = op("CONV_2D", x, *operands, out=named("stem", stem), fused_activation_function="RELU", **SAME)
    operands = weights("k2", (1, 3, 3, 4), d / s), weights("b2", 4, d)
    y = op("DEPTHWISE_CONV_2D", y, *operands, out=named("deep", deep), **SAME)
    operands = weights("k3", (2, 1, 1, 3), t[:, None, None, None] / i), weights("b3", 2, t)
    z = op("CONV_2D", x, *operands, out=named("side", side), **SAME)
    y = op("CONCATENATION", y, z, axis=-1, out=named("joined", deep))
    window = {"filter_height": 2, "filter_width": 2, "stride_h": 2, "stride_w": 2, "padding": "VALID"}
    y = op("RESHAPE", op("MAX_POOL_2D", y, out=named("pool", deep), **window), [1, 24], out=named("flat", deep))
    kernel = rng.normal(0, 0.5, (WIDTH, 24)) / np.tile([*d, *t], 4) * spoiled
    return build(dense(y, kernel, BIASES[0], "head", "NONE")).data


@pytest.mark.parametrize("rescaled_first", [False, True])
def test_rescaled_channels_are_no_error(rescaled_first):
    factors = [np.random.default_rng(n).uniform(1, 30, n) for n in (4, 5, 2, 3)]
    factors[1] = factors[1][:4]
    models = [evened_out(None, None, None), evened_out(*factors)]
    found = compare(*models[:: -1 if rescaled_first else 1])
    assert (len(found.layers), len(found.weights), found.unpaired) == (8, 8, [])
    assert erring(found, "own") == erring(found, "accumulated") == []
    assert max(weight.deviation.relative for weight in found.weights) < 1e-5

    spoiled = compare(models[0], evened_out(*factors, spoiled=1.1))
    assert erring(spoiled, "own") == ["head"]
    assert spoiled.moved_weights[0].deviation.relative == pytest.approx(0.1, 1e-3)


def test_factors_that_no_kernel_tells_come_from_the_tensors():
    def model(factors, suffix):
        x = op("MUL", feed(1, WIDTH), np.float32(factors * 2), out=result(name="scaled" + suffix))
        return build(dense(x, KERNELS[0] / factors, BIASES[0], "head")).data

    found = compare(model(np.ones(WIDTH), ""), model(np.arange(1, WIDTH + 1), ";rescaled"))
    assert len(found.layers) == 3 and erring(found, "own") == erring(found, "accumulated") == []
    assert max(weight.deviation.relative for weight in found.weights) < 1e-5


@pytest.mark.parametrize("rescaled_first", [False, True])
def test_rounding_does_not_blur_the_factors(rescaled_first):
    """The rescaled model must come out as far off as one with the same codes and no factors."""
    steps = np.abs(KERNELS[0]).max(axis=1) / 127
    codes = np.rint(KERNELS[0] / steps[:, None]).astype(np.int8)

    def model(factors, suffix):
        kernel = op("DEQUANTIZE", constant(codes).quantized(np.float32(steps * factors)), out=result())
        out = result(name="layer0" + suffix)
        x = op("FULLY_CONNECTED", feed(1, WIDTH, name="x"), kernel, np.float32(BIASES[0] * factors), out=out)
        return build(dense(x, KERNELS[1] / factors, BIASES[1], "layer1", "NONE")).data

    first = dense(feed(1, WIDTH), KERNELS[0], BIASES[0], "layer0", "NONE")
    floats = build(dense(first, KERNELS[1], BIASES[1], "layer1", "NONE"))
    plain = compare(floats.data, model(np.ones(WIDTH), ""), data=ROWS)
    models = [floats.data, model(np.arange(1, WIDTH + 1), ";rescaled")]
    found = compare(*models[:: -1 if rescaled_first else 1], data=ROWS)
    assert erring(found, "own") == ["layer0"]
    assert errors(found, "own")["layer0"] == pytest.approx(errors(plain, "own")["layer0"], 0.01)


def test_the_layers_of_a_large_model_are_measured_on_a_share_of_many_samples(monkeypatch):
    a, b = (build(op("TANH", op("MUL", feed(1, 4), factor))).data for factor in (1.0, 2.0))
    rows = np.ones((30, 4), np.float32)
    whole = compare(a, b, data=rows)
    monkeypatch.setattr("tflite2tf.comparing.layer_errors._ENOUGH_ELEMENTS", 1)
    thinned = compare(a, b, data=rows)
    assert thinned.notes == [*whole.notes, "The layers were measured on 12 of 30 samples, the outputs on all."]
    assert thinned.calls == 30
    errors = [[layer.accumulated.error for layer in found.layers] for found in (whole, thinned)]
    assert max(errors[0]) > 0 and errors[1] == pytest.approx(errors[0])
