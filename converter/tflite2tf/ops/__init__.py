"""What each operator takes and gives, by family. The registry imports a family when it is needed."""

from tflite2tf.ops.registry import DEFINITIONS, OpDef, define, definition_of, traits_of

__all__ = ["DEFINITIONS", "OpDef", "define", "definition_of", "traits_of"]
