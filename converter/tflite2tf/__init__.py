"""Turn a .tflite file back into TensorFlow, Keras, PyTorch or ONNX, and prove that it computes the same thing.

These names, `tflite2tf.ir` and `tflite2tf.passes` are public. Everything else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tflite2tf import ir, passes
    from tflite2tf.api.comparing import compare
    from tflite2tf.api.converting import convert, load, to_graph_def
    from tflite2tf.api.custom_ops import register_custom_op
    from tflite2tf.api.editing import find_tensor, get_weight, insert_operator, replace_weight
    from tflite2tf.api.inspecting import InspectionResult, inspect
    from tflite2tf.api.layers import layers
    from tflite2tf.api.members import members
    from tflite2tf.api.quantizing import quantize
    from tflite2tf.api.results import ConversionResult
    from tflite2tf.api.retraining import retrain
    from tflite2tf.api.running import run
    from tflite2tf.api.updating import update
    from tflite2tf.api.validating import validate
    from tflite2tf.comparing.results import ComparisonResult
    from tflite2tf.errors import (
        InvalidModelError,
        NoPictureError,
        ShapeError,
        Tflite2tfError,
        UnsupportedError,
        UsageError,
        ValidationError,
    )
    from tflite2tf.quantizer.results import QuantizationResult
    from tflite2tf.retraining.results import RetrainResult
    from tflite2tf.running.results import RunResult
    from tflite2tf.updating.results import UpdateResult
    from tflite2tf.validator.results import ValidationResult

__all__ = [
    "ComparisonResult",
    "ConversionResult",
    "InspectionResult",
    "InvalidModelError",
    "NoPictureError",
    "QuantizationResult",
    "RetrainResult",
    "RunResult",
    "ShapeError",
    "Tflite2tfError",
    "UnsupportedError",
    "UpdateResult",
    "UsageError",
    "ValidationError",
    "ValidationResult",
    "compare",
    "convert",
    "find_tensor",
    "get_weight",
    "insert_operator",
    "inspect",
    "ir",
    "layers",
    "load",
    "members",
    "passes",
    "quantize",
    "register_custom_op",
    "replace_weight",
    "retrain",
    "run",
    "to_graph_def",
    "update",
    "validate",
]

_HOMES = {
    "ComparisonResult": "comparing.results",
    "ConversionResult": "api.results",
    "InspectionResult": "api.inspecting",
    "QuantizationResult": "quantizer.results",
    "RetrainResult": "retraining.results",
    "RunResult": "running.results",
    "UpdateResult": "updating.results",
    "ValidationResult": "validator.results",
    "compare": "api.comparing",
    "convert": "api.converting",
    "find_tensor": "api.editing",
    "get_weight": "api.editing",
    "insert_operator": "api.editing",
    "inspect": "api.inspecting",
    "layers": "api.layers",
    "load": "api.converting",
    "members": "api.members",
    "quantize": "api.quantizing",
    "register_custom_op": "api.custom_ops",
    "replace_weight": "api.editing",
    "retrain": "api.retraining",
    "run": "api.running",
    "to_graph_def": "api.converting",
    "update": "api.updating",
    "validate": "api.validating",
}


def __getattr__(name: str) -> object:
    """Loads each name on first use, so that the command can handle Ctrl-C before anything slow is imported."""
    if name in ("errors", "ir", "passes"):
        return import_module(f"{__name__}.{name}")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'errors')}"), name)


def __dir__() -> list[str]:
    return list(__all__)
