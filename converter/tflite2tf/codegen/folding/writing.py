"""Writes the body of a definition from a template."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from tflite2tf.codegen.definitions import REQUIRED, BlockCall, Dialect
from tflite2tf.codegen.expressions import Call, Code, LateText, Operation, Subscript, Variable, literal
from tflite2tf.codegen.folding.alignment import Slot, Template
from tflite2tf.codegen.folding.instances import INPUTS, Instance, Source, parts_of
from tflite2tf.codegen.folding.naming import Places
from tflite2tf.codegen.folding.settings import Settings, Site
from tflite2tf.codegen.labels import Label
from tflite2tf.codegen.statements import Body, Statement


class DefinitionWriter:
    def __init__(self, template: Template, places: Places, dialect: Dialect, taken: Iterable[str]) -> None:
        self._template = template
        self._places = places
        self._dialect = dialect
        instances = template.instances
        self.settings = Settings(instances, dialect, taken)
        inputs = [self._variable(members) for members in zip(*(instance.inputs for instance in instances))]
        for variable, members in zip(inputs, zip(*(instance.inputs for instance in instances))):
            if any(isinstance(member.hint, Label) and member.hint in places.uses for member in members):
                variable.hint = "skip"  # what another block gave
        self.body = Body(inputs)
        self._variables = {Source(INPUTS, index): variable for index, variable in enumerate(inputs)}
        self._last_reads = {
            source: number
            for number, slot in enumerate(template.slots)
            for source in (*slot.reads, *filter(None, [slot.fallback]))
        }
        self._first_slots = {place: slot for slot in reversed(template.slots) for place in slot.places}
        self._write()

    def _write(self) -> None:
        slots = self._template.slots
        branches: list[tuple[Statement, Sequence[Slot]]] = []
        for _, group in groupby(range(len(slots)), lambda number: slots[number].positions.keys()):
            numbers = list(group)
            statements = [self._statement(number, last_in_branch=numbers[-1]) for number in numbers]
            if not self._template.is_optional(slots[numbers[0]]):
                self.body.statements += statements
                continue
            block = Body()
            block.statements = statements
            self.body.add(Code("if"), block)
            branches.append((self.body.statements[-1], [slots[number] for number in numbers]))
        if len({statement.group for statement in self.body.statements[:-1]}) == 1:  # the block has its title
            for statement in self.body.statements:
                statement.group = None
        for branch, members in branches:  # last, when all settings are known that might tell
            condition = self.settings.condition(members[0].statements.keys(), self._flag(members))
            branch.code = Code("if {}", [condition])

    def _flag(self, slots: Sequence[Slot]) -> str:
        names = [self._name_of(slot) for slot in slots]
        return "residual" if "add" in names else "with_" + re.sub(r"_\d+$", "", names[0])

    def _name_of(self, slot: Slot) -> str:
        """Returns the name of its layer, or else of its function."""
        if slot.places and self._first_slots[slot.places[0]] is slot:
            return self._places.labels[slot.places[0]].local
        code = next(iter(slot.statements.values())).code
        if isinstance(code, Operation):
            return "add" if code.operators == {"+"} else "term"
        return code.function.pattern.rpartition(".")[2] or "step" if isinstance(code, Call) else "slice"

    def _statement(self, number: int, last_in_branch: int) -> Statement:
        slot = self._template.slots[number]
        statements = slot.statements
        reads = (self._variables[source] for source in slot.reads)
        codes = {instance: statement.code for instance, statement in statements.items()}
        code = self._merged(codes, Site(self._name_of(slot), "value"), reads, iter(slot.places))

        targets = [self._variable(members) for members in zip(*(each.targets for each in statements.values()))]
        if slot.fallback:
            targets = [self._reassigned(targets[0], slot.fallback, number)]
        for index, target in enumerate(targets):
            self._variables[Source(number, index)] = target
            if self._template.is_optional(slot) and self._last_reads.get(Source(number, index), 0) > last_in_branch:
                target.is_temporary = False
        first = next(iter(statements.values()))
        comments = {statement.comment for statement in statements.values()}
        comment = first.comment if len(comments) == 1 else ""
        return Statement(
            targets, code, comment, first.heading, unpacks=first.unpacks, is_return=first.is_return, group=first.group
        )

    def _reassigned(self, target: Variable, fallback: Source, number: int) -> Variable:
        """Returns a variable that holds the fallback. It is the fallback's own, unless a later statement needs that."""
        if self._last_reads[fallback] > number:
            self.body.statements.append(Statement([target], self._variables[fallback]))
        else:
            target = self._variables[fallback]
        target.is_reassigned = True
        target.is_temporary = False
        return target

    def _variable(self, members: Sequence[Variable]) -> Variable:
        """Returns the variable that stands for one of each use."""
        hints = Counter(self._hint(member.hint) for member in members)
        variable = Variable(hints.most_common(1)[0][0], is_temporary=all(member.is_temporary for member in members))
        variable.keeps_name = all(member is members[0] and member.keeps_name for member in members)
        first, last = members[0].shape, members[-1].shape
        variable.shape = first if first == last else f"{first} to {last}"
        return variable

    def _hint(self, hint: str | LateText) -> str:
        if isinstance(hint, Label) and self._places.local_of(hint):
            return self._places.local_of(hint)
        if isinstance(hint, Label):
            hint = hint.told.rpartition(".")[2] or hint.role_in_block
        return re.sub(r"_\d+$", "", hint) if isinstance(hint, str) else "term"

    def _merged(
        self, codes: Mapping[Instance, Code], site: Site, reads: Iterator[Variable], places: Iterator[int]
    ) -> Code:
        """Returns one expression for those of all uses, which have one form. Their leaves come in `Step`'s order."""
        instance, first = next(iter(codes.items()))
        if instance.is_literal(first):
            return self.settings.merged(codes, site)
        if isinstance(first, Variable):
            return next(reads)
        if isinstance(first, Label):
            return self._label(next(places))
        parts = {instance: parts_of(code) for instance, code in codes.items()}
        keywords = {keyword for code in codes.values() if isinstance(code, Call) for keyword in code.keywords}
        positions = [key for key in parts[instance] if isinstance(key, int)]
        keys: list[int | str] = [*positions, *sorted(keywords)]
        merged: dict[int | str, Code] = {}
        for key in keys:
            inner = self._site(first, key, site)
            members = {instance: each.get(key) or inner.default or literal(None) for instance, each in parts.items()}
            merged[key] = self._merged(members, inner, reads, places)
        positional = [merged[position] for position in positions]
        if not isinstance(first, Call):
            return first.with_parts(positional)
        return first.with_arguments(positional, {key: merged[key] for key in self._in_order(first, keywords)})

    def _in_order(self, call: Call, keywords: set[str]) -> list[str]:
        """Returns the keywords in the order of this call if it has them all, and else in that of the signature."""
        signature = () if keywords == call.keywords.keys() else self._dialect.signatures[call.function.pattern]
        return [keyword for keyword in dict.fromkeys([*signature, *call.keywords]) if keyword in keywords]

    def _site(self, code: Code, key: int | str, outer: Site) -> Site:
        if isinstance(code, BlockCall):
            defaults = {setting.pattern: setting.default for setting in code.definition.settings}
            return Site(outer.layer, str(key), defaults.get(str(key)))
        if isinstance(code, Subscript):
            return Site(outer.layer, "index")
        if isinstance(code, Operation):
            return Site(outer.layer, "factor" if code.operators <= {"*", "/"} else "offset")
        if not isinstance(code, Call):
            return outer._replace(default=None)
        signature = self._dialect.signatures.get(code.function.pattern, {})
        if isinstance(key, int):
            names = [outer.parameter, *signature]  # the function is the first part
            key = names[key] if key < len(names) else code.function.pattern.rpartition(".")[2] or outer.parameter
        default = signature.get(key, REQUIRED)
        return Site(outer.layer, key, None if default is REQUIRED else literal(default))

    def _label(self, number: int) -> Code:
        place = self._places.labels[number]
        odd = self._places.odd_members(number)
        if not odd:
            return place
        values = {instance: odd.get(instance, literal(None)) for instance in self._template.instances}
        return Operation(
            "{} or {}", [self.settings.setting(values, Site("", f"{place.local}_name", literal(None))), place]
        )
