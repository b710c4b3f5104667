"""The user's own .tflite, or a part of it, in LiteRT. Its tensors go by their indices in that file."""

from collections.abc import Collection, Iterator, Mapping

from tflite2tf.analyses.state_slots import written_slots
from tflite2tf.backends.tflite.loading import loadable, with_trap
from tflite2tf.containers import ModelFile
from tflite2tf.inputs import original_card
from tflite2tf.ir import Graph, Model
from tflite2tf.runtimes.kernels import XNNPACK, trusted_kernels
from tflite2tf.runtimes.litert import Entry, LiteRTSession, Setup

Wanted = Mapping[str, Collection[int]]  # the inner tensors that calls will ask for, by signature


class Original:
    def __init__(self, file: ModelFile, whole: Model, part: Model | None = None) -> None:
        """`whole` is the file's typed op graph. With a `part` that is cut from it, only that is run."""
        self._file = file
        self._whole = whole
        self._part = part
        self.model = part or whole
        self._entries = {
            key: Entry.of(signature, _subgraph_of(signature.graph)) for key, signature in self.model.signatures.items()
        }

    def session(self, wanted: Wanted | None = None, kernels: str | None = None, is_exact: bool = True) -> LiteRTSession:
        """Returns a session on these kernels, or else on the most exact ones that get through its first call.

        Unless `is_exact`, the choice starts from the other end, with the default kernels, as an app's does.
        """
        choices = [kernels] if kernels else trusted_kernels(self._whole)
        setups = self._setups(wanted or {}, choices if is_exact else choices[::-1])
        session = LiteRTSession("original", self.model, next(setups), self._entries, fallbacks=setups)
        session.card = original_card(self._whole, self.model)
        session.has_state = bool(written_slots(signature.graph for signature in self.model.signatures.values()))
        return session

    def sessions(self, wanted: Wanted) -> Iterator[LiteRTSession]:
        """Yields a session on each set of kernels, the most exact first. Each takes the place of the one before."""
        for setup in self._setups(wanted, trusted_kernels(self._whole)):
            yield LiteRTSession("reference", self.model, setup, self._entries)

    def failing_in(self, graph: Graph, kernels: str) -> LiteRTSession:
        """Returns a session on a copy that fails if, and only if, it enters this subgraph."""
        trapped = with_trap(self.model, _subgraph_of(graph))
        return LiteRTSession("probe", self.model, Setup(trapped, kernels), self._entries)

    def _setups(self, wanted: Wanted, choices: list[str]) -> Iterator[Setup]:
        plain = loadable(self._file, self._whole, self._part, {})
        for kernels in choices:
            if kernels == XNNPACK and any(wanted.values()):
                # XNNPACK keeps no inner tensors, so it is first tried with the wanted ones as outputs.
                outputs = {self._entries[key].subgraph: tensors for key, tensors in wanted.items()}
                yield Setup(loadable(self._file, self._whole, self._part, outputs), kernels, gives_inner_tensors=True)
            yield Setup(plain, kernels, gives_inner_tensors=kernels != XNNPACK)


def _subgraph_of(graph: Graph) -> int:
    assert graph.origin is not None
    return graph.origin.subgraph
