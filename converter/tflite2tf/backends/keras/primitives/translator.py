"""Turns a graph of primitives into statements, of the functional model or of a layer's `call`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tflite2tf.backends.keras.layer_names import LayerNames
from tflite2tf.backends.keras.primitives.registry import TRANSLATIONS
from tflite2tf.backends.keras.refusals import RUN_TIME_SIZE, SIZE_FROM_DATA, NeedsClass
from tflite2tf.backends.keras.stored_arrays import StoredArrays, keras_type, narrowed
from tflite2tf.backends.keras.vocabulary import indexed, ops
from tflite2tf.backends.source import translator
from tflite2tf.codegen.expressions import Code, literal, subscript
from tflite2tf.codegen.statements import Body
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, Symbol
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_NEED_ELEMENTS = ("Max", "Min", "RFFT", "RFFT2D", "SparseToDense", "TensorScatterUpdate")


class Complex(NamedTuple):
    real: Code
    imaginary: Code


class Axis(NamedTuple):
    """One axis of a tensor of the generated function."""

    tensor: Code
    position: int
    rank: int


class Translator(translator.Translator):
    """What is not `symbolic` is evaluated as the model is built."""

    library = "keras.ops"

    def __init__(
        self, body: Body, arrays: StoredArrays, make_weight: Callable[[Constant, str], Code], names: LayerNames | None
    ) -> None:
        """`make_weight` makes a trainable tensor of a parameter, given its name. A layer's `call` has no `names`."""
        super().__init__(body)
        self.arrays = arrays
        self.make_weight = make_weight
        self.names = names
        self.is_in_layer = self.reads_sizes = names is None
        self.axes: dict[Symbol, Axis] = {}  # one that has each size
        self.ones: dict[tuple[Symbol, str], Code] = {}  # a vector of that length and type

    def _results_or_failures(self, primitive: Primitive) -> Sequence[Any]:
        try:
            return super()._results_or_failures(primitive)
        except NeedsClass as failure:
            return [failure] * len(primitive.outputs)

    def _translate(self, primitive: Primitive) -> Any:
        translation = TRANSLATIONS.get(primitive.op)
        if translation is None:
            raise UnsupportedError(f"keras.ops has nothing for TensorFlow's {primitive.op}")
        if primitive.op in _NEED_ELEMENTS and 0 in (primitive.inputs[0].shape or ()):
            raise UnsupportedError(f"on PyTorch, Keras has no {primitive.op} of an empty tensor")
        return translation(self, primitive, *primitive.inputs)

    def _stored(self, tensor: Tensor) -> Code:
        if tensor in self.parameters:
            return self.make_weight(*self.parameters[tensor])
        assert tensor.constant is not None
        if tensor.constant.size == 0 and tensor.rank > 1:
            self.require_layer("an empty table, whose shape a .keras file would lose")
        return self.arrays.constant(tensor.constant, tensor.node.label)

    def __call__(self, tensor: Tensor) -> Code:
        """Returns the code for a tensor, which for a constant is a NumPy array."""
        result = self.result(tensor)
        if isinstance(result, Complex):
            raise UnsupportedError("keras.ops has few operations on complex numbers, and not this one")
        if isinstance(result, Code):
            return result
        entries = [ops("cast", entry, "int32") for entry in self.integers(tensor)]
        return self.let(entries[0] if tensor.shape == () else ops("stack", entries))

    def as_tensor(self, tensor: Tensor) -> Code:
        """Returns the code for a tensor, and never for a NumPy array."""
        return ops("convert_to_tensor", self(tensor)) if tensor.constant else self(tensor)

    def number(self, tensor: Tensor) -> Code:
        """Returns the code for an operand beside a tensor, where a constant scalar can be a plain number."""
        if tensor.constant is not None and tensor.shape == ():
            return literal(narrowed(tensor.constant.numpy()))
        return self(tensor)

    def _integers_in_data(self, tensor: Tensor) -> Sequence[Code]:
        self.require_eager(SIZE_FROM_DATA)
        count = translator.length_of(tensor)
        flat = self.let(ops("ravel", self(tensor)))
        return [self.body.assign(Code("int({})", [indexed(flat, [index])]), "size") for index in range(count)]

    def integer(self, size: translator.Size) -> Any:
        if not isinstance(size.dim, int) and size.code is None:
            raise NeedsClass(RUN_TIME_SIZE)
        return super().integer(size)

    def _size_at_run_time(self, tensor: Tensor, axis: int) -> Code:
        self.require_layer(RUN_TIME_SIZE)
        return self.body.assign(subscript(ops("shape", self(tensor)), axis), "size")

    def require_layer(self, why: str) -> None:
        if not self.is_in_layer:
            raise NeedsClass(why)

    def require_eager(self, why: str) -> None:
        self.require_layer(why)
        self.needs_eager = True

    def cast(self, code: Code, like: Tensor) -> Code:
        return ops("cast", code, keras_type(like.dtype))
