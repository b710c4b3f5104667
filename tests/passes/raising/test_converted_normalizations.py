"""What TFLiteConverter makes of Keras's normalization and attention layers becomes those layers again."""

import pytest

from tests.support.raised_layers import after
from tests.support.runtimes import assert_same, run_graph_def
from tflite2tf.ops import definition_of
from tflite2tf.passes.raising.attention import raise_attention
from tflite2tf.passes.raising.normalization import raise_normalizations
from tflite2tf.passes.raising.scale_and_offset import raise_scales_and_offsets
from tflite2tf.passes.rebatching import rebatch
from tflite2tf.runtimes.worker import Worker

LAYERS = {
    "normalizations": "LayerNormalization InstanceNormalization RMSNormalization GroupNormalization ScaleAndOffset",
    "causal": "MultiHeadAttention",
    "padded": "MultiHeadAttention",
    "padded_with_dropout": "MultiHeadAttention ScaleAndOffset",
}


@pytest.fixture(scope="module")
def keras_child():
    worker = Worker("tests.support.keras_normalizations")
    yield worker
    worker.stop()


@pytest.mark.parametrize("batch", [1, None])
@pytest.mark.parametrize("name", LAYERS)
def test_the_layers_come_back_and_take_any_batch(keras_child, name, batch):
    data, x, want = keras_child.call("convert", name, batch)
    model = after(data, raise_attention, raise_normalizations, raise_scales_and_offsets)
    assert [node.op for node in model.nodes() if node.op != "Const" and definition_of(node).is_raised] == LAYERS[
        name
    ].split()
    ((key, signature),) = rebatch(model, None).signatures.items()
    (results,) = run_graph_def(model, [(key, dict.fromkeys(signature.inputs, x))])
    assert_same(want, *results.values())
