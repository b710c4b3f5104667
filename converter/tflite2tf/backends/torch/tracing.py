"""Reaches the inner tensors of a module as it is written, by watching the PyTorch functions that it calls.

A tensor is known by its `Place`: the lines of the source that led to the call, and how often they have done so.
"""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch

Place: TypeAlias = Hashable


class Made(NamedTuple):
    """How a tensor was computed."""

    place: Place
    function: Callable[..., Any]
    inputs: list[Any]  # a `Made` for each tensor that the function took, or None for one that no call gave
    results: list[Any]  # the same for each that it gave
    shape: tuple[int, ...]


def made(tensor: Any) -> Made | None:
    return getattr(tensor, "tflite2tf_made", None)


def _tensors_in(nested: Any) -> Iterator[Any]:
    if isinstance(nested, torch.Tensor):
        yield nested
    elif isinstance(nested, list | tuple):
        for item in nested:
            yield from _tensors_in(item)


def _mapped(function: Callable[[Any], Any], nested: Any) -> Any:
    if isinstance(nested, torch.Tensor):
        return function(nested)
    if isinstance(nested, list | tuple) and any(True for _ in _tensors_in(nested)):
        return type(nested)([_mapped(function, item) for item in nested])
    return nested


class Trace(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """While it is entered, it keeps the `wanted` tensors, and hands on a pin in place of what was computed."""

    def __init__(self, source: str, wanted: Collection[Place] = (), pins: Mapping[Place, Any] = {}) -> None:
        super().__init__()
        self.found: dict[Place, Any] = {}
        self._source = source
        self._wanted = wanted
        self._pins = pins
        self._visits: Counter[Hashable] = Counter()

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        result = function(*arguments, **(keywords or {}))
        inputs = [made(tensor) for tensor in _tensors_in([arguments, list((keywords or {}).values())])]
        lines = self._lines()
        results: list[Made] = []

        def noted(tensor: Any) -> Any:
            self._visits[lines] += 1
            place = lines, self._visits[lines]
            if place in self._wanted:
                self.found[place] = tensor.clone()
            if place in self._pins and self._pins[place].shape == tensor.shape:
                tensor = self._pins[place].to(tensor.dtype)
            own = tensor.detach()  # a new object, as a function may return its very operand
            own.tflite2tf_made = Made(place, function, inputs, results, tuple(tensor.shape))
            results.append(own.tflite2tf_made)
            return own

        return _mapped(noted, result)

    def _lines(self) -> Hashable:
        """Returns the instruction at which each function of the source is now."""
        lines = []
        frame: Any = sys._getframe()
        while frame is not None:
            if frame.f_code.co_filename == self._source:
                lines.append((frame.f_code.co_firstlineno, frame.f_lasti))
            frame = frame.f_back
        return tuple(lines)


def corresponding(ours: Sequence[Any], theirs: Sequence[Any]) -> dict[Place, Place]:
    """Pairs the places of two traced calls: from their outputs back, through functions that are the same."""
    pending = [(made(a), made(b)) for a, b in zip(ours, theirs)]
    pairs: dict[Place, Place] = {}
    for a, b in pending:
        if a is None or b is None or a.place in pairs or a.shape != b.shape:
            continue
        pairs[a.place] = b.place
        if a.function == b.function and len(a.inputs) == len(b.inputs):
            pending += zip(a.inputs, b.inputs)
            pending += zip(a.results, b.results)
    return pairs
