"""Which function translates which primitive.

A function gets the translator, and then what `lowering/builder/translations.py` says. It returns code, something that
is `Held`, or sizes; or a tuple of those, if the primitive has several outputs.
"""

from tflite2tf.lowering.builder.translations import Translations
from tflite2tf.lowering.compounds.registry import COMPOUNDS

_COMMON_FAMILIES = ("elementwise", "shapes", "slices", "reductions")
TRANSLATIONS = Translations("PyTorch", "tflite2tf.backends.torch.primitives", _COMMON_FAMILIES, COMPOUNDS)
translates = TRANSLATIONS.register
