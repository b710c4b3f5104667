"""A TensorFlow export's card. It is an attribute that TensorFlow ignores, so the graph gains no node."""

from collections.abc import Mapping

from tflite2tf.analyses.model_card import card_of
from tflite2tf.backends.tensorflow.program import OPTIONS_ATTR, Program
from tflite2tf.cards import CARD_NAME, Port, Ports, card_to_json, plain_shape
from tflite2tf.ir import Model
from tflite2tf.lowering.builder.scope import Tensor

CARD_ATTR = "_" + CARD_NAME


def with_card(program: Program, model: Model) -> Program:
    known = card_of(model)

    def ports(tensors: Mapping[str, Tensor], described: Mapping[str, Port]) -> dict[str, Port]:
        return {
            name: described.get(name, Port("", plain_shape(t.shape)))._replace(dtype=str(t.dtype), tensor=t.name)
            for name, t in tensors.items()
        }

    card = {
        key: Ports(*map(ports, (ends.inputs, ends.outputs), known.get(key, Ports({}, {}))))
        for key, ends in program.signatures.items()
    }
    # The node with the options is the one that survives in a trainable export.
    for holder in [node for node in program.nodes if OPTIONS_ATTR in node.attrs] or program.nodes[:1]:
        holder.attrs[CARD_ATTR] = card_to_json(card)
    return program
