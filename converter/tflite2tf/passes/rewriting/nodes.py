"""Small edits of nodes, which every pass may use."""

from dataclasses import replace
from typing import Any

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, DType, Graph, Model, Node, Value
from tflite2tf.ir.origins import TensorOrigin
from tflite2tf.ops import DEFINITIONS


class NodeList(list[Node]):
    """The nodes of a graph that a pass is rebuilding. Types and shapes of new values are inferred afterward."""

    def constant(self, data: Any, dtype: DType, name: str) -> Value:
        try:
            with np.errstate(over="ignore"):  # a bound beyond float32 is infinite
                constant = data if isinstance(data, Constant) else Constant.of(data, dtype)
        except OverflowError as error:
            raise UnsupportedError(f"a size or a setting does not fit {dtype}") from error
        self.append(Node.const(constant, Value(name)))
        return self[-1].output

    def op(self, op: str, *inputs: Value, options: Any = None, into: Value | None = None) -> Value:
        """One operator. Its result is `into`, or else a new value that is typed and quantized like the first input."""
        source, options_class = inputs[0], DEFINITIONS[op].options
        output = into or Value(f"{source.name}/{op.lower()}", source.dtype, quantization=source.quantization)
        self.append(Node(op, list(inputs), [output], options_class() if options is None and options_class else options))
        return output


def uncompared(origin: TensorOrigin | None) -> TensorOrigin | None:
    """Returns the origin for a value that is written like that tensor, but is not that tensor to the validator."""
    return origin and origin._replace(subgraph=-1)


def detach_output(node: Node, index: int = 0) -> Value:
    """Gives the node a new output, so that further nodes can come between it and the old one, which it returns."""
    old = node.outputs[index]
    origin = uncompared(old.origin)
    node.outputs[index] = replace(old, name=f"{old.name}/{node.op.lower()}", origin=origin, referent=None)
    return old


def entry_graphs(model: Model) -> list[Graph]:
    return list(dict.fromkeys(signature.graph for signature in model.signatures.values()))
