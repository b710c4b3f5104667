"""The user's own .tflite as an app runs it: in XNNPACK, or else on the first of the other kernels that can."""

from functools import cached_property

from tflite2tf.analyses.state_slots import written_slots
from tflite2tf.backends.tflite.loading import loadable
from tflite2tf.backends.tflite.session import PinnedCopy
from tflite2tf.cards import Card
from tflite2tf.containers import ModelFile
from tflite2tf.inputs import original_card
from tflite2tf.ir import Model
from tflite2tf.ir.copying import copy_model
from tflite2tf.runtimes.kernels import trusted_kernels
from tflite2tf.runtimes.litert import Entry, LiteRTSession, NoKernels, Setup
from tflite2tf.runtimes.session import Mode, Named, Query, Results, Session, Tap, Way


class AppSession(Session):
    """Its outputs are those of the very file. Inner tensors come from copies that list them, on the same kernels."""

    def __init__(self, name: str, file: ModelFile, whole: Model, part: Model | None = None) -> None:
        """`whole` is the file's typed op graph. With a `part` that is cut from it, only that is run."""
        super().__init__()
        self._name = name
        self._file = file
        self._whole = whole
        self._part = part
        self._model = part or whole
        graphs = [signature.graph for signature in self._model.signatures.values()]
        self._entries = {
            key: Entry.of(signature, signature.graph.origin.subgraph)
            for key, signature in self._model.signatures.items()
            if signature.graph.origin
        }
        self.has_state = bool(written_slots(graphs))
        for graph in graphs:
            latest = {value.tensor_index: value for value in graph.values() if value.origin}
            self.taps = {**self.taps, **{value: Tap(index) for index, value in latest.items()}}
        self._plain: LiteRTSession | None = None
        self._remark = ""
        self._listing: dict[str, LiteRTSession] = {}
        self._pinned: dict[str, PinnedCopy] = {}
        self._purposes: dict[tuple[Mode, str], frozenset[object]] = {}  # the tensors that each copy was made for

    @property
    def runtime(self) -> str:
        return self._plain.runtime + self._remark if self._plain else ""

    @cached_property
    def card(self) -> Card:
        return original_card(self._whole, self._model)

    def reset(self) -> None:
        copies = (*self._listing.values(), *(copy.session for copy in self._pinned.values()))
        for session in filter(None, (self._plain, *copies)):
            session.reset()

    def _first_state(self, way: Way, key: str, feeds: Named) -> Named:
        return {}

    def _run(self, query: Query) -> Results:
        if query.way.mode is Mode.PLAIN:
            return self._call_plain(query)
        assert self._plain is not None, "the first call chooses the kernels"
        key, kernels = query.key, self._plain.kernels
        name = f"{self._name} {query.way.mode.value} {key}"
        is_new = self._purposes.get((query.way.mode, key)) != frozenset(query.wanted)
        self._purposes[query.way.mode, key] = frozenset(query.wanted)
        if query.way.mode is Mode.PINNED:
            if is_new:
                self._pinned[key] = PinnedCopy(name, self._model, key, frozenset(query.pins), kernels)
            return self._pinned[key].call(query)
        if is_new:
            listed = {self._entries[key].subgraph: list(map(int, query.wanted))}
            setup = Setup(loadable(self._file, self._whole, self._part, listed), kernels, gives_inner_tensors=True)
            self._listing[key] = LiteRTSession(name, self._model, setup, self._entries)
        return self._listing[key].call(key, query.feeds, query.wanted)

    def _call_plain(self, query: Query) -> Results:
        if self._plain is not None:
            return self._plain.call(query.key, query.feeds)
        try:
            return self._first_call(query, self._part)
        except NoKernels:
            custom_ops = _custom_ops(self._model)
            if not custom_ops:
                raise
            from tflite2tf.backends.tflite.builtins import to_builtins_where_possible  # slow to load

            rewritten = to_builtins_where_possible(copy_model(self._model))
            if _custom_ops(rewritten) == custom_ops:
                raise
        results = self._first_call(query, rewritten)
        self._remark = ", with builtin operators for its custom ones"
        return results

    def _first_call(self, query: Query, part: Model | None) -> Results:
        """Chooses the kernels. A failure may be due to the inputs, so it settles nothing."""
        model = loadable(self._file, self._whole, part, {})
        setups = (Setup(model, kernels) for kernels in reversed(trusted_kernels(self._whole)))
        session = LiteRTSession(self._name, part or self._whole, next(setups), self._entries, fallbacks=setups)
        results = session.call(query.key, query.feeds)
        self._plain = session
        self._part = part
        self._model = session.model
        return results


def _custom_ops(model: Model) -> int:
    return sum(node.op == "CUSTOM" for node in model.nodes())
