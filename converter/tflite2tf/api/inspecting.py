"""What a model is, and to which formats it converts."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from tflite2tf.analyses.meanings import described_ends, metadata_lines, metadata_of
from tflite2tf.analyses.state_slots import written_slots
from tflite2tf.analyses.stored_weights import weights_of
from tflite2tf.api.arguments import model_of
from tflite2tf.api.convertibility import Convertibility, convertibility
from tflite2tf.backends import DEFAULT_FORMAT
from tflite2tf.backends.interfaces import SignatureInfo, TensorInfo, model_signatures, signatures_as_dict
from tflite2tf.backends.tflite.repairs import describe_flaws
from tflite2tf.containers import ModelFile, Source, open_source
from tflite2tf.ir import Model
from tflite2tf.ir.dims import format_shape
from tflite2tf.ir.printer import format_type
from tflite2tf.text.markup import summary_table
from tflite2tf.text.name_runs import folded, typed_names
from tflite2tf.text.quoting import printable

# Lowering reads some weights, to bound their sums, so a larger model is checked by its operators and types alone.
_MOST_ELEMENTS_FOR_A_TRIAL = 2**24


@dataclass(frozen=True, repr=False)
class InspectionResult:
    model: str  # the path, if there is one
    member: str | None
    bytes: int | None  # None for an op graph
    description: str
    subgraphs: int
    signatures: dict[str, SignatureInfo]
    operators: dict[str, int]
    parameters: int
    parameters_by_type: dict[str, int]
    state: list[dict[str, str]]
    metadata: dict[str, int]  # the size of each entry
    about: list[str]
    model_metadata: dict[str, Any] | None
    packed_files: dict[str, int]
    formats: dict[str, Convertibility]
    checked: str
    flaws: list[str]
    warnings: list[str]

    def __repr__(self) -> str:
        name = printable(self.member or self.model) or "a model"
        formats = ", ".join(format for format, found in self.formats.items() if found.converts) or "nothing"
        size = f"{sum(self.operators.values())} operators, {self.parameters:,} parameters"
        return f"<InspectionResult of {name}: {size}; converts to {formats}>"

    def _repr_html_(self) -> str:
        rows = [("Description", self.description)]
        for key, ends in self.signatures.items():
            rows += [("Signature", key), ("Inputs", _types(ends.inputs)), ("Outputs", _types(ends.outputs))]
        rows += [("About", line) for line in self.about]
        rows += [
            ("Operators", ", ".join(f"{name} {count}" for name, count in self.operators.items())),
            ("Parameters", ", ".join(f"{count:,} {dtype}" for dtype, count in self.parameters_by_type.items())),
            ("State", ", ".join(run.name for run in folded((slot["name"], None) for slot in self.state))),
            ("Packed files", ", ".join(self.packed_files)),
            ("Converts to", ", ".join(name for name, found in self.formats.items() if found.converts) or "nothing"),
        ]
        rows += [(f"Not to {name}", found.problems[0]) for name, found in self.formats.items() if found.problems]
        return summary_table(self.member or self.model or "Model", rows)

    def to_dict(self) -> dict[str, Any]:
        """Returns what `inspect --json` prints."""
        default = self.formats[DEFAULT_FORMAT.name]
        return vars(self) | {
            "signatures": signatures_as_dict(self.signatures),
            "formats": {name: found._asdict() for name, found in self.formats.items()},
            "convertible": default.converts,
            "problems": default.problems,
        }


def _types(ends: dict[str, TensorInfo]) -> str:
    return typed_names({name: info.dtype + format_shape(info.shape) for name, info in ends.items()})


def inspect(source: Source | ModelFile | Model, *, member: str | None = None) -> InspectionResult:
    """Says what a model is, and for each format whether it converts. This starts no runtime."""
    if isinstance(source, Model):
        return describe_model(model_of(source, member), None)
    file = open_source(source, member)
    return describe_model(model_of(file), file)


def describe_model(model: Model, file: ModelFile | None) -> InspectionResult:
    by_type: Counter[str] = Counter()
    for constant in {value.constant for value in weights_of(model) if value.constant}:
        by_type[str(constant.dtype)] += constant.size
    operators = Counter(node.custom_code or node.op for node in model.nodes() if node.op != "Const")
    state = written_slots(signature.graph for signature in model.signatures.values())
    is_tried = by_type.total() <= _MOST_ELEMENTS_FOR_A_TRIAL
    return InspectionResult(
        model=str(file.source_path) if file and file.source_path else "",
        member=file.member.name if file and file.member else None,
        bytes=len(file.data) if file else None,
        description=model.description,
        subgraphs=len(model.graphs),
        signatures=model_signatures(model),
        operators=dict(operators.most_common()),
        parameters=by_type.total(),
        parameters_by_type=dict(sorted(by_type.items(), key=lambda item: (-item[1], item[0]))),
        state=[{"name": slot.name, "type": format_type(slot)} for slot in state],
        metadata={name: blob.size for name, blob in model.metadata.items()},
        about=metadata_lines(model),
        model_metadata=_metadata_fields(model),
        packed_files={name: blob.size for name, blob in model.packed_files.items()},
        formats=convertibility(model, is_tried),
        checked="fully" if is_tried else "operators and types",
        flaws=describe_flaws(model),
        warnings=model.warnings,
    )


def _metadata_fields(model: Model) -> dict[str, Any] | None:
    """Returns the fields, with the inputs and outputs by the signature's names."""
    metadata = metadata_of(model)
    if metadata is None:
        return None
    described = [described_ends(model, signature) for signature in model.signatures.values()]
    return metadata._asdict() | {
        side: {name: entry._asdict() for ends in described for name, entry in getattr(ends, side).items()}
        for side in ("inputs", "outputs")
    }
