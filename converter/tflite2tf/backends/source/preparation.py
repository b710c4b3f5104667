"""The passes that take a float model to layers, with a free batch."""

from collections.abc import Callable

from tflite2tf.errors import ShapeError, UnsupportedError
from tflite2tf.ir import Model
from tflite2tf.ir.copying import copy_model
from tflite2tf.options import Options
from tflite2tf.passes.explicit_state import require_steady_state
from tflite2tf.passes.pipeline import run_pass, simplify
from tflite2tf.passes.raising import prepare_for_raising, raise_layers
from tflite2tf.passes.raising.blocks import find_blocks
from tflite2tf.passes.raising.blocks.ranges import separate_ranges
from tflite2tf.passes.reading_order import in_reading_order
from tflite2tf.passes.rebatching import rebatch
from tflite2tf.passes.untying import untie_parameters


def as_layers(model: Model, options: Options, can_write: Callable[[Model], bool] | None = None) -> Model:
    """`can_write` tells whether the back end still takes a `finished` model once its batch is free."""
    prepare_for_raising(model, resets_state=options.state == "reset")
    simplify(raise_layers(model))
    has_given_batch = options.batch or any(shape[:1] != (None,) for _, shape in options.input_shape)
    return model if has_given_batch else _with_free_batch(model, can_write)


def finished(model: Model) -> Model:
    return run_pass(run_pass(simplify(model), untie_parameters), in_reading_order)


def with_blocks(model: Model) -> Model:
    """Takes a `finished` model, marks its blocks, and tells its calibrated ranges from its activations."""
    return run_pass(run_pass(model, separate_ranges), find_blocks)


def _with_free_batch(model: Model, can_write: Callable[[Model], bool] | None) -> Model:
    """Returns the model with a free batch, or as it is if rows cannot be followed or it could not be written."""
    [signature] = model.signatures.values()
    is_free = all(value.shape and not isinstance(value.shape[0], int) for value in signature.inputs.values())
    # Converters declare a free batch even where they have built a batch of one into the graph.
    batches = {value.shape[0] for value in signature.inputs.values() if value.shape}
    shapes = (value.shape for value in signature.outputs.values())
    if is_free and not any(shape and shape[0] == 1 and batches.isdisjoint(shape) for shape in shapes):
        return model
    try:
        freed = simplify(rebatch(copy_model(model), None, rows_first=True))
        require_steady_state(freed)
        if can_write and not can_write(finished(copy_model(freed))):
            return model
    except (ShapeError, UnsupportedError):
        return model
    return freed
