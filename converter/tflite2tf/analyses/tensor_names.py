"""What the names of tensors tell of the layers that made them.

A converter names a tensor after all that it fused, each with the scopes around it, in no fixed order:
`model/block_1_relu/Relu6;model/block_1_bn/FusedBatchNormV3;model/block_1_conv/Conv2D` came from `block_1_conv`.
Here each piece between semicolons is a "part" of the name.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tflite2tf.analyses.operands import unrounded
from tflite2tf.ir import Model, Node
from tflite2tf.ops import traits_of
from tflite2tf.text.names import legal_name

# The operations that each kind of layer ends its scope with. The first key that a class's name contains counts.
_LAST_OPERATIONS = {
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
_TELLS_NOTHING = re.compile(
    r"((Stateful)?PartitionedCall|Identity|arith\.constant|tfl\.|unknown|Const)[\w.:]*|batch/.*"
)
_TORCH_SCOPE = re.compile(r"\w\.\w+\.[A-Z_]")  # `package.module.Class_attribute`
_BARE_OPERATION = re.compile(r"(Relu6?|MatMul|Conv2D|BiasAdd|Add|AddV2|Mul)(_?\d+)?")
_LONGEST = 64


class Scope(NamedTuple):
    kind: str  # a PyTorch module's class; or the name without its number
    name: str


def plain_name(name: str) -> str:
    """Makes a name legal for a layer. Keras takes no slash in one, and PyTorch no dot."""
    return re.sub(r"[^A-Za-z0-9_-]+|--+|-_", "_", legal_name(name))[-_LONGEST:].strip("_-")


def is_numbered_by_a_tool(name: str) -> bool:
    """Tells whether it is like `input_9_te_transform_1`, which says nothing of the model."""
    return bool(re.search(r"_te_transform|fuse_transform_|_attr_\d|__xeno_compat__|\d_transform(_\d+)?$", name))


def short_name(tensor_name: str) -> str:
    """Returns the innermost scope of a tensor's name, for a variable. It is empty if the name tells nothing."""
    first = tensor_name.removeprefix("serving_default_").partition(";")[0]
    if not _tells_something(first) or is_numbered_by_a_tool(first):
        return ""
    scopes = [
        scope for scope in first.split("/") if not _INNER_SCOPES.fullmatch(scope) and "ReadVariableOp" not in scope
    ]
    if not scopes:
        return ""
    return plain_name(scopes[-2] if len(scopes) > 1 else scopes[0])  # the last of several is the operation


def torch_scopes(node: Node) -> tuple[Scope, ...]:
    """Returns the PyTorch modules around an operator, without the model. A weight's name tells best."""
    weights = [value.name for value in map(unrounded, node.operands) if value.constant and not value.constant.is_small]
    is_product = traits_of(node).product is not None
    kernel = [unrounded(node.input(1)).name] if is_product and unrounded(node.input(1)).constant else []
    for name in (*kernel, node.name_hint, *(value.name for value in node.outputs[:1]), *weights):
        first, *others = name.split(";")
        inside = [part for part in others if is_product and part.startswith(f"{first}/")]
        scopes = (inside[-1] if inside else first).split("/")[1:]  # a product was a module of its own
        if scopes and all(map(_TORCH_SCOPE.search, scopes)):
            return tuple(Scope(_torch_class(scope), plain_name(_torch_attribute(scope))) for scope in scopes)
    return ()


class Scopes:
    """Finds the scopes of the layer that an operator came from, outermost first."""

    def __init__(self, model: Model) -> None:
        names = [value.name for node in model.nodes() if node.position for value in node.outputs]
        # The names of tensors that shared a constant, such as zeros, all tell of the first layer that had it.
        self._mentions = Counter(_without_endings(part) for name in names for part in name.split(";"))
        outermost = [name.split("/")[0] for name in names if "/" in name]
        second = [name.split("/")[1] for name in names if name.count("/") > 1]
        # Keras 3 traces a layer a second time to convert it, which ends every scope in `_1`.
        self._is_traced_twice = _mostly_end_in_1(outermost) and _mostly_end_in_1(second)
        common = _majority(outermost)
        self.of_model = self._in_part(f"{common}/")
        self.model_name = self.of_model[0] if self.of_model else "model"
        if self.of_model and "." in common:  # the path of a PyTorch class
            self.model_name = plain_name(common.rpartition(".")[2]) or self.model_name

    def of_layer(self, node: Node, layer_class: str) -> list[str]:
        if given := getattr(node.options, "name", ""):
            return self._in_part(f"{given}/")
        own_names = [_parts(node.name_hint), *(_parts(value.name) for value in node.outputs[:1])]
        weight_names = [_parts(value.name) for value in map(unrounded, node.operands) if value.constant]
        names = [*own_names, *weight_names]
        if weight_names and len(weight_names[0]) == 1:  # a kernel with a name of one part tells best
            names.insert(0, weight_names[0])
        if part := self._part_of_class(names, layer_class):
            return self._in_part(part)
        first_parts = [parts[0] for parts in own_names if parts]
        first_parts += [parts[0] for parts in weight_names if parts and "/" in parts[0]]
        return self._in_part(first_parts[0]) if first_parts else []

    def telling_scopes(self, node: Node, layer_class: str, has_weights: bool = True) -> list[str]:
        """Returns the scopes of its layer, unless they are only the model's, or the name of a bare operation."""
        scopes = self.of_layer(node, layer_class)
        is_bare_operation = has_weights and len(scopes) == 1 and _BARE_OPERATION.fullmatch(scopes[0])
        return [] if scopes == self.of_model or is_bare_operation else scopes

    def was_own_layer(self, activation: Node, before: Node) -> bool:
        """Whether the names say that an activation was a layer, and not an argument of the one before it."""
        scopes = self.of_layer(activation, "Activation")
        if "/" not in activation.output.name or not scopes:
            return False
        return scopes[-1] not in before.output.name and scopes[-1] not in before.name_hint

    def _part_of_class(self, names: Sequence[Sequence[str]], layer_class: str) -> str | None:
        """Returns a part that ends in the operation of such a layer, from the first name that has one."""
        operation = next((pattern for kind, pattern in _LAST_OPERATIONS.items() if kind in layer_class), None)
        if operation is None:
            return None
        ending = re.compile(rf".*/({operation})(_Fold)?", re.I)
        for parts in names:
            if fitting := [part for part in reversed(parts) if ending.fullmatch(_without_endings(part))]:
                return min(fitting, key=lambda part: self._mentions[_without_endings(part)])
        return None

    def _in_part(self, part: str) -> list[str]:
        scopes = part.split("/")
        if len(scopes) == 1:
            if _TORCH_SCOPE.search(part):  # the PyTorch module that is the model
                return []
        elif all(map(_TORCH_SCOPE.search, scopes[1:])):
            scopes = ["_".join(map(_torch_attribute, scopes[1:]))]
        else:
            scopes.pop()  # the operation
            while len(scopes) > 1 and (_INNER_SCOPES.fullmatch(scopes[-1]) or _INNER_LAYERS.fullmatch(scopes[-1])):
                scopes.pop()
            if self._is_traced_twice:
                scopes = [scope.removesuffix("_1") for scope in scopes]
        names = [plain_name(scope) for scope in scopes if _tells_something(scope)]
        return [name for name in names if name]


def _tells_something(part: str) -> bool:
    return bool(part) and not _TELLS_NOTHING.fullmatch(part)


def _parts(name: str) -> list[str]:
    return [part for part in name.split(";") if _tells_something(part)]


def _without_endings(part: str) -> str:
    """Removes the endings that a converter adds."""
    return re.sub(r"(_dequantize)?_?\d*$", "", part)


def _torch_class(scope: str) -> str:
    """Returns `Class` for `package.module.Class_attribute`."""
    return scope.rpartition(".")[2].lstrip("_").partition("_")[0]


def _torch_attribute(scope: str) -> str:
    """Returns `attribute` for `package.module.Class_attribute`."""
    return scope.rpartition(".")[2].lstrip("_").partition("_")[2]


def _mostly_end_in_1(scopes: Sequence[str]) -> bool:
    return sum(scope.endswith("_1") for scope in scopes) > 0.8 * len(scopes)


def _majority(scopes: Sequence[str]) -> str:
    """Returns the scope that is more than half of these, or else an empty one."""
    return next((scope for scope, count in Counter(scopes).items() if count > len(scopes) / 2), "")
