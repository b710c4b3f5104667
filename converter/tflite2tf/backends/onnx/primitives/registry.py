"""Which function translates which primitive. `lowering/builder/translations.py` says what such a function gets."""

from tflite2tf.lowering.builder.translations import Translations
from tflite2tf.lowering.compounds.registry import COMPOUNDS

_COMMON_FAMILIES = ("elementwise", "shapes", "slicing", "reductions")
TRANSLATIONS = Translations("ONNX", "tflite2tf.backends.onnx.primitives", _COMMON_FAMILIES, COMPOUNDS)
translates = TRANSLATIONS.register
apply = TRANSLATIONS.apply
