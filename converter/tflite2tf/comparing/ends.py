"""Pairs the signatures, inputs and outputs of two models, and brings their arrays into one form."""

from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import numpy as np

from tflite2tf.cards import Card, Port
from tflite2tf.comparison.scores import real_values
from tflite2tf.ir import Array, DType, dims
from tflite2tf.quantization.codes import nearest_codes
from tflite2tf.text.names import legal_name


class EndPair(NamedTuple):
    a: str
    b: str
    paired_by: str


def pair_signatures(first: Card, second: Card) -> dict[str, str]:
    """Returns B's key for each of A's that has one: the same, or that of the only one with such inputs and outputs."""
    pairs = {key: key for key in first if key in second}
    ours = [key for key in first if key not in pairs]
    theirs = [key for key in second if key not in pairs]
    if len(ours) == len(theirs) == 1:
        return pairs | {ours[0]: theirs[0]}

    def names(card: Card, key: str) -> list[set[str]]:
        return [set(ports) for ports in card[key]]

    for key in ours:
        alike = [other for other in theirs if names(second, other) == names(first, key) and other not in pairs.values()]
        if len(alike) == 1:
            pairs[key] = alike[0]
    return pairs


def pair_ends(
    first: Mapping[str, Port], second: Mapping[str, Port], by_structure: Mapping[str, str] | None = None
) -> list[EndPair]:
    """Returns the pairs in A's order. `by_structure` has the names of outputs that paired layers compute."""
    pairs: dict[str, EndPair] = {}

    def pair_those(paired_by: str, fits: Callable[[str, str], bool], needs_unique: bool = True) -> None:
        free = [name for name in second if name not in {pair.b for pair in pairs.values()}]
        found = {a: [b for b in free if fits(a, b)] for a in first if a not in pairs}
        for a, candidates in found.items():
            has_rival = len(candidates) > 1 or sum(candidates == others for others in found.values()) > 1
            b = next((name for name in candidates if name in free), None)
            if b is not None and not (needs_unique and has_rival):
                pairs[a] = EndPair(a, b, paired_by)
                free.remove(b)

    def are_alike(a: str, b: str) -> bool:
        return _may_align(first[a], second[b])

    pair_those("name", lambda a, b: a == b and are_alike(a, b))
    spellings = [{name: _spellings(name, port) for name, port in ports.items()} for ports in (first, second)]
    pair_those("name", lambda a, b: bool(spellings[0][a] & spellings[1][b]) and are_alike(a, b))
    pair_those("structure", lambda a, b: (by_structure or {}).get(a) == b)
    pair_those("shape", are_alike)
    pair_those("position", are_alike, needs_unique=False)
    pair_those("name", lambda a, b: a == b)
    pair_those("position", lambda a, b: len(first) == len(second) and _rank(first[a]) == _rank(second[b]))
    return [pairs[name] for name in first if name in pairs]


def _rank(port: Port) -> int:
    return len(port.shape or ())


def _spellings(name: str, port: Port) -> set[Hashable]:
    """Returns its names in a form that any format keeps. A number such as `%0` is none."""
    names = (name, *port.aliases, port.metadata.name, port.role)
    return {legal_name(each).replace("/", "_") for each in names if each and not each.startswith("%")}


def _may_align(first: Port, second: Port) -> bool:
    if first.shape is None or second.shape is None:
        return True
    if (first.dtype == "string") != (second.dtype == "string"):
        return False
    ours, theirs = (_channels_last(port.shape or (), port.channels_first) for port in (first, second))
    if len(ours) != len(theirs):
        return [size for size in ours if size not in (1, None)] == [size for size in theirs if size not in (1, None)]
    batch = len(ours) > 1
    forms = [(ours, theirs), (_channels_last(ours, True), theirs), (ours, _channels_last(theirs, True))]
    return any(dims.compatible(a[batch:], b[batch:]) for a, b in forms)


def _channels_last(shape: tuple[int | None, ...], is_moved: bool) -> tuple[int | None, ...]:
    return (shape[0], *shape[2:], shape[1]) if is_moved and len(shape) > 3 else shape


def port_reals(array: Array, port: Port) -> Array:
    """Returns what an input or output holds as real numbers, with its channels last if an option has moved them."""
    array = real_values(array, port)
    return np.moveaxis(array, 1, -1) if port.channels_first and array.ndim > 3 else array


def as_feed(reals: Array, port: Port) -> Array | None:
    """Returns the nearest that the input can take; or None if that has another shape."""
    dtype = DType(port.dtype)
    if (dtype is DType.STRING) != (reals.dtype == object):
        return None
    if port.channels_first and reals.ndim > 3:
        reals = np.moveaxis(reals, -1, 1)
    fed = reals if port.shape is None else in_shape(reals, port.shape)
    if fed is None:
        return None
    if dtype.is_integer and (port.codes or fed.dtype.kind == "f"):
        _, scale, zero_point = port.codes or ("", 1, 0)
        fed = nearest_codes(fed.astype(float), scale, zero_point, dtype.limits)
    return fed.astype(dtype.numpy, order="C")


def in_shape(array: Array, shape: tuple[int | None, ...]) -> Array | None:
    """Returns the array in a shape that differs by axes of size 1, by the place of its channels, or by its batch.

    A larger batch is filled with copies, and a smaller one has the first rows.
    """
    if dims.compatible(array.shape, shape):
        return array
    known = [1 if size is None else size for size in shape]
    if [size for size in array.shape if size != 1] == [size for size in known if size != 1]:
        return array.reshape(known)
    if array.ndim != len(shape) or array.ndim < 2 or not len(array):
        return None
    moved = [np.moveaxis(array, 1, -1), np.moveaxis(array, -1, 1)] if array.ndim > 3 else []
    for form in (array, *moved):
        if dims.compatible(form.shape[1:], shape[1:]):
            return form if shape[0] is None else form.take(np.arange(shape[0]) % len(form), axis=0)
    return None


def aligned(a: Array, b: Array, rows: tuple[int, int]) -> tuple[Array, Array] | None:
    """Returns two results in one shape, if they have one. `rows` are those of the batches that the models were fed."""
    if a.shape == b.shape:
        return a, b
    if a.size * rows[1] != b.size * rows[0]:  # as where one has found more boxes
        return None
    if a.size > b.size:
        trimmed = in_shape(a, b.shape)
        return None if trimmed is None else (trimmed, b)
    trimmed = in_shape(b, a.shape)
    return None if trimmed is None else (a, trimmed)
