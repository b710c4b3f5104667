"""Which parameters are fixed tables: used like weights, but made by a formula, and not to be trained.

One step of training takes a mel basis below zero, and the logarithm after it to NaN. A file does not say which tensors
were learnt, so a table is known by its place and its numbers together. Where those leave a doubt, it is a weight.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tflite2tf.analyses import table_shapes
from tflite2tf.analyses.operands import hands_on
from tflite2tf.analyses.parameters import parameters
from tflite2tf.ir import Array, Constant, Graph, Model, Node, Value
from tflite2tf.ops import traits_of

_LARGEST_TABLE = 2**23  # elements; a Fourier basis for 2,048 samples has half as many
_MOST_STEPS = 64  # operators that are followed from a table
_FACTORS = ("MUL", "DIV", "ScaleAndOffset")
_ELEMENTWISE = (*_FACTORS, "ADD", "SUB")
_MAGNITUDES = (*_ELEMENTWISE, "ABS", "SQUARE", "SQRT", "POW", "SUM", "MAXIMUM", "MINIMUM", "Clip", "CAST")
_TRANSFORMS = ("RFFT2D", "CUSTOM:AudioSpectrogram", "CUSTOM:FlexRFFT", "CUSTOM:FlexFFT")


class _Use(NamedTuple):
    """An operator with parameters. The first one decides, and a bias or an offset goes with it."""

    node: Node
    parameters: list[Value]

    @property
    def data(self) -> Array:
        assert self.parameters[0].constant is not None
        return self.parameters[0].constant.numpy()

    @property
    def step(self) -> float:
        quantization = self.parameters[0].quantization
        return float(quantization.scale.max()) if quantization else 0.0

    @property
    def is_product(self) -> bool:
        return traits_of(self.node).product is not None

    @property
    def is_elementwise(self) -> bool:
        return self.node.op in _ELEMENTWISE


def fixed_tables(model: Model) -> set[Constant]:
    """Returns the parameters that are fixed wherever they are used. `untie_parameters` must have run."""
    weights = parameters(model)
    fixed: set[Constant | None] = set()
    learnt: set[Constant | None] = set()
    for graph in model.graphs:
        finder = _Finder(graph, weights)
        for use in finder.uses.values():
            found = fixed if use.node in finder.fixed else learnt
            found.update(value.constant for value in use.parameters)
    return {constant for constant in fixed - learnt if constant is not None}


def _only_moves(node: Node) -> bool:
    """Tells whether it hands its numbers on. A lookup is a use of its table."""
    return hands_on(node) and not traits_of(node).lookup


def _uses(graph: Graph, weights: set[Value]) -> dict[Node, _Use]:
    sources = {value: value for value in graph.values() if value in weights}
    uses = {}
    for node in graph.nodes:
        found = [sources[value] for value in node.operands if value in sources]
        if len(found) == 1 and _only_moves(node) and all(v in sources or v.constant for v in node.operands):
            sources.update(dict.fromkeys(node.outputs, found[0]))
        elif found:
            uses[node] = _Use(node, found)
    return uses


class _Finder:
    def __init__(self, graph: Graph, weights: set[Value]) -> None:
        self.uses = _uses(graph, weights)
        self.fixed: set[Node] = set()
        self._graph = graph
        self._candidates = {node: use for node, use in self.uses.items() if self._may_be_table(use)}
        self.fixed.update(node for node, use in self._candidates.items() if self._is_fixed_anywhere(use))
        self._find_front_end()
        self._find_decoding()

    @staticmethod
    def _may_be_table(use: _Use) -> bool:
        constant = use.parameters[0].constant
        is_of_a_kind = use.is_product or use.is_elementwise or traits_of(use.node).lookup is not None
        return is_of_a_kind and constant is not None and 0 < constant.size <= _LARGEST_TABLE

    def _is_learnt(self, node: Node) -> bool:
        return bool(node.graphs) or (node in self.uses and node not in self.fixed)

    def _is_fixed_anywhere(self, use: _Use) -> bool:
        """Finds windows, tables of sines, rotary frequencies, epsilons, and the bins of a softmax."""
        node = use.node
        if self._leads_to(node, ("SIN", "COS"), through=("CAST", "MUL")):
            is_of_positions = any(value.dtype and value.dtype.is_integer for value in self._sources(node, ("CAST",)))
            is_vector = use.data.size in use.data.shape and node.op not in ("ADD", "SUB") and len(use.parameters) == 1
            if is_vector and (is_of_positions or table_shapes.is_geometric(use.data)):
                return True
        if self._comes_from(node, ("SOFTMAX",), through=()) and table_shapes.is_evenly_spaced(use.data):
            return use.data.size in use.data.shape
        if use.is_product:
            return False  # these are large, so they are read only at the two ends of the model
        if use.is_elementwise and table_shapes.is_uniform(use.data):
            is_term = node.op == "ADD" or (node.op == "ScaleAndOffset" and node.optional_input(1) is None)
            return is_term and use.data.flat[0] > 0 and self._leads_to(node, ("LOG", "SQRT", "RSQRT"), through=())
        if node.op in _FACTORS and table_shapes.has_few_powers_of_two(use.data):
            return True
        return table_shapes.is_made_of_waves(use.data, use.step)

    def _find_front_end(self) -> None:
        """Walks from the inputs as far as the first learnt layers."""
        behind_weights: set[Value] = set()
        spectra: set[Value] = set()
        first_filters: list[_Use] = []
        for node in self._graph.nodes:
            is_in_front = behind_weights.isdisjoint(node.operands)
            is_on_spectrum = not spectra.isdisjoint(node.operands)
            use = self._candidates.get(node)
            if use and is_in_front and node not in self.fixed:
                if _is_basis(use) or (is_on_spectrum and self._scales_before_logarithm(use)):
                    self.fixed.add(node)
                elif use.is_product and use.data.size == 2 and use.data.prod() < 0:
                    first_filters.append(use)  # a pre-emphasis, if a transform follows
                    continue
            if not is_in_front or self._is_learnt(node):
                behind_weights.update(node.outputs)
            elif is_on_spectrum or node.kind in _TRANSFORMS or (use and use.is_product):
                spectra.update(node.outputs)
        for use in first_filters:
            if any(not spectra.isdisjoint(node.outputs) for node in self._after(use.node, lambda node: True)):
                self.fixed.add(use.node)

    def _scales_before_logarithm(self, use: _Use) -> bool:
        return use.data.min() >= 0 and self._leads_to(use.node, ("LOG",), through=_MAGNITUDES)

    def _find_decoding(self) -> None:
        """Walks back from the outputs as far as the last learnt layers."""
        before_weights: set[Value] = set()
        for node in reversed(self._graph.nodes):
            is_at_end = before_weights.isdisjoint(node.outputs)
            use = self._candidates.get(node)
            if use and is_at_end and node not in self.fixed and (_is_basis(use) or self._decodes(use)):
                self.fixed.add(node)
            # A learnt bias or scale that comes last does not make anchors before it weights.
            if not is_at_end or (self._is_learnt(node) and node.op not in _ELEMENTWISE):
                before_weights.update(node.operands)

    def _decodes(self, use: _Use) -> bool:
        """Tells whether it is a grid or a size by which a model's raw results become coordinates."""
        if not use.is_elementwise:
            return False
        data, is_factor = use.data, use.node.op in _FACTORS
        if table_shapes.is_uniform(data):
            return is_factor and len(use.parameters) == 1 and data.flat[0] not in (0, 1) and data.size <= 4
        are_sizes = is_factor and data.shape[-1] == 2 and data.size > 2 and data.min() > 0
        if are_sizes and self._comes_from(use.node, ("EXP", "LOGISTIC"), through=_MAGNITUDES):
            return True
        return table_shapes.is_grid(data)

    def _after(self, start: Node, passes: Callable[[Node], bool]) -> list[Node]:
        found = [start]
        for node in found:
            if len(found) < _MOST_STEPS and (node is start or passes(node)):
                readers = (reader for value in node.outputs for reader in value.readers)
                found += [reader for reader in dict.fromkeys(readers) if reader not in found]
        return found[1:]

    def _leads_to(self, start: Node, ops: tuple[str, ...], through: tuple[str, ...]) -> bool:
        """Tells whether the result reaches one of `ops`, past only moves and the operators of `through`."""
        return any(node.op in ops for node in self._after(start, lambda node: node.op in through or _is_plain(node)))

    def _sources(self, start: Node, through: tuple[str, ...]) -> Iterator[Value]:
        """Yields the computed values before the node, past only moves and the operators of `through`."""
        found = [start]
        for node in found:
            data = node.operands[:1] if _only_moves(node) and node.op != "CONCATENATION" else node.operands
            for value in data:
                if value.constant is not None:
                    continue
                yield value
                maker = value.producer
                if maker is None or maker in found or len(found) >= _MOST_STEPS:
                    continue
                if maker.op in through or _is_plain(maker):
                    found.append(maker)

    def _comes_from(self, start: Node, ops: tuple[str, ...], through: tuple[str, ...]) -> bool:
        return any(value.producer and value.producer.op in ops for value in self._sources(start, through))


def _is_plain(node: Node) -> bool:
    """Tells whether it moves numbers, or clamps them to one number as a dequantized model does everywhere."""
    is_clamp = node.op == "Clip" or (node.op in ("MAXIMUM", "MINIMUM") and node.input(1).constant is not None)
    return is_clamp or _only_moves(node)


def _is_basis(use: _Use) -> bool:
    if not use.is_product:
        return False
    data = use.data
    return table_shapes.is_filter_bank(data) or table_shapes.is_made_of_waves(data, use.step)
