"""Lines up the statements of a block's uses, and proves that one body can stand for them all.

Uses with the same steps are one variant. A template has a slot for each statement of any variant. A variant that lacks
a slot skips it, and what reads the slot's result then reads its fallback. In `if residual: y = add(x, y)`, the
fallback is `y`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from tflite2tf.codegen.folding.instances import INPUTS, Instance, Source, Step
from tflite2tf.codegen.statements import Statement

_MOST_CONDITIONS = 3
_MOST_VARIANTS = 8  # of one template. With the two limits below, this keeps the time linear.
_MOST_TRIED = 8  # templates, for one variant
_LONGEST_ALIGNED = 200  # statements


@dataclass(eq=False)
class Variant:
    steps: tuple[Step, ...]
    instances: list[Instance]


@dataclass(eq=False)
class Slot:
    positions: dict[Variant, int]  # of its statement, in each variant that has it
    reads: list[Source] = field(default_factory=list)  # these go by the positions of slots
    places: list[int] = field(default_factory=list)  # the number of each label's place
    fallback: Source | None = None

    @property
    def steps(self) -> dict[Variant, Step]:
        return {variant: variant.steps[position] for variant, position in self.positions.items()}

    @property
    def statements(self) -> dict[Instance, Statement]:
        return {
            instance: instance.statements[position]
            for variant, position in self.positions.items()
            for instance in variant.instances
        }


class _Mismatch(Exception):
    """One body cannot stand for these variants."""


class Template:
    def __init__(self, variants: list[Variant], positions: Sequence[dict[Variant, int]]) -> None:
        """Raises _Mismatch."""
        self.variants = variants
        self.slots = [Slot(members) for members in positions]
        self.places: list[dict[Variant, int]] = []  # for each, the number of its label in each variant
        self._require_few_differences()
        self._connect_reads()
        self._connect_labels()

    @property
    def instances(self) -> list[Instance]:
        instances = (instance for variant in self.variants for instance in variant.instances)
        return sorted(instances, key=lambda instance: instance.span.start)

    def is_optional(self, slot: Slot) -> bool:
        return len(slot.positions) < len(self.variants)

    def joined_by(self, variant: Variant) -> Template | None:
        """Returns the template that also stands for this variant, if there is one."""
        if len(self.variants) >= _MOST_VARIANTS or max(len(self.slots), len(variant.steps)) > _LONGEST_ALIGNED:
            return None
        if not any(label.has_weights for label in variant.instances[0].labels):  # plain arithmetic has no optional part
            return None
        try:
            return Template([*self.variants, variant], list(self._aligned_with(variant)))
        except _Mismatch:
            return None

    def _aligned_with(self, variant: Variant) -> Iterator[dict[Variant, int]]:
        ours = [next(iter(slot.steps.values())).form for slot in self.slots]
        theirs = [step.form for step in variant.steps]
        for kind, start, stop, their_start, their_stop in SequenceMatcher(None, ours, theirs, False).get_opcodes():
            members = [slot.positions for slot in self.slots[start:stop]]
            added = [{variant: position} for position in range(their_start, their_stop)]
            if kind == "equal":
                yield from (old | new for old, new in zip(members, added))
            else:
                yield from (*members, *added)

    def _require_few_differences(self) -> None:
        optional = list(filter(self.is_optional, self.slots))
        conditions = {frozenset(slot.positions) for slot in optional}
        has_one_return = not self.is_optional(self.slots[-1])
        input_counts = {len(variant.instances[0].inputs) for variant in self.variants}
        is_mostly_common = 2 * len(optional) < len(self.slots) and len(conditions) <= _MOST_CONDITIONS
        if not (has_one_return and len(input_counts) == 1 and is_mostly_common):
            raise _Mismatch

    def _connect_reads(self) -> None:
        """Finds for each read the one slot that gives every variant its own operand, by itself or by its fallbacks."""
        slot_of = {item: number for number, slot in enumerate(self.slots) for item in slot.positions.items()}
        slot_of |= {(variant, INPUTS): INPUTS for variant in self.variants}
        owed: dict[int, dict[Variant, Source]] = defaultdict(dict)  # what each slot must give where it is skipped

        def common_source(sources: Mapping[Variant, Source]) -> Source:
            latest = max(sources.values())
            for variant, source in sources.items():
                if source == latest:
                    continue
                if latest.statement == INPUTS or variant in self.slots[latest.statement].positions:
                    raise _Mismatch
                if owed[latest.statement].setdefault(variant, source) != source:
                    raise _Mismatch
            return latest

        for number, slot in reversed(list(enumerate(self.slots))):
            for reads in zip(*(step.reads for step in slot.steps.values())):
                sources = {
                    variant: Source(slot_of[variant, read.statement], read.target)
                    for variant, read in zip(slot.positions, reads)
                }
                slot.reads.append(common_source(sources))
            if number in owed:
                slot.fallback = common_source(owed[number] | self._own_operand(slot, owed[number], owed))
        if not all(map(self._has_sound_fallback, self.slots)):
            raise _Mismatch

    def _own_operand(
        self, slot: Slot, needed: Mapping[Variant, Source], owed: Mapping[int, Mapping[Variant, Source]]
    ) -> dict[Variant, Source]:
        """Proposes an optional operand as the fallback, if that falls back to what is needed. It reads best."""
        for read in slot.reads:
            falls_back_alike = set(owed.get(read.statement, {}).values()) == set(needed.values())
            if falls_back_alike and needed.keys().isdisjoint(self.slots[read.statement].positions):
                return {next(iter(self.slots[read.statement].positions)): read}
        return {}

    def _has_sound_fallback(self, slot: Slot) -> bool:
        """Tells whether its fallback, if it has one, stands for its only result and is assigned in every variant."""
        if slot.fallback is None:
            return True
        if len(next(iter(slot.statements.values())).targets) != 1:
            return False
        if slot.fallback.statement == INPUTS:
            return True
        source = self.slots[slot.fallback.statement]
        return source.fallback is not None or not self.is_optional(source)

    def _connect_labels(self) -> None:
        """Gives each label one place, which it shares with at most one label of each other variant."""
        place_of: dict[tuple[Variant, int], int] = {}
        for slot in self.slots:
            for labels in zip(*(step.labels for step in slot.steps.values())):
                members = list(zip(slot.positions, labels))
                place = next((place_of[member] for member in members if member in place_of), len(self.places))
                if place == len(self.places):
                    self.places.append({})
                for variant, label in members:
                    is_same_place = place_of.setdefault((variant, label), place) == place
                    if not is_same_place or self.places[place].setdefault(variant, label) != label:
                        raise _Mismatch
                slot.places.append(place)


def templates_of(instances: Sequence[Instance]) -> list[Template]:
    """Returns templates that together stand for all the instances. The commonest variant is taken first."""
    variants: dict[tuple[Step, ...], Variant] = {}
    for instance in instances:
        variants.setdefault(instance.steps, Variant(instance.steps, [])).instances.append(instance)
    templates: list[Template] = []
    for variant in sorted(variants.values(), key=lambda variant: -len(variant.instances)):
        if any(statement.block for statement in variant.instances[0].statements):
            continue
        for index, template in enumerate(templates[:_MOST_TRIED]):
            if joined := template.joined_by(variant):
                templates[index] = joined
                break
        else:
            templates.append(Template([variant], [{variant: position} for position in range(len(variant.steps))]))
    return sorted(templates, key=lambda template: template.instances[0].span.start)
