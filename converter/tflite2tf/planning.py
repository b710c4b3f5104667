"""From a file and options to the op graph that is exported. Converting and validating both start here."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from tflite2tf.backends import backend_of
from tflite2tf.backends.protocol import Backend, Format
from tflite2tf.containers import ModelFile
from tflite2tf.errors import InvalidModelError, UnsupportedError, UsageError
from tflite2tf.importer import import_model
from tflite2tf.ir import DType, Model, Node
from tflite2tf.ops import traits_of
from tflite2tf.options import Options
from tflite2tf.passes.cutting import cut, select_signatures
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types, inline, run_pass
from tflite2tf.passes.references import with_plain_names
from tflite2tf.passes.shape_inference import stale_records
from tflite2tf.text.quoting import quoted
from tflite2tf_schema.metadata import NAME as METADATA_NAME


def typed_model(file: ModelFile) -> Model:
    model = import_model(file)
    try:
        infer_types(model)
    except InvalidModelError as error:
        raise type(error)(f"{file.label}: {error}") from error
    model.warnings += stale_records(model)
    if METADATA_NAME in model.metadata:
        from tflite2tf.analyses.described_ends import remember_ends

        remember_ends(model)
    return model


def cut_down(model: Model, options: Options) -> Model:
    """The part of a typed model that the options select."""
    options = with_plain_names(model, options)
    if options.signature:
        run_pass(model, partial(select_signatures, keys=options.signature))
    if options.inputs or options.outputs:
        infer_types(run_pass(model, partial(cut, inputs=options.inputs, outputs=options.outputs)))
    return model


@contextmanager
def naming_sound_signatures(model: Model) -> Iterator[None]:
    """Adds the way out to a refusal that concerns only some signatures, as that of `save` and `restore` does."""
    places = {
        key: {node.place for graph in signature.graph.reachable() for node in graph.nodes if node.position}
        for key, signature in (model.signatures.items() if len(model.signatures) > 1 else ())
    }
    try:
        yield
    except UnsupportedError as error:
        affected = [
            {key for key in places if line.startswith((f"signature {quoted(key)}:", *(f"{p}:" for p in places[key])))}
            for line in error.problems
        ]
        sound = [key for key in places if all(keys and key not in keys for keys in affected)]
        if not sound:
            raise
        flags = " ".join(f"--signature {quoted(key)}" for key in sound)
        raise UnsupportedError(
            [*error.problems, f"the other signatures do not have these problems: {flags}"]
        ) from error


def prepare(model: Model, options: Options, format: Format) -> Model:
    """Rewrites a typed model in place."""
    options = with_plain_names(model, options)
    cut_down(model, options)
    if options.trainable and len(model.signatures) > 1:
        from tflite2tf.passes.unrelated_weights import separate_unrelated_weights

        separate_unrelated_weights(model)
    if format.has_one_signature and len(model.signatures) > 1:
        keys = ", ".join(map(quoted, model.signatures))
        raise UsageError(f"the {format.title} has one signature; choose one of {keys} with --signature")
    backend_of(format).mark_weights(model, options)
    with naming_sound_signatures(model):
        if not backend_of(format).keeps_operators:
            _require_fed_inputs(model)
        return _rewritten(model, options, format)


def _require_fed_inputs(model: Model) -> None:
    """Refuses a signature that leaves out an input of its subgraph. LiteRT would read whatever that memory holds."""
    problems = []
    for key, signature in model.signatures.items():
        fed = {*signature.inputs.values(), *signature.state_inputs.values()}
        unfed = [value for value in signature.graph.inputs if value not in fed]
        problems += [f"signature {quoted(key)}: it does not feed {quoted(value.name)}" for value in unfed]
    if problems:
        raise UnsupportedError(problems)


def _rewritten(model: Model, options: Options, format: Format) -> Model:
    backend = backend_of(format)
    if not backend.keeps_operators or options.batch or options.channels_first or options.input_shape:
        inline(model)
    # Each pass is loaded only if it is asked for, because start-up is most of a conversion's time.
    if backend.raises_layers and any(node.op == "WHILE" for node in model.nodes()):
        from tflite2tf.passes.loop_constants import inline_loop_constants

        run_pass(model, inline_loop_constants)
    if options.input_shape:
        from tflite2tf.passes.input_shapes import set_input_shapes

        set_input_shapes(model, dict(options.input_shape))
    if not backend.keeps_operators and any(traits_of(node).keeps_results for node in model.nodes()):
        from tflite2tf.passes.key_value_caches import expose_caches

        infer_types(run_pass(model, expose_caches))
    if options.quantization in ("float", "fake-quant"):
        from tflite2tf.passes.dequantization import dequantize

        is_fake = options.quantization == "fake-quant"
        if is_fake and any(map(_has_uint8_weights, model.nodes())):
            model.warn(
                "its weights are uint8 with zero points, which TFLiteConverter cannot make again from fake-quant nodes;"
                " to go back to TFLite after training, use --quantization float, and calibrate"
            )
        run_pass(run_pass(model, partial(dequantize, fake_quantize=is_fake)), remove_dead_nodes)
    elif options.trainable and any(value.is_quantized for graph in model.graphs for value in graph.values()):
        raise UsageError("integers have no gradients: train a quantized model with --quantization float or fake-quant")
    model = backend.restructure(model, options, format)
    if options.batch:
        _change_batch(model, options, backend)
    if options.batch and any(signature.state for signature in model.signatures.values()):
        from tflite2tf.passes.explicit_state import require_steady_state

        require_steady_state(model)
    if options.channels_first:
        from tflite2tf.passes.channels_first import channels_first

        run_pass(model, channels_first)
    return backend.prepare(model, options)


def _change_batch(model: Model, options: Options, backend: Backend) -> None:
    from tflite2tf.passes.rebatching import give_any_batch

    size = options.batch if isinstance(options.batch, int) else None
    nodes, resets = list(remove_dead_nodes(model).nodes()), options.state == "reset"
    rebatched = partial(give_any_batch, keeps_kernels=backend.keeps_operators, rows_first=backend.raises_layers)
    try:
        run_pass(model, partial(rebatched, size=size, resets_state=resets))
    except UnsupportedError as error:
        from tflite2tf.lowering.registry import refusals

        # Causes that no batch size would remove say more.
        if not backend.keeps_operators and (problems := refusals(nodes)):
            raise UnsupportedError(problems) from error
        raise


def _has_uint8_weights(node: Node) -> bool:
    product = traits_of(node).product
    weights = node.input(product.weights) if product else None
    return (
        weights is not None and weights.is_quantized and weights.dtype is DType.UINT8 and weights.constant is not None
    )
