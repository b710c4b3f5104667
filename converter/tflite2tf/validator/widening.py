"""For a runtime that holds 64-bit numbers in 32 bits. Its results are widened again, and so judged by their values."""

from collections.abc import Mapping

from tflite2tf.ir import Array, DType, Model, Value
from tflite2tf.runtimes.candidate import Candidate, Named

_NARROW = {"int64": "int32", "uint64": "uint32", "float64": "float32", "complex128": "complex64"}


def _widened(value: Value | None, array: Array) -> Array:
    dtype = value.dtype if value and value.dtype else DType.STRING
    return array.astype(dtype.numpy) if _NARROW.get(dtype) == array.dtype.name else array


class Widened(Candidate):
    narrows_64_bits = True

    def __init__(self, narrow: Candidate, model: Model) -> None:
        self._narrow, self._model = narrow, model
        self.reachable, self.optimizer = narrow.reachable, narrow.optimizer

    def reset(self) -> None:
        self._narrow.reset()

    def outputs(self, key: str, feeds: Named) -> Named:
        return self._widen(key, {}, self._narrow.outputs(key, feeds))[1]

    def inner(
        self, key: str, feeds: Named, wanted: list[Value], pins: Mapping[Value, Array] | None
    ) -> tuple[dict[Value, Array], Named]:
        return self._widen(key, *self._narrow.inner(key, feeds, wanted, pins))

    def optimized(
        self, key: str, feeds: Named, wanted: list[Value], pins: Mapping[Value, Array], cuts: list[Value]
    ) -> tuple[dict[Value, Array], Named]:
        return self._widen(key, *self._narrow.optimized(key, feeds, wanted, pins, cuts))

    def to_tflite(self) -> bytes:
        return self._narrow.to_tflite()

    def _widen(self, key: str, tensors: dict[Value, Array], outputs: Named) -> tuple[dict[Value, Array], Named]:
        self.reachable = self._narrow.reachable  # a call may have shown that its inner tensors cannot be trusted
        values = self._model.signatures[key].outputs
        return (
            {value: _widened(value, array) for value, array in tensors.items()},
            {name: _widened(values.get(name), array) for name, array in outputs.items()},
        )
