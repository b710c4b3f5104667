"""The text of a generated module."""

from importlib.resources import files

from tflite2tf.backends.keras.functions import BlockFunctions
from tflite2tf.backends.keras.network import Network
from tflite2tf.backends.keras.vocabulary import variable_stem
from tflite2tf.backends.source.about import about_text
from tflite2tf.codegen.expressions import Code
from tflite2tf.codegen.layout import INDENT, body_lines, function_lines
from tflite2tf.codegen.names import name_variables
from tflite2tf.codegen.statements import Body

_DOCSTRING = '"""A Keras 3 model for any back end, recovered from a .tflite file by tflite2tf."""'
_IMPORTS = """from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import keras
import numpy as np"""
_OPTIONAL_MODULES = ("layers", "ops")  # of Keras
_BUILD_DOCSTRING = "`weights=None` leaves it untrained. After an edit, pass `partial=True`."
_RANGES_DOCSTRING = "`ranges=False` leaves out the clamps that only mark a calibrated range."
_STATE_DOCSTRING = "The last inputs of the first call. Each call's last outputs replace them."
# The helpers that a module ends with if it needs them, in their order. Each is a file in `templates`, and is listed
# with the optional modules and the later helpers that it needs itself.
HELPERS = {
    "DetectionPostProcess": {"layers", "ops", "overlaps"},
    "overlaps": {"ops"},
    "ClippedLSTM": {"layers", "ops"},
    "RoundedKernel": {"layers", "ops", "constant"},
    "Weight": {"layers", "ops"},
    "attention": {"ops"},
    "rotate": {"ops"},
    "rotate_pairs": {"ops"},
    "update_cache": {"ops"},
    "scatter_cache": {"ops"},
    "eager_loop": set(),
    "clamp": {"ops"},
    "limit": {"ops", "constant"},
    "rounded": {"constant"},
    "constant": set(),
    "require_keras": set(),
    "load_weights": set(),
}


def template(name: str) -> str:
    return (files(__package__) / "templates" / f"{name}.txt").read_text().rstrip()


def source_text(network: Network) -> str:
    functions = BlockFunctions(network.blocks)
    needed = network.body.needed_names() | functions.needed_names | network.classes.needed_names
    definitions = [template("standard_settings"), *_model_functions(network, functions)]
    if network.initial_state:
        needed |= network.initial_state.needed_names()
        parameters = ["batch_size=1"] if "batch_size" in needed else []
        definitions.append(_function("initial_state", parameters, _STATE_DOCSTRING, network.initial_state))
    definitions += network.classes.texts
    for name, needs in HELPERS.items():
        if name in needed:
            definitions.append(template(name))
            needed |= needs

    opening = [_DOCSTRING, _imports(needed), 'WEIGHTS = Path(__file__).with_suffix(".weights.npz")']
    if network.about:
        opening.append(about_text(network.about))
    return "\n\n\n".join(["\n\n".join(opening), *definitions]) + "\n"


def _model_functions(network: Network, functions: BlockFunctions) -> list[str]:
    """Returns the functions of the blocks, and then `build_model`."""
    parameters, docstring = ["weights=WEIGHTS", "partial=False"], _BUILD_DOCSTRING
    if network.body.parameters:
        parameters.append("ranges=True")
        docstring += f"\n\n{INDENT}{_RANGES_DOCSTRING}\n{INDENT}"
    header = function_lines("build_model", list(map(Code, parameters)), f'{INDENT}"""{docstring}"""'.split("\n"))
    texts, lines = functions.texts(network.body, other_lines=1 + len(header))
    return [*texts, "\n".join(["@standard_settings()", *header, *lines])]


def _function(name: str, parameters: list[str], docstring: str, body: Body) -> str:
    body.tidy()
    name_variables(body, variable_stem)
    lines = [f'{INDENT}"""{docstring}"""', *body_lines(body, INDENT)]
    return "\n".join(function_lines(name, [Code(parameter) for parameter in parameters], lines))


def _imports(needed: set[str]) -> str:
    modules = [module for module in _OPTIONAL_MODULES if module in needed]
    return f"{_IMPORTS}\nfrom keras import {', '.join(modules)}" if modules else _IMPORTS
