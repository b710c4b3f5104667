"""Makes each lookup of rows one GATHER on the ids as they are, and finds the tables that are an output layer's too.

>>> model = parse('''
... ids = input int32[1,3]
... table = Const([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
... flat = RESHAPE(ids, [3])
... rows = EMBEDDING_LOOKUP(flat, table)
... x = RESHAPE(rows, [1, 3, 2])
... y = FULLY_CONNECTED(x, table, None, keep_num_dims=True)
... ''')
>>> operators(raise_embeddings(model))
['TiedEmbedding', 'TiedDense']
"""

from tflite2tf.analyses.parameters import looks_like_mask
from tflite2tf.ir import DType, Model, Node, Value
from tflite2tf.passes.rewriting.declining import require
from tflite2tf.passes.rewriting.matching import can_end_chain, dims_of, is_float, is_private, leaves_graph
from tflite2tf.passes.rewriting.reshapes import RESHAPES, can_reshape
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.weights import Weight, is_stored

_LOOKUPS = ("EMBEDDING_LOOKUP", "GATHER", "GATHER_ND")


def raise_embeddings(model: Model) -> Model:
    apply_rule(model, _raise_lookup, *_LOOKUPS, names_sizes=True)
    return apply_rule(model, _tie, "FULLY_CONNECTED")


def _table_and_ids(node: Node) -> tuple[Value, Value]:
    """Returns the operands of a node that picks whole rows of a stored matrix."""
    require(node.op in _LOOKUPS and is_float(node))
    table, ids = node.operands[::-1] if node.op == "EMBEDDING_LOOKUP" else node.operands
    require(is_stored(table) and len(dims_of(table)) == 2 and table.dtype is DType.FLOAT32 and ids.constant is None)
    if node.op == "GATHER":
        require(node.options.axis in (0, -2) and not node.options.batch_dims)
    elif node.op == "GATHER_ND":
        require(dims_of(ids)[-1:] == (1,))
        require(not looks_like_mask(Weight.of(table).stored.numpy()[:1]))  # which would become a parameter
    return table, ids


def _raise_lookup(editor: Editor, node: Node) -> None:
    table, ids = _table_and_ids(node)
    last = node
    reader = node.output.only_reader
    if reader and reader.op in RESHAPES and is_private([node], reader):
        keeps_rows = (reader.output.shape or ())[-1:] == dims_of(table)[1:]
        last = reader if keeps_rows else node
    shape = dims_of(last.output)[:-1]
    require((node.op == "GATHER_ND" or last is not node) and shape and can_reshape(ids, shape))
    with editor.replacing(last) as new:
        new.layer(node, "GATHER", [table, new.in_shape(ids, shape)], into=last.output)


def _tie(editor: Editor, dense: Node) -> None:
    table = dense.input(1)
    require(is_stored(table) and not leaves_graph(table))
    lookups = [reader for reader in table.readers if reader.op != "FULLY_CONNECTED"]
    products = [reader for reader in table.readers if reader.op == "FULLY_CONNECTED"]
    require(lookups and all(_is_plain_product(node, table) for node in products))
    require(all(node.op != "GATHER_ND" and _table_and_ids(node)[0] is table for node in lookups))
    for node in lookups:
        _, ids = _table_and_ids(node)
        with editor.replacing(node) as new:
            new.layer(node, "TiedEmbedding", [ids, table], into=node.output)
    for node in products:
        bias = node.optional_input(2)
        with editor.replacing(node) as new:
            logits = Value(f"{node.output.name}/product", DType.FLOAT32)
            new.layer(node, "TiedDense", [node.input(0), table], into=logits)
            new.finish(new.op("ADD", logits, bias) if bias else logits, node)


def _is_plain_product(node: Node, table: Value) -> bool:
    """Tells whether it multiplies the last axis of a computed tensor by the table, and keeps the other axes."""
    x = node.input(0)
    if x.constant or node.optional_input(2) is table or not is_float(node) or not can_end_chain(node):
        return False
    keeps_axes = len(dims_of(x)) == node.output.rank and dims_of(x)[-1:] == dims_of(table)[1:]
    return keeps_axes and node.options.weights_format == "DEFAULT" and not node.options.quant_spec
