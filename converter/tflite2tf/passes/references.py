"""Turns the ways in which `inspect` prints a tensor into its name: `%1`, and a name that is shortened.

>>> model = parse('''
... x = input float32[2]
... a = ABS(x)
... b = SIN(a)
... ''')
>>> with_plain_names(model, Options(outputs=("%1",))).outputs
('a',)
"""

import re

from tflite2tf.errors import UsageError
from tflite2tf.ir import Model, Signature, Value
from tflite2tf.options import Options
from tflite2tf.passes.naming import unknown_name
from tflite2tf.text.names import unused_name
from tflite2tf.text.quoting import listed, quoted
from tflite2tf.text.short_names import short_names

_NUMBER = re.compile(r"%([0-9]{1,9})")


def with_plain_names(model: Model, options: Options) -> Options:
    """For a model that no pass has changed. A tensor that has no name of its own gets one, such as `tensor_10`."""
    given = (*options.inputs, *options.outputs, *dict(options.input_shape))
    if not given:
        return options
    for key in (key for key in options.signature if key not in model.signatures):
        raise unknown_name("signature", key, model.signatures)
    signatures = [model.signatures[key] for key in options.signature or model.signatures]
    values = {reference: numbered_value(signatures, reference) for reference in given}
    names = {
        reference: full_name(model, reference) if value is None else _own_name(signatures[0], value, reference)
        for reference, value in values.items()
    }
    return options._replace(
        inputs=tuple(dict.fromkeys(names[reference] for reference in options.inputs)),
        outputs=tuple(dict.fromkeys(names[reference] for reference in options.outputs)),
        input_shape=tuple((names[reference], shape) for reference, shape in options.input_shape),
    )


def numbered_value(signatures: list[Signature], reference: str) -> Value | None:
    """None if the reference is no number, or is some tensor's very name."""
    number = _NUMBER.fullmatch(reference)
    if number is None or any(reference in _names(signature) for signature in signatures):
        return None
    if len(signatures) > 1:
        keys = listed(signature.key for signature in signatures)
        raise UsageError(f"each signature has a {reference} of its own; choose one of {keys} with --signature")
    values = list(signatures[0].graph.values())
    if int(number[1]) >= len(values):
        raise UsageError(f"the model has no tensor {reference}; {quoted(signatures[0].key)} ends at %{len(values) - 1}")
    return values[int(number[1])]


def full_name(model: Model, reference: str) -> str:
    """The reference itself, unless it is the short form of a name."""
    names = [value.name for graph in model.graphs for value in graph.values()]
    if reference in names or any(reference in _names(signature) for signature in model.signatures.values()):
        return reference
    # The HTML report lists no constants, so its names can be shorter still.
    computed = [value.name for node in model.nodes() if node.op != "Const" for value in node.outputs]
    found = (name for among in (names, computed) for name, short in short_names(among).items() if short == reference)
    return next(found, reference)


def _names(signature: Signature) -> list[str]:
    return [*signature.inputs, *signature.outputs, *(value.name for value in signature.graph.values())]


def _own_name(signature: Signature, value: Value, reference: str) -> str:
    if value in signature.graph.variables or (value.origin and value.origin.subgraph < 0):
        raise UsageError(f"{reference} is state, or no tensor of the file, so the model cannot be cut there")
    ends = signature.inputs | signature.outputs
    if name := next((name for name, end in ends.items() if end is value), None):
        return name
    taken = _names(signature)
    if not value.name or taken.count(value.name) > 1:
        value.name = unused_name(f"tensor_{reference[1:]}", taken)
    return value.name
