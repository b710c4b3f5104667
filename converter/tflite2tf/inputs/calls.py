"""All of the user's data at once, for the inputs of an op graph."""

from collections.abc import Mapping
from typing import NamedTuple

from tflite2tf.analyses.model_card import card_of
from tflite2tf.cards import Card, plain_shape
from tflite2tf.inputs.fitting import Fitting
from tflite2tf.inputs.samples import Data, read_samples
from tflite2tf.ir import Array, Model, Shape, Value


class UserCalls(NamedTuple):
    calls: dict[str, list[dict[str, Array]]]  # for each signature that the data feeds, the inputs of each call
    notes: list[str]  # what was done to the data, to be printed


def read_calls(data: Data, model: Model, fitting: Fitting | None = None, card: Card | None = None) -> UserCalls:
    """`model` is as it was loaded, and the arrays have its types. Raises UsageError unless there is a call."""
    inputs = {key: ports.inputs for key, ports in (card or original_card(model, model)).items()}
    calls: dict[str, list[dict[str, Array]]] = {}
    notes: dict[str, None] = {}
    for sample in read_samples(data, inputs, fitting):
        calls.setdefault(sample.signature, []).extend(sample.calls)
        notes.update(dict.fromkeys(sample.notes))
    return UserCalls(calls, list(notes))


def original_card(original: Model, part: Model, shapes: Mapping[str, Mapping[Value, Shape]] | None = None) -> Card:
    """Of a part that is cut from a loaded model. Its inputs also go by their `%10`, and `shapes` picks signatures and
    gives their inputs other shapes.
    """
    card = card_of(part)
    card = card if shapes is None else {key: card[key] for key in shapes}
    for key in card:
        signature, values = part.signatures[key], original.signatures[key].graph.values()
        numbers = {value.tensor_index: number for number, value in enumerate(values) if value.origin}
        for name, value in signature.inputs.items():
            port, shape = card[key].inputs[name], (shapes or {}).get(key, {}).get(value, value.shape)
            card[key].inputs[name] = port._replace(
                shape=plain_shape(shape),
                aliases=(*port.aliases, f"%{numbers[value.tensor_index]}"),
            )
    return card
