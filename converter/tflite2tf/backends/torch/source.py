"""The text of a generated module, and what its `state_dict` holds."""

from typing import NamedTuple

from tflite2tf.analyses.meanings import metadata_lines
from tflite2tf.backends.source.about import about_text
from tflite2tf.backends.torch.classes import class_text, members_of
from tflite2tf.backends.torch.helpers import helper_texts, is_reserved
from tflite2tf.backends.torch.network import Network
from tflite2tf.codegen.expressions import Brackets, Code, literal
from tflite2tf.codegen.labels import Label
from tflite2tf.codegen.layout import INDENT
from tflite2tf.codegen.names import NamePool, class_name
from tflite2tf.ir.constant import Derivation
from tflite2tf.record.format import RECORD_NAME

_DOCSTRING = '"""A PyTorch model, recovered from a .tflite file by tflite2tf."""'
_RECURRENT = {"nn.LSTM", "nn.GRU", "nn.RNN", "ClippedLSTM"}


class Source(NamedTuple):
    text: bytes
    weights: dict[str, Derivation]  # the parameters, by their keys
    tables: dict[str, Derivation]  # the buffers


def source_of(network: Network) -> Source:
    pool = NamePool()
    for label in dict.fromkeys(code for code in network.body.walk() if isinstance(code, Label)):
        label.local = pool.claim(label.role)
    return _source(network)


def tapped_source_of(network: Network) -> Source:
    """Returns a source whose `forward` gives each of the values that are `held`, after its outputs."""
    last = network.body.statements[-1]
    outputs = last.code.parts if isinstance(last.code, Brackets) else [last.code]
    last.code = literal([*outputs, *(held.code for held in network.held.values())])
    return source_of(network)


def _source(network: Network) -> Source:
    bodies = [network.body, *filter(None, [network.initial_state])]
    members = members_of(*bodies)
    name = _model_class_name(network.name)
    others = [("initial_state", [Code("batch_size=1")], network.initial_state)] if network.initial_state else []
    model_class = class_text(name, network.body, others)
    names = {code.pattern for body in bodies for code in body.walk()}
    needed = {name for body in bodies for name in body.needed_names()}
    if _RECURRENT & names:
        needed.add("torch")
    definitions = [*helper_texts(needed), model_class, _build_model(name, names)]
    opening = [_DOCSTRING, _imports(needed), 'WEIGHTS = Path(__file__).with_suffix(".safetensors")']
    if about := metadata_lines(network.model):
        opening.append(about_text(about))
    return Source(
        ("\n\n\n".join(["\n\n".join(opening), *definitions]) + "\n").encode(),
        {member.state_key(inner): data for member in members for inner, data in member.weights.items()},
        {member.state_key(inner): data for member in members for inner, data in member.tables.items()},
    )


def _model_class_name(original: str) -> str:
    name = class_name(original)
    return name if name[:1].isalpha() and not is_reserved(name) and name not in ("None", "True", "False") else "Model"


def _imports(needed: set[str]) -> str:
    lines = ["from pathlib import Path", ""]
    if "torch" in needed:
        lines.append("import torch")
    if "F" in needed:
        lines.append("import torch.nn.functional as F")
    return "\n".join([*lines, "from safetensors.torch import load_file", "from torch import nn"])


def _build_model(model_class: str, names: set[str]) -> str:
    has_ranges = "Range" in names
    lines = [
        f"model = {model_class}()",
        "state = load_file(weights)",
        "# With this in the state_dict, `tflite2tf update` finds each weight's place.",
        f'model.register_buffer("{RECORD_NAME}", state.get("{RECORD_NAME}"))',
        "model.load_state_dict(state)",
    ]
    if has_ranges:
        lines.insert(0, '"""`ranges=False` leaves out the clamps that only mark a calibrated range."""')
        lines += ["for module in model.modules():", f"{INDENT}if isinstance(module, Range) and not ranges:"]
        lines.append(f"{2 * INDENT}module.remove()")
    if _RECURRENT & names:
        lines.append("torch._dynamo.config.allow_rnn = True  # or `torch.compile` stops at recurrences")
    header = f"def build_model(weights=WEIGHTS{', ranges=True' if has_ranges else ''}):"
    return f"\n{INDENT}".join([header, *lines, "return model.eval()"])
