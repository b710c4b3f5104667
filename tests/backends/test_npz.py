import numpy as np

from tests.backends.test_tflite import sparse_weights
from tests.support.models import build, constant, feed, op, result
from tests.support.networks import cnn
from tests.support.runtimes import exported


def weights(case, **options):
    with exported(build(case).data, ".npz", **options) as conversion, np.load(conversion.destination) as archive:
        return dict(archive)


def test_weights_go_by_name_and_shapes_are_left_out():
    found = weights(cnn())
    assert list(found) == ["stem/filter", "stem/bias", "deep/filter", "deep/bias", "head/weights", "head/bias"]
    np.testing.assert_array_equal(found["head/bias"], cnn().producer.inputs[0].producer.inputs[2].data)


def test_quantized_weights_come_with_their_parameters_or_dequantized():
    codes = constant([[1, -2, 3], [4, 5, -8]], "int4", name="w").quantized([0.5, 0.25])
    case = op("DEQUANTIZE", codes, out="float32")
    assert {name: array.tolist() for name, array in weights(case).items()} == {
        "w": [[1, -2, 3], [4, 5, -8]],
        "w/scale": [0.5, 0.25],
        "w/zero_point": [0, 0],
        "w/axis": 0,
    }
    assert {n: a.tolist() for n, a in weights(case, quantization="float").items()} == {
        "w": [[0.5, -1, 1.5], [1, 1.25, -2]]
    }


def test_sparse_weights_are_dense():
    (dense,) = weights(sparse_weights()).values()
    assert (dense != 0).tolist() == [[False, False, True], [True, True, False]]


def test_awkward_names_stay_apart_and_inside_the_archive():
    terms = [constant([float(n)], name=name) for n, name in enumerate(["w", "w", "", "../up", "/root"])]
    found = weights(op("ADD_N", feed(1), *terms, out=result()))
    assert {name: array.item() for name, array in found.items()} == {
        "w": 0,
        "w_1": 1,
        "weights": 2,
        "_/up": 3,
        "_/root": 4,
    }
