"""Retraining a classifier for new classes."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from importlib.util import find_spec

from tflite2tf.api.arguments import checked_seed, file_of, path_of
from tflite2tf.api.editing import find_tensor
from tflite2tf.api.tflite_destination import TfliteDestination
from tflite2tf.containers import Source
from tflite2tf.errors import UnsupportedError, UsageError, not_installed
from tflite2tf.inputs import Fitting
from tflite2tf.ir import Model
from tflite2tf.passes.cutting import select_signatures
from tflite2tf.planning import typed_model
from tflite2tf.retraining.fitting import SCIPY
from tflite2tf.retraining.folders import class_folders
from tflite2tf.retraining.results import RetrainResult
from tflite2tf.retraining.retrain import Request, write_retrained
from tflite2tf.runtimes.worker import LITERT, RuntimeFailure, RuntimeUnavailable, started
from tflite2tf.text.quoting import listed


def retrain(
    source: Source | Model,
    data: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    *,
    member: str | None = None,
    signature: str | None = None,
    features: str | None = None,
    scores: str | None = None,
    force: bool = False,
    seed: int = 0,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    resize: str | None = None,
    sample_rate: int | None = None,
    progress: Callable[[str], None] | None = None,
) -> RetrainResult:
    """Writes the classifier with a new last layer, for the classes that the subfolders of `data` name.

    `features` names the tensor that the layer starts from, and `scores` the output to replace, where several could be.
    `progress` is called with a line of text at each step.
    """
    if find_spec("scipy") is None:
        raise UsageError(f"retrain needs SciPy, but {not_installed('scipy')}")
    fitting = Fitting.checked(mean, std, resize, sample_rate)
    file = file_of(source, member)
    target = TfliteDestination(path_of(destination, "the destination"), file, force, command="retrain")
    classes, notes = class_folders(path_of(data, "the data"))
    try:
        with started(LITERT, SCIPY), target.staged() as staging:
            model = _with_one_signature(typed_model(target.without_companions(file)), signature)
            request = Request(
                classes,
                None if features is None else find_tensor(model, features),
                None if scores is None else _output_name(model, scores),
                fitting,
                checked_seed(seed),
                progress or (lambda line: None),
            )
            result = write_retrained(model, file.label, request, staging)
    except RuntimeUnavailable as error:
        raise UnsupportedError(str(error)) from error
    except RuntimeFailure as error:
        raise UnsupportedError(f"{file.label} cannot be run on this data: {error}") from error
    result.destination = target.path
    result.notes += [*notes, *target.notes]
    result.warnings += target.warnings
    return result


def _with_one_signature(model: Model, key: str | None) -> Model:
    if not isinstance(key, str | None):
        raise UsageError(f"signature must be one key, not {type(key).__name__}")
    if key is not None:
        return select_signatures(model, [key])
    if len(model.signatures) > 1:
        raise UsageError(f"the new file has one signature; choose one of {listed(model.signatures)} with --signature")
    return model


def _output_name(model: Model, name: str) -> str:
    """Returns the signature's name for an output, which may be given in any of the ways that name a tensor."""
    (signature,) = model.signatures.values()
    value = find_tensor(model, name)
    return next((own for own, output in signature.outputs.items() if output is value), name)
