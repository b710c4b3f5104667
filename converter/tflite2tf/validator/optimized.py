"""Whether a runtime's optimizers change what an export computes.

Inner tensors can be had only with those off, so a fault of theirs shows in the outputs alone, just as drift does.
"""

from collections.abc import Collection
from dataclasses import replace

from tflite2tf.ir import DType, Graph, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Values
from tflite2tf.runtimes.candidate import Candidate
from tflite2tf.text.quoting import quoted
from tflite2tf.validator.comparison import Comparison
from tflite2tf.validator.results import Difference
from tflite2tf.validator.tolerances import Rewrites, difference

_NOISE_MARGIN = 10  # two orders of computing differ by about as much as either does from LiteRT
_NO_REWRITES = Rewrites({}, 0, ())


def _is_discontinuous(node: Node) -> bool:
    """Whether the last bit of a float can change its result by much, or its result is random."""
    if traits_of(node).values is Values.RANDOM or node.graphs:
        return True
    if not any(value.dtype and value.dtype.is_float and value.constant is None for value in node.operands):
        return False
    is_hybrid = any(value.is_quantized for value in node.operands)
    return (
        is_hybrid
        or traits_of(node).values is Values.DISCONTINUOUS
        or any(value.dtype is not DType.FLOAT32 for value in node.outputs)
    )


def _fragile_tensors(graph: Graph, comparable: Collection[Value]) -> tuple[set[Value], list[Value]]:
    """The tensors from each discontinuous operator up to one that can be pinned, and the operands of such operators."""
    fragile: set[Value] = set()
    probes: dict[Value, None] = {}
    for node in graph.nodes:
        if _is_discontinuous(node) or any(value in fragile and value not in comparable for value in node.operands):
            probes.update((value, None) for value in node.operands if value in comparable and value not in fragile)
            fragile.update(node.outputs)
    return fragile, list(probes)


def optimizer_fault(comparison: Comparison, candidate: Candidate) -> str | None:
    """Runs the export with the optimizers and without, both pinned after every discontinuous operator."""
    subject = comparison.subject
    is_rewritten = bool(subject.rewrites.quantized_nodes or subject.rewrites.weight_rounding)
    comparable = {value for values in subject.values.values() for value in values if value in candidate.reachable}
    by_signature = {
        key: _fragile_tensors(signature.graph, comparable) for key, signature in subject.model.signatures.items()
    }
    cuts = [value for fragile, _ in by_signature.values() for value in fragile & comparable]
    changes: dict[Value, Difference] = {}
    noise: dict[Value, float] = {}
    for made in comparison.reference_calls(candidate):
        key, feeds, wants = made.key, made.feeds, made.wants
        (fragile, probes), export = by_signature[key], comparison.in_call(candidate, made)
        pins = {value: wants[value] for value in fragile & comparable if value in wants}
        outputs = {name: value for name, value in subject.model.signatures[key].outputs.items() if value not in fragile}
        plain, optimized = (
            tensors | {value: results[name] for name, value in outputs.items()}
            for tensors, results in (
                export.inner(key, feeds, probes, pins),
                export.optimized(key, feeds, probes, pins, cuts),
            )
        )
        for value, array in plain.items():
            as_float = replace(value, quantization=None)
            changes[value] = difference(as_float, array, optimized[value], wants, _NO_REWRITES).worse(
                changes.get(value)
            )
            if value in wants and not is_rewritten:
                error = difference(as_float, wants[value], array, wants, _NO_REWRITES).error
                noise[value] = max(noise.get(value, 0), error)
    for value, change in changes.items():
        if change.error > _NOISE_MARGIN * max(change.tolerance, noise.get(value, 0)):
            problem = change.detail or f"is off by {change}"
            after = f"once {candidate.optimizer} has optimized the graph"
            return f"every operator agrees, but {after}, {quoted(value.name)} {problem}"
    return None
