"""A model: its graphs, its signatures, and what else its file holds."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tflite2tf.ir.constant import Constant
from tflite2tf.ir.dims import format_shape
from tflite2tf.ir.graph import Graph, Node, Signature, Value
from tflite2tf.text.name_runs import typed_names
from tflite2tf.text.quoting import printable


@dataclass(eq=False, repr=False, slots=True)
class Model:
    graphs: list[Graph]
    signatures: dict[str, Signature]
    description: str = ""
    metadata: dict[str, Constant] = field(default_factory=dict)  # uint8 blobs by name
    packed_files: dict[str, Constant] = field(default_factory=dict)  # the appended zip's members
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what passes have decided, for the user to know
    file_table: Any = None
    was_compressed: bool = False  # by TFLite Micro's tool, which the importer has undone
    has_external_buffers: bool = False  # the file points to weights in other files
    file_bytes: int | None = None  # with its external files; the limits on what it may expand to grow with this
    # Set only to read a Keras model that was tuned from an export of format version 2. That had a layer for attention
    # and for a softplus even where the two differ from the file on extreme inputs.
    is_raised_as_in_format_2: bool = False

    def nodes(self) -> Iterator[Node]:
        for graph in self.graphs:
            yield from graph.nodes

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def __repr__(self) -> str:
        count = sum(node.op != "Const" for node in self.nodes())
        calls = (
            f"{key}({_ends(signature.inputs)}) -> {_ends(signature.outputs)}"
            for key, signature in self.signatures.items()
        )
        return printable(f"<Model of {count} operators: {'; '.join(calls)}>")

    def _repr_html_(self) -> str:
        from tflite2tf.text.markup import summary_table

        operators = Counter(node.custom_code or node.op for node in self.nodes() if node.op != "Const")
        rows = [("Description", self.description)]
        for key, signature in self.signatures.items():
            rows += [("Signature", key), ("Inputs", _ends(signature.inputs)), ("Outputs", _ends(signature.outputs))]
        rows += [
            ("Operators", ", ".join(f"{name} {count}" for name, count in operators.most_common())),
            ("Metadata", ", ".join(self.metadata)),
            ("Packed files", ", ".join(self.packed_files)),
        ]
        return summary_table(f"Model of {operators.total()} operators", rows)


def _ends(values: dict[str, Value]) -> str:
    return typed_names({name: f"{value.dtype or '?'}{format_shape(value.shape)}" for name, value in values.items()})
