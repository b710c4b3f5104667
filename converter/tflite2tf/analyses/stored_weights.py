"""The weights that a model stores."""

from tflite2tf.ir import DType, Model, Value


def weights_of(model: Model) -> list[Value]:
    """The constants that are parameters, not shapes or axes. One that subgraphs share under one name counts once."""
    found: dict[object, Value] = {}
    for value in (node.output for node in model.nodes() if node.op == "Const"):
        constant = value.constant
        assert constant is not None
        is_structure = constant.dtype in (DType.INT32, DType.INT64) and constant.is_small and not value.is_quantized
        if value.origin is not None and not is_structure:
            found.setdefault((constant, value.name), value)
    return list(found.values())
