"""Activations, calibrated ranges and fake quantization."""

import numpy as np

from tflite2tf.backends.source.parameters import Weight
from tflite2tf.backends.torch.builder import ModuleBuilder
from tflite2tf.backends.torch.forms.registry import Result, form_of
from tflite2tf.backends.torch.members import Member, rearranged
from tflite2tf.backends.torch.rounding import rounding_member
from tflite2tf.backends.torch.vocabulary import functional
from tflite2tf.codegen.expressions import call
from tflite2tf.codegen.labels import Label
from tflite2tf.ir import Constant, DType, Node, dims

_FUNCTIONS = {
    "GELU": "gelu", "HARD_SWISH": "hardswish", "HardSigmoid": "hardsigmoid", "Mish": "mish", "Selu": "selu",
    "Silu": "silu", "Softplus": "softplus",
}  # fmt: skip


@form_of(" ".join(_FUNCTIONS))
def _activation(builder: ModuleBuilder, node: Node) -> Result:
    x, order = builder.as_held(node.input(0))
    settings = {"approximate": "tanh"} if getattr(node.options, "approximate", False) else {}
    return builder.translator.hold(functional(_FUNCTIONS[node.op], x, **settings), order)


@form_of("PRELU")
def _prelu(builder: ModuleBuilder, node: Node) -> Result | None:
    x, alpha = node.operands
    if alpha.constant is None or not builder.can_own(node, alpha) or not x.shape or x.shape != node.output.shape:
        return None
    count = alpha.constant.size
    if not dims.is_static(alpha.shape) or len(x.shape) < 2 or alpha.shape[-1:] not in ((), (count,)):
        return None
    layer = builder.layer(node, "nn.PReLU", count, role="prelu", weights={"weight": Weight(alpha, np.ravel)})
    return builder.translator.hold_image(call(layer, builder.image(x, len(x.shape))), len(x.shape))


@form_of("Clip")
def _calibrated_range(builder: ModuleBuilder, node: Node) -> Result | None:
    if not node.marks_range:
        return None
    x, order = builder.as_held(node.input(0))
    return builder.translator.hold(call(range_member(*node.options), x), order)


def range_member(low: float, high: float) -> Member:
    bounds = {"low": low, "high": high}
    tables = {name: rearranged(Constant.of(bound, DType.FLOAT32)) for name, bound in bounds.items()}
    return Member(Label("", "range"), call("Range"), tables=tables)


@form_of("FakeQuantize")
def _fake_quantize(builder: ModuleBuilder, node: Node) -> Result:
    member = rounding_member(Label("", "quantize"), node)
    if not node.options.quantization.is_per_tensor:
        return call(member, builder.read(node.input(0)))
    x, order = builder.as_held(node.input(0))
    return builder.translator.hold(call(member, x), order)
