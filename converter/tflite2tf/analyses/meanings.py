"""What a model's TFLITE_METADATA says of it, and of each input and output."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tflite2tf.cards import Port, is_normalized_by_the_app
from tflite2tf.ir import DType, Model, Signature, Value
from tflite2tf.text.quoting import printable
from tflite2tf_schema.metadata import ANCHOR_OFFSETS, NAME, ModelMetadata, TensorMetadata

DETECTOR = "TFLite_Detection_PostProcess"
_LONGEST_TEXT = 400
_MOST_NUMBERS = 4


class Described(NamedTuple):
    """By the signature's names."""

    inputs: dict[str, TensorMetadata]
    outputs: dict[str, TensorMetadata]


def metadata_of(model: Model) -> ModelMetadata | None:
    """Returns its TFLITE_METADATA. None also if that is damaged, which does not stop LiteRT either."""
    if NAME not in model.metadata:
        return None
    from tflite2tf_schema.metadata_reading import read_metadata  # most models have no metadata
    from tflite2tf_schema.tables import DamageError

    try:
        return read_metadata(model.metadata[NAME].numpy().tobytes())
    except DamageError:
        return None


def described_ends(model: Model, signature: Signature) -> Described:
    """Returns the entries for those of its inputs and outputs that the metadata describes, after any passes."""
    metadata = metadata_of(model)
    if metadata is None:
        return Described({}, {})
    from tflite2tf.analyses.described_ends import entries_by_name

    inputs = entries_by_name(model, signature, "input", metadata.inputs)
    return Described(inputs, entries_by_name(model, signature, "output", metadata.outputs))


def as_computed(entry: TensorMetadata, output: Value) -> TensorMetadata:
    """Corrects what is said of a detector's results by its operator. Metadata often has those four in a wrong order."""
    node = output.producer
    if node is None or node.custom_code != DETECTOR:
        return entry
    return entry._replace(box=("top", "left", "bottom", "right") if output is node.output else (), box_in_pixels=False)


def codes_of(value: Value) -> tuple[str, float, int] | None:
    """Returns the type, scale and zero point of the codes that the file has here."""
    scheme = value.quantization
    if scheme is None or not scheme.dtype.is_integer or not scheme.is_per_tensor or not scheme.scale.flat[0] > 0:
        return None
    return str(scheme.dtype), float(scheme.scale.flat[0]), int(scheme.zero_point.flat[0])


def metadata_lines(model: Model) -> list[str]:
    """Says what the model is, and what its inputs and outputs mean. The lines have no control characters."""
    metadata = metadata_of(model)
    if metadata is None:
        return [f"Its {NAME} is damaged."] if NAME in model.metadata and model.metadata[NAME].size else []
    title = " ".join(filter(None, map(_short, (metadata.name, metadata.version))))
    author = f"By {_short(metadata.author)}" if metadata.author else ""
    about = _sentences([title, _short(metadata.description), author, _short(metadata.license)])
    lines = [f"Model: {about}"] if about else []
    if metadata.tokenizer:
        lines.append(f"Its inputs come from {_short(metadata.tokenizer)}.")
    for signature in model.signatures.values():
        inputs, outputs = described_ends(model, signature)
        lines += [_line(model, "Input", name, entry, signature.inputs[name]) for name, entry in inputs.items()]
        lines += [_line(model, "Output", name, entry, signature.outputs[name]) for name, entry in outputs.items()]
    return [printable(line) for line in dict.fromkeys(lines) if line]


def _line(model: Model, side: str, name: str, entry: TensorMetadata, value: Value) -> str:
    from tflite2tf.analyses.described_ends import is_rewritten

    entry = as_computed(entry, value)
    if is_rewritten(model) and not value.is_quantized:
        value = replace(value, quantization=None)  # the entry no longer speaks of the codes that it once had
    said = _sentences([_short(entry.description), *_facts(entry, value, side == "Input")])
    alias = f" ({_short(entry.name)})" if entry.name not in ("", name) else ""
    if said:
        return f"{side} {_short(name)}{alias}: {said}"
    return f"{side} {_short(name)}{alias}" if alias else ""


def _facts(entry: TensorMetadata, value: Value, is_input: bool) -> Iterator[str]:
    if entry.content == "image" and entry.color:
        yield f"Colours: {entry.color}"
    if entry.content == "audio":
        channels = {0: "", 1: ", mono"}.get(entry.channels, f", {entry.channels} channels")
        rate = f" at {entry.sample_rate} Hz" if entry.sample_rate else ""
        yield f"Audio{rate}{channels}"
    if entry.box:
        yield f"Each box is {', '.join(entry.box)}, {'in pixels' if entry.box_in_pixels else 'from 0 to 1'}"
    if entry.content == ANCHOR_OFFSETS:
        yield "These are offsets from anchors, which the app decodes into boxes as DETECTOR_METADATA says"
    if entry.mean and entry.std:
        moments = f"Mean {format_numbers(entry.mean)}, standard deviation {format_numbers(entry.std)}"
        yield moments + _how_to_feed(entry, value) if is_input else moments
    # Where the file has codes, tools record the range of those or of the real numbers, as they please.
    if entry.min and entry.max and value.quantization is None:
        yield f"From {format_numbers(entry.min)} to {format_numbers(entry.max)}"
    if entry.axes:
        yield f"Axes: {_short(', '.join(entry.axes))}"
    if entry.threshold is not None:
        yield f"Scores count from {entry.threshold:g}" + (", after their calibration" if entry.calibration else "")
    if entry.tokenizer:
        yield f"From {_short(entry.tokenizer)}"
    for kind in dict.fromkeys(kind for kind, _ in entry.files):
        names = ", ".join(name for other, name in entry.files if other == kind)
        yield f"{kind.removeprefix('value ').capitalize()}: {_short(names)}"


def _how_to_feed(entry: TensorMetadata, value: Value) -> str:
    """Says what `run` does with a photo."""
    codes = codes_of(value)
    if entry.content == "audio" or is_normalized_by_the_app(Port(str(value.dtype), None, codes=codes, metadata=entry)):
        return ": feed (x - mean) / deviation" + (", quantized" if value.is_quantized else "")
    if value.dtype is DType.INT8:
        return ", which the model applies itself: feed pixel - 128"
    if codes and not value.is_quantized:  # a float export of a model that takes pixels
        code_type, scale, zero_point = codes
        return f", but the original takes pixels: feed (pixel - {zero_point - DType(code_type).limits[0]}) * {scale:g}"
    return ", which the model applies itself: feed pixels of 0 to 255" if value.dtype and value.dtype.is_integer else ""


def format_numbers(numbers: Sequence[float]) -> str:
    if len(set(numbers)) == 1:
        return f"{numbers[0]:g}"
    shown = [f"{number:g}" for number in numbers[:_MOST_NUMBERS]]
    if len(numbers) > _MOST_NUMBERS:
        shown.append("...")
    return f"[{', '.join(shown)}]"


def _short(text: str) -> str:
    line = " ".join(text[: 2 * _LONGEST_TEXT].split())
    return line if len(line) <= _LONGEST_TEXT else line[:_LONGEST_TEXT] + "..."


def _sentences(parts: list[str]) -> str:
    return " ".join(part if part.endswith((".", "!", "?")) else part + "." for part in parts if part)
