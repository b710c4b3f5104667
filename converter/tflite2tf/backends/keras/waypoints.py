"""Keeps Keras from recursing too deeply when it builds or loads a long model.

Keras maps a model by recursing from its outputs, and stops at what it has already seen. So an output first passes
through an `Identity` that lists some tensors on the way, earliest first. Keras then goes from each only as far as the
one before.
"""

from collections.abc import Sequence

from tflite2tf.backends.keras.vocabulary import indexed, operation_count
from tflite2tf.codegen.expressions import Code, LateText, Variable, call
from tflite2tf.codegen.statements import Body, Statement
from tflite2tf.ir.blocks import Use

_DEEPEST_PLAIN = 800  # operations in a row; Python allows 1,000 calls
_STRETCH = 400  # operations between two waypoints


def needs_waypoints(body: Body, inputs: Sequence[Variable], outputs: Sequence[Code]) -> bool:
    return bool(_waypoints(body, inputs, outputs, _DEEPEST_PLAIN))


def through_waypoints(body: Body, inputs: Sequence[Variable], outputs: Sequence[Code], name: LateText) -> Variable:
    """Returns the first output, after the layer that lists the waypoints."""
    layer = call("layers.Identity", autocast=False, name=name)
    tensors = [*_waypoints(body, inputs, outputs, _STRETCH), outputs[0]]
    heading = "Keras recurses along a model. These let it go a stretch at a time."
    copies = body.assign(call(layer, tensors), "waypoints", heading=heading)
    return body.assign(indexed(copies, [-1]), "outputs", keeps_name=True)


def _waypoints(body: Body, inputs: Sequence[Variable], outputs: Sequence[Code], stretch: int) -> list[Variable]:
    """Picks tensors so that no more than `stretch` operations lie in a row between them.

    Each use of a block ends in one, so that none is needed inside it, where it would make that use unlike the others.
    """
    depths: dict[Code, int] = dict.fromkeys(inputs, 1)  # since the last waypoint, for what is computed from the inputs
    found = []
    statements = _leading_to(body, outputs)
    ends = {_outermost_use(statement): statement for statement in statements}
    for statement in statements:
        depth = _depth(statement.code, depths)
        ends_a_block = stretch == _STRETCH and statement.use and ends[_outermost_use(statement)] is statement
        if depth > stretch or (depth and ends_a_block):
            found.append(statement.targets[0])
            depth = 1
        if depth:
            depths.update(dict.fromkeys(statement.targets, depth))
    return found


def _outermost_use(statement: Statement) -> Use | None:
    return statement.use and statement.use.lineage()[0]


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
