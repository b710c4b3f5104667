"""What stands for what in one signature of the two models."""

from collections.abc import Iterator
from typing import NamedTuple

from tflite2tf.comparing.ends import pair_ends
from tflite2tf.comparing.layers import Layer, holders_of, layers_of
from tflite2tf.comparing.matching import Match, match_layers
from tflite2tf.comparing.rescaling import Rescaling
from tflite2tf.comparing.results import Unpaired
from tflite2tf.comparing.sides import Side
from tflite2tf.ir import Signature, Value
from tflite2tf.runtimes.session import Tap
from tflite2tf.validator.pairing import comparable_values


class TensorPair(NamedTuple):
    """Two tensors that should hold the same numbers, and the layers whose results they are."""

    a: Value
    b: Value
    match: Match


def _is_worth_naming(layer: Layer) -> bool:
    """Tells whether it is an export's, or computes real numbers. Inputs are named by themselves."""
    return layer.result.dtype is None or (layer.node is not None and layer.result.holds_reals)


class Pairs:
    def __init__(self, a: Side, b: Side, a_key: str, b_key: str) -> None:
        self.sides = a, b
        self.keys = a_key, b_key
        self.input_ports = a.card[a_key].inputs, b.card[b_key].inputs
        self.inputs = pair_ends(*self.input_ports)
        self._layers = [layers_of(self._signature(side).graph) if self.sides[side].is_file else [] for side in (0, 1)]
        self.matches: list[Match] = []  # between two .tflite files
        by_structure = {}
        if a.is_file and b.is_file:
            self.matches = match_layers(self._layers[0], self._layers[1], self._input_matches())
            by_structure = self._outputs_of_paired_layers()
        self.outputs = pair_ends(a.card[a_key].outputs, b.card[b_key].outputs, by_structure)
        self._namesakes = [] if a.model or b.model else self._by_names()
        self.rescaling = Rescaling(self.matches)

    @property
    def share_inputs(self) -> bool:
        """Whether any input is paired, or there are none."""
        return bool(self.inputs) or not any(self.input_ports)

    def _signature(self, side: int) -> Signature:
        model = self.sides[side].model
        assert model is not None
        return model.signatures[self.keys[side]]

    def _input_matches(self) -> list[Match]:
        ours, theirs = map(holders_of, self._layers)
        first, second = self._signature(0).inputs, self._signature(1).inputs
        return [Match(ours[first[pair.a]], theirs[second[pair.b]], pair.paired_by) for pair in self.inputs]

    def _outputs_of_paired_layers(self) -> dict[str, str]:
        ours, theirs = map(holders_of, self._layers)
        names = {theirs[value]: name for name, value in self._signature(1).outputs.items() if value in theirs}
        partners = {match.a: names[match.b] for match in self.matches if match.b in names}
        outputs = self._signature(0).outputs
        return {name: partners[ours[value]] for name, value in outputs.items() if ours.get(value) in partners}

    def unpaired_ends(self) -> Iterator[Unpaired]:
        for position, (kind, pairs) in enumerate((("input", self.inputs), ("output", self.outputs))):
            for side, model in enumerate("AB"):
                paired = {pair[side] for pair in pairs}
                ports = self.sides[side].card[self.keys[side]][position]
                yield from (Unpaired(kind, model, name) for name in ports if name not in paired)

    def unpaired_layers(self, matches: list[Match]) -> Iterator[Unpaired]:
        """Yields the layers that are in none of these matches."""
        paired = {layer for match in matches for layer in (match.a, match.b)}
        for model, layers in zip("AB", self._layers):
            left = (layer for layer in layers if layer not in paired and _is_worth_naming(layer))
            yield from (Unpaired("layer", model, layer.name) for layer in left)

    def tensors(self) -> list[TensorPair]:
        """Returns those that both models hand out. Each must have been called by now."""
        a, b = self.sides
        if a.is_file and b.is_file:
            found = [TensorPair(match.a.result, match.b.result, match) for match in self.matches]
        elif a.model and b.model:
            found = list(self._by_origin())
        elif a.is_file or b.is_file:
            found = []
        else:
            return self._namesakes
        return [
            pair
            for pair in found
            if pair.a.holds_reals
            and pair.b.holds_reals
            and a.can_give(self.keys[0], pair.a)
            and b.can_give(self.keys[1], pair.b)
        ]

    def _by_origin(self) -> Iterator[TensorPair]:
        """Pairs a .tflite with its export, whose values remember the tensors that they came from."""
        file = 0 if self.sides[0].is_file else 1
        origin = self._signature(file).graph.origin
        assert origin is not None
        exported = self._signature(1 - file)
        values = [*exported.inputs.values(), *comparable_values(exported.graph, origin.subgraph)]
        export, key = self.sides[1 - file], self.keys[1 - file]
        given = {value.tensor_index: value for value in values if value.origin and export.can_give(key, value)}
        for layer in self._layers[file]:
            value = next((value for value in layer.values[::-1] if value.origin and value.tensor_index in given), None)
            if value is not None:
                both = [value, given[value.tensor_index]]
                yield TensorPair(both[file], both[1 - file], Match(layer, layer, "origin"))

    def _by_names(self) -> list[TensorPair]:
        """Pairs two exports of one format, and gives their sessions taps for the tensors."""
        a, b = (side.session for side in self.sides)
        if type(a) is not type(b):
            return []
        ours, theirs = a.float_tensors(self.keys[0]), b.float_tensors(self.keys[1])
        self._layers = [[Layer(None, [Value(name)]) for name in names] for names in (ours, theirs)]
        for session, layers, tensors in zip((a, b), self._layers, (ours, theirs)):
            shared = (layer.result for layer in layers if layer.result.name in ours and layer.result.name in theirs)
            session.taps = {**session.taps, **{value: Tap(tensors[value.name]) for value in shared}}
        partners = dict(zip(theirs, self._layers[1]))
        named = zip(ours, self._layers[0])
        matches = (Match(layer, partners[name], "name") for name, layer in named if name in partners)
        return [TensorPair(match.a.result, match.b.result, match) for match in matches]
