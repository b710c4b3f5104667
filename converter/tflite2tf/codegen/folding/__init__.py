"""Folds the uses of a block into one definition.

A generator writes one flat body, in which each variable is assigned once, and marks each statement with its use:

    a = Conv(16)(x)                      def block(x, filters, residual=False):
    b = Conv(24)(a)                          y = Conv(filters)(x)
    c = Add()([a, b])                        if residual:
                                                 y = Add()([x, y])
                                             return y

Uses share a definition only if their statements are the same but for literals, labels and optional statements, and
read each other's results alike. So a definition computes what each use did. A use that is like no other stays flat.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TypeVar

from tflite2tf.codegen.definitions import BlockCall, Definition, Dialect, Folded
from tflite2tf.codegen.folding.alignment import Template, templates_of
from tflite2tf.codegen.folding.instances import Instance, Outline
from tflite2tf.codegen.folding.naming import Places, name_outermost
from tflite2tf.codegen.folding.writing import DefinitionWriter
from tflite2tf.codegen.labels import Label
from tflite2tf.codegen.names import NamePool, is_free, snake_case
from tflite2tf.codegen.statements import Body, Statement
from tflite2tf.ir.blocks import Block, is_worth_defining

_STEPS_FOR_AN_INPUT = 3
_Item = TypeVar("_Item")


def fold(body: Body, dialect: Dialect) -> Folded:
    """Also names every label. The result shares statements with `body`, so only one of the two can be printed."""
    outline = Outline(body, dialect)
    definitions: list[Definition] = []
    names = NamePool()
    for level in outline.levels:
        by_block: dict[Block, list[Instance]] = defaultdict(list)
        for instance in level:
            outline.close(instance)
            if instance.outputs:
                by_block[instance.block].append(instance)
        for block, instances in by_block.items():
            for template in templates_of(instances):
                if _is_worth_it(template, block.is_told):
                    name = _class_name(names, block.name, dialect)
                    definitions.append(_define(name, template, outline))
    folded = Body(body.parameters)
    folded.statements = outline.outermost()
    bodies = [folded, *(definition.body for definition in definitions)]
    return Folded(definitions, folded, name_outermost(bodies, outline.definitions, dialect))


def _is_worth_it(template: Template, is_named: bool) -> bool:
    """Tells whether it saves lines. A guessed block that is used twice must also outweigh its arguments."""
    steps, instances = len(template.slots) - 1, template.instances
    if len(instances) == 2 and not is_named and steps < _STEPS_FOR_AN_INPUT * len(instances[0].inputs):
        return False
    return is_worth_defining(steps, len(instances))


def _class_name(pool: NamePool, name: str, dialect: Dialect) -> str:
    """Returns a name that is free, also as a function would have it."""
    if not name[:1].isalpha() or name in dialect.reserved or not is_free(snake_case(name), dialect.reserved):
        name = f"Block{name}"
    stem = snake_case(name)
    number = pool.claim(stem).removeprefix(stem).lstrip("_")
    return f"{name}{chr(ord('A') + int(number))}" if number and int(number) < 26 else name + number


def _define(name: str, template: Template, outline: Outline) -> Definition:
    """Writes the definition, and puts a call in the place of each use."""
    places = Places(template, outline.definitions, outline.dialect)
    outline.absolute.update(places.odd_labels)
    codes = (code for slot in template.slots for code in next(iter(slot.statements.values())).walk())
    called = {snake_case(code.definition.name) for code in codes if isinstance(code, BlockCall)}
    writer = DefinitionWriter(template, places, outline.dialect, taken=called)
    _put_main_tensors_first(writer.body, template.instances, outline)
    definition = Definition(name, writer.body, writer.settings.in_order(), places.endings)
    has_weights = any(place.has_weights for place in places.labels)
    for instance in template.instances:
        label = Label(places.told_of_use[instance], snake_case(name), has_weights=has_weights)
        places.adopt(instance, label)
        outline.definitions[label] = definition
        values = [writer.settings.value(setting, instance) for setting in definition.settings]
        for variable in instance.outputs:
            variable.is_temporary = False
        if places.labels and not instance.outputs[0].keeps_name:
            instance.outputs[0].hint = label
        code = BlockCall(definition, instance.inputs, values, label)
        outline.replace(instance, Statement(instance.outputs, code), label)
    return definition


def _put_main_tensors_first(body: Body, instances: Sequence[Instance], outline: Outline) -> None:
    """Moves the input and the output that are on the main path in most uses to the front."""
    [(main_input, _)] = Counter(map(outline.main_input, instances)).most_common(1)
    [(main_output, _)] = Counter(map(_main_output, instances)).most_common(1)
    for instance in instances:
        instance.inputs = _with_first(instance.inputs, main_input)
        instance.outputs = _with_first(instance.outputs, main_output)
    body.parameters = _with_first(body.parameters, main_input)
    for parameter in body.parameters[:1]:
        parameter.is_main = True
    if main_output:
        results = body.statements[-1].code
        results.parts = _with_first(results.parts, main_output)


def _main_output(instance: Instance) -> int:
    """Returns the position of the last output that is not one of the model's."""
    return max(range(len(instance.outputs)), key=lambda index: (not instance.outputs[index].keeps_name, index))


def _with_first(items: Sequence[_Item], index: int) -> list[_Item]:
    return [*items[index : index + 1], *items[:index], *items[index + 1 :]]
