"""Writes uses of one block that follow each other as an `nn.Sequential`, or as a loop over an `nn.ModuleList`."""

from collections.abc import Sequence
from functools import partial

from tflite2tf.backends.torch.members import Member
from tflite2tf.codegen.definitions import BlockCall
from tflite2tf.codegen.expressions import Call, Code, Comprehension, Variable, call, literal
from tflite2tf.codegen.labels import Label
from tflite2tf.codegen.layout import INDENT, WIDTH
from tflite2tf.codegen.lists import stem_and_number
from tflite2tf.codegen.loops import Loop, Run, table_of, write_loops
from tflite2tf.codegen.names import NamePool
from tflite2tf.codegen.statements import Body, Statement

_FEWEST_TURNS = 3  # of a loop, and of a comprehension
_MOST_POSITIONAL = 5  # a module's settings are not beside its tensors, so more of them can go without names
_IN_A_LIST = len(3 * INDENT + ",")


class ListMember(Member):
    """A list of blocks. If their settings are the rows of a `table`, that stands before it in `__init__`."""

    table: Statement | None = None


def constructor_of(use: BlockCall) -> Call:
    positional, keywords = use.arguments(_MOST_POSITIONAL)
    return call(use.definition.name, *positional, **keywords)


def write_sequences(body: Body) -> None:
    """Also moves the turns' labels into their lists, so that their weights' keys follow."""
    names = NamePool(code.local for code in body.walk() if isinstance(code, Label))
    write_loops(body, partial(_spelled, names))


def _spelled(names: NamePool, run: Run) -> Loop | Code | None:
    if run.is_chain:
        chain = _list_of(names, run, "nn.Sequential")
        [result] = run.statements[-1].targets
        if not result.keeps_name:
            result.hint = "features"
        return call(chain, *run.turns[0].inputs)
    if len(run.turns) < _FEWEST_TURNS:
        return None
    blocks = _list_of(names, run, "nn.ModuleList")
    counter = Variable("i", keeps_name=True)
    block = Variable("layer" if blocks.label.local == "layers" else "block", keeps_name=True)

    def turn(inputs: Sequence[Code]) -> Code:
        return call(block, *inputs)

    if run.needs_index:
        return Loop([counter, block], call("enumerate", blocks), turn, counter)
    return Loop([block], blocks, turn, counter)


def _list_of(names: NamePool, run: Run, kind: str) -> ListMember:
    label = Label("", "blocks", has_weights=True)
    label.local = names.claim(_told_name(run) or "blocks")
    for number, turn in enumerate(run.turns):
        turn.label.local = f"{label.local}.{number}"

    constructors = list(map(constructor_of, run.turns))
    table = None
    items: Code = literal(constructors)
    if len(constructors) >= _FEWEST_TURNS and all(map(constructors[0].is_same, constructors)):
        items = Comprehension(constructors[0], "_", call("range", len(constructors)))
    elif any(_IN_A_LIST + len(str(constructor)) > WIDTH for constructor in constructors):
        table = table_of(run)
        table.targets[0].pattern = "rows"
        items = Comprehension(call(run.turns[0].definition.name, Code("*row")), "row", table.targets[0])
    arguments = [items]
    if kind == "nn.Sequential":
        arguments = [Code("*{}", [items])] if isinstance(items, Comprehension) else [*constructors]
    member = ListMember(label, call(kind, *arguments))
    member.table = table
    return member


def _told_name(run: Run) -> str | None:
    """Returns the original's name for the list, if the turns are the whole of it: `layers`, from `layers_0` on."""
    stem = stem_and_number(run.turns[0].label.local)[0]
    is_whole = all(turn.label.local == f"{stem}{number}" for number, turn in enumerate(run.turns))
    return stem.rstrip("_") if is_whole and stem.endswith("s_") else None
