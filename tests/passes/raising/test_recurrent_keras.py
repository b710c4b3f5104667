"""The loops of the installed Keras and TFLiteConverter come back as the layers that they were."""

import numpy as np
import pytest

from tests.support.raising import raised
from tests.support.runtimes import assert_same, run_graph_def
from tests.support.text_models import operators
from tflite2tf.passes.rebatching import rebatch
from tflite2tf.runtimes.worker import Worker


@pytest.fixture(scope="module")
def keras_child():
    worker = Worker("tests.support.keras_recurrent_models")
    yield worker
    worker.stop()


@pytest.mark.parametrize(
    ("name", "lists", "expected"),
    [
        ("between_dense_layers", None, ["FULLY_CONNECTED", "Bidirectional", "FULLY_CONNECTED"]),
        ("stacked_for_any_length", None, ["Gru", "TANH", "Gru"]),
        ("any_batch", "flex", ["Bidirectional", "Gru"]),
        ("any_batch", "custom", ["Bidirectional", "Gru"]),
    ],
)
def test_layers_names_and_weights_come_back(keras_child, name, lists, expected):
    data, x, want, weights = keras_child.call("convert", name, lists)
    model = raised(data)
    assert operators(model) == expected

    nodes = [node for node in model.nodes() if node.op in ("Gru", "Bidirectional")]
    for node, (layer, arrays) in zip(nodes, weights.items(), strict=True):
        assert node.options.name == f"net/{layer}"
        for value, array in zip(node.operands[1:], arrays, strict=True):
            np.testing.assert_array_equal(value.constant.numpy(), array, strict=True)

    (results,) = run_graph_def(rebatch(model, None), [("serving_default", {"x": x})])
    assert_same(want, *results.values())
