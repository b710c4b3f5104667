"""The parts of language models."""

from typing import Any

from tflite2tf.backends.source.parameters import Weight
from tflite2tf.backends.torch.builder import ModuleBuilder
from tflite2tf.backends.torch.forms.registry import Result, form_of
from tflite2tf.backends.torch.members import buffer
from tflite2tf.backends.torch.vocabulary import attribute, cast, functional
from tflite2tf.codegen.expressions import Variable, call, operation, unless_default
from tflite2tf.codegen.labels import Label
from tflite2tf.ir import DType, Node, dims
from tflite2tf.ops.raised.decoders import SWAP_HEADS, TIED


@form_of("Attention")
def _attention(builder: ModuleBuilder, node: Node) -> Result | None:
    query, key, value, *mask = node.operands
    options = node.options
    if not query.shape or not key.shape:
        return None
    order = None if options.heads_first else SWAP_HEADS
    heads_axis = 1 if options.heads_first else 2
    settings: dict[str, Any] = unless_default(is_causal=(options.is_causal, False))
    if not options.has_usual_scale(query.shape[-1]):
        settings["scale"] = float(options.scale)
    settings |= unless_default(enable_gqa=(query.shape[heads_axis] != key.shape[heads_axis], False))
    operands = [*(builder.read(x, order) for x in (query, key, value)), *map(builder.read, mask)]
    return builder.translator.hold(functional("scaled_dot_product_attention", *operands, **settings), order)


@form_of("RotaryEmbedding")
def _rotary_embedding(builder: ModuleBuilder, node: Node) -> Result:
    return call("rotate_pairs" if node.options.interleaved else "rotate", *map(builder.read, node.operands))


@form_of("RotaryAngles")
def _rotary_angles(builder: ModuleBuilder, node: Node) -> Result | None:
    """Computes in float32 also after `half()`, whose numbers are too coarse for an angle of some hundred radians."""
    positions, frequencies = node.operands
    if frequencies.constant is None:
        return None
    pattern, role = ("{} / {}", "timescales") if node.options.divides else ("{} * {}", "inv_freq")
    table = buffer(Label("", role), frequencies.constant)
    return operation(pattern, builder.read(positions), cast(table, DType.FLOAT32))


@form_of("CacheUpdate CacheScatter")
def _cache_update(builder: ModuleBuilder, node: Node) -> Result:
    function = "update_cache" if node.op == "CacheUpdate" else "scatter_cache"
    return call(function, *map(builder.read, node.operands), dim=node.options.axis)


@form_of(" ".join(TIED))
def _tied_embedding(builder: ModuleBuilder, node: Node) -> Result | None:
    x, table = node.operands
    if not builder.can_own(node, table) or not dims.is_static(table.shape):
        return None
    layer = builder.layer(node, "nn.Embedding", *table.shape, role="embedding", weights={"weight": Weight(table)})
    if isinstance(layer, Variable):
        layer.hint = "embedding"
    if node.op == "TiedDense":
        return functional("linear", builder.read(x), attribute(layer, "weight"))
    return call(layer, builder.translator.indices(builder.values.tensor(x)))


@form_of("Glu")
def _glu(builder: ModuleBuilder, node: Node) -> Result:
    x, order = builder.as_held(node.input(0))
    axis = order[node.options.axis]
    return builder.translator.hold(functional("glu", x, **unless_default(dim=(axis, len(order) - 1))), order)
