"""The pass: which nodes are rewritten, and how their builtin operators take their place."""

from collections import Counter
from functools import partial

from tflite2tf.analyses.non_finite import NonFiniteValues
from tflite2tf.backends.tflite.builtins.scope import BuiltinScope, BuiltinTarget
from tflite2tf.backends.tflite.builtins.tensor_lists import list_families, plain_form
from tflite2tf.errors import ShapeError, UnsupportedError
from tflite2tf.ir import Graph, Model, Node, Signature
from tflite2tf.lowering.builder.scope import Budgets, Tensor
from tflite2tf.lowering.lowerer import Lowerer
from tflite2tf.lowering.registry import lowering_of
from tflite2tf.ops import definition_of, traits_of
from tflite2tf.ops.flex_policy import PREFIX
from tflite2tf.ops.unsupported import UNSUPPORTED
from tflite2tf.passes import fold_constants, remove_dead_nodes
from tflite2tf.passes.key_value_caches import expose_caches
from tflite2tf.passes.pipeline import infer_types, run_pass
from tflite2tf.text.quoting import quoted

# The custom ops that all of LiteRT's stock resolvers register. Apps find a detector's outputs by the first.
STOCK_CUSTOM_OPS = ("TFLite_Detection_PostProcess", "AudioSpectrogram", "Mfcc", "NumericVerify")


def to_builtins(model: Model) -> Model:
    """Rewrites a typed model in place. Raises UnsupportedError, which names each op that has no builtin form."""
    if any(map(_is_foreign, model.nodes())):
        rewriter = _Rewriter(model)
        rewriter.rewrite_state()
        rewriter.rewrite_operators()
        if rewriter.reasons:
            refused = (node for node in model.nodes() if node in rewriter.reasons)
            raise UnsupportedError([f"{node.place}: {rewriter.reasons[node]}" for node in refused])
    for code in dict.fromkeys(node.custom_code for node in model.nodes() if node.op == "CUSTOM"):
        model.notes.append(f"The custom op {quoted(code)} is kept, as a stock LiteRT has it.")
    return model


def to_builtins_where_possible(model: Model) -> Model:
    """Rewrites a typed model in place, but leaves ops that have no builtin form, tensor lists and hidden caches."""
    if any(map(_is_foreign, model.nodes())):
        _Rewriter(model).rewrite_operators()
    return model


def _is_foreign(node: Node) -> bool:
    """Tells whether a stock LiteRT lacks the operator."""
    return node.op in UNSUPPORTED or (node.op == "CUSTOM" and node.custom_code not in STOCK_CUSTOM_OPS)


class _Rewriter:
    def __init__(self, model: Model) -> None:
        self._model = remove_dead_nodes(model)
        self._lowerer = Lowerer(BuiltinTarget(), NonFiniteValues(model, state_is_fed=False), ())
        self._budgets = Budgets(model.file_bytes)
        self._replacements: dict[Node, list[Node]] = {}
        self._counts: Counter[str] = Counter()
        self.reasons: dict[Node, str] = {}  # why a node is left

    def rewrite_state(self) -> None:
        """Rewrites what spans several nodes: caches and tensor lists. After a refusal, the model is of no use."""
        model = self._model
        if any(traits_of(node).keeps_results for node in model.nodes()):
            infer_types(run_pass(model, expose_caches))
        for family in list_families(model):
            try:
                family.make_plain(model)
            except UnsupportedError as error:
                self.reasons |= {node: str(error) for node in family.nodes if _is_foreign(node)}
                continue
            for node in family.nodes:
                if not self._replace(node, is_of_plain_list=True):
                    raise UnsupportedError(f"{node.place}: {self.reasons[node]}")
        self._splice()

    def rewrite_operators(self) -> None:
        settled = set(self.reasons)
        # A rewrite may reveal a rank or a size that another op was refused for.
        while True:
            for node in self._model.nodes():
                if _is_foreign(node) and node not in settled:
                    self._replace(node)
            if not self._splice():
                break
        if self._counts:
            counts = ", ".join(f"{count} {quoted(code)}" for code, count in self._counts.items())
            self._model.notes.append(f"Rewritten as builtin operators: {counts}.")

    def _replace(self, node: Node, *, is_of_plain_list: bool = False) -> bool:
        """Finds nodes that compute the node's own output values, or else the reason why there are none."""
        try:
            nodes = self._translated(node, is_of_plain_list)
        except UnsupportedError as error:
            self.reasons[node] = str(error)
            return False
        except ShapeError as error:
            raise ShapeError(f"{node.place}: {error}") from error
        except (IndexError, TypeError, ValueError, ZeroDivisionError) as error:
            if not node.custom_code.startswith(PREFIX):
                raise
            # No shape rule has checked a Flex op's ranks, axes and windows: TensorFlow's kernel would, when it ran.
            self.reasons[node] = f"its operands and attrs do not fit together ({error})"
            return False
        self.reasons.pop(node, None)
        self._counts[node.custom_code] += 1
        node.leave_graph()
        part = Graph(inputs=node.operands, outputs=list(node.outputs), nodes=nodes)
        alone = Model([part], {"": Signature("", part, {}, {})})
        remove_dead_nodes(fold_constants(remove_dead_nodes(alone)))
        self._replacements[node] = list(part.nodes)
        return True

    def _translated(self, node: Node, is_of_plain_list: bool) -> list[Node]:
        lower = plain_form(node) if is_of_plain_list else partial(self._lowerer.apply, lowering_of(node))
        definition = definition_of(node)
        assert definition is not None
        if any(value.is_quantized for value in (*node.operands, *node.outputs)):
            raise UnsupportedError("it has quantized tensors, and only its float form can be rewritten")
        scope = BuiltinScope(node.output.name if node.outputs else "", self._budgets)
        with scope.entered():
            results = lower(node, *(value and scope.tensor_of(value) for value in definition.arguments(node)))
            return scope.finish([results] if isinstance(results, Tensor) else results, node.outputs)

    def _splice(self) -> bool:
        """Puts the replacements into their graphs, and tells whether there were any."""
        if not self._replacements:
            return False
        for graph in self._model.graphs:
            graph.nodes = [new for old in graph.nodes for new in self._replacements.get(old, [old])]
        self._replacements.clear()
        infer_types(run_pass(self._model, remove_dead_nodes))
        return True
