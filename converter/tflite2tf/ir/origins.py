"""Which tensor of the file a value came from, and how passes have rearranged it."""

from typing import Any, NamedTuple

from tflite2tf.ir.dims import Shape
from tflite2tf.ir.dtypes import DType
from tflite2tf.ir.quantization import Quantization


class BatchPosition(NamedTuple):
    """Where the rows of a batch lie in a tensor: its `axis` runs over `outer`, then the rows, then the rest.

    Two heads of 3 rows, merged from [2,3,5] into [6,5], have their rows at axis 0 with an `outer` of 2.
    """

    axis: int
    outer: int = 1
    original_rows: int = 1  # the batch size that the file was made for
    is_added: bool = False  # the file's tensor lacks this axis


class TensorOrigin(NamedTuple):
    """What the file says of a tensor. For an op's output, `dtype` and the shapes are hints and may be stale."""

    subgraph: int  # -1 if the value no longer corresponds to one tensor that LiteRT computes
    tensor: int
    dtype: DType
    shape: Shape
    default_shape: tuple[int, ...]  # the sizes that LiteRT allocates until an input is resized
    file_table: Any  # the flatbuffer's table, for the TFLite writer alone; None for a tensor that the file lacks
    # How passes have rearranged the value, which the validator must do to LiteRT's tensor too.
    batch: BatchPosition | None = None
    permutation: tuple[int, ...] | None = None
    is_sparse: bool = False  # stored without its zeros, which selects other kernels
    marks_unknown_sizes: bool = True  # old files write 1 for an unknown size
    quantization: Quantization | None = None  # as the importer read it


class GraphOrigin(NamedTuple):
    """What the file says of a subgraph. Tensors go by their index."""

    subgraph: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    tensor_count: int
