"""How `run` calls an export, whatever its format, and without the original."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from tflite2tf.cards import Card
from tflite2tf.ir import Array
from tflite2tf.runtimes.candidate import Named


class Session(ABC):
    """A loaded model. Tensors go by `Port.tensor`, and its methods may raise RuntimeFailure."""

    card: Card
    runtime: str  # completes "Ran in ..."

    @abstractmethod
    def call(self, key: str, feeds: Named, fetches: list[str]) -> list[Array]: ...

    def inner_tensors(self) -> Mapping[str, str]:
        """What else `call` can fetch, by the names that the export's own tools show."""
        return {}

    def start(self, key: str) -> Named:
        """Clears the state that the model keeps, or gives the first state by input name, if the export knows it."""
        return {}
