"""Runs a graph on several calls at once, a stretch of operators at a time. The tensors stay in the worker."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tflite2tf.backends.tflite.writer import TfliteWriter
from tflite2tf.ir import Array, Graph, Model, Node, Signature, Value
from tflite2tf.quantizer.calibration import CALIBRATOR
from tflite2tf.quantizer.probes import Stretch
from tflite2tf.runtimes.model_bytes import source_of


class Stepper:
    """A layer's result comes back as [calls, places, channels], with the same sample of places each time."""

    def __init__(self, model: Model, graph: Graph, calls: list[list[Array]]) -> None:
        """Each call has an array for each input of the graph. There is one stepper at a time."""
        self._model = model
        self._numbers = {value: number for number, value in enumerate(graph.values())}
        self._stored: dict[Value, list[Node]] = {}  # the nodes that make each value which depends on no input
        self._ahead: list[Node] = []
        for node in graph.nodes:
            if all(value in self._stored for value in node.operands):
                makers = [*self._makers_of(node.operands), node]
                self._stored.update(dict.fromkeys(node.outputs, makers))
            else:
                self._ahead.append(node)
        self._held = list(graph.inputs)
        CALIBRATOR.call("hold", [dict(enumerate(call)) for call in calls])

    def look_ahead(self, layers: Sequence[Node]) -> list[Array]:
        """Runs the rest of the graph, and returns the results of these layers."""
        return self._run(self._ahead, layers, kept=self._held)

    def go_to(self, layer: Node) -> Array:
        """Returns the layer's result, and stops before it. So the next step runs the layer again, as it is by then."""
        position = self._ahead.index(layer)
        passed, self._ahead = self._ahead[:position], self._ahead[position:]
        needed = {value for node in self._ahead for value in node.operands}
        known = [*self._held, *(value for node in passed for value in node.outputs)]
        [result] = self._run([*passed, layer], [layer], kept=[value for value in known if value in needed])
        return result

    def _makers_of(self, values: Iterable[Value]) -> list[Node]:
        """Returns the nodes that make the stored ones among these, in order."""
        return list(dict.fromkeys(maker for value in values for maker in self._stored.get(value, ())))

    def _run(self, nodes: list[Node], layers: Sequence[Node], kept: list[Value]) -> list[Array]:
        """Runs the nodes as a model of their own. Afterward the worker holds the `kept` tensors."""
        operands = dict.fromkeys(value for node in nodes for value in node.operands)
        inputs = [value for value in self._held if value in operands]
        new = [value for value in kept if value not in self._held]
        watched = [layer.output for layer in layers]
        view = Graph(inputs=inputs, outputs=[*new, *watched], nodes=[*self._makers_of(operands), *nodes])
        signatures = {"": Signature("", view, {}, {}, True)}
        writer = TfliteWriter(replace(self._model, graphs=view.reachable(), signatures=signatures, metadata={}))
        indices = writer.indices_in(view)
        stretch = Stretch(
            inputs={self._numbers[value]: indices[value] for value in inputs},
            outputs={self._numbers[value]: indices[value] for value in new},
            dropped=[self._numbers[value] for value in self._held if value not in kept],
            watched=[indices[value] for value in watched],
        )
        self._held = kept
        model = writer.loadable()
        results: list[Array] = CALIBRATOR.call("step", source_of(model), stretch)
        return results
