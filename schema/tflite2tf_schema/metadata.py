"""The flatbuffer that a model stores as TFLITE_METADATA. LiteRT ships no bindings for it, so fields go by number."""

from typing import NamedTuple

from tflite2tf_schema.tables import DamageError, Table

NAME = "TFLITE_METADATA"
ANCHOR_OFFSETS = "anchor offsets"

# The schema's enums and unions.
_FILE_KINDS = {1: "description", 2: "labels", 3: "value labels", 4: "score calibration", 5: "vocabulary", 6: "index"}
_CONTENTS = {2: "image", 3: "boxes", 4: "audio"}
_COLORS = {1: "RGB", 2: "grey"}
_BOX_FORMS = {
    1: ("left", "top", "right", "bottom"),
    2: ("left", "top", "width", "height"),
    3: ("center x", "center y", "width", "height"),
}
_NORMALIZATION, _CALIBRATION, _THRESHOLD = 1, 2, 3
_SCORE_TRANSFORMATIONS = {0: "identity", 1: "log", 2: "inverse logistic"}
_MASK_ACTIVATIONS = {1: "sigmoid", 2: "softmax"}
_TOKENIZERS = {4: ("BERT", (0,)), 5: ("SentencePiece", (0, 1)), 6: ("regex", (1,))}  # with the fields that list files


class TensorMetadata(NamedTuple):
    name: str = ""
    description: str = ""
    content: str = ""  # "image", "audio", "boxes", or ANCHOR_OFFSETS for boxes that the app has yet to decode
    color: str = ""
    sample_rate: int = 0
    channels: int = 0  # of audio
    box: tuple[str, ...] = ()  # what a box's four numbers are
    box_in_pixels: bool = False  # and not as shares of the image's size
    mean: tuple[float, ...] = ()  # one, or one for each channel
    std: tuple[float, ...] = ()
    min: tuple[float, ...] = ()
    max: tuple[float, ...] = ()
    threshold: float | None = None  # lower scores are to be dropped
    tokenizer: str = ""
    axes: tuple[str, ...] = ()
    files: tuple[tuple[str, str], ...] = ()  # the kind and the name of each
    calibration: str = ""  # what is done to a score before its class's curve; empty if there are no curves
    default_score: float = 0  # of a class without a curve
    activation: str = ""  # that the app applies to a segmenter's output

    def file(self, *kinds: str) -> str | None:
        """Further ones of a kind are translations."""
        return next((name for kind, name in self.files if kind in kinds), None)


class ModelMetadata(NamedTuple):
    """`inputs` and `outputs` are in the order of the first subgraph's."""

    name: str = ""
    description: str = ""
    version: str = ""
    author: str = ""
    license: str = ""
    tokenizer: str = ""  # that makes all of the inputs
    inputs: tuple[TensorMetadata, ...] = ()
    outputs: tuple[TensorMetadata, ...] = ()


def read_metadata(data: bytes) -> ModelMetadata:
    """Raises DamageError."""
    root = Table.root(data)
    about = ModelMetadata(root.text(0), root.text(1), root.text(2), root.text(4), root.text(5))
    for graph in root.children(3)[:1]:
        inputs, outputs = (tuple(map(_tensor, graph.children(side))) for side in (2, 3))
        for custom in graph.children(9):
            outputs = tuple(_as_mediapipe_reads_it(output, custom) for output in outputs)
        about = about._replace(inputs=inputs, outputs=outputs, tokenizer=_tokenizer(graph.children(5)))
    return about


def _as_mediapipe_reads_it(output: TensorMetadata, custom: Table) -> TensorMetadata:
    """Adds what MediaPipe's own entries say. A detector's other fields describe its results after decoding."""
    if custom.text(0) == "DETECTOR_METADATA":
        content = ANCHOR_OFFSETS if output.content == "boxes" else output.content
        return output._replace(content=content, box=(), box_in_pixels=False, threshold=None)
    if custom.text(0) == "SEGMENTER_METADATA":
        options = Table.root(bytes(custom.numbers(1, "B")))
        return output._replace(activation=_MASK_ACTIVATIONS.get(options.number(0, "b"), ""))
    return output


def _tensor(table: Table) -> TensorMetadata:
    units = {unit.number(0, "B"): unit.child(1) for unit in reversed(table.children(4))}
    normalization, calibration, stats = units.get(_NORMALIZATION), units.get(_CALIBRATION), table.child(5)
    return _content(table.child(3))._replace(
        name=table.text(0),
        description=table.text(1),
        axes=tuple(table.texts(2)),
        mean=_floats(normalization, 0),
        std=_floats(normalization, 1),
        max=_floats(stats, 0),
        min=_floats(stats, 1),
        threshold=units[_THRESHOLD].number(0, "f") if _THRESHOLD in units else None,
        tokenizer=_tokenizer(table.children(4)),
        files=tuple((_FILE_KINDS.get(file.number(2, "b"), "file"), file.text(0)) for file in table.children(6)),
        calibration=_SCORE_TRANSFORMATIONS.get(calibration.number(0, "b"), "") if calibration else "",
        default_score=calibration.number(1, "f") if calibration else 0,
    )


def _content(table: Table) -> TensorMetadata:
    content, properties = _CONTENTS.get(table.number(0, "B"), ""), table.child(1)
    if content == "image":
        return TensorMetadata(content=content, color=_COLORS.get(properties.number(0, "b"), ""))
    if content == "audio":
        return TensorMetadata(
            content=content, sample_rate=properties.number(0, "I"), channels=properties.number(1, "I")
        )
    if content == "boxes":
        form, places = _BOX_FORMS.get(properties.number(1, "b"), ()), properties.numbers(0, "I") or [0, 1, 2, 3]
        box = tuple(name for _, name in sorted(zip(places, form))) if sorted(places) == [0, 1, 2, 3] else ()
        return TensorMetadata(content=content, box=box, box_in_pixels=bool(properties.number(2, "b")))
    return TensorMetadata()


def _floats(table: Table | None, field: int) -> tuple[float, ...]:
    return tuple(table.numbers(field, "f")) if table else ()


def _tokenizer(units: list[Table]) -> str:
    for unit in (unit for unit in units if unit.number(0, "B") in _TOKENIZERS):
        kind, fields = _TOKENIZERS[unit.number(0, "B")]
        names = [file.text(0) for field in fields for file in unit.child(1).children(field)]
        return f"a {kind} tokenizer" + f" with {' and '.join(names)}" * bool(names)
    return ""


def input_ranges(data: bytes) -> list[tuple[float, float]]:
    """What the inputs are said to span: their statistics, and pixels of 0 to 255 after their normalization."""
    try:
        inputs = read_metadata(data).inputs
    except DamageError:
        return []  # these are only hints, and LiteRT runs a model whose metadata is damaged
    ranges: list[tuple[float, float]] = []
    for tensor in inputs:
        ranges += zip(tensor.min, tensor.max)
        ranges += [(-mean / std, (255 - mean) / std) for mean, std in zip(tensor.mean, tensor.std) if std]
    return ranges
