"""The text of a generated module, and what its `state_dict` holds."""

import builtins
import keyword
import re
from collections.abc import Sequence
from typing import NamedTuple

from tflite2tf.analyses.meanings import metadata_lines
from tflite2tf.backends.source.about import about_text
from tflite2tf.backends.source.hints import range_comment
from tflite2tf.backends.torch.classes import class_text, members_of
from tflite2tf.backends.torch.helpers import RESERVED, helper_texts
from tflite2tf.backends.torch.network import Network
from tflite2tf.backends.torch.numbered_inputs import list_numbered_inputs
from tflite2tf.backends.torch.signatures import DIALECT
from tflite2tf.codegen.definitions import Setting
from tflite2tf.codegen.expressions import Brackets, Name, literal
from tflite2tf.codegen.folding import fold
from tflite2tf.codegen.layout import INDENT, WIDTH
from tflite2tf.codegen.names import NamePool, class_name
from tflite2tf.codegen.statements import Body
from tflite2tf.ir import Value
from tflite2tf.ir.constant import Derivation
from tflite2tf.record.format import RECORD_NAME

_DOCSTRING = '"""A PyTorch model, recovered from a .tflite file by tflite2tf."""'
_RECURRENT = {"nn.LSTM", "nn.GRU", "nn.RNN", "ClippedLSTM"}


class Source(NamedTuple):
    text: bytes
    weights: dict[str, Derivation]  # the parameters, by their keys
    tables: dict[str, Derivation]  # the buffers


def source_of(network: Network) -> Source:
    body = network.body
    members = members_of(body) + members_of(network.initial_state or Body())
    definitions, folded, names = fold(body, DIALECT)
    list_numbered_inputs(folded, network.signature)
    name = _model_class_name(network.name, {definition.name for definition in definitions})
    pool = NamePool(names | {member.label.local for member in members})
    for member in members_of(network.initial_state or Body()):
        member.label.local = pool.claim(member.label.role)
    for definition in definitions:
        _shorten_names(definition.settings)
    classes = [class_text(each.name, each.body, each.settings) for each in definitions]
    classes.append(class_text(name, folded, docstring=_ends(network), initial_state=network.initial_state))

    bodies = [folded, *(definition.body for definition in definitions), *filter(None, [network.initial_state])]
    used = {code.pattern for each in bodies for code in each.walk() if isinstance(code, Name)}
    needed = {name.partition(".")[0] for name in used} | ({"torch"} if _RECURRENT & used else set())
    texts = [*classes, _build_model(name, used), *helper_texts(needed)]
    opening = [_DOCSTRING, _imports(needed), 'WEIGHTS = Path(__file__).with_suffix(".safetensors")']
    if about := metadata_lines(network.model):
        opening.append(about_text(about))
    return Source(
        ("\n\n\n".join(["\n\n".join(opening), *texts]) + "\n").encode(),
        {member.state_key(inner): data for member in members for inner, data in member.weights.items()},
        {member.state_key(inner): data for member in members for inner, data in member.tables.items()},
    )


def tapped_source_of(network: Network) -> Source:
    """Returns a source without blocks, whose `forward` gives each of the values that are `held` after its outputs."""
    body = network.body
    last = body.statements[-1]
    outputs = last.code.parts if isinstance(last.code, Brackets) else [last.code]
    last.code = literal([*outputs, *(held.code for held in network.held.values())])
    body.place(0, None)
    return source_of(network)


def _shorten_names(settings: Sequence[Setting]) -> None:
    """Has `expand_channels` stand for `expand_out_channels`, unless that name is taken."""
    for setting in settings:
        shorter = re.sub(r"_(out|in)_(channels|features)$", r"_\2", setting.pattern)
        if all(other.pattern != shorter for other in settings):
            setting.pattern = shorter


def _model_class_name(original: str, taken: set[str]) -> str:
    name = class_name(original)
    if (
        re.fullmatch(r"(Functional|Sequential|Model)?\d*|\d.*", name)
        or name in RESERVED
        or keyword.iskeyword(name)
        or hasattr(builtins, name)
    ):
        name = "Model"
    return NamePool(taken).claim(name).replace("_", "")


def _ends(network: Network) -> str:
    """Returns a docstring with the shapes of one input and one output, for a model that has no more."""
    signature = network.signature
    if len(signature.inputs) != 1 or len(signature.outputs) != 1 or signature.state:
        return ""
    [given], [result] = signature.inputs.values(), signature.outputs.values()
    takes = ", ".join(filter(None, [_shape_text(given), range_comment(given)]))
    text = f"Takes {takes}; gives {_shape_text(result)}."
    return text if len(text) <= WIDTH - len(f'{INDENT}""""""') else ""


def _shape_text(value: Value) -> str:
    sizes = [
        str(size) if isinstance(size, int) else "?" if axis else "batch" for axis, size in enumerate(value.shape or ())
    ]
    return f"[{', '.join(sizes)}]"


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
