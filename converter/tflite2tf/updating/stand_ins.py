"""The original's operators in floats, with any weights. Such a model stands in where there is no tuned one to run."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from tflite2tf.backends import backend_of
from tflite2tf.backends.tflite.formats import TFLITE
from tflite2tf.ir import Array, Constant, Model, Value
from tflite2tf.ir.constant import Derivation
from tflite2tf.ir.copying import copy_model
from tflite2tf.options import Options
from tflite2tf.passes.slots import Slot
from tflite2tf.updating.float_forms import drop_range_clamps, float_form
from tflite2tf.updating.rounding import stored_reals
from tflite2tf.updating.tracing import evaluate, sources_of


def in_floats(options: Options) -> Options:
    """Returns the options of a stand-in for the same part of the model, at the same sizes."""
    return Options(
        quantization="float",
        signature=options.signature,
        inputs=options.inputs,
        outputs=options.outputs,
        input_shape=options.input_shape,
    )


def write_stand_in(
    model: Model,
    options: Options,
    slots: Mapping[Constant, Slot],
    reals: Mapping[Slot, Array],
    path: Path,
    is_unclamped: Callable[[Value], bool],
) -> None:
    """Writes the part of the model that the options select as a float .tflite, with these real numbers, unrounded.

    The activations that are unclamped are not held to their ranges.
    """
    options = in_floats(options)
    prepared = drop_range_clamps(float_form(copy_model(model), options), is_unclamped)
    replacements: dict[Constant, Constant] = {}
    for node in prepared.nodes():
        if node.op != "Const":
            continue
        derivation = Derivation(np.asarray, (node.options,))
        sources = [slots[source] for source in sources_of(derivation, slots)]
        if node.options not in replacements and any(slot in reals for slot in sources):
            data = {slot.stored: reals[slot] if slot in reals else stored_reals(slot) for slot in sources}
            replacements[node.options] = Constant.of(evaluate(derivation, data), node.options.dtype)
        node.options = replacements.get(node.options, node.options)
    backend_of(TFLITE).write(prepared, options, TFLITE, path)
