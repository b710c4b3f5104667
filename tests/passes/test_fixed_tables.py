"""Tables that a formula made are frozen, and learnt weights in the same places are not."""

import runpy

import numpy as np
import pytest
import tensorflow as tf

import tflite2tf
from tests.support.layer_cases import reshape, windowed
from tests.support.models import build, constant, feed, op
from tflite2tf.analyses.fixed_tables import fixed_tables
from tflite2tf.analyses.parameters import parameters
from tflite2tf.backends import FORMATS
from tflite2tf.options import Options
from tflite2tf.planning import prepare

RNG = np.random.default_rng(0)
SAMPLES, BINS, BANDS = 64, 33, 8
TIME = np.arange(SAMPLES)
HANN = 0.5 - 0.5 * np.cos(2 * np.pi * TIME / SAMPLES)
PHASES = 2 * np.pi * np.arange(BINS)[:, None] * TIME / SAMPLES
FOURIER = np.concatenate([np.cos(PHASES), np.sin(PHASES)])
EDGES = np.geomspace(2, BINS, BANDS + 2)
MEL = np.stack([np.interp(np.arange(BINS), EDGES[band : band + 3], [0, 1, 0]) for band in range(BANDS)])
COSINES = np.cos(np.pi * np.arange(1, 6)[:, None] * (np.arange(BANDS) + 0.5) / BANDS)
FREQUENCIES = 1e4 ** -(np.arange(4) / 4)
CELLS = np.stack(np.meshgrid(np.arange(6), np.arange(6)), -1).reshape(1, 36, 2) + 0.5


def table(data):
    return constant(np.asarray(data, "f"), name=f"table {RNG.integers(2**30)}")


def weight(data):
    return constant(np.asarray(data, "f"), name=f"weight {RNG.integers(2**30)}")


def noise(*shape):
    return RNG.normal(0, 0.2, shape)


def as_codes(tensor):
    scale = np.abs(tensor.data).max() / 127
    return constant(np.rint(tensor.data / scale).astype("int8"), name=tensor.name).quantized(scale)


def dense(x, kernel, bias=None):
    return op("FULLY_CONNECTED", x, kernel, bias, keep_num_dims=True)


def learnt(x, width, units=4):
    return dense(x, weight(noise(units, width)), weight(noise(units)))


def filtered(x, kernel, stride=16):
    bank = kernel.but(data=kernel.data[:, None, :, None], shape=(len(kernel.data), 1, kernel.shape[1], 1))
    zeros = constant(np.zeros(len(kernel.data), "f"), name=f"{kernel.name} bias")
    return windowed("CONV_2D", x, bank, zeros, strides=(1, stride))


def log_mel():
    frames = reshape(op("MUL", feed(3, SAMPLES), table(HANN)), 3, 1, SAMPLES)
    spectrum = op("COMPLEX_ABS", op("RFFT2D", frames, [1, SAMPLES], out="complex64"), out="float32")
    return op("LOG", dense(reshape(spectrum, 3, BINS), table(MEL), table(np.full(BANDS, 1e-3))))


def sound():
    return feed(1, 1, 256, 1)


def smooth_filters():
    """As learnt ones are that have been trained for long: narrow bands in no order, with a little noise."""
    return FOURIER[RNG.permutation(BINS)[:16]] * HANN + noise(16, SAMPLES) / 20


def rotated(angles):
    return learnt(op("MUL", learnt(feed(1, 5, 3), 3), op("COS", angles)), 4)


def positions():
    return op("CAST", feed(1, 5, 1, dtype="int32"), out="float32")


def boxes():
    return op("LOGISTIC", learnt(feed(1, 36, 3), 3, 2))


CASES = {
    "log-mel": lambda: learnt(log_mel(), BANDS),
    "cepstrum": lambda: learnt(dense(log_mel(), table(COSINES)), 5),
    "Fourier matrix": lambda: learnt(dense(feed(3, SAMPLES), table(FOURIER)), 2 * BINS),
    "Fourier filters": lambda: learnt(filtered(sound(), table(FOURIER * HANN)), 2 * BINS),
    "quantized Fourier matrix": lambda: learnt(
        dense(feed(3, 50), as_codes(table((FOURIER * HANN)[:, 7:57]))), 2 * BINS
    ),
    "pre-emphasis": lambda: learnt(filtered(filtered(sound(), table([[-0.97, 1]]), 1), table(FOURIER)), 2 * BINS),
    "synthesis": lambda: op("MUL", dense(learnt(feed(3, 4), 4, 2 * BINS), table(FOURIER.T)), table(HANN)),
    "rotary frequencies": lambda: rotated(op("MUL", positions(), table(FREQUENCIES))),
    "rotary frequencies of real positions": lambda: rotated(op("MUL", feed(1, 5, 1), table(FREQUENCIES))),
    "table of cosines": lambda: learnt(
        op("MUL", learnt(feed(1, SAMPLES, 3), 3), table(np.cos(TIME[:, None] * FREQUENCIES))), 4
    ),
    "grid of anchors": lambda: op("MUL", op("ADD", boxes(), table(CELLS)), table(np.repeat([8, 16], 18)[:, None])),
    "sizes of anchors": lambda: op("MUL", reshape(boxes(), 1, 12, 3, 2), table([[10, 13], [16, 30], [33, 23]])),
    "bins of a distribution": lambda: dense(op("SOFTMAX", learnt(feed(3, 4), 4, 16), beta=1.0), table([np.arange(16)])),
    "epsilons": lambda: op("LOG", op("ADD", op("ABS", learnt(feed(3, 4), 4)), table(np.full(4, 1e-6)))),
    "learnt filters before a logarithm": lambda: op("LOG", op("ABS", filtered(sound(), weight(noise(8, 32))))),
    "smooth learnt filters": lambda: learnt(filtered(sound(), weight(smooth_filters())), 16),
    "quantized smooth filters": lambda: learnt(dense(feed(3, SAMPLES), as_codes(weight(smooth_filters()))), 16),
    "learnt scale of a spectrum": lambda: learnt(op("MUL", log_mel(), weight(1 + noise(BANDS))), BANDS),
    "learnt positions": lambda: learnt(op("ADD", learnt(feed(1, 16, 3), 3), weight(noise(16, 4))), 4),
    "learnt frequencies": lambda: rotated(op("MUL", learnt(feed(1, 5, 3), 3), weight([0.7, 1.9, 1.1, 0.2]))),
    "untrained scales": lambda: op("MUL", learnt(feed(3, 4), 4, 16), weight(np.full(16, 1e-6))),
    "a repeated bias": lambda: op("ADD", learnt(feed(1, 36, 3), 3), weight(np.tile(noise(4), (1, 36, 1)))),
    "a pruned bias": lambda: op("ADD", learnt(feed(3, 4), 4, 128), weight(noise(128) * (RNG.random(128) < 0.1))),
}
PREPARATIONS = {
    "savedmodel": Options(quantization="float", trainable=True),
    "keras": Options(quantization="float", state="explicit"),
}


@pytest.mark.parametrize("format", PREPARATIONS)
@pytest.mark.parametrize("name", CASES)
def test_the_tables_and_nothing_else_are_fixed(name, format):
    model = prepare(tflite2tf.load(build(CASES[name]()).data), PREPARATIONS[format], FORMATS[format])
    fixed = fixed_tables(model)
    weights = parameters(model)
    assert weights
    assert {value.name for value in weights if value.constant in fixed} == {
        value.name for value in weights if value.name.startswith("table")
    }


def test_a_saved_model_has_frozen_variables_that_can_still_be_trained_and_written_back(tmp_path):
    source = build(learnt(log_mel(), BANDS)).data
    conversion = tflite2tf.convert(source, tmp_path / "model", trainable=True)
    model = tf.saved_model.load(str(conversion.destination))
    assert sorted(tuple(v.shape) for v in model.trainable_variables) == [(4,), (BANDS, 4)]
    assert sorted(int(np.prod(v.shape)) for v in model.frozen_variables) == [BANDS, SAMPLES, BANDS * BINS]
    assert any("frozen" in note and "table" in note for note in conversion.notes)

    [window] = [variable for variable in model.frozen_variables if variable.shape == (SAMPLES,)]
    [name] = conversion.signatures["serving_default"].inputs
    with tf.GradientTape() as tape:
        tape.watch(window)
        [scores] = model.signatures["serving_default"](**{name: tf.constant(noise(3, SAMPLES), "float32")}).values()
    assert np.abs(tape.gradient(scores, window)).max() > 0

    window.assign(window * 0.5)
    tf.saved_model.save(model, tmp_path / "tuned", signatures=dict(model.signatures))
    tflite2tf.update(source, tmp_path / "tuned", tmp_path / "new.tflite")
    constants = [node.options.numpy() for node in tflite2tf.load(tmp_path / "new.tflite").nodes() if node.op == "Const"]
    assert any(np.array_equal(data, HANN.astype("f") / 2) for data in constants)


@pytest.mark.parametrize("name", ["log-mel", "grid of anchors"])
def test_keras_layers_of_tables_are_frozen_until_they_are_asked_for(name, tmp_path):
    conversion = tflite2tf.convert(build(CASES[name]()).data, tmp_path / "model.py")
    model = runpy.run_path(str(conversion.destination))["build_model"]()
    frozen = [layer.name for layer in model.layers if not layer.trainable]
    [note] = [note for note in conversion.notes if "frozen" in note]
    assert len(frozen) == 2 and all(f'"{layer}"' in note for layer in frozen)
    assert len(model.trainable_weights) == 2
    for layer in frozen:
        model.get_layer(layer).trainable = True
    assert len(model.trainable_weights) == len(model.weights) > 2
