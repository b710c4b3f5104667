"""The steps of retraining, in order."""

import os
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tflite2tf.analyses.model_card import card_of
from tflite2tf.analyses.stored_values import stored_source
from tflite2tf.backends import backend_of
from tflite2tf.backends.tflite.app_session import AppSession
from tflite2tf.backends.tflite.formats import TFLITE
from tflite2tf.backends.tflite.metadata import set_metadata
from tflite2tf.backends.tflite.writer import model_bytes
from tflite2tf.containers import open_source
from tflite2tf.errors import UsageError
from tflite2tf.inputs import Fitting
from tflite2tf.inputs.data_files import kind_of
from tflite2tf.ir import DType, Model, Signature, Value
from tflite2tf.ir.copying import copy_model
from tflite2tf.options import Options
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.planning import typed_model
from tflite2tf.retraining.examples import Reader, Split, read_examples, split
from tflite2tf.retraining.fitting import fit_layer
from tflite2tf.retraining.folders import ClassFolder
from tflite2tf.retraining.heads import choose_head, embedding_of
from tflite2tf.retraining.judging import accuracy_of, confusion_matrix
from tflite2tf.retraining.new_head import NewHead, add_head, replace_head
from tflite2tf.retraining.results import ClassResult, RetrainResult
from tflite2tf.text.quoting import listed, quoted

_FEW_HELD_BACK = 20
_INSPECTED_FILES = 10


class Request(NamedTuple):
    classes: list[ClassFolder]
    features: Value | None  # the tensor to start from
    scores: str | None  # the output to replace
    fitting: Fitting
    seed: int
    progress: Callable[[str], None]


def write_retrained(model: Model, label: str, request: Request, path: Path) -> RetrainResult:
    """Edits a typed model that has one signature, and writes it. LiteRT's and SciPy's workers must be the caller's."""
    (signature,) = model.signatures.values()
    labels = [each.label for each in request.classes]
    operators = {node.op for node in model.nodes()}
    # The blank layer and the metadata come first, so that what does not fit is refused before any file is read.
    head = _with_new_head(model, signature, label, request)
    _describe(model, signature, head, request)

    reader = Reader({signature.key: card_of(model)[signature.key].inputs}, request.fitting)
    backbone = _session("backbone", _backbone(model, signature, head.features))
    depth = head.layer.shape[-1]
    files = split(read_examples(request.classes, reader, backbone, depth, request.progress), labels, request.seed)
    activation = head.activation
    fit = fit_layer(files.training, activation is None or activation.op != "LOGISTIC", request.progress)
    beta = activation.options.beta if activation and activation.op == "SOFTMAX" else 1
    head.layer.store(fit.weights / beta, fit.bias / beta, fit.mean)
    head.set_range(fit.low / beta, fit.high / beta)
    writer_notes = backend_of(TFLITE).write(model, Options(), TFLITE, path).notes

    output = max(head.outputs, key=lambda name: head.outputs[name].holds_reals)
    written = _session("retrained", path.read_bytes())
    matrix = confusion_matrix(written, output, reader, files.held_back, fit, request.progress)
    notes = [*reader.notes, *model.notes, *writer_notes]
    if added := sorted({node.op for node in model.nodes()} - operators):
        notes.append(f"An app that registers its operators one by one now also needs {', '.join(added)}.")
    if len(files.held_back) < _FEW_HELD_BACK:
        notes.append(f"On {len(files.held_back)} files, the accuracy is a rough guide.")
    return RetrainResult(
        destination=path,
        classes=[_class_result(files, number, name, matrix[number].tolist()) for number, name in enumerate(labels)],
        accuracy=accuracy_of(matrix, output, labels),
        features=head.start.name,
        depth=depth,
        storage=head.layer.storage,
        penalty=fit.penalty,
        notes=notes,
        warnings=[*model.warnings, *reader.warnings, *files.warnings],
    )


def _with_new_head(model: Model, signature: Signature, label: str, request: Request) -> NewHead:
    start = request.features
    if start is not None and (stored_source(start) or start not in signature.graph.values()):
        raise UsageError(f"{quoted(start.name)} is no tensor that the signature {quoted(signature.key)} computes")
    count = len(request.classes)
    old = choose_head(model, signature, request.scores)
    if old is None or (start is not None and old.computes(start)):
        old_outputs = listed(signature.outputs)
        head = add_head(model, signature, start or embedding_of(signature, label), count)
        model.notes.append(f"The layer is added, with a softmax: it gives {listed(head.outputs)} for {old_outputs}.")
        return head
    if old.activation is None and start is None:
        model.notes.append(
            f"Like the original, it gives logits, with no softmax. If {listed(old.outputs)} was an embedding, name it"
            " with --features to keep its layer."
        )
    if old.classes == 1:
        model.notes.append(f"The original gave one score, and the new file gives one for each of the {count} classes.")
    if old.activation is not None and old.activation.op == "SOFTMAX" and not old.activation.options.beta > 0:
        raise UsageError(f"{label} is no classifier: its softmax has a beta of {old.activation.options.beta:g}")
    return replace_head(model, signature, old, start, count)


def _describe(model: Model, signature: Signature, head: NewHead, request: Request) -> None:
    """Records the labels, and how the files are fed, even where that is only the default."""
    fitting = request.fitting
    port, *others = card_of(model)[signature.key].inputs.values()
    is_unsaid = not (fitting.mean or fitting.std or port.metadata.mean or others)
    if is_unsaid and port.dtype == DType.FLOAT32 and _are_photos(request.classes):
        fitting = fitting._replace(std=(255,))
    set_metadata(
        model,
        labels=[each.label for each in request.classes],
        mean=fitting.mean,
        std=fitting.std,
        resize=fitting.resize,
        sample_rate=fitting.sample_rate or None,
        retrained=True,
        outputs=list(head.outputs.values()),
    )


def _are_photos(classes: list[ClassFolder]) -> bool:
    """Goes by the commonest kind among the first files of each class, as a stray one may be among them."""
    paths = (path for each in classes for path in each.files[:_INSPECTED_FILES] if os.access(path, os.R_OK))
    return statistics.multimode(filter(None, map(kind_of, paths))) == ["image"]


def _backbone(model: Model, signature: Signature, features: Value) -> bytes:
    """Returns a file that ends at the features."""
    position = list(signature.graph.values()).index(features)
    backbone = copy_model(model)
    ends = backbone.signatures[signature.key]
    ends.graph.outputs = [list(ends.graph.values())[position]]
    ends.outputs = {"features": ends.graph.outputs[0]}
    ends.is_implicit = False
    backbone.metadata = {}
    backbone.packed_files = {}
    return model_bytes(remove_dead_nodes(backbone))


def _session(name: str, data: bytes) -> AppSession:
    file = open_source(data)
    return AppSession(name, file, typed_model(file))


def _class_result(files: Split, number: int, label: str, answers: list[int]) -> ClassResult:
    held_back = sorted(str(example.path) for example in files.held_back if example.number == number)
    return ClassResult(label, sum(example.number == number for example in files.training), held_back, answers)
