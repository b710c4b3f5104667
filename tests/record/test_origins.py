"""What a record says of a weight gives that weight again, however a pass has made it."""

import json

import numpy as np
import pytest

from tflite2tf.ir import Constant, DType
from tflite2tf.ir.constant import Derivation
from tflite2tf.record.describing import origins_of
from tflite2tf.record.file_tensors import FileTensor
from tflite2tf.record.rebuilding import rebuilt

RNG = np.random.default_rng(0)
ORDER = [2, 0, 3, 1]

# With the shapes of the stored tensors, and the most pieces that a step may take.
DERIVATIONS = {
    "as it is": (np.asarray, [(3, 4)], 0),
    "reshaped": (lambda a: a.reshape(2, 6), [(3, 4)], 0),
    "a scalar": (lambda a: a.reshape(1), [()], 0),
    "transposed": (lambda a: np.moveaxis(a, 0, -1), [(2, 3, 4, 5)], 1),
    "sliced backward": (lambda a: a[1:, ::-2], [(4, 7)], 1),
    "one element": (lambda a: a[1:2, 2:3], [(4, 7)], 1),
    "repeated": (lambda a: np.tile(a, (3, 2)), [(2, 5)], 2),
    "transposed and merged": (lambda a: a.transpose(1, 0, 2).reshape(6, 5), [(2, 3, 5)], 1),
    "scaled": (lambda a: a.T * np.float32(0.35355), [(300, 400)], 1),
    "scaled, with more positions than float32 tells apart": (lambda a: a.T * np.float32(0.7), [(2100, 2001)], 1),
    "gates with their own factors": (lambda a: a * np.float32([1, 1, -2, -2]), [(3, 4)], 2),
    "gates side by side": (lambda *gates: np.hstack([gate.T for gate in gates]), [(3, 5)] * 4, 4),
    "gates in another order": (lambda a: a.reshape(4, 3, 5)[ORDER].reshape(12, 5).T.copy(), [(12, 5)], 4),
    "padded": (lambda a: np.pad(a, 2), [(3, 4)], 1),
    "a product": (lambda a, b: a * b, [(2, 5), (5,)], 1),
    "a difference": (lambda a, b: a - b, [(5,), (5,)], 0),
}


def stored(shapes):
    tensors = [FileTensor(Constant.of(RNG.normal(size=shape), DType.FLOAT32), "digest") for shape in shapes]
    for number, tensor in enumerate(tensors):
        tensor.reads.append((number, 1))
    return tuple(tensors)


def recorded(derivation):
    return json.loads(json.dumps(origins_of({"w": derivation}, [])))


@pytest.mark.parametrize("name", DERIVATIONS)
def test_the_steps_make_the_weight_of_any_original(name):
    function, shapes, most_pieces = DERIVATIONS[name]
    origins = recorded(Derivation(function, stored(shapes)))
    assert max(len(step.get("pieces", ())) for step in origins["steps"]) <= most_pieces
    others = stored(shapes)
    weight = rebuilt(origins, {tensor.reads[0]: tensor for tensor in others}).weights["w"]
    np.testing.assert_array_equal(weight.derivation.load(), Derivation(function, others).load(), strict=True)


@pytest.mark.parametrize("name", DERIVATIONS)
def test_no_weight_is_loaded(name, monkeypatch):
    function, shapes, _ = DERIVATIONS[name]
    tensors = stored(shapes)
    monkeypatch.delattr(Constant, "numpy")
    assert "step" in recorded(Derivation(function, tensors))["weights"]["w"]


@pytest.mark.parametrize("function", [np.exp, np.abs, np.zeros_like, np.square, lambda a: a + 1, np.sum, np.sort])
def test_what_is_no_rearrangement_must_stay_as_it_is(function):
    assert recorded(Derivation(function, stored([(9,)])))["weights"]["w"].keys() == {"shape", "checksum"}


def test_a_square_matrix_that_is_widened_and_transposed_at_once():
    half = FileTensor(Constant.of(np.zeros((3, 3)), DType.FLOAT16), "digest")
    half.reads.append((0, 1))
    wide = Constant.derived(DType.FLOAT32, (3, 3), lambda a: a.astype(np.float32).T, half)
    [other] = stored([(3, 3)])
    weight = rebuilt(recorded(Derivation(np.asarray, (wide,))), {(0, 1): other}).weights["w"]
    np.testing.assert_array_equal(weight.derivation.load(), other.numpy().T)
