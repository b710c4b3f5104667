"""Finds the tensor of the original that each input and output of the tuned model stands for. Doubt is a refusal."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tflite2tf.analyses.choices import names_before_choices
from tflite2tf.cards import plain_shape
from tflite2tf.errors import UsageError
from tflite2tf.ir import Signature, Value
from tflite2tf.ir.dims import format_shape
from tflite2tf.options import Options
from tflite2tf.text.names import legal_name
from tflite2tf.text.quoting import listed, quoted
from tflite2tf.updating.changed import endings
from tflite2tf.updating.changed.kernels import ancestor, first_layers, kernel_of, last_layers
from tflite2tf.updating.changed.layouts import Layout, layout_of
from tflite2tf.updating.changed.opening import End, TunedModel


class Pair(NamedTuple):
    end: End
    name: str  # of the original's tensor
    place: Value  # that tensor
    layout: Layout


class Pairing(NamedTuple):
    """Both lists are in the tuned model's order."""

    inputs: list[Pair]
    outputs: list[Pair]


class _Misfit(UsageError):
    """The ends fit these tensors in no order, but may fit others."""


def pair_ends(tuned: TunedModel, whole: Signature, part: Signature, options: Options, given: Options) -> Pairing:
    """`part` is what the `options` cut from the original. The cuts that were `given` also say the order of the ends."""
    by_origin = {value.tensor_index: value for value in whole.graph.values() if value.origin}
    cut_inputs, cut_outputs = (
        {name: by_origin[value.tensor_index] for name, value in ends.items()} for ends in (part.inputs, part.outputs)
    )
    # A model that was built on a cut export may have its own layers in place of what was cut off.
    inputs = [cut_inputs] if given.inputs else [cut_inputs, whole.inputs]
    outputs = [cut_outputs] if given.outputs else [cut_outputs, whole.outputs, _before_choices(whole)]
    if given.outputs and given.outputs == options.outputs and not all(map(_takes_any_classes, cut_outputs.values())):
        outputs.append(whole.outputs)
    pairing = Pairing(
        _first_fitting(_Inputs(tuned, given.inputs), inputs),
        _first_fitting(_Outputs(tuned, given.outputs), outputs),
    )
    _require_known_layouts(tuned, pairing)
    if not given.outputs:
        _require_a_head(tuned, whole, pairing)
    return pairing


def _takes_any_classes(place: Value) -> bool:
    return endings.followers(place) is not None


def _can_go_on(place: Value, layout: Layout) -> bool:
    """Tells whether the operators that read this tensor of the original can take it in the new shape."""
    if layout.resized is None:
        return True
    followers = endings.followers(place)
    if followers is None or layout.shape is None or layout.resized != len(layout.shape) - 1:
        return False
    is_always_one = layout.shape[-1] == 1 and any(node.op == "SOFTMAX" for node in followers)
    return not is_always_one


def _before_choices(whole: Signature) -> dict[str, Value]:
    by_name = {value.name: value for value in whole.graph.values()}
    return {name: by_name[name] for name in names_before_choices(whole.graph)}


def _first_fitting(side: "_Side", choices: Sequence[Mapping[str, Value]]) -> list[Pair]:
    misfits = []
    for places in filter(None, choices):
        try:
            return side.paired(places)
        except _Misfit as misfit:
            misfits.append(misfit)
    raise UsageError(str(misfits[0]) if misfits else "the original has no inputs")


class _Side:
    kind = ""

    def __init__(self, label: str, ends: list[End], values: Mapping[str, Value], order: Sequence[str]) -> None:
        self._label = label
        self._ends = ends
        self._values = list(values.values())
        self._order = order

    def _pair(self, position: int, name: str, place: Value) -> Pair | None:
        """Returns None if the end cannot stand for that tensor."""
        raise NotImplementedError

    def _shares_a_layer(self, value: Value, place: Value) -> bool:
        raise NotImplementedError

    def paired(self, places: Mapping[str, Value]) -> list[Pair]:
        fits = {
            (position, name): pair
            for position in range(len(self._ends))
            for name, place in places.items()
            if (pair := self._pair(position, name, place))
        }
        if len(places) != len(self._ends):
            raise self._misfit(places)
        order = list(self._order) if set(self._order) == set(places) else []
        # The strongest evidence comes first. Each kind settles the ends for which it leaves one choice.
        evidence: list[Callable[[int, str], bool]] = [
            lambda position, name: _have_one_name(self._ends[position], name, places[name]),
            lambda position, name: self._shares_a_layer(self._values[position], places[name]),
            lambda position, name: fits[position, name].layout.resized is None,
            lambda position, name: self._ends_alike(position, places[name], fits[position, name]),
            lambda position, name: True,
            lambda position, name: order[position : position + 1] == [name],
        ]
        found: dict[int, Pair] = {}
        left = list(fits)
        while left and (settled := next(filter(None, (_unrivalled(left, holds) for holds in evidence)), None)):
            found |= {position: fits[position, name] for position, name in settled.items()}
            left = [
                (position, name) for position, name in left if position not in found and name not in settled.values()
            ]
        unpaired = set(range(len(self._ends))) - set(found)
        if unpaired - {position for position, _ in left}:
            raise self._misfit(places)
        if unpaired:
            ends = listed(self._ends[position].label for position in sorted(unpaired))
            raise UsageError(
                f"nothing tells which of the {self.kind}s {ends} of {self._label} is which of the original's"
                f" {listed(dict.fromkeys(name for _, name in left))}. Give them those names; or pass --{self.kind}s"
                f" NAME for each {self.kind} of the original, in the order of {listed(end.label for end in self._ends)}"
            )
        return [found[position] for position in sorted(found)]

    def _ends_alike(self, position: int, place: Value, pair: Pair) -> bool:
        is_alike = endings.is_squashed(self._values[position]) == endings.is_squashed(place)
        return is_alike and pair.layout.resized is None

    def _misfit(self, places: Mapping[str, Value]) -> _Misfit:
        ours = _described(dict(zip((end.label for end in self._ends), self._values)))
        return _Misfit(
            f"the {self.kind}s of {self._label}, {ours}, do not fit the original's, {_described(places)}."
            f" If they stand for inner tensors, name those with --{self.kind}s"
        )


class _Inputs(_Side):
    kind = "input"

    def __init__(self, tuned: TunedModel, order: Sequence[str]) -> None:
        super().__init__(tuned.label, tuned.inputs, tuned.signature.inputs, order)

    def _pair(self, position: int, name: str, place: Value) -> Pair | None:
        layout = layout_of(self._values[position], place)
        is_fitting = layout is not None and layout.resized is None
        return Pair(self._ends[position], name, place, layout) if layout and is_fitting else None

    def _shares_a_layer(self, value: Value, place: Value) -> bool:
        layers = first_layers(place)
        return any(ancestor(kernel, layers) for kernel in map(kernel_of, first_layers(value)) if kernel)


class _Outputs(_Side):
    kind = "output"

    def __init__(self, tuned: TunedModel, order: Sequence[str]) -> None:
        super().__init__(tuned.label, tuned.outputs, tuned.signature.outputs, order)

    def _pair(self, position: int, name: str, place: Value) -> Pair | None:
        value = self._values[position]
        if endings.is_squashed(value) and not endings.is_squashed(place) and place.readers:
            # It has its own softmax, which must not be followed by the original's.
            probabilities = endings.after_squashing(place)
            if probabilities is None:
                return None
            place = probabilities
        layout = layout_of(value, place)
        if layout is None or value.holds_reals != place.holds_reals:
            return None
        if place.readers and not _can_go_on(place, layout):
            return None
        logits = endings.before_squashing(place)
        is_as_asked = name in self._order
        if logits is not None and endings.is_linear(value) and not is_as_asked:
            earlier = layout_of(value, logits)
            if earlier is not None and _can_go_on(logits, earlier):
                return Pair(self._ends[position], name, logits, earlier)
        return Pair(self._ends[position], name, place, layout)

    def _shares_a_layer(self, value: Value, place: Value) -> bool:
        layers = last_layers(place)
        return any(ancestor(kernel, layers) for kernel in map(kernel_of, last_layers(value)) if kernel)


def _unrivalled(candidates: list[tuple[int, str]], holds: Callable[[int, str], bool]) -> dict[int, str]:
    """Returns the pairs for which the evidence holds, and for no other pair of either's."""
    supported = [pair for pair in candidates if holds(*pair)]
    counts = Counter(each for pair in supported for each in pair)
    return {position: name for position, name in supported if counts[position] == counts[name] == 1}


def _have_one_name(end: End, name: str, place: Value) -> bool:
    def spellings(*names: str) -> set[str]:
        return {legal_name(each).replace("/", "_") for each in names if each}

    return not spellings(*end.names).isdisjoint(spellings(name, place.name))


def _described(ends: Mapping[str, Value]) -> str:
    shown = (f"{quoted(name)} {value.dtype}{format_shape(plain_shape(value.shape))}" for name, value in ends.items())
    return " and ".join(shown)


def _require_known_layouts(tuned: TunedModel, pairing: Pairing) -> None:
    """Where the inputs' channels have moved, an output whose sides and channels are as many may have either layout."""
    if not any(pair.layout.order for pair in pairing.inputs):
        return
    for pair, value in zip(pairing.outputs, tuned.signature.outputs.values()):
        sizes = (value.shape or ())[1:]
        if len(sizes) > 2 and len(set(sizes)) == 1 and sizes[0] != 1:
            raise UsageError(f"nothing tells which axis of the output {quoted(pair.end.label)} holds its channels")


def _require_a_head(tuned: TunedModel, whole: Signature, pairing: Pairing) -> None:
    """An export that was cut at its features, and has lost its record, would pass for one with so many classes."""
    for pair, value in zip(pairing.outputs, tuned.signature.outputs.values()):
        if pair.layout.resized is None:
            continue
        inner = [node for node in whole.graph.nodes if node not in last_layers(pair.place)]
        kernels = [kernel for kernel in map(kernel_of, last_layers(value)) if kernel]
        if kernels and all(ancestor(kernel, inner) for kernel in kernels):
            raise UsageError(
                f"the output {quoted(pair.end.label)} of {tuned.label} comes from an inner layer of the original, and"
                f" has another size than {quoted(pair.name)}. Name the tensor that it stands for with --outputs"
            )
