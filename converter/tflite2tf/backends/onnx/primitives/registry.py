"""Which function translates which primitive. `lowering/builder/translations.py` says what such a function gets."""

from tflite2tf.lowering.builder.translations import Translations

_COMMON_FAMILIES = ("elementwise", "shapes", "slicing", "reductions")
TRANSLATIONS = Translations("ONNX", "tflite2tf.backends.onnx.primitives", _COMMON_FAMILIES)
translates = TRANSLATIONS.register
apply = TRANSLATIONS.apply
