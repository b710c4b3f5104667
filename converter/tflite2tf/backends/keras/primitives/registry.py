"""Which function translates which primitive.

A function gets the translator, the primitive, and a tensor for each input. It returns a `Result`, or a tuple of them if
the primitive has several outputs.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from tflite2tf.ops.families import Registry

Translation: TypeAlias = Callable[..., Any]
_Function = TypeVar("_Function", bound=Translation)

_FAMILIES = "elementwise sizes shapes slices reductions filling padding indexing scattering convolution resizing loops"
TRANSLATIONS = Registry[Translation]([f"{__package__}.{family}" for family in _FAMILIES.split()], [])
# These come first where every input is sizes or a small constant. They return sizes, or decline with None.
SIZE_TRANSLATIONS = Registry[Translation]([f"{__package__}.sizes"], [])


def translates(names: str, registry: Registry[Translation] = TRANSLATIONS) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        for name in names.split():
            registry.add(name, function)
        return function

    return register
