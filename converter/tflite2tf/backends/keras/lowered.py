"""Operators without a native form: lowered to primitives, which are then written in `keras.ops`."""

from tflite2tf.analyses.non_finite import NonFiniteValues
from tflite2tf.backends.keras.primitives.translator import Translator
from tflite2tf.backends.keras.target import KerasTarget
from tflite2tf.backends.keras.wide_integers import casts_float_to_int64
from tflite2tf.backends.source import lowered
from tflite2tf.ir import DType, Model, Node, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.conversion import saturating_cast
from tflite2tf.lowering.registry import Lowering


def _cast_within_32_bits(node: Node, x: Tensor) -> Tensor:
    return emit.cast(saturating_cast(x, DType.INT32), DType.INT64)


class _KerasLowerer(lowered.SourceLowerer):
    def lowering_for(self, node: Node) -> Lowering:
        if casts_float_to_int64(node):
            return Lowering(_cast_within_32_bits, None, False)
        return super().lowering_for(node)


class Lowered(lowered.Lowered):
    """The values of `build_model`, or of a layer's `call`."""

    def __init__(
        self, model: Model, non_finite: NonFiniteValues, parameters: set[Value], translator: Translator
    ) -> None:
        super().__init__(model, _KerasLowerer(KerasTarget(), non_finite, parameters, translator))
        self._parameters = parameters
        self._make_weight = translator.make_weight

    def tensor(self, value: Value) -> Tensor:
        """Returns the value's tensor. A parameter becomes a weight when it is first asked for."""
        if value in self._parameters and value not in self._tensors:
            assert value.constant is not None
            self.bind(value, self._make_weight(value.constant, value.name))
        return super().tensor(value)
