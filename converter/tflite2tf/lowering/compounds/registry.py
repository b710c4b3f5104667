"""Which function rewrites which primitive. `lowering/builder/translations.py` says what such a function gets."""

from tflite2tf.lowering.builder.translations import Translations

COMPOUNDS = Translations("", "tflite2tf.lowering.compounds", ["arithmetic"])
rewrites = COMPOUNDS.register
