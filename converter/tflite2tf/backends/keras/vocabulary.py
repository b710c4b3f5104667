"""What Keras adds to plain Python expressions: `keras.ops`, its way of indexing, and the names that it takes."""

from collections.abc import Sequence
from typing import Any

from tflite2tf.codegen.expressions import (
    ALL,
    Call,
    Code,
    Name,
    Operation,
    Subscript,
    Variable,
    call,
    shortest_index,
    subscript,
    text_of,
)
from tflite2tf.codegen.names import identifier
from tflite2tf.codegen.statements import Body

# The modules, helpers and parameters of a generated source, which no variable may hide.
RESERVED = frozenset(
    "keras layers ops model weights partial clamp constant eager_loop load_weights overlaps require_keras"
    " attention rotate rotate_pairs update_cache scatter_cache limit rounded ranges"
    " build_model initial_state state_inputs keep_record standard_settings contextmanager nullcontext".split()
)
# What Keras calls the operations behind each operator, and behind the functions that it names otherwise.
_OPERATIONS = {
    "+": ["add"],
    "-": ["subtract"],
    "*": ["multiply"],
    "/": ["divide", "true_divide"],
    "//": ["floor_divide"],
    "%": ["mod"],
    "ops.abs": ["abs", "absolute"],
    "attention": ["swapaxes", "dot_product_attention"],
    "rotate": ["split", "negative", "concatenate", "multiply", "add"],
    "rotate_pairs": ["get_item", "negative", "stack", "reshape", "multiply", "add"],
    "scatter_cache": "get_item equal where max reshape moveaxis maximum take_along_axis greater_equal".split(),
    "update_cache": ["clip", "reshape", "subtract", "take_along_axis", "equal", "where"],
    "ops.rms_normalization": ["rms_norm"],
    "clamp": ["maximum", "minimum"],
    "limit": ["maximum", "minimum"],
    "rounded": ["fake_quant_with_min_max_vars"],
}
# The operations in a row that a helper puts on the main path.
_DEPTHS = {
    "attention": 3,
    "rotate": 5,
    "rotate_pairs": 6,
    "update_cache": 2,
    "scatter_cache": 2,
    "clamp": 2,
    "limit": 2,
}


def ops(name: str, /, *arguments: Any, **keywords: Any) -> Call:
    return call(f"ops.{name}", *arguments, **keywords)


def indexed(x: Code, index: Sequence[Any]) -> Code:
    """Returns `x[index]` for a tensor. Each entry is a number, a variable or a slice of those."""
    entries = shortest_index(index)
    if len(entries) == 1 and isinstance(entries[0], slice):  # a functional model takes no lone slice
        entries.append(...)
    return subscript(x, *entries) if entries else x


def indexed_along(x: Code, axis: int, entry: Any, rank: int) -> Code:
    """Returns a tensor of this rank, indexed on one axis."""
    return indexed(x, [entry if other == axis else ALL for other in range(rank)])


def variable_stem(variable: Variable) -> str:
    """Returns the name that a variable would like. `model` and `ranges` are only for those that keep their names."""
    hint = text_of(variable.hint)
    return hint if hint in ("model", "ranges") and variable.keeps_name else identifier(hint, RESERVED)


def operation_count(code: Code) -> int:
    """Returns the most operations in a row that an expression stands for, apart from those of its parts."""
    return _DEPTHS.get(code.function.pattern, 1) if isinstance(code, Call) else 1


def operation_names(body: Body) -> set[str]:
    """Returns what Keras calls the operations in these statements, before it numbers them."""
    names: set[str] = set()
    for code in body.walk():
        if isinstance(code, Subscript):
            names.add("get_item")
        elif isinstance(code, Operation):
            names.update(name for operator in code.operators for name in _OPERATIONS[operator])
        elif isinstance(code, Name):
            module, _, function = code.pattern.rpartition(".")
            if code.pattern in _OPERATIONS:
                names.update(_OPERATIONS[code.pattern])
            elif module in ("ops", "keras.quantizers"):
                names.add(function)
    return names
