"""Turns a graph of primitives into statements. Each framework's subclass has the table of how.

The translations call the translator `t`. `t(x)` is the code for the tensor `x`, and `t.let` makes a variable.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from tflite2tf.backends.source.flex_settings import read_flex_settings
from tflite2tf.codegen.expressions import Code, Variable
from tflite2tf.codegen.statements import Body
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, Dim, dims
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.ops.families import Registry

# It gets the translator, the primitive, and a tensor for each input. It returns a result, or a tuple of them if the
# primitive has several outputs.
Translation: TypeAlias = Callable[..., Any]
_Function = TypeVar("_Function", bound=Translation)

# These come first where every input is sizes or a small constant. They return sizes, or decline with None.
SIZE_TRANSLATIONS = Registry[Translation]([f"{__package__}.sizes"], [])
# These are plain Python, and so the same in each framework.
LIST_TRANSLATIONS = Registry[Translation]([f"{__package__}.control_flow"], [])


def registers(names: str, registry: Registry[Translation]) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        for name in names.split():
            registry.add(name, function)
        return function

    return register


class Size(NamedTuple):
    """An integer that follows from shapes. It is a Python number, so that what depends on it can be compiled."""

    dim: Dim
    code: Code | None = None  # for one that is not a fixed number, if the function `reads_sizes`


class Translator(ABC):
    """A tensor's result is code, a list with a `Size` for each entry of a vector or scalar, something of the
    subclass's own, or an exception, which matters only if something reads the tensor.
    """

    library: str  # what refusals call the framework
    reads_sizes = True  # the function can learn a size that is not fixed

    def __init__(self, body: Body) -> None:
        self.body = body
        self.results: dict[Tensor, Any] = {}
        self.symbolic: set[Tensor] = set()  # computed from the inputs
        self.parameters: dict[Tensor, tuple[Constant, str]] = {}  # with their names; each is a weight once it is read
        self.needs_eager = False  # some shape depends on the data, so the function cannot be compiled

    @abstractmethod
    def __call__(self, tensor: Tensor) -> Code:
        """Returns the code for a tensor."""

    @abstractmethod
    def _translate(self, primitive: Primitive) -> Any:
        """Returns what a `Translation` does."""

    @abstractmethod
    def _stored(self, tensor: Tensor) -> Code:
        """Returns the code for a parameter or a constant."""

    @abstractmethod
    def _integers_in_data(self, tensor: Tensor) -> Sequence[Code]:
        """Returns the entries of a tensor as Python's integers."""

    @abstractmethod
    def _size_at_run_time(self, tensor: Tensor, axis: int) -> Code: ...

    def run(self, primitives: Sequence[Primitive]) -> None:
        for primitive in primitives:
            if primitive.outputs and all(tensor.constant for tensor in primitive.outputs):
                continue
            results = self._results_or_failures(primitive)
            if any(map(self._depends_on_inputs, primitive.inputs)):
                self.symbolic.update(primitive.outputs)
            for tensor, result in zip(primitive.outputs, results, strict=True):
                self.results[tensor] = self.let(result) if isinstance(result, Code) else result

    def _results_or_failures(self, primitive: Primitive) -> Sequence[Any]:
        try:
            read_flex_settings(primitive, self.library)
            found = self._on_sizes(primitive) or self._on_tensors(primitive)
        except UnsupportedError as failure:
            earlier = (self.results.get(tensor) for tensor in primitive.inputs)
            cause = next((result for result in earlier if isinstance(result, UnsupportedError)), failure)
            return [cause] * len(primitive.outputs)
        return found if type(found) is tuple else [found]  # a named tuple is one result

    def _on_sizes(self, primitive: Primitive) -> Any:
        translation = SIZE_TRANSLATIONS.get(primitive.op) if self.are_sizes(primitive.inputs) else None
        return translation and translation(self, primitive, *primitive.inputs)

    def _on_tensors(self, primitive: Primitive) -> Any:
        translation = LIST_TRANSLATIONS.get(primitive.op) if primitive.op.startswith("TensorList") else None
        return translation(self, primitive, *primitive.inputs) if translation else self._translate(primitive)

    def _depends_on_inputs(self, tensor: Tensor) -> bool:
        result = self.results.get(tensor)
        if isinstance(result, list):
            return not dims.is_static([size.dim for size in result])
        return tensor in self.symbolic

    def are_sizes(self, tensors: Sequence[Tensor]) -> bool:
        """Whether some are sizes, and all the others small integer constants."""
        others = [tensor for tensor in tensors if not isinstance(self.results.get(tensor), list)]
        are_small = all(tensor.constant and tensor.constant.is_small and tensor.dtype.is_integer for tensor in others)
        return are_small and len(others) < len(tensors)

    def let(self, code: Code) -> Variable:
        """Returns a variable for the result, so that it is computed once, however often it is read."""
        return code if isinstance(code, Variable) else self.body.assign(code)

    def result(self, tensor: Tensor) -> Any:
        """Returns what the tensor was translated to, or raises its failure."""
        if tensor not in self.results:
            self.results[tensor] = self.let(self._stored(tensor))
        result = self.results[tensor]
        if isinstance(result, Exception):
            raise result
        return result

    def as_tensor(self, tensor: Tensor) -> Code:
        """Returns the code for one of the framework's own tensors, where `t(x)` may give an array."""
        return self(tensor)

    def sizes(self, tensor: Tensor) -> list[Size] | None:
        """Returns the entries of an integer scalar or vector, unless they depend on the data."""
        if tensor.constant is not None:
            return [Size(int(entry)) for entry in tensor.constant.numpy().flat]
        result = self.result(tensor)
        return result if isinstance(result, list) else None

    def integers(self, tensor: Tensor) -> list[Any]:
        """Returns each entry as a number or as code, for an argument that is no tensor."""
        sizes = self.sizes(tensor)
        return list(self._integers_in_data(tensor)) if sizes is None else [self.integer(size) for size in sizes]

    def integer(self, size: Size) -> Any:
        """Returns a size as a number or as code."""
        return size.dim if isinstance(size.dim, int) else size.code

    def constants(self, tensor: Tensor) -> list[int]:
        """Returns the entries as numbers, for axes and the like, on which the rank of a result depends."""
        sizes = self.sizes(tensor)
        numbers = [size.dim for size in sizes or () if isinstance(size.dim, int)]
        if sizes is None or len(numbers) < len(sizes):
            raise UnsupportedError(f"{self.library} needs its axes and settings to be constants")
        return numbers

    def size_of(self, tensor: Tensor, axis: int) -> Any:
        """Returns the size of an axis as a number or as code."""
        size = tensor.dims[axis]
        return size if isinstance(size, int) else self._size_at_run_time(tensor, axis)

    def sizes_of(self, tensor: Tensor, start: int, stop: int) -> list[Any]:
        """Returns the sizes of a range of axes, each as a number or as code."""
        return [self.size_of(tensor, axis) for axis in range(start, stop)]


def length_of(tensor: Tensor) -> int:
    count = dims.product(tensor.dims)
    if not isinstance(count, int):
        raise UnsupportedError("the length of a shape is not known until the model runs")
    return count


def vector_shape(axis: int, rank: int) -> tuple[int, ...]:
    """Returns the shape that lays a vector along one axis of a tensor, for broadcasting: `(1, -1, 1)`."""
    return tuple(-1 if other == axis else 1 for other in range(rank))
