"""Operator definitions: operands, options, traits, and the rules that say what comes out."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from tflite2tf.errors import InvalidModelError
from tflite2tf.ir import Array, DType, Graph, Node, Shape, Value
from tflite2tf.ops.families import Registry
from tflite2tf.ops.flex_policy import PREFIX, flex_refusal
from tflite2tf.ops.traits import UNKNOWN, Axes, Codes, IntegerKernel, Scaling, Traits, moving

# A rule for several outputs returns a list. Shape, fold and trace rules get the node, then its operands.
DTypeRule: TypeAlias = Callable[[Node], DType | Sequence[DType | None] | None]
ShapeRule: TypeAlias = Callable[..., Shape | list[Shape]]
FoldRule: TypeAlias = Callable[..., Array | list[Array] | None]
CallRule: TypeAlias = Callable[[Node], list[tuple[Graph, Sequence[Value]]]]


class OpDef(NamedTuple):
    name: str
    operands: tuple[str, ...]  # "bias?" is optional; "values*" takes all that remain; "values?*" is both
    dtype: DTypeRule
    shape: ShapeRule
    traits: Traits
    options: Any = None  # a named tuple class, named like the schema's table; its defaults stand for no table
    outputs: int | None = 1  # None if the number varies
    fold: FoldRule | None = None  # computes the outputs from arrays, or declines with None
    folds_lazily: bool = False  # `fold` never declines and only rearranges, so it can wait until weights are written
    trace: FoldRule | None = None  # the same from `Value`s whose contents are partly known
    calls: CallRule | None = None  # pairs each subgraph with the values that flow into its inputs
    updates: tuple[int, ...] = ()  # the operands that are variable tensors, updated in place
    initial_states: tuple[int, ...] = ()  # the operands that are only read, and whose successors are the last outputs
    has_effects: bool = False  # it stays in the graph even if nothing reads its outputs
    decode: Callable[[bytes], Any] | None = None  # reads a custom op's options
    variant: "Callable[[Node], OpDef | None] | None" = None  # another definition, for nodes with other operands
    is_raised: bool = False  # a layer that passes make, which no file holds

    def arguments(self, node: Node) -> list[Value | None]:
        """The node's inputs, padded with None to the number of operands."""
        if self.operands and self.operands[-1].endswith("*"):
            return node.inputs
        return (node.inputs + [None] * len(self.operands))[: len(self.operands)]

    def operand_name(self, index: int) -> str:
        return self.operands[min(index, len(self.operands) - 1)].rstrip("?*")

    def check_arity(self, node: Node) -> None:
        variadic = bool(self.operands) and self.operands[-1].endswith("*")
        if not variadic and any(node.inputs[len(self.operands) :]):
            raise InvalidModelError(f"{node.place}: has {len(node.inputs)} operands, but takes {len(self.operands)}")
        for index in range(max(len(self.operands) - variadic, len(node.inputs) * variadic)):
            operand = self.operands[min(index, len(self.operands) - 1)]
            if node.optional_input(index) is None and "?" not in operand:
                raise InvalidModelError(f"{node.place}: its operand {self.operand_name(index)} is missing")
        if self.outputs is not None and len(node.outputs) != self.outputs:
            raise InvalidModelError(f"{node.place}: has {len(node.outputs)} outputs, but gives {self.outputs}")


# The families that most models use, which are searched before the others.
COMMON_FAMILIES = (
    "convolution", "conversion", "activation", "arithmetic", "layout", "matmul", "pooling",
    "joining", "padding", "reduction", "slicing", "resize", "generation", "indexing",
)  # fmt: skip
DEFINITIONS = Registry[OpDef](
    [f"tflite2tf.ops.{family}" for family in COMMON_FAMILIES], ["tflite2tf.ops", "tflite2tf.ops.raised"]
)
ANY_FLEX = f"CUSTOM:{PREFIX}*"  # the one key of all the TensorFlow ops that a model may embed


def define(names: str, operands: str, *, dtype: DTypeRule, shape: ShapeRule, traits: Traits, **details: Any) -> None:
    """Registers operators that share one definition. Custom ops are named `CUSTOM:<code>`."""
    if not callable(dtype) or not callable(shape):
        raise TypeError(f"{names} needs a dtype rule and a shape rule")
    for name in names.split():
        DEFINITIONS.add(name, OpDef(name, tuple(operands.split()), dtype, shape, traits, **details))


def define_raised(names: str, operands: str, **details: Any) -> None:
    """Registers layers that raising makes. The details are those of `define`."""
    define(names, operands, is_raised=True, **details)


def add_traits(names: str, **traits: Any) -> None:
    """Gives further traits to operators that this family has defined."""
    for name in names.split():
        DEFINITIONS.amend(name, lambda definition: definition._replace(traits=definition.traits._replace(**traits)))


def define_integer_kernel(names: str, scaling: Scaling, **details: Any) -> None:
    """Says that operators of this family have an int8 kernel. The details are those of `IntegerKernel`."""
    add_traits(names, integer_kernel=IntegerKernel(scaling, **details))


def registry_key(node: Node) -> str | None:
    """The node's key among the definitions and the lowerings. A Flex op that is refused has none."""
    code = node.custom_code
    if not code.startswith(PREFIX) or (node.kind in DEFINITIONS and node.kind != ANY_FLEX):
        return node.kind
    return None if flex_refusal(code.removeprefix(PREFIX)) else ANY_FLEX


def definition_of(node: Node) -> OpDef | None:
    if node.op == "Const":
        return None
    definition = DEFINITIONS.get(registry_key(node) or "")
    if definition and definition.variant:
        definition = definition.variant(node) or definition
    return _giving_states(definition) if definition and node.gives_states else definition


@cache
def _giving_states(updating: OpDef) -> OpDef:
    """The same operator with a further output for each state. Its lowering returns those in any case."""

    def dtypes(node: Node) -> list[DType | None]:
        found = updating.dtype(node)
        results = [found] if found is None or isinstance(found, DType) else found
        states = [node.input(index).dtype for index in updating.updates]
        return [*results[: len(node.outputs) - len(states)], *states]

    def shapes(node: Node, *operands: Value | None) -> list[Shape]:
        found = updating.shape(node, *operands)
        return [*(found if isinstance(found, list) else [found]), *(node.input(i).shape for i in updating.updates)]

    return updating._replace(dtype=dtypes, shape=shapes, outputs=None, updates=(), initial_states=updating.updates)


_CONSTANT = moving(Axes.OPAQUE, codes=Codes.AS_REALS)


def traits_of(node: Node) -> Traits:
    if node.op == "Const":
        return _CONSTANT
    definition = definition_of(node)
    return definition.traits if definition else UNKNOWN
