"""Writes each block as a function, so that its layers are the model's own, and its uses as lines, rows or turns."""

from collections.abc import Sequence
from functools import partial

from tflite2tf.backends.keras.numbered_inputs import list_numbered_inputs
from tflite2tf.backends.keras.vocabulary import variable_stem
from tflite2tf.codegen.definitions import BlockCall, Definition
from tflite2tf.codegen.expressions import Call, Code, Name, Variable, call, operation
from tflite2tf.codegen.labels import Label, Place
from tflite2tf.codegen.layout import INDENT, WIDTH, body_lines, function_lines
from tflite2tf.codegen.lists import numbered_name, numbers, spread_lists, stem_and_number
from tflite2tf.codegen.loops import Loop, Run, table_of, write_loops
from tflite2tf.codegen.names import name_variables, snake_case
from tflite2tf.codegen.sections import LONGEST_FUNCTION, as_section, line_count, split_into_sections
from tflite2tf.codegen.statements import Body

_FEWEST_TURNS = 3
_FEWEST_ROWS = 5
_LONGEST_LIST = 12  # lines, of the inputs for the state
_BEFORE_A_CALL = len(f"{INDENT}x = ")


class BlockFunctions:
    def __init__(self, definitions: Sequence[Definition]) -> None:
        self._definitions = definitions
        self._names = [snake_case(definition.name) for definition in definitions]
        self.needed_names = {name for definition in definitions for name in definition.body.needed_names()}

    def texts(self, model: Body, other_lines: int) -> tuple[list[str], list[str]]:
        """Returns the functions, and the lines of the model's body, whose function has `other_lines` besides."""
        texts = list(map(self._text, self._definitions))
        list_numbered_inputs(model)
        self._fold_runs(model)
        lines = self._lines(model.copy())
        if not self._definitions or other_lines + len(lines) <= LONGEST_FUNCTION:
            return texts, lines
        sections = split_into_sections(model, _between_inputs_and_outputs(model), self._names)
        for position, statement in enumerate(model.statements):
            if (
                statement.only_target
                and statement.only_target.hint == "states"
                and line_count(statement) > _LONGEST_LIST
            ):
                sections.insert(0, as_section(model, range(position, position + 1), "state_inputs"))
        self._names += [section.name for section in sections]
        for name, body in sections:
            section_lines = self._lines(body)
            texts.append("\n".join(function_lines(name, body.parameters, section_lines)))
        return texts, self._lines(model)

    def _text(self, definition: Definition) -> str:
        body, settings = definition.body, definition.settings
        self._fold_runs(body)
        body.return_directly()
        lines = self._lines(body, ["name", *(setting.pattern for setting in settings)])
        parameters: list[Code] = [*body.parameters]
        for setting in settings:
            parameters.append(Code("{}={}", [setting, setting.default]) if setting.default else setting)
        if definition.endings and any(setting.default for setting in settings):
            parameters.append(Code("*"))
        if definition.endings:
            parameters.append(Code("name"))
        return "\n".join(function_lines(snake_case(definition.name), parameters, lines))

    @staticmethod
    def _fold_runs(body: Body) -> None:
        write_loops(body, _as_table, _are_numbered_in_turn)
        write_loops(body, _as_repetition, _are_alike)
        spread_lists(body)
        body.rewrite(lambda code: _call(code, code.inputs) if isinstance(code, BlockCall) else code)
        body.tidy()

    def _lines(self, body: Body, taken: Sequence[str] = ()) -> list[str]:
        name_variables(body, variable_stem, [*self._names, *taken])
        return body_lines(body, INDENT)


def _between_inputs_and_outputs(model: Body) -> range:
    """Returns the positions of the statements that come after the last input is made, and before the model is."""
    positions: dict[str, int] = {}
    for position, statement in enumerate(model.statements):
        positions.update((code.pattern, position) for code in statement.walk() if isinstance(code, Name))
    return range(positions["keras.Input"] + 1, positions["keras.Model"])


def _call(use: BlockCall, inputs: Sequence[Code], name: Code | None = None) -> Call:
    positional, keywords = use.arguments()
    if use.definition.endings:
        keywords["name"] = name or use.label
    return call(snake_case(use.definition.name), *inputs, *positional, **keywords)


def _stem_and_number(label: Label) -> tuple[str, int | None]:
    return stem_and_number(f"{{name}}_{label.local}" if isinstance(label, Place) else label.text)


def _are_numbered_in_turn(previous: BlockCall, following: BlockCall) -> bool:
    if not previous.definition.endings:  # it takes no name
        return False
    stem, number = _stem_and_number(previous.label)
    return number is not None and _stem_and_number(following.label) == (stem, number + 1)


def _are_alike(previous: BlockCall, following: BlockCall) -> bool:
    values = zip(previous.settings.values(), following.settings.values())
    return _are_numbered_in_turn(previous, following) and all(a.is_same(b) for a, b in values)


def _counter(run: Run) -> tuple[Variable, int, Code, Code]:
    """Returns a loop's variable and its first value, and what they make of each turn's index and name."""
    stem, first = _stem_and_number(run.turns[0].label)
    assert first is not None
    counter = Variable("i", keeps_name=True)
    return counter, first, operation("{} - {}", counter, first) if first else counter, numbered_name(stem, counter)


def _as_repetition(run: Run) -> Loop | None:
    if len(run.turns) < _FEWEST_TURNS:
        return None
    counter, first, index, name = _counter(run)
    return Loop([counter], numbers(first, len(run.turns)), partial(_call, run.turns[0], name=name), index)


def _as_table(run: Run) -> Loop | None:
    """Returns a loop over rows of settings, where a call for each would not fit on its line."""
    distinct = {tuple(value.key() for value in turn.settings.values()): turn for turn in run.turns}
    calls = (_call(turn, [Code("ranges")] * len(turn.inputs)) for turn in distinct.values())
    is_too_long = any(_BEFORE_A_CALL + len(str(code)) - len("anges") > WIDTH for code in calls)
    if len(distinct) < 2 or len(run.turns) < _FEWEST_ROWS or not is_too_long:
        return None
    counter, first, index, name = _counter(run)
    table = table_of(run)
    row = Variable("row", keeps_name=True)

    def turn(inputs: Sequence[Code]) -> Code:
        return call(snake_case(run.turns[0].definition.name), *inputs, Code("*{}", [row]), name=name)

    rows = call("enumerate", *table.targets, first) if first else call("enumerate", *table.targets)
    return Loop([counter, row], rows, turn, index, [table])
