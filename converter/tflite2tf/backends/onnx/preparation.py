"""The passes that take a model to the operators that ONNX has by name."""

from tflite2tf.ir import Model
from tflite2tf.options import Options
from tflite2tf.passes.explicit_state import make_state_explicit
from tflite2tf.passes.pipeline import run_pass, simplify
from tflite2tf.passes.raising.activations import raise_activations
from tflite2tf.passes.raising.biases import raise_biases
from tflite2tf.passes.raising.dense import raise_dense
from tflite2tf.passes.raising.dilation import raise_dilation
from tflite2tf.passes.raising.layers_1d import raise_layers_1d
from tflite2tf.passes.raising.normalization import raise_normalizations
from tflite2tf.passes.raising.recurrent import RECURRENT_PASSES
from tflite2tf.passes.raising.tidying import tidy
from tflite2tf.passes.raising.transposed_convolutions import raise_transposed_convolutions
from tflite2tf.passes.raising.upsampling import raise_upsampling

_RAISING = (
    *RECURRENT_PASSES,
    raise_normalizations,
    raise_transposed_convolutions,
    raise_activations,
    raise_dense,
    raise_upsampling,
    tidy,
    raise_dilation,
    raise_layers_1d,
    tidy,
    raise_dilation,
    raise_biases,
)


def restructured(model: Model, options: Options) -> Model:
    make_state_explicit(simplify(model), resets=options.state == "reset")
    simplify(model)
    if any(value.is_quantized for graph in model.graphs for value in graph.values()):
        if options.quantization == "exact":
            return model  # a raised operator rounds in its own way, which would flip the codes that follow
        from tflite2tf.passes.qdq import split_into_qdq

        run_pass(model, split_into_qdq)
    for rewrite in _RAISING:
        run_pass(model, rewrite)
    return simplify(model)
