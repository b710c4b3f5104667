"""Lists that stand for many numbered tensors, such as a decoder's caches."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import count

from tflite2tf.codegen.expressions import Brackets, Call, Code, Subscript, Variable, call, literal
from tflite2tf.codegen.statements import Body, Statement

_FEWEST = 3


class Item(Subscript):
    """One entry of a list of a known length."""

    def __init__(self, sequence: Variable, number: int, length: int) -> None:
        super().__init__("{}[{}]", [sequence, literal(number)])
        self.sequence = sequence
        self.number = number
        self.length = length

    def and_following(self) -> Iterator["Item"]:
        return (Item(self.sequence, number, self.length) for number in count(self.number))


def plural(name: str) -> str:
    return f"{name}_list" if name.endswith("s") or re.search(r"(^|_)\w$", name) else f"{name}s"


def stem_and_number(name: str) -> tuple[str, int | None]:
    """Returns `("cache_", 3)` for `cache_3`, and no number for a name that does not end in one."""
    match = re.fullmatch(r"(.*?)(0|[1-9]\d{0,8})", name)
    return (match[1], int(match[2])) if match and not match[1][-1:].isdigit() else (name, None)


def numbered_name(stem: str, number: Code) -> Code:
    """Returns the f-string for a name. `stem` has only letters, digits, `_`, `-` and perhaps `{name}`."""
    escaped = stem.replace("{", "{{").replace("}", "}}")
    return Code('f"' + escaped + '{{{}}}"', [number])


def numbers(first: int, length: int) -> Call:
    return call("range", first, first + length) if first else call("range", length)


def numbered_families(names: Mapping[Variable, tuple[str, Hashable]]) -> Iterator[tuple[str, int, list[Variable]]]:
    """Yields the stem, the first number and the members of each family: variables of a kind with consecutive numbers.

    `names` has each variable's name and kind.
    """
    families: dict[tuple[str, Hashable], dict[int, Variable]] = defaultdict(dict)
    for variable, (name, kind) in names.items():
        stem, number = stem_and_number(name)
        if number is not None:
            families[stem, kind][number] = variable
    for (stem, _), members in families.items():
        if len(members) >= _FEWEST and max(members) - min(members) == len(members) - 1:
            yield stem, min(members), [members[number] for number in sorted(members)]


class NameOrder(Variable):
    """The numbers of a list's entries, in the order of their names."""

    def __init__(self, length: int) -> None:
        super().__init__("order", keeps_name=True)
        self.length = length

    def assignment(self) -> Statement:
        order = call("sorted", numbers(0, self.length), key=Code("str"))
        return Statement([self], order, "as the names sort: 0, 1, 10, 11, ...")


def spread_lists(body: Body) -> None:
    """Writes `[*caches]` for `[caches[0], caches[1], ...]`, also in the order of their names: 0, 1, 10, 11, 2."""
    targets = (statement.only_target for statement in body.statements)
    orders = {order.length: order for order in targets if isinstance(order, NameOrder)}
    written: list[Statement] = []

    def order_for(length: int) -> Variable:
        if length not in orders:
            orders[length] = NameOrder(length)
            written.append(orders[length].assignment())
        return orders[length]

    def spread_from(parts: Sequence[Code]) -> tuple[Code, int]:
        """Returns what stands for the first few parts, and their number. A list's first item may be missing."""
        first = parts[0]
        if not isinstance(first, Item) or first.number > 1 or first.length - first.number < _FEWEST:
            return first, 1
        items = parts[: first.length - first.number]
        found = [item.number for item in items if isinstance(item, Item) and item.sequence is first.sequence]
        rest = "[1:]" if first.number else ""
        if found == list(range(first.number, first.length)):
            return Code("*{}" + rest, [first.sequence]), len(found)
        if found == sorted(range(first.number, first.length), key=str):
            return Code("*({}[n] for n in {}" + rest + ")", [first.sequence, order_for(first.length)]), len(found)
        return first, 1

    def spread(code: Code) -> Code:
        if not isinstance(code, Brackets) or isinstance(code, Call):
            return code
        parts: list[Code] = []
        position = 0
        while position < len(code.parts):
            part = code.parts[position]
            part, length = spread_from(code.parts[position:]) if isinstance(part, Item) else (part, 1)
            parts.append(part)
            position += length
        return code.with_parts(parts)

    for statement in body.statements:
        first = len(written)
        statement.code = statement.code.rewritten(spread)
        if len(written) > first:
            written[first].heading, statement.heading = statement.heading, None
        written.append(statement)
    body.statements = written
