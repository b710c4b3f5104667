"""Raising: chains of operators become the layers that they were made from, for the back ends that have those.

Each pass takes a float model whose constants are folded, and declines wherever it is not sure. A raised operator is
defined under `ops/` and has a lowering like any other, so a back end needs no native form for it.
"""

from collections.abc import Callable

from tflite2tf.ir import Model
from tflite2tf.passes.pipeline import run_pass
from tflite2tf.passes.raising.activations import raise_activations
from tflite2tf.passes.raising.attention import raise_attention
from tflite2tf.passes.raising.biases import raise_biases
from tflite2tf.passes.raising.clips import raise_clips
from tflite2tf.passes.raising.dense import raise_dense
from tflite2tf.passes.raising.dilation import raise_dilation
from tflite2tf.passes.raising.layers_1d import raise_layers_1d
from tflite2tf.passes.raising.normalization import raise_normalizations
from tflite2tf.passes.raising.recurrent import RECURRENT_PASSES
from tflite2tf.passes.raising.scale_and_offset import raise_scales_and_offsets
from tflite2tf.passes.raising.softmax import raise_softmax
from tflite2tf.passes.raising.tidying import tidy
from tflite2tf.passes.raising.transposed_convolutions import raise_transposed_convolutions
from tflite2tf.passes.raising.upsampling import raise_upsampling

_PASSES: tuple[Callable[[Model], Model], ...] = (
    *RECURRENT_PASSES,
    raise_softmax,
    raise_attention,  # before its projections become dense layers
    raise_normalizations,
    raise_transposed_convolutions,  # early, as MediaPipe's takes its size from the tensors that the file records
    raise_activations,  # before their clamps are merged with others
    raise_dense,
    raise_upsampling,
    tidy,
    raise_dilation,  # of images, which may be sequences in disguise
    raise_layers_1d,
    tidy,
    raise_dilation,  # of sequences
    raise_biases,
    raise_clips,
    raise_scales_and_offsets,  # what is left of them
)


def raise_layers(model: Model) -> Model:
    for rewrite in _PASSES:
        run_pass(model, rewrite)
    return model
