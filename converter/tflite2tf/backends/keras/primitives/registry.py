"""Which function translates which primitive."""

from functools import partial

from tflite2tf.backends.source.translator import Translation, registers
from tflite2tf.ops.families import Registry

_FAMILIES = "elementwise sizes shapes slices reductions filling padding indexing scattering convolution resizing loops"
TRANSLATIONS = Registry[Translation]([f"{__package__}.{family}" for family in _FAMILIES.split()], [])
translates = partial(registers, registry=TRANSLATIONS)
