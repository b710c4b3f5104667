"""A back end's table of which function translates which primitive.

A function gets the primitive, whose outputs tell what is known of the results, then a tensor for each input, and the
attrs that it names as keywords. Any other attr must have its default, since a Flex op or a plugin may set them all.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias, TypeVar

from tflite2tf.errors import UnsupportedError
from tflite2tf.lowering.builder.op_specs import plain_attr
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.ops.families import Registry
from tflite2tf_schema.tensorflow import op_definitions

Translation: TypeAlias = Callable[..., Any]
_Function = TypeVar("_Function", bound=Translation)

# These count operands or results, or are hints for TensorFlow's runtime.
_IDLE_ATTRS = frozenset(
    "N num num_split output_shapes use_cudnn_on_gpu validate_indices grad_a grad_b grad_x grad_y".split()
)


class Translations(Registry[Translation]):
    def __init__(
        self, runtime: str, package: str, common_families: Sequence[str], fallback: Mapping[str, Translation] = {}
    ) -> None:
        """The functions are in the modules of `package`. `runtime` is what a refusal calls the target.

        `fallback` serves the primitives that this table lacks.
        """
        super().__init__([f"{package}.{family}" for family in common_families], [package])
        self._runtime = runtime
        self._fallback = fallback

    def register(self, names: str) -> Callable[[_Function], _Function]:
        def register(function: _Function) -> _Function:
            for name in names.split():
                self.add(name, function)
            return function

        return register

    def apply(self, primitive: Primitive, inputs: Sequence[Tensor]) -> list[Tensor]:
        function, attrs = self.resolve(primitive)
        results = function(primitive, *inputs, **attrs)
        return [results] if isinstance(results, Tensor) else list(results)

    def resolve(self, primitive: Primitive) -> tuple[Translation, dict[str, Any]]:
        """Returns the function, and the attrs that it takes. Raises UnsupportedError."""
        refusal = f"{self._runtime} has no form of TensorFlow's {primitive.op}"
        function = self.get(primitive.op) or self._fallback.get(primitive.op)
        if function is None:
            raise UnsupportedError(refusal)
        code = function.__code__
        wanted = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
        attrs = {}
        for name, kind, default in _declared_attrs(primitive.op):
            value = plain_attr(primitive.attrs.get(name, default), kind)
            if name in wanted:
                attrs[name] = value
            elif value != default and name not in _IDLE_ATTRS:
                raise UnsupportedError(f"{refusal} with {name} {value!r}")
        return function, attrs


@cache
def _declared_attrs(op: str) -> list[tuple[str, str, Any]]:
    """The name, kind and default of each, but for types, which the tensors tell."""
    return [
        (attr.name, attr.type, plain_attr(attr.default_value, attr.type) if attr.HasField("default_value") else None)
        for attr in op_definitions()[op].attr
        if "type" not in attr.type
    ]
