"""The user's labels, in place of a model's own."""

from collections.abc import Sequence

from tflite2tf.analyses.model_card import with_labels
from tflite2tf.cards import Card, Port, Ports
from tflite2tf.errors import UsageError


def relabelled(cards: Sequence[Card], labels: tuple[str, ...]) -> list[Card]:
    """Returns the cards with the labels at each output that they fit. Raises UsageError if they fit none."""

    def labelled(port: Port) -> Port:
        holds_classes = port.dtype.startswith(("int", "uint")) and not port.codes and not port.role
        port = port._replace(problems=())
        return with_labels(port, labels) or port._replace(labels=labels if holds_classes else ())

    def with_outputs(ports: Ports) -> Ports:
        return Ports(ports.inputs, {name: labelled(port) for name, port in ports.outputs.items()})

    cards = [{key: with_outputs(ports) for key, ports in card.items()} for card in cards]
    outputs = [port for card in cards for ports in card.values() for port in ports.outputs.values()]
    if any(port.labels for port in outputs):
        return cards
    classifying = [port for port in outputs if port.role in ("", "classes") or port.class_count]
    counts = {port.class_count or port.shape[-1] for port in classifying if port.shape}
    sizes = " or ".join(map(str, sorted(filter(None, counts)))) or "no"
    raise UsageError(f"--labels has {len(labels)} lines, but the outputs have {sizes} classes")
