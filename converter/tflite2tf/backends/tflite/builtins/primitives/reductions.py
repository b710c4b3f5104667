"""Reductions, matrix products and Fourier transforms."""

from collections.abc import Sequence

from tflite2tf.backends.tflite.builtins.scope import as_int32, builtin, builtin_results, fixed, translates
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_REDUCTIONS = {
    "All": "REDUCE_ALL", "Any": "REDUCE_ANY", "Max": "REDUCE_MAX", "Mean": "MEAN", "Min": "REDUCE_MIN",
    "Prod": "REDUCE_PROD", "Sum": "SUM",
}  # fmt: skip


@translates(" ".join(_REDUCTIONS))
def _reduce(primitive: Primitive, x: Tensor, axes: Tensor, *, keep_dims: bool) -> Tensor:
    if primitive.op == "Mean" and not x.dtype.is_float:
        raise UnsupportedError("TensorFlow's mean of integers overflows, where LiteRT's does not")
    return builtin(_REDUCTIONS[primitive.op], x, as_int32(axes), keep_dims=keep_dims)


@translates("ArgMax ArgMin")
def _place_of_extreme(primitive: Primitive, x: Tensor, axis: Tensor) -> Tensor:
    return builtin("ARG_MAX" if primitive.op == "ArgMax" else "ARG_MIN", x, as_int32(axis), output_type=DType.INT32)


@translates("Cumsum")
def _cumulative_sum(primitive: Primitive, x: Tensor, axis: Tensor, *, exclusive: bool, reverse: bool) -> Tensor:
    return builtin("CUMSUM", x, as_int32(axis), exclusive=exclusive, reverse=reverse)


@translates("TopKV2")
def _top_k(primitive: Primitive, x: Tensor, k: Tensor, *, sorted: bool) -> list[Tensor]:
    return builtin_results(2, "TOPK_V2", x, as_int32(k))


@translates("UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum")
def _segments(primitive: Primitive, x: Tensor, segment_ids: Tensor, count: Tensor) -> Tensor:
    op = "UNSORTED_SEGMENT_" + primitive.op.removeprefix("UnsortedSegment").upper()
    return builtin(op, x, as_int32(segment_ids), as_int32(count))


@translates("MatMul")
def _matmul(primitive: Primitive, a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Tensor:
    return builtin("BATCH_MATMUL", a, b, adj_x=transpose_a, adj_y=transpose_b)


@translates("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def _batch_matmul(primitive: Primitive, a: Tensor, b: Tensor, *, adj_x: bool, adj_y: bool) -> Tensor:
    return builtin("BATCH_MATMUL", a, b, adj_x=adj_x, adj_y=adj_y)


def _spelled_out(equation: str, operands: Sequence[Tensor]) -> tuple[list[str], str]:
    """Returns the labels of each operand's axes and of the result's. Those under an ellipsis become digits."""
    sources, _, target = equation.replace(" ", "").partition("->")
    terms = []
    longest = ""
    for term, x in zip(sources.split(","), operands):
        covered = "".join(map(str, reversed(range(x.rank - len(term.replace("...", ""))))))
        terms.append(term.replace("...", covered))
        longest = max(longest, covered, key=len)
    result = target.replace("...", longest)
    has_repeats = any(len(set(labels)) < len(labels) for labels in (*terms, result))
    fits = [len(term) for term in terms] == [x.rank for x in operands] and set(result) <= set("".join(terms))
    if has_repeats or not fits or len(operands) > 2:
        raise UnsupportedError(f"LiteRT has no form of the equation {equation!r}")
    return terms, result


def _arranged(x: Tensor, labels: Sequence[str], wanted: Sequence[str]) -> Tensor:
    """Returns `x` with the wanted axes in their order, summed over the others."""
    if summed := [axis for axis, label in enumerate(labels) if label not in wanted]:
        x = emit.reduction("Sum", x, summed)
    left = [label for label in labels if label in wanted]
    return emit.transpose(x, [left.index(label) for label in wanted])


@translates("Einsum")
def _einsum(primitive: Primitive, *operands: Tensor, equation: str) -> Tensor:
    terms, result = _spelled_out(equation, operands)
    if len(operands) == 1:
        return _arranged(operands[0], terms[0], result)
    first, second = terms
    batch = [label for label in result if label in first and label in second]
    rows = [label for label in result if label not in second]
    columns = [label for label in result if label not in first]
    inner = [label for label in first if label in second and label not in result]

    def matrices(x: Tensor, labels: str, own: list[str]) -> tuple[Tensor, list[emit.Size]]:
        x = _arranged(x, labels, batch + own + inner)
        sizes = emit.sizes(x)
        own_sizes = sizes[len(batch) : len(batch) + len(own)]
        depth = emit.product(sizes[len(batch) + len(own) :])
        return emit.reshape(x, [*sizes[: len(batch)], emit.product(own_sizes), depth]), own_sizes

    a, row_sizes = matrices(operands[0], first, rows)
    b, column_sizes = matrices(operands[1], second, columns)
    product = emit.op("BatchMatMulV2", a, b, adj_y=True)
    unfolded = emit.reshape(product, [*emit.sizes(product)[:-2], *row_sizes, *column_sizes])
    return _arranged(unfolded, batch + rows + columns, result)


@translates("RFFT RFFT2D")
def _real_fourier_transform(primitive: Primitive, x: Tensor, fft_length: Tensor) -> Tensor:
    lengths = fixed(fft_length, "fft_length")
    if lengths[-1] == 1 or any(length.bit_count() != 1 for length in lengths):
        raise UnsupportedError(f"LiteRT's RFFT2D takes only lengths that are powers of two, and not {lengths}")
    if primitive.op == "RFFT2D":
        return builtin("RFFT2D", x, fft_length)
    spectrum = builtin("RFFT2D", emit.expand_dims(x, -2), emit.constant([1, *lengths]))
    return emit.reshape(spectrum, [*emit.sizes(x)[:-1], lengths[0] // 2 + 1])
