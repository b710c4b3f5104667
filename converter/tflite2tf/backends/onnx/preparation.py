"""The passes that take a model to the operators that ONNX has by name."""

from functools import partial

from tflite2tf.ir import Model
from tflite2tf.options import Options
from tflite2tf.passes.pipeline import run_pass, simplify
from tflite2tf.passes.raising import prepare_for_raising, raise_layers

# ONNX Runtime has its quickest kernels only for images, so 1-D layers are better left as those.
_SKIPPED_STAGES = (
    "recurrent cells",
    "softmax",
    "attention",
    "decoder layers",
    "embeddings",
    "1-D layers",
    "gated linear units",
    "clips",
    "scales and offsets",
)


def restructured(model: Model, options: Options) -> Model:
    prepare_for_raising(model, resets_state=options.state == "reset")
    if any(value.is_quantized for graph in model.graphs for value in graph.values()):
        if options.quantization == "exact":
            return model  # a raised operator rounds in its own way, which would flip the codes that follow
        from tflite2tf.passes.qdq import split_into_qdq
        from tflite2tf.passes.unsigned_codes import make_codes_unsigned

        run_pass(model, split_into_qdq)
        if options.qdq_types != "int8":
            run_pass(model, partial(make_codes_unsigned, weights=options.qdq_types == "uint8"))
    return simplify(raise_layers(model, skipping=_SKIPPED_STAGES))
