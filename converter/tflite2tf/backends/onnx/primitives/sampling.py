"""Random numbers without seeds. ONNX does not define its generators, so it cannot say which numbers a seed gives."""

from tflite2tf.backends.onnx.graph.build import cast, onnx
from tflite2tf.backends.onnx.primitives.registry import translates
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor


def _require_no_seeds(*seeds: int) -> None:
    if any(seeds):
        raise UnsupportedError("ONNX has no generator that gives the numbers of its seeds")


@translates("RandomUniform RandomStandardNormal")
def _draw(primitive: Primitive, shape: Tensor, *, seed: int, seed2: int) -> Tensor:
    _require_no_seeds(seed, seed2)
    op = "RandomUniformLike" if primitive.op == "RandomUniform" else "RandomNormalLike"
    return cast(onnx(op, emit.op("Fill", shape, 0.0)), primitive.outputs[0].dtype)


@translates("Multinomial")
def _multinomial(primitive: Primitive, logits: Tensor, count: Tensor, *, seed: int, seed2: int) -> Tensor:
    """ONNX's draws a fixed number for each row, so each row is repeated."""
    _require_no_seeds(seed, seed2)
    (rows, classes), samples = emit.sizes(emit.shaped(logits, (None, None))), emit.element(count, 0)
    repeated = emit.op("Tile", cast(logits, DType.FLOAT32), emit.vector([1, samples]))
    drawn = onnx("Multinomial", emit.reshape(repeated, [rows * samples, classes]))
    return cast(emit.reshape(drawn, [rows, samples]), primitive.outputs[0].dtype)
