from tests.support.cases import check, table
from tests.support.models import Subgraph, feed, given, op, random, result


def gather(x, indices, rank, offsets, collapsed, indexed, vector_axis, sizes):
    return op(
        "STABLEHLO_GATHER",
        x,
        indices,
        out=result(x.dtype, [1] * rank, scale=x.scale),  # LiteRT takes the rank from the file
        offset_dims=offsets,
        collapsed_slice_dims=collapsed,
        start_index_map=indexed,
        index_vector_dim=vector_axis,
        slice_sizes=sizes,
    )


def scatter(name, x, indices, updates, windows, inserted, indexed, vector_axis):
    old, new = feed(dtype=x.dtype), feed(dtype=x.dtype)
    return op(
        "STABLEHLO_SCATTER",
        x,
        indices,
        feed(*updates, dtype=x.dtype),
        update_window_dims=windows,
        inserted_window_dims=inserted,
        scatter_dims_to_operand_dims=indexed,
        index_vector_dim=vector_axis,
        update_computation_subgraph_index=Subgraph([op(f"STABLEHLO_{name}", old, new) if name else new], [old, new]),
    )


def starts(*shape, dtype="int32"):
    """Some lie outside, and some repeat."""
    return feed(*shape, dtype=dtype, low=-1, high=4)


@table(
    [
        gather(random(5, 3), starts(4, 1), 2, [1], [0], [0], 1, [1, 3]),
        gather(feed(3, 4, 5), starts(2, 3, 2, dtype="int64"), 4, [2, 3], [0], [1, 0], 2, [1, 2, 4]),
        gather(feed(3, 4, 5, dtype="int8", scale=0.1), starts(2, 6), 4, [0, 2, 3], [], [2, 1], 0, [3, 2, 3]),
        gather(feed(3, 4, dtype="bool"), given([2, 2**40], "int64"), 0, [], [0, 1], [0, 1], 0, [1, 1]),
        *(
            [
                scatter(name, feed(4, 3, 5, dtype=dtype), starts(2, 3, 2), [2, 3, 2, 5], [2, 3], [0], [1, 0], 2)
                for dtype in ("float32", "int8", "uint64", "bool")
            ]
            for name in ("", "ADD", "MULTIPLY", "MAXIMUM", "MINIMUM")
        ),
        scatter("", feed(2, 5, 4), starts(1, 6, dtype="int64"), [2, 3, 6, 2], [0, 1, 3], [], [1], 0),
        scatter("ADD", feed(4, 3), starts(7, 2), [7], [], [0, 1], [0, 1], 1),
    ]
)
def test_slice_indexing(case):
    check(case)
