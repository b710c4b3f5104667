"""Keeps Keras from recursing too deeply when it builds or loads a long model.

Keras maps a model by recursing from its outputs, and stops at what it has already seen. So an output first passes
through an `Identity` that lists some tensors on the way, earliest first. Keras then goes from each only as far as the
one before.
"""

from collections.abc import Callable, Sequence

from tflite2tf.backends.keras.vocabulary import indexed, operation_count
from tflite2tf.codegen.expressions import Code, LateText, Variable, call
from tflite2tf.codegen.statements import Body, Statement

_DEEPEST_PLAIN = 800  # operations in a row; Python allows 1,000 calls
_STRETCH = 400  # operations between two waypoints
_LONGEST_STRETCH = 600  # in the hope of reaching the end of a block


def needs_waypoints(body: Body, inputs: Sequence[Variable], outputs: Sequence[Code]) -> bool:
    return bool(_waypoints(_leading_to(body, outputs), inputs, lambda _, depth: depth > _DEEPEST_PLAIN))


def through_waypoints(body: Body, inputs: Sequence[Variable], outputs: Sequence[Code], name: LateText) -> Variable:
    """Returns the first output, after the layer that lists the waypoints."""
    layer = call("layers.Identity", autocast=False, name=name)
    statements = _leading_to(body, outputs)
    tensors = [*_waypoints(statements, inputs, _between_blocks(statements)), outputs[0]]
    heading = "Keras recurses along a model. These let it go a stretch at a time."
    copies = body.assign(call(layer, tensors), "waypoints", heading=heading)
    return body.assign(indexed(copies, [-1]), "outputs", keeps_name=True)


def _between_blocks(statements: Sequence[Statement]) -> Callable[[Statement, int], bool]:
    """Returns the rule for waypoints. One inside a use of a block would make that use unlike the others.

    If all uses are of one block, each ends in a waypoint, so that they can be the turns of one loop.
    """
    last_statements = {statement.use.lineage()[0]: statement for statement in statements if statement.use}
    ends = set(last_statements.values())
    is_one_block = len({use.block for use in last_statements}) == 1

    def is_waypoint(statement: Statement, depth: int) -> bool:
        if statement.use and statement not in ends:
            return depth > _LONGEST_STRETCH
        return depth > _STRETCH or (is_one_block and statement in ends)

    return is_waypoint


def _waypoints(
    statements: Sequence[Statement], inputs: Sequence[Variable], is_waypoint: Callable[[Statement, int], bool]
) -> list[Variable]:
    """Picks tensors by a rule, which is given the operations that lie in a row since the last waypoint."""
    depths: dict[Code, int] = dict.fromkeys(inputs, 1)  # for what is computed from the inputs
    found = []
    for statement in statements:
        depth = _depth(statement.code, depths)
        if depth and is_waypoint(statement, depth):
            found.append(statement.targets[0])
            depth = 1
        if depth:
            depths.update(dict.fromkeys(statement.targets, depth))
    return found


def _leading_to(body: Body, outputs: Sequence[Code]) -> list[Statement]:
    needed = set(outputs)
    statements = []
    for statement in reversed(body.statements):
        if not needed.isdisjoint(statement.targets):
            needed.update(statement.reads())
            statements.append(statement)
    return statements[::-1]


def _depth(code: Code, depths: dict[Code, int]) -> int:
    """Returns the most operations that can lie in a row before a result, or 0 if it depends on no input."""
    if isinstance(code, Variable):
        return depths.get(code, 0)
    deepest = max((_depth(part, depths) for part in code.parts), default=0)
    return deepest + operation_count(code) if deepest else 0
