"""Legal, unique node names that stay close to the tensors' own."""

from collections.abc import Sequence

from tflite2tf.lowering.builder.scope import Primitive
from tflite2tf.text.names import legal_name

_LONGEST_PREFIX = 60  # a helper node repeats only this much of its result's name


def assign_names(nodes: Sequence[Primitive], reserved: Sequence[str] = ()) -> None:
    """Names that were legal already are served first, then those of other tensors, then the helpers'."""
    taken = set(reserved)  # in lower case, which is how TensorFlow tells names apart
    next_suffix: dict[str, int] = {}
    wishes = [(node, legal_name(node.label) if node.is_labelled else _helper_name(node)) for node in nodes]
    clashing = []
    for node, wish in sorted(wishes, key=lambda pair: (not pair[0].is_labelled, pair[1] != pair[0].label)):
        if wish.lower() in taken:
            clashing.append((node, wish))
        else:
            node.name = wish
            taken.add(wish.lower())
    for node, wish in clashing:
        node.name = wish
        while node.name.lower() in taken:
            next_suffix[wish] = next_suffix.get(wish, 0) + 1
            node.name = f"{wish}_{next_suffix[wish]}"
        taken.add(node.name.lower())


def _helper_name(node: Primitive) -> str:
    return f"{legal_name(node.label.partition(';')[0])[:_LONGEST_PREFIX]}/{node.op}" if node.label else node.op
