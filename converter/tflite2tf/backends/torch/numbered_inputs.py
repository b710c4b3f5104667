"""Makes lists of a model's numbered inputs, such as a decoder's caches, and of its state."""

from collections.abc import Hashable, Sequence

from tflite2tf.codegen.expressions import Code, Comprehension, Variable, call, operation, subscript
from tflite2tf.codegen.lists import Item, NameOrder, numbered_families
from tflite2tf.codegen.statements import Body, Statement
from tflite2tf.ir import Signature

_FEWEST_STATES = 3


class Rest(Variable):
    """The last parameter of a function, which takes all further arguments."""


def list_numbered_inputs(body: Body, signature: Signature) -> None:
    """The inputs from the first numbered one on become `*inputs`, which the body's first lines take apart."""
    parameters = list(body.parameters)
    families = _families(parameters, signature)
    if not families:
        return
    first = min(parameters.index(member) for members in families.values() for member in members)
    further = parameters[first:]
    if list(families.values()) == [further]:
        [name] = families
        rest = Rest(name, keeps_name=True)
        items = {member: Item(rest, number, len(further)) for number, member in enumerate(further)}
    else:
        rest = Rest("inputs", keeps_name=True)
        items = _take_apart(body, rest, further, families)
    body.parameters = [*parameters[:first], rest]
    body.rewrite(lambda code: items.get(code, code) if isinstance(code, Variable) else code)


def _families(parameters: Sequence[Variable], signature: Signature) -> dict[str, list[Variable]]:
    """Returns the lists by their names. Numbers alone make none, unless blocks read the members."""
    names: dict[Variable, tuple[str, Hashable]] = {
        variable: (name, value.dtype)
        for variable, (name, value) in zip(parameters, signature.inputs.items())
        if any(reader.use for reader in value.readers)
    }
    families = {stem: members for stem, _, members in numbered_families(names)}
    state = list(parameters[len(signature.inputs) :])
    return families | {"state": state} if len(state) >= _FEWEST_STATES else families


def _take_apart(
    body: Body, rest: Rest, further: list[Variable], families: dict[str, list[Variable]]
) -> dict[Variable, Item]:
    opening = Body()
    orders: dict[int, NameOrder] = {}  # by the length of the list
    items = {}
    for stem, members in families.items():
        picked = _picked(opening, orders, rest, [further.index(member) for member in members])
        if picked:
            family = opening.assign(picked, stem, keeps_name=True)
            items.update({member: Item(family, number, len(members)) for number, member in enumerate(members)})
    for position, variable in enumerate(further):
        if variable not in items:
            opening.statements.append(Statement([variable], subscript(rest, position)))
    body.statements[0].heading = body.statements[0].heading or ""
    body.statements = [*opening.statements, *body.statements]
    return items


def _picked(opening: Body, orders: dict[int, NameOrder], rest: Rest, positions: list[int]) -> Code | None:
    """Returns the list of the arguments at these positions, if those are evenly spaced, in one of the usual orders."""
    count = len(positions)
    start, second, *_ = places = sorted(positions)
    step = second - start
    if places != list(range(start, start + count * step, step)):
        return None
    if positions == places:
        return subscript(rest, slice(start or None, places[-1] + 1, step if step > 1 else None))
    if [positions[number] for number in sorted(range(count), key=str)] != places or step > 1:
        return None
    if count not in orders:
        orders[count] = NameOrder(count)
        opening.statements.append(orders[count].assignment())
    index: Code = Code("{}.index(n)", [orders[count]])
    return Comprehension(
        subscript(rest, operation("{} + {}", start, index) if start else index), "n", call("range", count)
    )
