"""Which nodes a result depends on."""

from collections.abc import Iterable

from tflite2tf.lowering.builder.scope import Function, Primitive, Scope


def prune(scope: Scope, roots: Iterable[Primitive]) -> None:
    """Drops the nodes that the roots do not need, keeping the order of the rest."""
    live = set(roots)
    pending = list(live)
    while pending:
        node = pending.pop()
        for source in (*[tensor.node for tensor in node.inputs], *node.control):
            if source not in live:
                live.add(source)
                pending.append(source)
    scope.nodes = [node for node in scope.nodes if node in live]


def called_functions(scope: Scope) -> list[Function]:
    """The functions that the scope's nodes call, directly or not, each pruned to its results."""
    found = []
    for node in scope.nodes if scope.functions else ():
        for attr in node.attrs.values():
            for function in attr if isinstance(attr, list) else [attr]:
                if isinstance(function, Function):
                    prune(function.scope, (result.node for result in function.results))
                    found += [*called_functions(function.scope), function]
    return found
