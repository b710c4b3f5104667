"""An op graph or a .tflite export in LiteRT."""

from tflite2tf.backends.tflite.loading import writer_for_litert
from tflite2tf.backends.tflite.writer import TfliteWriter
from tflite2tf.cards import Card
from tflite2tf.ir import Model, Value
from tflite2tf.ir.copying import copy_model
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.export_session import ExportSession, Setting
from tflite2tf.runtimes.kernels import XNNPACK
from tflite2tf.runtimes.litert import Entry, LiteRTSession, Setup
from tflite2tf.runtimes.model_bytes import Loadable
from tflite2tf.runtimes.session import Mode, Named, Query, Results, Tap, Way, missing_signature, require_inputs
from tflite2tf.runtimes.worker import LITERT, Worker


def session_of(name: str, model: Model, kernels: str) -> LiteRTSession:
    """Writes the op graph as it now is, and returns a session that has a tap for each of its values."""
    writer = TfliteWriter(model)
    indices = {value: index for value, (_, index) in writer.indices().items()}
    entries = {
        key: Entry.of(signature, model.graphs.index(signature.graph), indices.__getitem__)
        for key, signature in model.signatures.items()
    }
    session = LiteRTSession(name, model, Setup(writer.loadable(), kernels), entries)
    session.taps = {value: Tap(index) for value, index in indices.items()}
    return session


class TfliteSession(ExportSession):
    """Runs the export's very file. Only to pin tensors does it need an edited copy."""

    def __init__(self, export: ExportFile, setting: Setting) -> None:
        super().__init__(export, setting)
        self._model = setting.read_tflite(export.path)
        source: Loadable = str(export.path)
        if self._model.has_external_buffers or self._model.was_compressed:  # the interpreter reads neither
            source = TfliteWriter(self._model, in_place=True).loadable()
        self._plain = LiteRTSession("export", self._model, Setup(source, setting.kernels))
        self._inner = LiteRTSession("export", self._model, Setup(source, setting.kernels, gives_inner_tensors=True))
        self._pinned: dict[tuple[str, frozenset[int]], PinnedCopy] = {}
        if setting.model is not None and setting.kernels != XNNPACK:
            places = TfliteWriter(setting.model).indices()
            values = (value for graph in self._model.graphs for value in graph.values())
            names = {(value.origin.subgraph, value.origin.tensor): value.name for value in values if value.origin}
            self.taps = {value: Tap(place[1]) for value, place in places.items() if names.get(place) == value.name}

    @staticmethod
    def worker_for(export: ExportFile) -> Worker:
        return LITERT

    @property
    def runtime(self) -> str:
        return self._plain.runtime

    @property
    def card(self) -> Card:
        return self._plain.card

    def reset(self) -> None:
        for session in (self._plain, self._inner, *(copy.session for copy in self._pinned.values())):
            session.reset()

    def _first_state(self, way: Way, key: str, feeds: Named) -> Named:
        return {}

    def _run(self, query: Query) -> Results:
        if not query.pins:
            session = self._plain if query.way.mode is Mode.PLAIN else self._inner
            return session.call(query.key, query.feeds, query.wanted, way=query.way)
        purpose = query.key, frozenset(query.pins)
        if purpose not in self._pinned:
            name = f"pinned copy {len(self._pinned)}"
            self._pinned[purpose] = PinnedCopy(name, self._model, *purpose, self._setting.kernels)
        return self._pinned[purpose].call(query)


class PinnedCopy:
    """A copy in which the readers of some tensors read new inputs. All tensors keep their indices."""

    def __init__(self, name: str, model: Model, key: str, pinned: frozenset[int], kernels: str) -> None:
        if key not in model.signatures:
            raise missing_signature(key)
        model = copy_model(model)
        self._signature = model.signatures[key]
        graph = self._signature.graph
        latest = {value.tensor_index: value for value in graph.values() if value.origin}
        stand_ins = {}
        for index in sorted(pinned & latest.keys()):
            value = latest[index]
            stand_in = stand_ins[index] = Value(value.name, value.dtype, value.shape, value.quantization)
            for reader in value.readers:
                reader.inputs = [stand_in if operand is value else operand for operand in reader.inputs]
            graph.inputs.append(stand_in)
            graph.outputs.append(value)
        writer = writer_for_litert(model)
        places = writer.indices()
        self._stand_ins = {index: places[stand_in][1] for index, stand_in in stand_ins.items()}
        self.session = LiteRTSession(name, model, Setup(writer.loadable(), kernels, gives_inner_tensors=True))

    def call(self, query: Query) -> Results:
        require_inputs(self._signature.inputs, query.feeds)
        feeds = {value.tensor_index: query.feeds[name] for name, value in self._signature.inputs.items()}
        feeds |= {stand_in: query.pins[index] for index, stand_in in self._stand_ins.items()}
        return self.session.call(query.key, feeds, query.wanted)
