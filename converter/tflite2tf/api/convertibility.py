"""Finds out to which formats a model converts, without writing anything."""

from typing import NamedTuple

from tflite2tf.backends import FORMATS, backend_of, options_for
from tflite2tf.backends.protocol import Format
from tflite2tf.errors import Tflite2tfError
from tflite2tf.ir import Model
from tflite2tf.ir.copying import copy_model
from tflite2tf.lowering.registry import refusals
from tflite2tf.planning import naming_sound_signatures, prepare
from tflite2tf.text.quoting import quoted


class Convertibility(NamedTuple):
    """Whether a model converts to one format, with that format's default options."""

    converts: bool
    problems: list[str]
    needs_signature: bool = False  # the format holds one signature, and the model has several


def convertibility(model: Model, is_tried: bool) -> dict[str, Convertibility]:
    """Converts in memory if `is_tried`, and else goes by the operators and their types."""
    found = {}
    for name, format in FORMATS.items():
        if not format.has_one_signature or len(model.signatures) == 1:
            problems = _problems(model, format, None, is_tried)
            found[name] = Convertibility(not problems, problems)
            continue
        problems = [
            f"signature {quoted(key)}: {problem}"
            for key in model.signatures
            for problem in _problems(model, format, key, is_tried)
        ]
        found[name] = Convertibility(not problems, problems, needs_signature=True)
    return found


def _problems(model: Model, format: Format, signature: str | None, is_tried: bool) -> list[str]:
    backend = backend_of(format)
    if not is_tried and backend.keeps_operators:
        return []
    options = options_for(format, {"signature": signature})
    try:
        prepared = prepare(copy_model(model), options, format)
        if not is_tried:
            return refusals(prepared.nodes())
        with naming_sound_signatures(prepared):
            backend.try_out(prepared, options, format)
    except Tflite2tfError as error:
        return str(error).splitlines()
    return []
