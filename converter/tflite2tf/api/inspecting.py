"""Facts about a model, and about the converter, for `inspect` and `ops`."""

from collections import Counter
from typing import Any

from tflite2tf.analyses.meanings import described_ends, metadata_lines, metadata_of
from tflite2tf.analyses.state_slots import written_slots
from tflite2tf.analyses.stored_weights import weights_of
from tflite2tf.backends import DEFAULT_FORMAT
from tflite2tf.backends.interfaces import model_signatures
from tflite2tf.backends.tensorflow.program import build_program
from tflite2tf.backends.tflite.repairs import describe_flaws
from tflite2tf.containers import ModelFile
from tflite2tf.errors import Tflite2tfError, UnsupportedError
from tflite2tf.ir import Model
from tflite2tf.ir.copying import copy_model
from tflite2tf.ir.printer import format_type
from tflite2tf.lowering.registry import PLAIN, QUANTIZED, lowering_of, refusal_line
from tflite2tf.ops import DEFINITIONS
from tflite2tf.ops.registry import ANY_FLEX
from tflite2tf.ops.unsupported import UNSUPPORTED
from tflite2tf.options import Options
from tflite2tf.planning import prepare

# Lowering reads some weights, to bound their sums, so a larger model is checked by its operators and types alone.
_MOST_ELEMENTS_FOR_A_TRIAL = 2**24


def describe_model(file: ModelFile, model: Model) -> dict[str, Any]:
    weights = {value.constant for value in weights_of(model)}
    by_type: Counter[str] = Counter()
    for constant in filter(None, weights):
        by_type[str(constant.dtype)] += constant.size
    operators = Counter(node.custom_code or node.op for node in model.nodes() if node.op != "Const")
    is_tried = by_type.total() <= _MOST_ELEMENTS_FOR_A_TRIAL
    problems = _problems(prepare(copy_model(model), Options(), DEFAULT_FORMAT), is_tried)
    return {
        "model": str(file.source_path or ""),
        "member": file.member and file.member.name,
        "bytes": len(file.data),
        "description": model.description,
        "subgraphs": len(model.graphs),
        "signatures": {
            key: {
                side: {name: info._asdict() for name, info in infos.items()} for side, infos in ends._asdict().items()
            }
            for key, ends in model_signatures(model).items()
        },
        "operators": dict(operators.most_common()),
        "parameters": by_type.total(),
        "parameters_by_type": dict(sorted(by_type.items(), key=lambda item: (-item[1], item[0]))),
        "state": [
            {"name": slot.name, "type": format_type(slot)}
            for slot in written_slots(s.graph for s in model.signatures.values())
        ],
        "metadata": {name: blob.size for name, blob in model.metadata.items()},
        "about": metadata_lines(model),
        "model_metadata": _metadata_fields(model),
        "packed_files": {name: blob.size for name, blob in model.packed_files.items()},
        "convertible": not problems,
        "checked": "fully" if is_tried else "operators and types",
        "problems": problems,
        "flaws": describe_flaws(model),
        "warnings": model.warnings,
    }


def _metadata_fields(model: Model) -> dict[str, Any] | None:
    """With the inputs and outputs by the signature's names."""
    metadata = metadata_of(model)
    if metadata is None:
        return None
    described = [described_ends(model, signature) for signature in model.signatures.values()]
    return metadata._asdict() | {
        side: {name: entry._asdict() for ends in described for name, entry in getattr(ends, side).items()}
        for side in ("inputs", "outputs")
    }


def _problems(model: Model, is_tried: bool) -> list[str]:
    if is_tried:
        try:
            build_program(model, Options())
        except Tflite2tfError as error:
            return str(error).splitlines()
        return []
    problems = []
    for node in (node for node in model.nodes() if node.op != "Const"):
        try:
            lowering_of(node)
        except UnsupportedError as error:
            problems.append(refusal_line(node, error))
    return problems


def supported_operators() -> list[dict[str, Any]]:
    """A row for each operator of the schema, and each custom op that is built in or registered."""
    rows = []
    in_files = {name for name, definition in DEFINITIONS.items() if not definition.is_raised}
    for name in sorted({*in_files, *UNSUPPORTED} - {ANY_FLEX}, key=lambda name: (":" in name, name)):
        rows.append(
            {
                "operator": name.removeprefix("CUSTOM:"),
                "custom": name.startswith("CUSTOM:"),
                "supported": name in PLAIN or name in QUANTIZED,
                "unquantized": name in PLAIN,
                "quantized": name in QUANTIZED,
                "reason": UNSUPPORTED.get(name, ""),
            }
        )
    return rows
