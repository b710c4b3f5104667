"""Shows a float model the user's data, and learns what its tensors hold."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from tflite2tf.analyses.effects import has_effects
from tflite2tf.analyses.state_slots import read_slots, written_slots
from tflite2tf.analyses.stored_values import stored_source
from tflite2tf.backends.tflite.writer import TfliteWriter
from tflite2tf.inputs import Sample
from tflite2tf.ir import Array, DType, Graph, Model, Node, Quantization, Signature, Value
from tflite2tf.passes.rewriting.nodes import entry_graphs
from tflite2tf.quantization.statistics import Moments, Seen
from tflite2tf.quantizer.layers import Layer
from tflite2tf.quantizer.probes import Nested, Probe
from tflite2tf.runtimes.model_bytes import Loadable, source_of
from tflite2tf.runtimes.worker import Worker

CALIBRATOR = Worker("tflite2tf.quantizer.child", "LiteRT", OPENBLAS_NUM_THREADS="1")  # its products are small

_MOST_CHANNELS = 4096  # a longer last axis is a vocabulary or a time, and is watched as a whole
_MOST_PRODUCTS = 2**22  # in the covariance of one layer's inputs
_MOST_PRODUCTS_IN_ALL = 2**28


@dataclass
class Calibration:
    tensors: dict[Value, Seen] = field(default_factory=dict)  # without those that no call has reached
    layers: dict[Node, Moments] = field(default_factory=dict)
    photos: dict[Value, Array] = field(default_factory=dict)  # what the inputs that took any get for black and white
    scales: dict[Value, Quantization] = field(default_factory=dict)  # that these are to get, if their kernels allow it


def calibrate(
    model: Model, samples: Iterable[Sample], watches_tensors: bool, watches_layers: bool = True
) -> Calibration:
    """Each sample starts from fresh state. Without `watches_tensors`, only the layers' inputs are watched."""
    probes = _Probes(model, watches_tensors, watches_layers)
    has_state = bool(written_slots(entry_graphs(model)))
    try:
        CALIBRATOR.call("start", list(map(source_of, probes.models)), probes.probes)
        photos = {}
        for sample in samples:
            signature = model.signatures[sample.signature]
            for name, fitted in sample.fitted.items():
                if fitted.black_and_white is not None:
                    photos[signature.inputs[name]] = fitted.black_and_white
            names = {value: name for name, value in signature.inputs.items()}
            calls = [[call[names[value]] for value in signature.graph.inputs] for call in sample.calls]
            CALIBRATOR.call("watch", probes.graphs.index(signature.graph), calls, has_state)
        return replace(probes.results(), photos=photos)
    finally:
        CALIBRATOR.release()


class _Probes:
    """Writes the models that give the watched tensors as outputs, since XNNPACK keeps no others."""

    def __init__(self, model: Model, watches_tensors: bool, watches_layers: bool) -> None:
        self._model = model
        self._room = _MOST_PRODUCTS_IN_ALL
        entries = entry_graphs(model)
        self.graphs = list(entries)
        for graph in self.graphs:
            for node in _replayed(graph):
                self.graphs += [callee for callee in dict.fromkeys(node.graphs) if callee not in self.graphs]
        self._watched = {graph: _activations(graph) if watches_tensors else [] for graph in self.graphs}
        self._layers = {graph: _watched_layers(graph) if watches_layers else [] for graph in self.graphs}
        self._indices: dict[Value, int] = {}
        self.models: list[Loadable] = []
        self.probes: list[Probe] = []
        self._add(entries, gives_outputs=False)
        for graph in self.graphs[len(entries) :]:
            self._add([graph], gives_outputs=True)

    def results(self) -> Calibration:
        found = Calibration()
        for number, graph in enumerate(self.graphs):
            tensors, layers = CALIBRATOR.call("results", number)
            found.tensors |= {value: seen for value in self._watched[graph] if (seen := tensors[self._indices[value]])}
            found.layers |= {layer.node: moments for layer, moments in zip(self._layers[graph], layers) if moments}
        return found

    def _add(self, graphs: list[Graph], gives_outputs: bool) -> None:
        # A view of each graph, with more outputs.
        tapped = {graph: replace(graph, outputs=self._taps(graph)) for graph in graphs}
        callees = dict.fromkeys(callee for graph in graphs for callee in graph.reachable()[1:])
        signatures = {str(number): Signature("", view, {}, {}, True) for number, view in enumerate(tapped.values())}
        writer = TfliteWriter(replace(self._model, graphs=[*tapped.values(), *callees], signatures=signatures))
        for subgraph, (graph, view) in enumerate(tapped.items()):
            indices = writer.indices_in(view)
            self._indices |= indices
            nested = [
                Nested(node.op, [indices[value] for value in node.operands], list(map(self.graphs.index, node.graphs)))
                for node in _replayed(graph)
            ]
            probe = Probe(
                model=len(self.models),
                subgraph=subgraph,
                inputs=[indices[value] for value in graph.inputs],
                outputs=[indices[value] for value in graph.outputs] if gives_outputs else [],
                tensors={indices[value]: _channels(value) for value in self._watched[graph]},
                layers=[
                    (indices[layer.input], layer.groups, layer.depth, layer.slides or (), self._has_room_for(layer))
                    for layer in self._layers[graph]
                ],
                nested=nested,
            )
            self.probes.append(probe)
        self.models.append(writer.loadable())

    def _taps(self, graph: Graph) -> list[Value]:
        handed_on = [value for node in _replayed(graph) for value in node.operands]
        wanted = (*self._watched[graph], *(layer.input for layer in self._layers[graph]), *handed_on)
        computed = [value for value in wanted if value.producer is not None and value.constant is None]
        return list(dict.fromkeys([*graph.outputs, *computed]))

    def _has_room_for(self, layer: Layer) -> bool:
        size = layer.groups * layer.depth**2
        if size > min(_MOST_PRODUCTS, self._room):
            return False
        self._room -= size
        return True


def _activations(graph: Graph) -> list[Value]:
    floats = (value for value in graph.values() if value.dtype is DType.FLOAT32)
    return [value for value in floats if not stored_source(value) and value not in graph.variables]


def _watched_layers(graph: Graph) -> list[Layer]:
    layers = filter(None, map(Layer.of, graph.nodes))
    return [
        each for each in layers if each.slides is not None and not each.stored_codes and not stored_source(each.input)
    ]


def _replayed(graph: Graph) -> list[Node]:
    """Returns the loops and branches that can be run again by themselves: those without state or tensor lists."""

    def is_plain(node: Node) -> bool:
        has_handles = any(value.dtype is None or value.dtype.is_handle for value in (*node.operands, *node.outputs))
        return not has_handles and not has_effects(node, {}) and not read_slots(node.graphs)

    return [node for node in graph.nodes if node.op in ("WHILE", "IF") and is_plain(node)]


def _channels(value: Value) -> int:
    size = value.shape[-1] if value.shape else None
    return size if isinstance(size, int) and 0 < size <= _MOST_CHANNELS else 1
