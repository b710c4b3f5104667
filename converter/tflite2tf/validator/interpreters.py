"""One model in LiteRT, with an interpreter, and so a state, for each part of a batch."""

from collections.abc import Iterable

from tflite2tf.ir import Array
from tflite2tf.runtimes.model_bytes import Loadable, TemporaryModel
from tflite2tf.runtimes.worker import LITERT, TIMEOUT_SECONDS


class Interpreters:
    def __init__(self, name: str, model: Loadable, resolver: str, keeps_inner_tensors: bool = False) -> None:
        """They replace any earlier ones of that name."""
        self._name, self._model = name, model
        self._settings = model.path if isinstance(model, TemporaryModel) else model, resolver, keeps_inner_tensors
        self._loaded: set[int] = set()
        self.timeout: float = TIMEOUT_SECONDS

    def reset(self) -> None:
        """The next calls start from fresh state."""
        self._loaded.clear()

    def invoke(self, subgraph: int, feeds: dict[int, Array], wanted: Iterable[int], part: int = 0) -> dict[int, Array]:
        slot = f"{self._name} {part}"
        if part not in self._loaded:
            LITERT.call("load", slot, *self._settings)
            self._loaded.add(part)
        results: dict[int, Array] = LITERT.call("invoke", slot, subgraph, feeds, list(wanted), timeout=self.timeout)
        return results
