"""The text of a generated module."""

import re
import textwrap
from importlib.resources import files

from tflite2tf.backends.keras.body import Body
from tflite2tf.backends.keras.code import INDENT, WIDTH, Code, call, literal
from tflite2tf.backends.keras.network import Network
from tflite2tf.backends.keras.stored_arrays import keras_type

_DOCSTRING = '''"""A Keras 3 model, recovered from a .tflite file by tflite2tf.

It runs on TensorFlow, JAX and PyTorch. Its weights are in the .weights.npz beside it.
"""'''
_BUILD_DOCSTRING = """`weights=None` leaves the model untrained.

    `partial=True` loads the weights that still have a layer, after you edit this.
    """
# What the rest of a module may call, in the order of the module. Each is a file in `templates`.
_TEMPLATES = (
    "DetectionPostProcess",
    "overlaps",
    "ClippedLSTM",
    "RoundedKernel",
    "eager_loop",
    "clamp",
    "constant",
    "require_keras",
)


def _template(name: str) -> str:
    return (files(__package__) / "templates" / f"{name}.txt").read_text().rstrip()


def source_text(network: Network) -> str:
    parts = _model_and_helpers(network)
    head = [
        _DOCSTRING,
        _imports(parts),
        'WEIGHTS = Path(__file__).with_suffix(".weights.npz")',
        *_about(network.about),
    ]
    return "\n\n\n".join(["\n\n".join(head), *parts]) + "\n"


def _model_and_helpers(network: Network) -> list[str]:
    """Returns the module's functions and classes, in their order."""
    build_model = _function("build_model(weights=WEIGHTS, partial=False)", _BUILD_DOCSTRING, network.body)
    parts = [_template("standard_settings"), f"@standard_settings()\n{build_model}"]
    if network.signature.state:
        parts.append(_initial_state(network))
    parts += network.classes.texts
    for name in _TEMPLATES:
        if any(_uses(part, rf"{name}\(") for part in parts):
            parts.append(_template(name))
    return [*parts, _template("load_weights")]


def _imports(parts: list[str]) -> str:
    lines = [
        "from contextlib import contextmanager, nullcontext",
        "from pathlib import Path",
        "",
        "import keras",
        "import numpy as np",
    ]
    if modules := [module for module in ("layers", "ops") if any(_uses(part, rf"{module}\.") for part in parts)]:
        lines.append(f"from keras import {', '.join(modules)}")
    return "\n".join(lines)


def _about(lines: list[str]) -> list[str]:
    """As string literals, since the text is the model's."""
    wrapped = (part for line in lines for part in textwrap.wrap(line, WIDTH - 12, subsequent_indent="  "))
    entries = [f"{INDENT}{literal(part)}," for part in wrapped]
    return ["\n".join(["# What the file's metadata says.", "ABOUT = [", *entries, "]"])] * bool(lines)


def _uses(text: str, pattern: str) -> bool:
    return bool(re.search(rf"(?<![\w.]){pattern}", re.sub(r'"[^"\n]*"', "", text)))


def _function(declaration: str, docstring: str, body: Body) -> str:
    body.tidy()
    body.name_variables()
    return "\n".join([f"def {declaration}:", f'{INDENT}"""{docstring}"""', *body.lines(INDENT)])


def _initial_state(network: Network) -> str:
    body, arrays = Body(), []
    for state, value in zip(network.signature.state, network.signature.state_inputs.values()):
        array = network.arrays.constant(state.initial, state.name)
        rows = value.shape[0] if value.shape and state.initial.shape[0] == 1 else 1
        count = rows if isinstance(rows, int) else Code("batch_size")
        if rows != 1 and not state.initial.numpy().any():
            array = call("np.zeros", (count, *state.initial.shape[1:]), keras_type(state.initial.dtype))
        elif rows != 1:
            array = call("np.repeat", array, count, axis=0)
        arrays.append(array)
    body.returns(literal(arrays))
    takes_batch = any("batch_size" in str(array) for array in arrays)
    docstring = "The last inputs of the first call. Each call's last outputs replace them."
    return _function(f"initial_state({'batch_size=1' * takes_batch})", docstring, body)
