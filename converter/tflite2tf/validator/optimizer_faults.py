"""Tells whether a runtime's optimizer changes what an export computes.

Inner tensors can be had only with it off, so a fault of its own shows in the outputs alone, just as drift does.
"""

from collections.abc import Collection, Container
from dataclasses import replace
from typing import NamedTuple

from tflite2tf.comparison.side_by_side import Expected
from tflite2tf.ir import Array, DType, Graph, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Values
from tflite2tf.runtimes.session import PINNED, PLAIN, Mode, Way
from tflite2tf.text.quoting import quoted
from tflite2tf.validator.checks import Checks
from tflite2tf.validator.results import Difference
from tflite2tf.validator.tolerances import NO_REWRITES, difference

_NOISE_MARGIN = 10  # two orders of computing differ by about as much as either does from LiteRT


class _Jumps(NamedTuple):
    """The places in a signature where the last bit of a float can change a result by much."""

    after: set[Value]  # the tensors from each discontinuous operator up to one that can be pinned
    before: list[Value]  # the operands of those operators, which are compared in their place
    rounded: list[Value]  # the pinned results of the layers whose input the optimizer rounds, which are compared too


def _is_discontinuous(node: Node) -> bool:
    """Returns whether the last bit of a float can change its result by much, or its result is random."""
    if traits_of(node).values is Values.RANDOM or node.graphs:
        return True
    if not any(value.dtype and value.dtype.is_float and value.constant is None for value in node.operands):
        return False
    is_hybrid = any(value.is_quantized for value in node.operands)
    leaves_floats = any(value.dtype is not DType.FLOAT32 for value in node.outputs)
    return is_hybrid or leaves_floats or traits_of(node).values is Values.DISCONTINUOUS


def _jumps_in(graph: Graph, pinnable: Collection[Value], rounding_layers: Container[Node]) -> _Jumps:
    after: set[Value] = set()
    before: dict[Value, None] = {}
    rounded: dict[Value, None] = {}
    for node in graph.nodes:
        unpinned = [value for value in node.operands if value in after and value not in pinnable]
        is_discontinuous = _is_discontinuous(node)
        if is_discontinuous or unpinned or node in rounding_layers:
            before.update((value, None) for value in node.operands if value in pinnable and value not in after)
            after.update(node.outputs)
            if not is_discontinuous and all(value in rounded for value in unpinned):
                rounded.update(dict.fromkeys(node.outputs))
    return _Jumps(after, list(before), [value for value in rounded if value in pinnable])


def optimizer_fault(checks: Checks) -> str | None:
    """Runs the export with the optimizer and without, both pinned after every jump, and describes a difference."""
    comparison, export = checks.comparison, checks.comparison.second
    pinnable = {value for pairing in comparison.pairings.values() for value in pairing.inner if value in export.taps}
    jumps = {
        key: _jumps_in(signature.graph, pinnable, export.rounded_by_optimizer)
        for key, signature in checks.model.signatures.items()
    }
    rounded = {value for each in jumps.values() for value in each.rounded}
    cuts = tuple(export.taps[value].tensor for each in jumps.values() for value in each.after & pinnable)
    is_rewritten = bool(checks.rewrites.quantized_nodes or checks.rewrites.weight_rounding)

    def results(expected: Expected, way: Way) -> dict[Value, Array]:
        after, before, own_rounded = jumps[expected.key]
        pinned = [value for value in after & pinnable if value in expected.wants]
        outputs, values = checks.call_export(expected, [*before, *own_rounded], way, pinned)
        paired = comparison.pairings[expected.key].outputs
        return values | {value: outputs[name] for name, value in paired.items() if value not in after}

    changes: dict[Value, Difference] = {}
    noise: dict[Value, float] = {}
    for expected in comparison.expected_calls(checks.runs):
        wants = expected.wants
        unoptimized = results(expected, PINNED)
        optimized = results(expected, Way(Mode.OPTIMIZED, cuts=cuts) if cuts or jumps[expected.key].before else PLAIN)
        for value, array in unoptimized.items():
            as_float = replace(value, quantization=None)
            change = difference(as_float, array, optimized[value], wants, NO_REWRITES)
            changes[value] = change.worse(changes.get(value))
            if value in wants and (value in rounded or not is_rewritten):
                error = difference(as_float, wants[value], array, wants, NO_REWRITES).error
                noise[value] = max(noise.get(value, 0), error)
            if value in rounded:
                # LiteRT's rounding is no measure where its input lies on its steps, as a row of a table does.
                own = difference(value, array, optimized[value], wants, checks.rewrites).tolerance
                noise[value] = max(noise.get(value, 0), own / _NOISE_MARGIN)
    for value, change in changes.items():
        if change.error > _NOISE_MARGIN * max(change.tolerance, noise.get(value, 0)):
            problem = change.detail or f"is off by {change}"
            when = f"once {export.optimizer} has optimized the graph"
            return f"every operator agrees, but {when}, {quoted(value.name)} {problem}"
    return None
