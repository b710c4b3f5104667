"""From a file and options to the op graph that is exported. Converting and validating both start here."""

from functools import partial

from tflite2tf.backends import backend_of
from tflite2tf.backends.record import Format
from tflite2tf.errors import InvalidModelError, UsageError
from tflite2tf.importer import import_model
from tflite2tf.ir import Model
from tflite2tf.options import Options
from tflite2tf.passes.cutting import cut, select_signatures
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types, inline, run_pass
from tflite2tf.passes.shape_inference import stale_records
from tflite2tf.sources import ModelFile


def typed_model(file: ModelFile) -> Model:
    model = import_model(file)
    try:
        infer_types(model)
    except InvalidModelError as error:
        raise type(error)(f"{file.label}: {error}") from error
    model.warnings += stale_records(model)
    return model


def cut_down(model: Model, options: Options) -> Model:
    """The part of a typed model that the options select."""
    if options.signature:
        run_pass(model, partial(select_signatures, keys=options.signature))
    if options.inputs or options.outputs:
        infer_types(run_pass(model, partial(cut, inputs=options.inputs, outputs=options.outputs)))
    return model


def prepare(model: Model, options: Options, format: Format) -> Model:
    """Rewrites a typed model in place."""
    backend = backend_of(format)
    cut_down(model, options)
    if not backend.keeps_operators or options.batch or options.channels_first or options.input_shape:
        inline(model)
    # Each pass is loaded only if it is asked for, because start-up is most of a conversion's time.
    if options.input_shape:
        from tflite2tf.passes.input_shapes import set_input_shapes

        set_input_shapes(model, dict(options.input_shape))
    if options.quantization != "exact":
        from tflite2tf.passes.dequantization import dequantize

        run_pass(
            run_pass(model, partial(dequantize, fake_quantize=options.quantization == "fake-quant")), remove_dead_nodes
        )
    elif options.trainable and any(value.is_quantized for graph in model.graphs for value in graph.values()):
        raise UsageError("integers have no gradients: train a quantized model with --quantization float or fake-quant")
    if options.batch:
        from tflite2tf.passes.rebatching import rebatch

        size = options.batch if isinstance(options.batch, int) else None
        run_pass(model, partial(rebatch, size=size, resets_state=options.state == "reset"))
    if options.channels_first:
        from tflite2tf.passes.channels_first import channels_first

        run_pass(model, channels_first)
    return backend.prepare(model, options)
