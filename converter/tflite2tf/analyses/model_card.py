"""The card of an op graph."""

import re
from collections.abc import Mapping

from tflite2tf.analyses.meanings import described_ends
from tflite2tf.cards import Card, Port, Ports, plain_shape
from tflite2tf.errors import InvalidModelError
from tflite2tf.ir import Constant, Model, Signature, Value
from tflite2tf_schema.metadata import TensorMetadata

_MOST_LABEL_BYTES = 2**22
_MOST_INITIAL_ELEMENTS = 2**16  # of state that does not start from one number
_LABEL_FILE = re.compile(r"(?i)(label|class|synset)[^/]*\.txt$|\.(labels|names)$")
_DETECTOR = "TFLite_Detection_PostProcess"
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
    for state, (name, value) in zip(signature.state, signature.state_inputs.items()):
        inputs[name] = _port(value)._replace(role="state", initial=_initial(state.initial))
    outputs |= {name: _port(value)._replace(role="state") for name, value in signature.state_outputs.items()}
    return Ports(inputs, outputs)


def _port(value: Value) -> Port:
    return Port(str(value.dtype), plain_shape(value.shape), codes=_codes(value))


def _codes(value: Value) -> tuple[str, float, int] | None:
    scheme = value.quantization
    if scheme is None or not scheme.dtype.is_integer or not scheme.is_per_tensor or not scheme.scale.flat[0] > 0:
        return None
    return str(scheme.dtype), float(scheme.scale.flat[0]), int(scheme.zero_point.flat[0])


def _input(value: Value) -> Port:
    port = _port(value)._replace(aliases=(value.name,))
    if value.origin is None:
        return port
    order, sizes = value.origin.permutation, value.origin.default_shape
    if None in (port.shape or ())[1:] and len(sizes) == value.rank:
        port = port._replace(default_shape=tuple(sizes[axis] for axis in order or range(len(sizes))))
    return port._replace(channels_first=bool(order))


def _output(value: Value, metadata: TensorMetadata, all_described: Mapping[str, TensorMetadata]) -> Port:
    port = _port(value)._replace(metadata=metadata, channels_first=bool(value.origin and value.origin.permutation))
    node = value.producer
    if node and node.custom_code == _DETECTOR:  # it outranks the metadata, which often has these four in a wrong order
        role = _ROLES[node.outputs.index(value)]
        box = ("top", "left", "bottom", "right") if role == "boxes" else ()
        metadata = metadata._replace(box=box, box_in_pixels=False)
        return port._replace(role=role, class_count=node.options.num_classes * (role == "classes"), metadata=metadata)
    if any(other.box for other in all_described.values()):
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
    """By the file that the metadata names. Without one, by a packed file of labels that has the right length."""
    named = {name: port.metadata.file("labels", "value labels") for name, port in outputs.items()}
    of_detections = next((file for name, file in named.items() if file and outputs[name].role), None)
    others = [] if any(named.values()) else [_read_labels(files[name]) for name in files if _LABEL_FILE.search(name)]
    labelled = {}
    for name, port in outputs.items():
        file = (of_detections if port.role == "classes" else None) if port.role else named[name]
        if file and file in files:
            labelled[name] = port._replace(labels=_read_labels(files[file]))
        else:
            labelled[name] = next(filter(None, (with_labels(port, labels) for labels in others)), port)
    return labelled


def with_labels(port: Port, labels: tuple[str, ...]) -> Port | None:
    """None if there is not one for each of the output's classes."""
    if port.role == "classes":  # a detector's list often starts with the background, which it never reports
        labels = labels[1:] if len(labels) == port.class_count + 1 else labels
        return port._replace(labels=labels) if port.class_count in (0, len(labels)) else None
    count = port.shape[1 if port.channels_first else -1] if port.shape and not port.role else None
    return port._replace(labels=labels) if count == len(labels) else None


def _read_labels(file: Constant) -> tuple[str, ...]:
    try:
        return parse_labels(file.numpy().tobytes()) if file.size <= _MOST_LABEL_BYTES else ()
    except InvalidModelError:
        return ()  # a format that keeps the file will report that it is damaged


def parse_labels(data: bytes) -> tuple[str, ...]:
    """One a line. An empty line counts, short of those at the end."""
    return tuple(line.decode("utf-8-sig", errors="replace").strip() for line in data.rstrip().splitlines())
