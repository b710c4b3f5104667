"""Reads the tables of TFLITE_METADATA into plain values."""

from tflite2tf_schema import metadata_tables as tables
from tflite2tf_schema.fields import Fields, Vector
from tflite2tf_schema.metadata import ANCHOR_OFFSETS, ModelMetadata, TensorMetadata
from tflite2tf_schema.tables import DamageError

# Words for the schema's enums and unions.
_FILE_KINDS = {1: "description", 2: "labels", 3: "value labels", 4: "score calibration", 5: "vocabulary", 6: "index"}
_COLORS = {tables.RGB: "RGB", tables.GREY: "grey"}
_BOX_FORMS = {
    1: ("left", "top", "right", "bottom"),
    2: ("left", "top", "width", "height"),
    3: ("center x", "center y", "width", "height"),
}
_SCORE_TRANSFORMATIONS = {0: "identity", 1: "log", 2: "inverse logistic"}
_MASK_ACTIVATIONS = {1: "sigmoid", 2: "softmax"}
_TOKENIZERS = {tables.BERT: "BERT", tables.SENTENCE_PIECE: "SentencePiece", tables.REGEX: "regex"}


def read_metadata(data: bytes) -> ModelMetadata:
    """Raises DamageError."""
    root = Fields.root(tables.MODEL, data)
    about = ModelMetadata(root["name"], root["description"], root["version"], root["author"], root["license"])
    graphs = root["subgraph_metadata"]
    if not graphs:
        return about
    inputs = tuple(map(read_entry, graphs[0]["input_tensor_metadata"]))
    outputs = tuple(map(read_entry, graphs[0]["output_tensor_metadata"]))
    for custom in graphs[0]["custom_metadata"]:
        outputs = tuple(_as_mediapipe_reads_it(output, custom) for output in outputs)
    return about._replace(inputs=inputs, outputs=outputs, tokenizer=_tokenizer(graphs[0]["input_process_units"]))


def _as_mediapipe_reads_it(output: TensorMetadata, custom: Fields) -> TensorMetadata:
    """Adds what MediaPipe's own entries say. A detector's other fields describe its results after decoding."""
    if custom["name"] == tables.DETECTOR_NAME:
        content = ANCHOR_OFFSETS if output.content == "boxes" else output.content
        return output._replace(content=content, box=(), box_in_pixels=False)
    if custom["name"] == tables.SEGMENTER_NAME:
        options = Fields.root(tables.SEGMENTER, custom["data"])
        return output._replace(activation=_MASK_ACTIVATIONS.get(options["activation"], ""))
    return output


def custom_entry(data: bytes, name: str) -> bytes:
    """Returns the first subgraph's custom metadata of this name, or nothing. Raises DamageError."""
    graphs = Fields.root(tables.MODEL, data)["subgraph_metadata"][:1]
    return next((each["data"] for graph in graphs for each in graph["custom_metadata"] if each["name"] == name), b"")


def read_entry(entry: Fields) -> TensorMetadata:
    """Reads the table of one input or output. Raises DamageError."""
    units = {unit["type"]: unit["options"] for unit in reversed(entry["process_units"])}
    said = _content(entry["content"])._replace(
        name=entry["name"],
        description=entry["description"],
        axes=tuple(entry["dimension_names"]),
        max=tuple(entry["stats"]["max"]),
        min=tuple(entry["stats"]["min"]),
        tokenizer=_tokenizer(entry["process_units"]),
        files=tuple((_FILE_KINDS.get(file["type"], "file"), file["name"]) for file in entry["associated_files"]),
    )
    if normalization := units.get(tables.NORMALIZATION):
        said = said._replace(mean=tuple(normalization["mean"]), std=tuple(normalization["std"]))
    if calibration := units.get(tables.CALIBRATION):
        transformation = _SCORE_TRANSFORMATIONS.get(calibration["score_transformation"], "")
        said = said._replace(calibration=transformation, default_score=calibration["default_score"])
    if threshold := units.get(tables.THRESHOLD):
        said = said._replace(threshold=threshold["global_score_threshold"])
    return said


def _content(content: Fields) -> TensorMetadata:
    properties = content["properties"]
    if content["type"] == tables.IMAGE:
        return TensorMetadata(content="image", color=_COLORS.get(properties["color_space"], ""))
    if content["type"] == tables.AUDIO:
        return TensorMetadata(content="audio", sample_rate=properties["sample_rate"], channels=properties["channels"])
    if content["type"] == tables.BOXES:
        form = _BOX_FORMS.get(properties["type"], ())
        places = properties["index"] or [0, 1, 2, 3]
        box = tuple(name for _, name in sorted(zip(places, form))) if sorted(places) == [0, 1, 2, 3] else ()
        return TensorMetadata(content="boxes", box=box, box_in_pixels=bool(properties["coordinate_type"]))
    return TensorMetadata()


def _tokenizer(units: list[Fields]) -> str:
    unit = next((unit for unit in units if unit["type"] in _TOKENIZERS), None)
    if unit is None:
        return ""
    kind = f"a {_TOKENIZERS[unit['type']]} tokenizer"
    names = file_names(unit)
    return f"{kind} with {' and '.join(names)}" if names else kind


def file_names(table: Fields) -> list[str]:
    """Returns the packed files that a table and those below it refer to. Raises DamageError."""
    if table.schema is tables.FILE:
        return [table["name"]]
    names = []
    for name, kind in table.schema.items():
        if name == "options":
            names += file_names(table[name])
        elif isinstance(kind, Vector) and isinstance(kind.item, dict):
            names += [file for child in table[name] for file in file_names(child)]
    return names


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
