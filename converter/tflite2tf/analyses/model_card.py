"""The card of an op graph."""

import re
from collections.abc import Mapping

from tflite2tf.analyses.label_files import parse_curves, parse_labels
from tflite2tf.analyses.meanings import DETECTOR, as_computed, codes_of, described_ends
from tflite2tf.cards import Card, Port, Ports, plain_shape
from tflite2tf.errors import InvalidModelError, UsageError
from tflite2tf.ir import Constant, Model, Signature, Value
from tflite2tf.text.quoting import printable
from tflite2tf_schema.metadata import ANCHOR_OFFSETS, NAME, TensorMetadata

_MOST_LABEL_BYTES = 2**22
_MOST_INITIAL_ELEMENTS = 2**16  # of state that does not start from one number
_LABEL_FILE = re.compile(r"(?i)(label|class|synset)[^/]*\.txt$|\.(labels|names)$")
_ULTRALYTICS_FILE = re.compile(r"(?i)meta(data)?\.(json|txt)$")
_ROLES = ("boxes", "classes", "scores", "count")  # in the order of its outputs
_ROLES_BY_NAME = dict(zip(("location", "category", "score", "number of detections"), _ROLES))  # as Google's tools write


def card_of(model: Model) -> Card:
    return {key: _ports(model, signature) for key, signature in model.signatures.items()}


def _ports(model: Model, signature: Signature) -> Ports:
    described = described_ends(model, signature)
    inputs = {
        name: _input(value)._replace(metadata=described.inputs.get(name, TensorMetadata()))
        for name, value in signature.inputs.items()
    }
    outputs = {
        name: _output(value, described.outputs.get(name, TensorMetadata()), described.outputs)
        for name, value in signature.outputs.items()
    }
    outputs = _labelled(outputs, model.packed_files)
    outputs = {name: _with_class_axis(port, inputs) for name, port in outputs.items()}
    outputs = {name: _with_curves(port, model.packed_files) for name, port in outputs.items()}
    outputs = _with_anchors(outputs, model, signature)
    outputs = _with_ultralytics_facts(outputs, inputs, model, signature)
    for state, (name, value) in zip(signature.state, signature.state_inputs.items()):
        inputs[name] = _port(value)._replace(role="state", initial=_initial(state.initial))
    outputs |= {name: _port(value)._replace(role="state") for name, value in signature.state_outputs.items()}
    return Ports(inputs, outputs)


def _port(value: Value) -> Port:
    return Port(str(value.dtype), plain_shape(value.shape), codes=codes_of(value))


def _input(value: Value) -> Port:
    port = _port(value)._replace(aliases=(value.name,))
    if value.origin is None:
        return port
    order = value.origin.permutation
    sizes = value.origin.default_shape
    if None in (port.shape or ())[1:] and len(sizes) == value.rank:
        port = port._replace(default_shape=tuple(sizes[axis] for axis in order or range(len(sizes))))
    return port._replace(channels_first=bool(order))


def _output(value: Value, metadata: TensorMetadata, all_described: Mapping[str, TensorMetadata]) -> Port:
    port = _port(value)._replace(metadata=metadata, channels_first=bool(value.origin and value.origin.permutation))
    node = value.producer
    if node and node.custom_code == DETECTOR:
        role = _ROLES[node.outputs.index(value)]
        options = node.options
        return port._replace(
            role=role,
            metadata=as_computed(metadata, value),
            class_count=options.num_classes if role == "classes" else 0,
            rows_per_box=options.max_classes_per_detection if role == "count" and not options.use_regular_nms else 1,
        )
    if any(other.box or other.content == ANCHOR_OFFSETS for other in all_described.values()):
        return port._replace(role="boxes" if metadata.box else _ROLES_BY_NAME.get(metadata.name, ""))
    return port


def _initial(constant: Constant) -> object:
    data = constant.numpy()
    if data.dtype.kind not in "biuf":
        return None
    if not data.size or data.min() == data.max():
        return data.flat[0].item() if data.size else 0
    return data.tolist() if data.size <= _MOST_INITIAL_ELEMENTS else None


def _labelled(outputs: dict[str, Port], files: Mapping[str, Constant]) -> dict[str, Port]:
    """Adds the labels of the file that the metadata names, or else of a packed file that has the right number."""
    named = {name: port.metadata.file("labels", "value labels") for name, port in outputs.items()}
    of_detections = next((file for name, file in named.items() if file and outputs[name].role), None)
    guessed = [] if any(named.values()) else [name for name in files if _LABEL_FILE.search(name)]
    labelled = {}
    for name, port in outputs.items():
        file = (of_detections if port.role == "classes" else None) if port.role else named[name]
        try:
            if file and file in files:  # apps go by the lines of this one, whatever numbers they begin with
                labelled[name] = port._replace(labels=parse_labels(_contents(files[file]), file, is_positional=True))
            else:
                fitting = (with_labels(port, parse_labels(_contents(files[each]), each)) for each in guessed)
                labelled[name] = next(filter(None, fitting), port)
        except UsageError as error:
            labelled[name] = port._replace(problems=(f"The packed labels are not used: {error}",))
    return labelled


def _with_class_axis(port: Port, inputs: Mapping[str, Port]) -> Port:
    """Marks masks that the file itself has channels first. Where the width fits the labels too, the image tells."""
    shape = port.shape or ()
    if len(shape) != 4 or shape[1] != len(port.labels) or port.metadata.file("labels") is None:
        return port
    sides = [each.shape[2:] for each in inputs.values() if each.shape and len(each.shape) == 4]
    return port._replace(channels_first=True) if shape[3] != shape[1] or shape[2:] in sides else port


def _with_curves(port: Port, files: Mapping[str, Constant]) -> Port:
    file = port.metadata.file("score calibration")
    if not port.metadata.calibration or file is None or file not in files:
        return port
    try:
        return port._replace(curves=parse_curves(_contents(files[file]), file))
    except UsageError as error:
        return port._replace(problems=(*port.problems, f"The packed calibration is not used: {error}"))


def _with_anchors(outputs: dict[str, Port], model: Model, signature: Signature) -> dict[str, Port]:
    """Adds how to decode the two outputs of a detector that has DETECTOR_METADATA."""
    names = sorted(outputs, key=lambda name: outputs[name].metadata.content != ANCHOR_OFFSETS)
    if len(names) != 2 or outputs[names[0]].metadata.content != ANCHOR_OFFSETS:
        return outputs
    from tflite2tf.analyses.described_ends import is_rewritten
    from tflite2tf.analyses.detector_metadata import anchor_decoding

    boxes, scores = (outputs[name] for name in names)
    try:
        if not is_rewritten(model) and any(map(_is_resized, signature.inputs.values())):
            raise UsageError("its anchors are for another size of image")
        decoding = anchor_decoding(model.metadata[NAME].numpy().tobytes(), boxes, scores)
        count = (scores.shape or ())[-1] or 0
        scores = scores._replace(role="scores", class_count=count, curves=())  # MediaPipe does not calibrate these
        boxes = boxes._replace(role="boxes", anchors=decoding)
    except UsageError as error:
        boxes = boxes._replace(problems=(f"Its DETECTOR_METADATA is not used: {error}",))
    if scores.class_count:
        scores = _labelled({"": scores._replace(role="")}, model.packed_files)[""]._replace(role="scores")
    return outputs | dict(zip(names, (boxes, scores)))


def _is_resized(image: Value) -> bool:
    if image.origin is None or image.origin.shape is None:
        return False
    sizes = plain_shape(image.origin.shape) or ()
    was = [sizes[axis] for axis in image.origin.permutation or range(len(sizes))]
    return any(old not in (None, new) for old, new in zip(was[1:], (plain_shape(image.shape) or ())[1:]))


def _with_ultralytics_facts(
    outputs: dict[str, Port], inputs: Mapping[str, Port], model: Model, signature: Signature
) -> dict[str, Port]:
    """Adds the classes' names, and how to decode a detector. The file speaks only of the outputs that it came with."""
    file = next(filter(_ULTRALYTICS_FILE.search, model.packed_files), None)
    if file is None or len(inputs) != 1 or not outputs:
        return outputs
    from tflite2tf.analyses.ultralytics import read_facts, with_yolo_roles

    facts = read_facts(_contents(model.packed_files[file]))
    if facts is None:
        return outputs
    # Older exports name that file as their labels.
    outputs = {
        name: port._replace(labels=()) if port.metadata.file("labels") == file else port
        for name, port in outputs.items()
    }
    origin = signature.graph.origin
    tensors = [value.origin and value.origin.tensor for value in signature.outputs.values()]
    if origin and not set(tensors) <= set(origin.outputs):
        return outputs
    if facts["task"] in ("classify", "semantic"):
        unlabelled = {name: port for name, port in outputs.items() if not port.labels}
        return outputs | {name: with_labels(port, facts["names"]) or port for name, port in unlabelled.items()}
    try:
        return with_yolo_roles(outputs, next(iter(inputs.values())), facts)
    except UsageError as error:
        problem = f"Its {printable(file)} is not used: {error}"
        return {name: port._replace(problems=(problem,)) for name, port in outputs.items()}


def with_labels(port: Port, labels: tuple[str, ...]) -> Port | None:
    """Returns the output with these labels, or None if there is not one for each of its classes."""
    if port.role == "classes":  # a detector's list often starts with the background, which it never reports
        labels = labels[1:] if len(labels) == port.class_count + 1 else labels
        return port._replace(labels=labels) if port.class_count in (0, len(labels)) else None
    if port.class_count:
        return port._replace(labels=labels) if port.class_count == len(labels) else None
    count = port.shape[1 if port.channels_first else -1] if port.shape and not port.role else None
    if labels[:1] == ("",) and count == len(labels) - 1:  # the file numbers its classes from 1
        labels = labels[1:]
    return port._replace(labels=labels) if count == len(labels) else None


def _contents(file: Constant) -> bytes:
    try:
        return file.numpy().tobytes() if file.size <= _MOST_LABEL_BYTES else b""
    except InvalidModelError:
        return b""  # a format that keeps the file will report that it is damaged
