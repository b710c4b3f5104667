"""One of the two models of a comparison, loaded in its runtime. Its inner tensors come and go as real numbers."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tflite2tf.cards import Card, Port, Ports
from tflite2tf.comparing.ends import in_shape
from tflite2tf.comparison.distances import reals_of
from tflite2tf.ir import Array, Model, Value
from tflite2tf.runtimes.session import INNER, PINNED, Named, Session
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.validator.inputs import as_input


class Side:
    def __init__(self, label: str, session: Session, card: Card, model: Model | None, is_file: bool) -> None:
        """`model` is the op graph that the session's taps go by. It `is_file` if it is a .tflite, and no export."""
        self.label = label
        self.session = session
        self.card = {key: Ports(*map(_without_state, ports)) for key, ports in card.items()}
        self.model = model
        self.is_file = is_file

    def reset(self) -> None:
        if self.session.has_state:
            self.session.reset()

    def outputs(self, key: str, feeds: Named) -> Named:
        """Runs it as its users do."""
        return self.session.call(key, feeds).outputs

    def can_give(self, key: str, value: Value) -> bool:
        """Tells whether it hands out the value. Some runtimes know that only after their first call."""
        return value in self.session.taps or value in self._inputs(key)

    def tensors(self, key: str, feeds: Named, wanted: Collection[Value]) -> dict[Value, Array]:
        """Returns what the values hold, in the layout that the .tflite has."""
        return self._call(key, feeds, wanted, None)

    def pinned_tensors(
        self, key: str, feeds: Named, own: Mapping[Value, Array], pins: Mapping[Value, Array]
    ) -> dict[Value, Array]:
        """Returns what the values hold if their readers get the pins instead. `own` is from `tensors`."""
        stored = {value: _stored(value, pins.get(value), array) for value, array in own.items()}
        return self._call(key, feeds, list(own), stored)

    def _call(
        self, key: str, feeds: Named, wanted: Collection[Value], pins: Mapping[Value, Array] | None
    ) -> dict[Value, Array]:
        inputs = self._inputs(key)
        known = self.session.taps
        taps = {value: known[value] for value in wanted if value in known and value not in inputs}
        found = {value: feeds[inputs[value]] for value in wanted if value in inputs}
        tensors = [tap.tensor for tap in taps.values()]
        try:
            if pins is None:
                results = self.session.call(key, feeds, tensors, way=INNER).tensors
            else:
                feeds = feeds | {inputs[value]: pins[value] for value in found}
                pinned = {tap.tensor: tap.pin(pins[value]) for value, tap in taps.items()}
                results = self.session.call(key, feeds, tensors, way=PINNED, pins=pinned).tensors
            found |= {value: tap.read(results[tap.tensor]) for value, tap in taps.items() if tap.tensor in results}
            return {value: _in_files_layout(value, reals_of(value, array)) for value, array in found.items()}
        except ValueError as error:
            raise RuntimeFailure(f"an inner tensor has another shape than it should: {error}") from error

    def _inputs(self, key: str) -> dict[Value, str]:
        return {value: name for name, value in self.model.signatures[key].inputs.items()} if self.model else {}


def _without_state(ports: Mapping[str, Port]) -> dict[str, Port]:
    return {name: port for name, port in ports.items() if port.role != "state"}


def _in_files_layout(value: Value, array: Array) -> Array:
    order = value.origin.permutation if value.origin else None
    return array.transpose(np.argsort(order)) if order else array


def _stored(value: Value, pin: Array | None, own: Array) -> Array:
    """Returns the pin in the value's own type and layout. Without one that fits, the value keeps its numbers."""
    reals = None if pin is None else in_shape(pin, own.shape)
    reals = own if reals is None else reals
    order = value.origin.permutation if value.origin else None
    reals = reals.transpose(order) if order else reals
    return np.asarray(as_input(reals, value) if value.is_quantized else reals, order="C", dtype=_type(value, own))


def _type(value: Value, own: Array) -> np.dtype[Any]:
    return value.dtype.numpy if value.dtype else own.dtype
