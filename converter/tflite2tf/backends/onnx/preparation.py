"""The passes that take a model to the operators that ONNX has by name."""

from functools import partial

from tflite2tf.ir import Model
from tflite2tf.options import Options
from tflite2tf.passes.explicit_state import make_state_explicit
from tflite2tf.passes.input_shapes import set_input_shapes
from tflite2tf.passes.pipeline import run_pass, simplify
from tflite2tf.passes.raising.activations import raise_activations
from tflite2tf.passes.raising.biases import raise_biases
from tflite2tf.passes.raising.dense import raise_dense
from tflite2tf.passes.raising.dilation import raise_dilation
from tflite2tf.passes.raising.normalization import raise_normalizations
from tflite2tf.passes.raising.recurrent import RECURRENT_PASSES
from tflite2tf.passes.raising.tidying import tidy
from tflite2tf.passes.raising.transposed_convolutions import raise_transposed_convolutions
from tflite2tf.passes.raising.upsampling import raise_upsampling
from tflite2tf.text.quoting import quoted

# Not 1-D layers: ONNX Runtime has its quickest kernels only for images.
_RAISING = (
    *RECURRENT_PASSES,
    raise_normalizations,
    raise_transposed_convolutions,
    raise_activations,
    raise_dense,
    raise_upsampling,
    tidy,
    raise_dilation,
    raise_biases,
)


def _give_inputs_ranks(model: Model) -> None:
    """ONNX insists on them. Converters write a scalar and a tensor of unknown rank alike, and LiteRT takes a scalar."""
    (signature,) = model.signatures.values()
    if scalars := {name: () for name, value in signature.inputs.items() if value.shape is None}:
        names = ", ".join(map(quoted, scalars))
        model.warn(f"the file gives no rank for {names}, which the export takes as scalars; see --input-shape")
        set_input_shapes(model, scalars)


def restructured(model: Model, options: Options) -> Model:
    _give_inputs_ranks(model)
    make_state_explicit(simplify(model), resets=options.state == "reset")
    simplify(model)
    if any(value.is_quantized for graph in model.graphs for value in graph.values()):
        if options.quantization == "exact":
            return model  # a raised operator rounds in its own way, which would flip the codes that follow
        from tflite2tf.passes.qdq import split_into_qdq
        from tflite2tf.passes.unsigned_codes import make_codes_unsigned

        run_pass(model, split_into_qdq)
        if options.qdq_types != "int8":
            run_pass(model, partial(make_codes_unsigned, weights=options.qdq_types == "uint8"))
    for rewrite in _RAISING:
        run_pass(model, rewrite)
    return simplify(model)
