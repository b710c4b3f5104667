"""The names that the layers had, as far as the tensors' names still tell.

A converter names a tensor after all that it fused, each with the scopes around it, in no fixed order:
`model/block_1_relu/Relu6;model/block_1_bn/FusedBatchNormV3;model/block_1_conv/Conv2D` came from `block_1_conv`.
"""

import re
from collections import Counter
from typing import NamedTuple

from tflite2tf.backends.keras.name_pool import NamePool
from tflite2tf.backends.keras.parameters import unrounded
from tflite2tf.ir import Model, Node
from tflite2tf.text.names import legal_name

# The operations that each kind of layer ends its scope with. The first entry that fits a class's name counts.
_OPERATIONS = {
    "Depthwise": r"depthwise",
    "Transpose": r"conv\dd_transpose|conv_transpose",
    "Conv": r"conv\dd|convolution|separable_conv2d",
    "Dense": r"matmul|tensordot|einsum",
    "Add": r"add(v2)?",
    "Multiply": r"mul",
    "Pad": r"pad",
    "Pooling": r"(max|avg)pool(\dd)?|mean|max",
    "Concatenate": r"concat",
}
# Scopes that a layer opens within its own.
_INNER_SCOPES = re.compile(
    r"(batchnorm|moments|tensordot|einsum|resize|while|gelu|weights_quant|act_quant|\w*PartitionedCall)(_\d+)?"
    r"|(?-i:(BiasAdd|Conv2D|MatMul|ReadVariableOp|FusedBatchNorm\w*|FakeQuant\w*|ExpandDims|Squeeze)(_\d+)?)",
    re.I,
)
_INNER_LAYERS = re.compile(r"(attention_output|lstm_cell|gru_cell|(forward|backward)_\w+)(_\d+)?")
_IN_EVERY_BLOCK = re.compile(
    r"expand|project|depthwise|sepconv|separable_conv2d|conv\d?|\d+"
)  # these get the scope around them
_BARE_OPERATION = re.compile(r"(Relu6?|MatMul|Conv2D|BiasAdd|Add|AddV2|Mul)(_?\d+)?")
_TELLS_NOTHING = re.compile(
    r"((Stateful)?PartitionedCall|Identity|arith\.constant|tfl\.|unknown|Const)[\w.:]*|batch/.*"
)
_LONGEST = 64


def _cleaned(name: str) -> str:
    """Keras takes no slash in a name, and PyTorch no dot."""
    return re.sub(r"[^A-Za-z0-9_-]+|--+|-_", "_", legal_name(name))[-_LONGEST:].strip("_-")


def _bare(part: str) -> str:
    """Without the endings that a converter adds."""
    return re.sub(r"(_dequantize)?_?\d*$", "", part)


def _stem_and_number(name: str) -> tuple[str, str]:
    stem, _, number = name.rpartition("_")
    return (stem, number) if number.isdigit() else (name, "0")


def _torch_path(scopes: list[str]) -> list[str]:
    """PyTorch's scopes are `package.module.Class_attribute`."""
    return ["_".join(scope.rpartition(".")[2].lstrip("_").partition("_")[2] for scope in scopes[1:])]


def short_name(tensor_name: str) -> str:
    """What tells a tensor apart, for a variable: the innermost scope of its name. Empty if the name tells nothing."""
    first = tensor_name.removeprefix("serving_default_").partition(";")[0]
    if not first or _TELLS_NOTHING.fullmatch(first):
        return ""
    scopes = [
        scope for scope in first.split("/") if not _INNER_SCOPES.fullmatch(scope) and "ReadVariableOp" not in scope
    ]
    return _cleaned(scopes[-2 if len(scopes) > 1 else 0]) if scopes else ""


class Reserved(NamedTuple):
    """What only shows once all layers are known."""

    for_weights: frozenset[str] = frozenset()  # of the layers that one scope gives, that with weights gets its name
    # Keras numbers its operations as `add`, `add_1` and so on, across models, and no layer may have such a name.
    for_operations: frozenset[str] = frozenset()


class LayerNames:
    def __init__(self, model: Model, reserved: Reserved) -> None:
        self._reserved, self._pool = reserved, NamePool()
        self._first_scopes: dict[str, list[str]] = {}
        self._wanted: dict[bool, set[str]] = {True: set(), False: set()}  # by whether the layer has weights
        names = [value.name for node in model.nodes() if node.position for value in node.outputs]
        # The names of tensors that shared a constant, such as zeros, all tell of the first layer that had it.
        self._mentions = Counter(_bare(part) for name in names for part in name.split(";"))
        # Keras 3 traces a layer a second time to convert it, which ends every scope in `_1`.
        outer = [name.split("/")[0] for name in names if "/" in name]
        inner = [name.split("/")[1] for name in names if name.count("/") > 1]
        self._has_suffixes = bool(inner) and all(
            sum(scope.endswith("_1") for scope in scopes) > 0.8 * len(scopes) for scopes in (outer, inner)
        )
        common = [scope for scope, count in Counter(outer).most_common(1) if count > len(outer) / 2]
        self._root = self._path(f"{common[0]}/") if common else []
        self.model = _cleaned(common[0].rpartition(".")[2]) if self._root and "." in common[0] else ""
        self.model = self.model or next(iter(self._root), "model")

    def conflicts(self, operations: set[str]) -> Reserved:
        stems = {_stem_and_number(name)[0] for name in self._pool.taken}
        return Reserved(frozenset(self._wanted[True] & self._wanted[False]), frozenset(operations & stems))

    def has_own_scope(self, node: Node, before: Node) -> bool:
        """Whether the names say that an activation was a layer of its own, and no argument of the one before it."""
        own = self._scopes(node, "Activation")
        return (
            "/" in node.output.name
            and bool(own)
            and not any(own[-1] in name for name in (before.output.name, before.name_hint))
        )

    def exactly(self, name: str, default: str) -> str:
        return self._claim(_cleaned(name) or default)

    def of(self, node: Node | None, layer_class: str, has_weights: bool = False, role: str = "") -> str:
        """`role` is the name, or its ending, where the tensors do not tell. By default it is the class's."""
        role = role or re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", layer_class).lower().replace("_re_lu", "_relu")
        scopes = self._scopes(node, layer_class) if node else []
        if scopes in ([], self._root) or (has_weights and len(scopes) == 1 and _BARE_OPERATION.fullmatch(scopes[0])):
            return self._claim(role)
        name = scopes[-1]
        if self._first_scopes.setdefault(name, scopes) != scopes or _IN_EVERY_BLOCK.fullmatch(name):
            name = _cleaned("_".join(scopes[-2:]))
        self._wanted[has_weights].add(name)
        is_free = name not in self._pool.taken and (has_weights or name not in self._reserved.for_weights)
        return self._claim(name if is_free or _stem_and_number(name)[0] == role else f"{name}_{role}")

    def _claim(self, wanted: str) -> str:
        name = self._pool.claim(wanted)
        stem, number = _stem_and_number(name)
        return self._claim(stem + number) if stem in self._reserved.for_operations else name

    def _scopes(self, node: Node, layer_class: str) -> list[str]:
        if given := getattr(node.options, "name", ""):
            return self._path(given + "/")
        stored = (value.name for value in map(unrounded, node.operands) if value.constant)
        names = [node.name_hint, node.output.name, *stored]
        sources = [[part for part in name.split(";") if part and not _TELLS_NOTHING.fullmatch(part)] for name in names]
        operation = next((pattern for kind, pattern in _OPERATIONS.items() if kind in layer_class), None)
        kernel_first = [*(parts for parts in sources[2:3] if len(parts) == 1), *sources]
        for parts in kernel_first if operation else ():
            if own := [part for part in parts if re.fullmatch(rf".*/({operation})(_Fold)?", _bare(part), re.I)]:
                return self._path(min(reversed(own), key=lambda part: self._mentions[_bare(part)]))
        first = next((parts[0] for parts in sources[:2] if parts), None)
        weights = next((parts[0] for parts in sources[2:] if parts and "/" in parts[0]), "")
        return self._path(first or weights)

    def _path(self, name: str) -> list[str]:
        scopes = name.split("/")
        if len(scopes) > 1 and all(re.search(r"\w\.\w+\.[A-Z_]", scope) for scope in scopes[1:]):
            scopes = _torch_path(scopes)
        elif re.search(r"\w\.\w+\.[A-Z_]", name) and len(scopes) == 1:  # the PyTorch module that is the model
            scopes = []
        elif len(scopes) > 1:
            scopes = scopes[:-1]
            while len(scopes) > 1 and any(inner.fullmatch(scopes[-1]) for inner in (_INNER_SCOPES, _INNER_LAYERS)):
                scopes.pop()
            scopes = [scope.removesuffix("_1") if self._has_suffixes else scope for scope in scopes]
        return [
            _cleaned(scope) for scope in scopes if scope and _cleaned(scope) and not _TELLS_NOTHING.fullmatch(scope)
        ]
