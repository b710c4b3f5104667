"""The names of a generated function's variables.

A result that is read once, and soon, is just `x` or `y`. Any other is named after its hint. A name is used again once
its variable has been read for the last time.
"""

import builtins
import heapq
import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator

from tflite2tf.codegen.expressions import Variable, literal
from tflite2tf.codegen.statements import LONGEST_NAME, Body, Statement

_SHORT_NAMES = ("x", "y")
# Linters take `l` for a 1, and `n` is for comprehensions.
_NEVER_FREE = {*keyword.kwlist, *dir(builtins), *_SHORT_NAMES, "l", "n", "np", "self"}
_SOON = 3  # statements


class NamePool:
    """Hands out `name`, `name_1`, `name_2` and so on, without trying all that are taken each time."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._next: Counter[str] = Counter()  # for each stem, the first number that has not been tried
        self._released: dict[str, list[int]] = defaultdict(list)  # for each stem, a heap of numbers
        self._origins: dict[str, tuple[str, int]] = {}  # the stem and number of each name that is handed out

    def claim(self, stem: str) -> str:
        """Takes the stem, or the stem with the lowest number that is free."""
        while True:
            if self._released[stem]:
                number = heapq.heappop(self._released[stem])
            else:
                number = self._next[stem]
                self._next[stem] += 1
            name = f"{stem}_{number}" if number else stem
            if name not in self.taken:
                self.taken.add(name)
                self._origins[name] = stem, number
                return name

    def release(self, name: str) -> None:
        stem, number = self._origins.pop(name)
        self.taken.remove(name)
        heapq.heappush(self._released[stem], number)


def identifier(hint: str, reserved: Container[str]) -> str:
    """Returns a legal name that is neither Python's nor `reserved`. Of a long hint it keeps the last words."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", hint.lower()).strip("_")
    while len(name) > LONGEST_NAME and "_" in name:
        name = name.partition("_")[2]
    name = re.sub(r"^(\d+)_([a-z].*)", r"\2_\1", name[-LONGEST_NAME:])  # `3_conv` is `conv_3`
    if not name[:1].isalpha():
        return f"tensor_{name}".rstrip("_")
    return name if is_free(name, reserved) else f"{name}_tensor"


def is_free(name: str, reserved: Container[str]) -> bool:
    return name not in _NEVER_FREE and name not in reserved


def class_name(text: str) -> str:
    """Joins the words of any text: `MaxPool2D` for `MAX_POOL_2D`, and `PostProcess` for `post-Process`."""
    words = re.findall(r"[A-Za-z0-9]+", text)
    return "".join(word.title() if word.isupper() else word[0].upper() + word[1:] for word in words)


def snake_case(name: str) -> str:
    """Returns `depthwise_conv2d` for `DepthwiseConv2D`, `leaky_relu` for `LeakyReLU`, `llama_mlp` for `LlamaMLP`."""
    return re.sub(
        r"(?<=[a-z])(?=[A-Z])|(?<=[\dA-Z])(?=[A-Z][a-z])|(?<=\d)(?=[A-Z]{2})", "_", name.replace("ReLU", "Relu")
    ).lower()


def name_variables(body: Body, stem_of: Callable[[Variable], str], taken: Iterable[str] = ()) -> None:
    """Names the body's parameters and variables. `stem_of` gives the identifier that a variable would like."""
    _Namer(body, stem_of, outer_names=taken).name_all()


def _in_one_scope(body: Body) -> Iterator[Statement]:
    """Yields the statements with those of branches and loops among them. A loop ends by reading what it reads again."""
    for statement in body.statements:
        if statement.block is None or statement.is_function:
            yield statement
            continue
        yield Statement((), statement.code)
        for variable in statement.block.parameters:
            yield Statement([variable], literal(None))
        yield from _in_one_scope(statement.block)
        if statement.is_loop:
            yield Statement((), literal(statement.reads()))


class _Namer:
    def __init__(self, body: Body, stem_of: Callable[[Variable], str], outer_names: Iterable[str]) -> None:
        self._parameters = body.parameters
        self._statements = list(_in_one_scope(body))
        self._stem_of = stem_of
        self._pool = NamePool(outer_names)
        self._ever_used = set(self._pool.taken)  # a function inside must hide none of these
        self._named: set[Variable] = set()
        self._freed_at: dict[int, list[str]] = defaultdict(list)  # by the position of the last read
        self._reads: dict[Variable, list[int]] = {}  # the positions of the statements that read each
        self._captured: set[Variable] = set()  # a nested function reads these when it is called, which may be later
        for position, statement in enumerate(self._statements):
            variables = set(statement.reads())
            for variable in variables:
                self._reads.setdefault(variable, []).append(position)
            if statement.block:
                self._captured |= variables

    def name_all(self) -> None:
        for parameter in self._parameters:
            self._name(parameter, "x" if parameter.is_main else self._stem_of(parameter), position=-1)
        for position, statement in enumerate(self._statements):
            for name in self._freed_at.pop(position, []):
                self._pool.release(name)
            for target in statement.targets:
                if target in self._named:
                    continue
                if statement.unpacks and target not in self._reads:
                    target.pattern = "_"
                    continue
                is_first = target is statement.targets[0] and not statement.unpacks
                short_name = self._short_name(target, position) if is_first or statement.only_target else None
                self._name(target, short_name or self._stem_of(target), position)
            if statement.block:
                _Namer(statement.block, self._stem_of, self._ever_used).name_all()

    def _short_name(self, variable: Variable, position: int) -> str | None:
        """Returns `x` or `y`, if one is free and the variable needs no better name."""
        reads = self._reads_of(variable, position)
        is_brief = variable.is_reassigned or (len(reads) == 1 and reads[0] - position <= _SOON)
        if variable.keeps_name or variable in self._captured or not is_brief:
            return None
        return next((name for name in _SHORT_NAMES if name not in self._pool.taken), None)

    def _name(self, variable: Variable, stem: str, position: int) -> None:
        variable.pattern = self._pool.claim(stem)
        self._named.add(variable)
        self._ever_used.add(variable.pattern)
        if variable not in self._captured:
            self._freed_at[self._reads_of(variable, position)[-1]].append(variable.pattern)

    def _reads_of(self, variable: Variable, position: int) -> list[int]:
        """Returns where it is read. One that nothing reads counts as read by the next statement."""
        return self._reads.get(variable, [position + 1])
