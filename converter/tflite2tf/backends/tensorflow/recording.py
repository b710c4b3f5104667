"""A TensorFlow export's record, and where it lies.

It is an attribute of the first node, which TensorFlow ignores. A trainable SavedModel has it as a key of one of its
objects instead: that is what TensorFlow keeps when the user saves it again.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite2tf.analyses.model_card import card_of
from tflite2tf.cards import Card, Port, Ports, plain_shape
from tflite2tf.ir import Model
from tflite2tf.ir.constant import Derivation
from tflite2tf.options import Options
from tflite2tf.record.finding import find_record
from tflite2tf.record.format import RECORD_NAME, Json, Record

if TYPE_CHECKING:
    from tflite2tf.backends.tensorflow.program import Program
    from tflite2tf.lowering.builder.scope import Tensor


def with_record(program: Program, model: Model, options: Options) -> Program:
    origins = variable_origins(program, model) if options.trainable else None
    text = Record(options, _card(program, model), origins).to_json()
    if program.nodes and not options.trainable:
        program.nodes[0].attrs["_" + RECORD_NAME] = text
    return program._replace(record=text)


def variable_origins(program: Program, model: Model) -> Json:
    from tflite2tf.record.describing import origins_of

    weights = {weight.name: Derivation(np.asarray, (weight.constant,)) for weight in program.parameters}
    return origins_of(weights, model.nodes())


def _card(program: Program, model: Model) -> Card:
    """Returns the model's card, with the names and types that the graph has."""

    def ports(tensors: Mapping[str, Tensor], described: Mapping[str, Port]) -> dict[str, Port]:
        return {
            name: described.get(name, Port("", plain_shape(t.shape)))._replace(dtype=str(t.dtype), tensor=t.name)
            for name, t in tensors.items()
        }

    known = card_of(model)
    return {
        key: Ports(*map(ports, (ends.inputs, ends.outputs), known.get(key, Ports({}, {}))))
        for key, ends in program.signatures.items()
    }


def record_in(graph_def: Any, objects: Any = ()) -> Record:
    """`objects` are the nodes of a SavedModel's object graph. An export that has no record has the default options."""
    children = {child.local_name: objects[child.node_id] for root in objects[:1] for child in root.children}

    def stored(name: str) -> str | bytes | None:
        attributes = (node.attr["_" + name].s for node in graph_def.node if "_" + name in node.attr)
        keys = [key.local_name for key in children[name].children] if name in children else []
        return next(attributes, keys[0] if keys else None)

    return find_record(stored) or Record(Options())
