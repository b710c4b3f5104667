"""What the metadata says of inputs: that they are photos or sound, and how those become numbers."""

import numpy as np

from tflite2tf.backends.tflite.metadata.entries import image_axes, image_channels, with_content, with_normalization
from tflite2tf.backends.tflite.metadata.numbers import warn_if_ignored, with_pixel_statistics
from tflite2tf.cards import plain_shape
from tflite2tf.errors import UsageError
from tflite2tf.inputs.fitting import DEFAULT_SAMPLE_RATE, Fitting
from tflite2tf.ir import DType, Graph, Model, Value
from tflite2tf.ir.dims import format_shape
from tflite2tf.text.quoting import quoted
from tflite2tf_schema import metadata_tables as tables
from tflite2tf_schema.fields import Fields
from tflite2tf_schema.metadata_reading import read_entry

_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_SMALLEST_FLOAT = float(np.finfo(np.float32).tiny)
_FEWEST_SAMPLES = 4000  # of an input that is taken for sound without being told: a quarter of a second
_RESIZINGS = {  # the schema has no field for these, so the description says them
    "crop": "A photo is scaled to cover the input, and cropped to its centre.",
    "pad": "A photo is scaled to fit into the input, and padded with black.",
}


def with_described_inputs(model: Model, graph: Graph, table: Fields, fitting: Fitting) -> Fields:
    """Returns the table with all that MediaPipe asks of its inputs. Raises UsageError if `fitting` fits none."""
    entries = list(table["input_tensor_metadata"])
    if fitting.sample_rate:
        position = _only_waveform(graph, entries)
        entries[position] = _as_sound(entries[position], fitting.sample_rate)
    if fitting.mean or fitting.std:
        for position in _normalized_inputs(graph, entries):
            entries[position] = _normalized(model, graph.inputs[position], entries[position], fitting)
    if len(entries) == 1:
        entries[0] = _with_likely_content(model, graph.inputs[0], entries[0])
    if fitting.resize:
        entries = [_with_resizing(model, entry, fitting.resize) for entry in entries]
    for value, entry in zip(graph.inputs, entries):
        model.notes += _mediapipe_objections(value, entry)
    return table.replace(input_tensor_metadata=entries)


def _with_resizing(model: Model, entry: Fields, resize: str) -> Fields:
    if entry["content"]["type"] != tables.IMAGE:
        return entry
    description = entry["description"]
    for sentence in _RESIZINGS.values():
        description = description.replace(sentence, "").strip()
    if resize not in _RESIZINGS:
        return entry if description == entry["description"].strip() else entry.replace(description=description or None)
    model.notes.append(f"MediaPipe stretches a photo, so the app must {resize} it first, as the metadata now says.")
    return entry.replace(description=f"{description} {_RESIZINGS[resize]}".strip())


def _is_unspecific(entry: Fields) -> bool:
    return entry["content"]["type"] in (0, tables.FEATURE)


def _may_be_waveform(value: Value) -> bool:
    shape = plain_shape(value.shape) or ()
    return value.holds_reals and len(shape) in (1, 2) and shape[-1] != 1


def _has_time(value: Value) -> bool:
    """Tells whether it can be sound, if the user says so. A 1-D convolution takes that as [1,16000,1]."""
    shape = plain_shape(value.shape) or ()
    return _may_be_waveform(value) or (value.holds_reals and len(shape) == 3 and shape[1:].count(1) == 1)


def _only_waveform(graph: Graph, entries: list[Fields]) -> int:
    positions = [position for position, entry in enumerate(entries) if entry["content"]["type"] == tables.AUDIO]
    if not positions:
        ends = enumerate(zip(graph.inputs, entries))
        positions = [position for position, (value, entry) in ends if _is_unspecific(entry) and _has_time(value)]
    if len(positions) != 1:
        raise UsageError(f"--sample-rate is for a model with one input of sound, and this one takes {_inputs(graph)}")
    return positions[0]


def _as_sound(entry: Fields, sample_rate: int) -> Fields:
    return with_content(entry, tables.AUDIO, sample_rate=sample_rate, channels=read_entry(entry).channels or 1)


def _normalized_inputs(graph: Graph, entries: list[Fields]) -> list[int]:
    """Returns the positions of the images; or that of the only input, if it may be one without a channel axis."""
    positions = [
        position
        for position, (value, entry) in enumerate(zip(graph.inputs, entries))
        if entry["content"]["type"] == tables.IMAGE or (_is_unspecific(entry) and image_axes(value))
    ]
    if positions:
        return positions
    if len(entries) == 1 and _is_unspecific(entries[0]) and graph.inputs[0].holds_reals:
        return [0]
    raise UsageError(f"--mean and --std are for an input that takes an image, and this model takes {_inputs(graph)}")


def _normalized(model: Model, value: Value, entry: Fields, fitting: Fitting) -> Fields:
    """What is not given stays as the entry has it, or else changes nothing."""
    said = read_entry(entry)
    mean = fitting.mean or said.mean or (0.0,)
    std = fitting.std or (said.std if said.std and 0 not in said.std else (1.0,))
    if not all(abs(number) <= _LARGEST_FLOAT for number in (*mean, *std)) or min(map(abs, std)) < _SMALLEST_FLOAT:
        raise UsageError("the mean and the deviation are stored as float32, which cannot hold these")
    channels = image_channels(value)
    counts = {len(mean), len(std)} - {1}
    expected = channels or (plain_shape(value.shape) or (1,))[-1]
    if counts - {expected}:
        choice = "one number" if expected in (1, None) else f"one number, or {expected}"
        raise UsageError(f"{quoted(value.name)} is {format_shape(value.shape)}; give --mean and --std {choice}")
    # MediaPipe wants as many of each.
    count = max(counts) if len(set(mean)) > 1 or len(set(std)) > 1 else 1
    entry = with_normalization(entry, (mean * count)[:count], (std * count)[:count])
    if channels is None and said.content != "image":
        return entry
    if _is_unspecific(entry):
        entry = _as_image(entry, value)
    warn_if_ignored(model, value.name, entry, value)
    return with_pixel_statistics(entry, value)


def _as_image(entry: Fields, value: Value) -> Fields:
    return with_content(entry, tables.IMAGE, color_space=tables.GREY if image_channels(value) == 1 else tables.RGB)


def _with_likely_content(model: Model, value: Value, entry: Fields) -> Fields:
    """One channel may as well be a spectrogram, so only a normalization makes that an image."""
    if not _is_unspecific(entry):
        return entry
    if image_channels(value) in (3, 4):
        entry = _as_image(entry, value)
        return with_pixel_statistics(entry, value) if value.dtype is DType.UINT8 else entry
    samples = (plain_shape(value.shape) or (0,))[-1] or 0
    if _may_be_waveform(value) and samples >= _FEWEST_SAMPLES and not read_entry(entry).mean:
        model.notes.append(
            f"{quoted(value.name)} is taken for mono sound at {DEFAULT_SAMPLE_RATE} Hz; --sample-rate gives another."
        )
        return _as_sound(entry, DEFAULT_SAMPLE_RATE)
    return entry


def _mediapipe_objections(value: Value, entry: Fields) -> list[str]:
    """Says why MediaPipe's tasks will refuse this input. Other apps may well take it."""
    said = read_entry(entry)
    name = quoted(value.name)
    if said.content == "audio" and value.is_quantized:
        return [f"MediaPipe takes sound as floats, and {name} is {value.dtype}."]
    if said.content != "image":
        return []
    found = []
    if value.dtype not in (DType.UINT8, DType.FLOAT32):
        found.append(f"MediaPipe takes images as uint8 or float32, and {name} is {value.dtype}.")
    rows = (plain_shape(value.shape) or (1,))[0]
    if image_axes(value) != "NHWC" or image_channels(value) == 1 or rows not in (1, None):
        found.append(f"MediaPipe takes one colour image, channels last, and {name} is {format_shape(value.shape)}.")
    if value.dtype is DType.FLOAT32 and not said.mean:
        found.append(f"MediaPipe needs --mean and --std for {name}, which is float32.")
    elif value.dtype is DType.FLOAT32 and (len(set(said.mean)) > 1 or len(set(said.std)) > 1):
        found.append(f"MediaPipe needs one mean and one deviation for all channels of {name}.")
    return found


def _inputs(graph: Graph) -> str:
    return ", ".join(f"{value.dtype}{format_shape(value.shape)}" for value in graph.inputs[:4]) or "nothing"
