"""Hands each tuned weight's change on to its twins: the tensors in which other signatures store the same weight.

A twin may have other scales, another type or another order of axes. `analyses.weight_uses` says how it is known.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from functools import cache
from itertools import combinations

import numpy as np

from tflite2tf.analyses.structure import unpacking
from tflite2tf.analyses.weight_uses import Relation, Use, is_distinctive, relation, signatures_reaching, weight_uses
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Array, Constant, Model, Value
from tflite2tf.ops import traits_of
from tflite2tf.passes.slots import Slot
from tflite2tf.text.quoting import quoted
from tflite2tf.updating.likeness import Layout, layout_between, leading_rows, numbers_of, resembles
from tflite2tf.updating.rounding import stored_reals

_WAY_OUT = (
    "keep that weight frozen; or tune all signatures together, in a --trainable SavedModel;"
    " or write a .tflite of the tuned signature alone, with --signature, and update that"
)


def twin_reals(
    model: Model, slots: Mapping[Constant, Slot], reals: Mapping[Slot, Array], exported: Collection[Slot]
) -> tuple[dict[Slot, Array], list[str]]:
    """Returns the new numbers of the twins of the slots in `reals`. Raises UnsupportedError if the file cannot tell.

    The tuned model has the `exported` slots as weights of its own, so in doubt those stay as it has them. The warnings
    about them are returned too.
    """
    if len(model.signatures) == 1 or not reals:
        return {}, []
    twins = _Twins(model, slots, reals)
    found = {}
    problems: list[str] = []
    warnings: list[str] = []
    for slot in twins.unchanged_slots():
        candidates = twins.new_numbers(slot)
        if not candidates:
            continue
        (tuned, numbers), *rivals = candidates
        if numbers is not None and all(other is not None and np.array_equal(numbers, other) for _, other in rivals):
            found[slot] = numbers
        else:
            (warnings if slot in exported else problems).append(
                f"{quoted(tuned.name)} has been tuned, and the file does not tell whether {quoted(slot.name)}"
                f" of the signature {quoted(min(twins.signatures[slot]))} is the same weight"
            )
    problems = problems or twins.stranded_biases(found, exported)
    if problems:
        raise UnsupportedError([*problems, _WAY_OUT])
    return found, [f"{warning}; it stays as the tuned model has it" for warning in warnings]


class _Twins:
    def __init__(self, model: Model, slots: Mapping[Constant, Slot], reals: Mapping[Slot, Array]) -> None:
        self._model = model
        self._slots = slots
        self._reals = reals
        self._numbers = cache(numbers_of)
        self.signatures: dict[Slot, set[str]] = defaultdict(set)
        values: dict[Value, Slot] = {}
        for graph, keys in signatures_reaching(model).items():
            for value in graph.values():
                slot = slots.get(value.constant) if value.constant else None
                if slot and keys and (slot.quantization or slot.stored.dtype.is_float):
                    values[value] = slot
                    self.signatures[slot] |= keys
        self._distinctive = {slot for slot in self.signatures if is_distinctive(slot.stored)}
        self._by_size: dict[int, list[Slot]] = defaultdict(list)
        for slot in self.signatures:
            self._by_size[slot.stored.size].append(slot)
        self._kernels = self._kernel_identities()
        landmarks = {value: self._kernels[slot] for value, slot in values.items() if slot in self._kernels}
        self._uses: dict[Slot, set[Use]] = defaultdict(set)
        for value, uses in weight_uses(model, landmarks).items():
            if value in values:
                self._uses[values[value]] |= uses

    def _may_follow(self, slot: Slot, other: Slot) -> bool:
        """Returns whether the other can have been tuned without it: in a signature that lacks it."""
        return not self.signatures[other] <= self.signatures[slot]

    def _layout(self, source: Slot, target: Slot) -> Layout | None:
        return layout_between(self._numbers(source), self._numbers(target))

    def _kernel_identities(self) -> dict[Slot, Hashable]:
        """Returns a key for each distinctive kernel, which is the same for those with equal numbers."""
        kernels: dict[Slot, Hashable] = {slot: slot for slot in self._distinctive if len(slot.stored.shape) > 1}
        for alike in self._by_size.values():
            for first, second in combinations([slot for slot in alike if slot in kernels], 2):
                differ = self.signatures[first] != self.signatures[second]
                if kernels[second] is second and differ and self._layout(first, second):
                    kernels[second] = kernels[first]
        return kernels

    def unchanged_slots(self) -> list[Slot]:
        return [slot for slot in self.signatures if slot not in self._reals]

    def new_numbers(self, slot: Slot) -> list[tuple[Slot, Array | None]]:
        """Returns each tuned slot that it is or may be the twin of, with what it must then hold: None if in doubt."""
        others = [other for other in self._by_size[slot.stored.size] if self._may_follow(slot, other)]
        layouts = {other: layout for other in others if (layout := self._layout(other, slot))}
        if not layouts and slot in self._kernels:
            return self._from_other_forms(slot)
        relations = {other: relation(self._uses[slot], self._uses[other]) for other in layouts}
        same = [other for other in layouts if relations[other] is Relation.SAME]
        if slot in self._distinctive:
            same = same or list(layouts)
        if not same:
            return [(other, None) for other in layouts if other in self._reals and relations[other] is Relation.UNCLEAR]
        tuned = [other for other in same if other in self._reals]
        # Of two equal weights in one signature, it cannot be the twin of both the tuned one and the other.
        if any(other not in self._reals and not self._may_follow(other, each) for other in same for each in tuned):
            return [(tuned[0], None)]
        return [(other, self._moved(slot, other, layouts[other])) for other in tuned]

    def _from_other_forms(self, slot: Slot) -> list[tuple[Slot, Array | None]]:
        """Returns the `new_numbers` of a kernel that a converter has cut short, or has folded a factor into."""
        found: list[tuple[Slot, Array | None]] = []
        for other in self._reals:
            if other not in self._kernels or not self._may_follow(slot, other):
                continue
            if other.stored.size == slot.stored.size:
                if resembles(self._numbers(other).reals, self._numbers(slot).reals):
                    found.append((other, None))
            elif other.stored.shape[-1] == slot.stored.shape[-1]:
                layout = leading_rows(self._numbers(other), self._numbers(slot))
                if layout is not None:
                    found.append((other, self._moved(slot, other, layout)))
        return found

    def _moved(self, slot: Slot, tuned: Slot, layout: Layout) -> Array:
        return np.asarray(stored_reals(slot) + layout(self._reals[tuned] - stored_reals(tuned)))

    def stranded_biases(self, followed: Collection[Slot], exported: Collection[Slot]) -> list[str]:
        """Names each tuned bias that another signature has no place for, though it has the kernel of that layer."""
        layers: dict[Hashable, list[tuple[frozenset[str], Slot | None]]] = defaultdict(list)
        for graph, keys in signatures_reaching(self._model).items():
            for node in graph.nodes:
                product = traits_of(node).product if keys else None
                if product and (kernel := self._slot_of(node.input(product.weights))) in self._kernels:
                    bias = self._slot_of(node.optional_input(product.bias)) if product.bias else None
                    layers[self._kernels[kernel]].append((keys, bias))
        problems = []
        for places in layers.values():
            for tuned in dict.fromkeys(bias for _, bias in places if bias and bias in self._reals):
                problems += [
                    f"the bias {quoted(tuned.name)} has been tuned, but the signature {quoted(min(keys))}"
                    " has that layer with no bias, or with another"
                    for keys, bias in places
                    if bias not in exported and not self._reaches(tuned, keys, followed)
                ]
        return list(dict.fromkeys(problems))

    def _reaches(self, tuned: Slot, keys: frozenset[str], followed: Collection[Slot]) -> bool:
        """Returns whether these signatures have the tuned slot, or a twin of it."""
        holders = [tuned, *(slot for slot in followed if self._layout(tuned, slot))]
        return any(self.signatures[slot] & keys for slot in holders)

    def _slot_of(self, value: Value | None) -> Slot | None:
        source = unpacking(value) if value else None
        return self._slots.get(source[0].options) if source else None
