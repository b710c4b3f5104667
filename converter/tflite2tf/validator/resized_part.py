"""The reference for an export with other input sizes: the original, with the operators that follow them rewritten.

LiteRT cannot run the file as it is at those sizes, or it pools only a part of the image. So the validator checks that
the export computes what LiteRT makes of the rewritten operators. It takes the rewriting itself on trust.
"""

from tflite2tf.ir import Graph, Model, TensorOrigin
from tflite2tf.ir.copying import copy_model
from tflite2tf.options import Options
from tflite2tf.passes.input_shapes import set_input_shapes
from tflite2tf.passes.new_sizes import follows_new_sizes
from tflite2tf.passes.references import with_plain_names
from tflite2tf.planning import cut_down

RESIZED_NOTE = "LiteRT was given the original with the same operators rewritten for the new sizes"


def resized_part(original: Model, options: Options) -> Model | None:
    """Returns what the options keep of the original, at their sizes; or None if no operator had to be rewritten."""
    if not options.input_shape:
        return None
    shapes = dict(with_plain_names(original, options).input_shape)
    part = set_input_shapes(cut_down(copy_model(original), options), shapes)
    if not follows_new_sizes(part):
        return None
    for graph in part.graphs:
        _number_new_tensors(graph)
    return part


def _number_new_tensors(graph: Graph) -> None:
    """Gives each an index behind the file's own, since the validator knows every tensor by its index."""
    assert graph.origin is not None
    new_values = [value for value in graph.values() if value.origin is None or value.origin.subgraph < 0]
    for index, value in enumerate(new_values, graph.origin.tensor_count):
        assert value.dtype is not None
        default_shape = tuple(size if isinstance(size, int) else 1 for size in value.shape or ())
        if value.origin:
            default_shape = value.origin.default_shape
        value.origin = TensorOrigin(graph.origin.subgraph, index, value.dtype, value.shape, default_shape, None)
