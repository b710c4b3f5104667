"""The names that the layers had, as far as the tensors' names still tell.

A converter names a tensor after all that it fused, each with the scopes around it, in no fixed order:
`model/block_1_relu/Relu6;model/block_1_bn/FusedBatchNormV3;model/block_1_conv/Conv2D` came from `block_1_conv`.
"""

import re
from collections import Counter

from tflite2tf.ir import Model, Node
from tflite2tf.names import legal_name, unused_name

# The operations that each kind of layer ends its scope with. The first entry that fits a class's name counts.
_OPERATIONS = {
    "Depthwise": r"depthwise.*",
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
    r"(batchnorm|moments|tensordot|einsum|resize|while|gelu|weights_quant|act_quant)(_\d+)?", re.I
)
_INNER_LAYERS = re.compile(r"(attention_output|lstm_cell|gru_cell|(forward|backward)_\w+)(_\d+)?")
_TELLS_NOTHING = re.compile(r"((Stateful)?PartitionedCall|Identity|arith\.constant|tfl\.|unknown|Const)[\w.:]*")
_LONGEST = 64


def _cleaned(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", legal_name(name))[-_LONGEST:].strip("_.-")


def _torch_path(scopes: list[str]) -> list[str]:
    """PyTorch's scopes are `package.module.Class_attribute`."""
    return ["_".join(scope.rpartition(".")[2].partition("_")[2] for scope in scopes[1:])]


def short_name(tensor_name: str) -> str:
    """What tells a tensor apart, for a variable: the innermost scope of its name. Empty if the name tells nothing."""
    first = tensor_name.removeprefix("serving_default_").partition(";")[0]
    if not first or _TELLS_NOTHING.fullmatch(first):
        return ""
    scopes = [
        scope for scope in first.split("/") if not _INNER_SCOPES.fullmatch(scope) and "ReadVariableOp" not in scope
    ]
    return _cleaned(scopes[-2 if len(scopes) > 1 else 0]) if scopes else ""


class LayerNames:
    def __init__(self, model: Model) -> None:
        self._taken: set[str] = set()
        # Keras 3 traces a layer a second time to convert it, which ends every scope in `_1`.
        scopes = [scope for node in model.nodes() for value in node.outputs for scope in value.name.split("/")[:2][:-1]]
        inner = [v.name.split("/")[1] for node in model.nodes() for v in node.outputs if v.name.count("/") > 1]
        self._has_suffixes = bool(inner) and all(
            sum(name.endswith("_1") for name in names) > 0.8 * len(names) for names in (scopes, inner)
        )
        common = [name for name, count in Counter(scopes).most_common(1) if count > len(scopes) / 2]
        self.model = self._claim((self._path(f"{common[0]}/") if common else []) or ["model"])

    def has_own_scope(self, node: Node, before: Node) -> bool:
        """Whether the names say that an activation was a layer of its own, and no argument of the one before it."""
        own = self._scopes(node, "Activation")
        return (
            "/" in node.output.name
            and bool(own)
            and not any(own[-1] in name for name in (before.output.name, before.name_hint))
        )

    def exactly(self, name: str, default: str) -> str:
        return self._claim([_cleaned(name) or default])

    def of(self, node: Node | None, layer_class: str) -> str:
        default = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", layer_class).lower().replace("_re_lu", "_relu")
        return self._claim((self._scopes(node, layer_class) if node else []) or [default])

    def _claim(self, scopes: list[str]) -> str:
        """A name such as `expand`, which every block has, gets the scope around it."""
        name = scopes[-1]
        if len(scopes) > 1 and (name in self._taken or re.fullmatch(r"expand|project|depthwise|conv\d?|\d+", name)):
            name = _cleaned("_".join(scopes[-2:]))
        name = unused_name(name, self._taken)
        self._taken.add(name)
        return name

    def _scopes(self, node: Node, layer_class: str) -> list[str]:
        if given := getattr(node.options, "name", ""):
            return self._path(given + "/")
        names = [node.name_hint, node.output.name, *(value.name for value in node.operands if value.constant)]
        sources = [[part for part in name.split(";") if part and not _TELLS_NOTHING.fullmatch(part)] for name in names]
        operation = next((pattern for kind, pattern in _OPERATIONS.items() if kind in layer_class), None)
        for parts in sources if operation else ():
            if own := [part for part in parts if re.fullmatch(rf".*/({operation})(_?\d+)?", part, re.I)]:
                return self._path(own[-1])
        first = next((parts[0] for parts in sources[:2] if parts), None)
        weights = next((parts[0] for parts in sources[2:] if parts and "/" in parts[0]), "")
        return self._path(first or weights)

    def _path(self, name: str) -> list[str]:
        scopes = name.split("/")
        if len(scopes) > 1 and all(re.search(r"\w\.\w+\.[A-Z_]", scope) for scope in scopes[1:]):
            scopes = _torch_path(scopes)
        elif len(scopes) > 1:
            scopes = scopes[:-1]
            while len(scopes) > 1 and any(inner.fullmatch(scopes[-1]) for inner in (_INNER_SCOPES, _INNER_LAYERS)):
                scopes.pop()
            scopes = [scope.removesuffix("_1") if self._has_suffixes else scope for scope in scopes]
        return [_cleaned(scope) for scope in scopes if scope and _cleaned(scope)]
