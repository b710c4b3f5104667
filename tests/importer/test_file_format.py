"""The ways in which a file can say things, each checked against LiteRT where it has a kernel to read them."""

import zipfile

import numpy as np
import pytest
import tflite

import tflite2tf
from tests.support.cases import check, table
from tests.support.files import edited, with_packed_files
from tests.support.importing import exported, imported, operators
from tests.support.models import Subgraph, build, constant, feed, given, op, random, result, variable
from tests.support.networks import cnn, integer_cnn
from tests.support.runtimes import assert_same_results, calls_of, run_graph_def, run_litert
from tflite2tf import InvalidModelError, UnsupportedError
from tflite2tf.ir import DType, format_model
from tflite2tf.ir.dims import format_shape
from tflite2tf_schema.tflite import OPERATOR_NAMES
from tflite2tf_schema.tflite import bindings as fb


def main_signature(case):
    return next(iter(tflite2tf.load(build(case).data).signatures.values()))


def test_the_larger_operator_code_counts():
    def as_old_converters_wrote_it(record, graph):
        for code in record.operatorCodes:
            code.builtinCode = 0
        for tensor in graph.tensors:
            tensor.hasRank = False

    assert exported(edited(cnn(), as_old_converters_wrote_it)) == exported(build(cnn()).data)
    assert operators(build(op("GELU", feed(2))).data)[0].op == "GELU"  # 127 in the old field


def test_operand_minus_one_is_absent():
    case = op("FULLY_CONNECTED", feed(2, 3), random(4, 3), None, table="FullyConnectedOptions")
    assert operators(build(case).data)[0].inputs[2] is None
    check(case, variants=[])


@pytest.mark.parametrize(
    ("tensor", "shape"),
    [
        (feed(1, 4, 3, dynamic=(0, 1)), "[N,N2,3]"),
        (feed(1, 3, fields={"shape": [-1, 3]}), "[N,3]"),
        (feed(2, 3, fields={"shapeSignature": [-1]}), "[2,3]"),
        (feed(), "[]"),
        (feed(fields={"hasRank": False}), "[...]"),
        (random(fields={"hasRank": False}), "[]"),
        (random(2, 3, dynamic=(0,)), "[2,3]"),
        (random(0, 3), "[0,3]"),
    ],
)
def test_declared_shapes(tensor, shape):
    assert format_shape(imported(tensor).shape) == shape


@pytest.mark.parametrize("stale", [result("float32", (7, 7, 7)), result("int8", (2, 3))])
def test_the_recorded_type_of_an_output_is_a_hint(stale):
    model = tflite2tf.load(build(op("NEG", op("ABS", feed(2, 3), out=stale), out=result())).data)
    inner = model.graphs[0].nodes[0].output
    assert (inner.dtype, inner.shape) == (DType.FLOAT32, (2, 3))
    assert "op 0, ABS: the file records" in model.warnings[0]


def test_an_8_bit_tensor_that_is_declared_float_is_retyped():
    x = feed(2, 3, dtype="uint8").quantized(0.5, 3)
    inner = op("ADD", x, x, out=result("float32", scale=1.0, zero_point=5), table="AddOptions")
    check(op("ADD", inner, x, out=result("uint8", scale=2.0, zero_point=7), table="AddOptions"), variants=[])


def test_tensors_are_told_apart_by_index():
    a, b, c, d = (feed(3, name=name) for name in ("x", "x", "", b"\xff"))
    case = op("SUB", op("SUB", a, b, out=result(name="x")), op("DIV", c, d, out=result(name="x")), out=result(name=""))
    signature = main_signature(case)
    assert (list(signature.inputs), list(signature.outputs)) == (["input_0", "input_1", "input_2", "�"], ["output_0"])
    feeds = {name: tensor.data for name, tensor in zip(signature.inputs, (a, b, c, d))}
    (got,) = run_graph_def(build(case).data, [("serving_default", feeds)])
    np.testing.assert_allclose(got["output_0"], a.data - b.data - c.data / d.data, rtol=1e-6)


def test_signatures_have_an_order_of_their_own():
    a, b = feed(3), feed(3)
    built = build({"first": [op("SUB", a, b), op("DIV", a, b)], "second": op("NEG", feed(2))})
    built.record.signatureDefs[0].inputs.reverse()
    built.record.signatureDefs[0].outputs.reverse()
    built.record.signatureDefs.reverse()
    signatures = tflite2tf.load(built.data).signatures
    assert (list(signatures), list(signatures["first"].inputs)) == (["second", "first"], ["t1", "t0"])
    assert_same_results(run_litert(built), run_graph_def(built.data, calls_of(built)))


@pytest.mark.parametrize("format", ["savedmodel", "python", "torch", "onnx"])
def test_a_signature_that_leaves_out_an_input_is_refused(format, tmp_path):
    built = build({"first": op("SUB", feed(3), feed(3, name="left_out"))})
    built.record.signatureDefs[0].inputs.pop()
    with pytest.raises(UnsupportedError, match='signature "first": it does not feed "left_out"'):
        tflite2tf.convert(built.data, tmp_path / "export", format=format)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_metadata_and_an_appended_zip(method):
    def describe(record, _):
        record.description, record.metadata = "made here", [fb.MetadataT("version", len(record.buffers))]
        record.buffers.append(fb.BufferT(list(b"1.5")))

    model = tflite2tf.load(with_packed_files(edited(cnn(), describe), {"a/": "", "a/b.txt": "cat", "c": ""}, method))
    assert (model.description, model.metadata["version"].numpy().tobytes()) == ("made here", b"1.5")
    assert {name: blob.numpy().tobytes() for name, blob in model.packed_files.items()} == {"a/b.txt": b"cat", "c": b""}


def test_weights_that_look_like_the_end_of_a_zip():
    assert not tflite2tf.load(build(op("ABS", constant(list(b"PK\5\6" + b"\7" * 30), "int8"))).data).packed_files


def test_a_bias_may_keep_the_axis_of_its_filter():
    def as_old_converters_wrote_it(record, graph):
        for tensor in (tensor for tensor in graph.tensors if len(tensor.shape) == 1 and tensor.quantization):
            tensor.quantization.quantizedDimension = 3

    assert exported(edited(integer_cnn(), as_old_converters_wrote_it)) == exported(build(integer_cnn()).data)


def test_an_input_that_is_marked_as_a_variable_is_still_fed():
    case = op("SUB", feed(3, fields={"isVariable": True}), feed(3))
    assert not main_signature(case).graph.variables
    assert len(main_signature(op("SUB", variable(3), feed(3))).graph.variables) == 1
    check(case, calls=2, variants=[])


def test_blockwise_scales_are_in_another_tensor():
    scales, codes = random(3, 2, dtype="float16"), random(3, 8, dtype="int4")
    value = imported(codes.but(blocks=(scales, 4)))
    assert value.quantization.block_shape == (1, 4)
    want = codes.data * scales.data.astype(np.float32).repeat(4, 1)
    np.testing.assert_array_equal(value.quantization.dequantize(value.constant.numpy()), want)


def test_a_calibration_range_is_no_quantization():
    tensor = feed(3, dtype="int8", fields={"quantization": fb.QuantizationParametersT([-1.0], [1.0])})
    assert not imported(tensor).is_quantized


@pytest.mark.parametrize(
    ("case", "target"),
    [
        (op("RESHAPE", feed(2, 3), new_shape=[3, -1]), [3, -1]),
        (op("RESHAPE", feed(2, 3), [6, 1], new_shape=[3, 2]), [6, 1]),
        (op("RESHAPE", feed(2, 3), [[6, 1]], new_shape=[3, 2]), [3, 2]),
        (op("RESHAPE", feed(2, 3), constant([6, 1], "int64"), new_shape=[3, 2]), [3, 2]),
        (op("RESHAPE", feed(1, 1), new_shape=[0]), []),
        (op("RESHAPE", feed(1, 1), table="ReshapeOptions"), []),
    ],
)
def test_reshape_has_one_spelling(case, target):
    operand = operators(build(case).data)[0].input(1)
    assert (operand.dtype, operand.constant.numpy().tolist()) == (DType.INT32, target)
    check(case, variants=[])


def test_a_shape_operand_of_higher_rank_is_flattened():
    assert operators(build(op("RESHAPE", feed(2, 3), [[6, 1]])).data)[0].output.shape == (6, 1)


def test_unknown_operators_load_with_the_file_s_types():
    case = op("ABS", op("Mine", feed(2), None, out=result("int16", (4, 5)), custom_options=b"\1\2"))
    mine, future = operators(edited(case, lambda record, _: setattr(record.operatorCodes[1], "builtinCode", 9999)))
    assert (mine.custom_code, mine.options, future.op) == ("Mine", b"\1\2", "BUILTIN_9999")
    assert (mine.output.dtype, mine.output.shape) == (DType.INT16, (4, 5))


def test_every_builtin_loads_or_is_reported():
    for name in sorted(set(OPERATOR_NAMES.values()) - {"CUSTOM"}):
        try:
            assert name in format_model(tflite2tf.load(build(op(name, *[feed(2, 3)] * 3)).data))
        except (InvalidModelError, UnsupportedError) as error:
            assert f"op 0, {name}: " in str(error)


def branching():
    a, b = feed(2), feed(2)
    branches = {"then_subgraph_index": Subgraph([op("ABS", a)]), "else_subgraph_index": Subgraph([op("NEG", b)])}
    return op("IF", given(True), feed(2), out=result(), **branches)


@table([cnn(), integer_cnn(), integer_cnn("uint8"), branching()])
def test_an_independent_reader_sees_the_same_graph(case):
    data = build(case).data
    theirs, ours = tflite.Model.GetRootAs(data), tflite2tf.load(data)
    assert theirs.SubgraphsLength() == len(ours.graphs)
    for index, graph in enumerate(ours.graphs):
        subgraph, nodes = theirs.Subgraphs(index), [node for node in graph.nodes if node.op != "Const"]
        assert [value.origin.tensor for value in graph.inputs] == subgraph.InputsAsNumpy().tolist()
        assert [value.origin.tensor for value in graph.outputs] == subgraph.OutputsAsNumpy().tolist()
        for node, operator in zip(nodes, map(subgraph.Operators, range(subgraph.OperatorsLength())), strict=True):
            assert node.op == tflite.opcode2name(theirs.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
            assert [value.origin.tensor for value in node.inputs] == operator.InputsAsNumpy().tolist()
            assert [value.origin.tensor for value in node.outputs] == operator.OutputsAsNumpy().tolist()
        for value in graph.values():
            assert_same_tensor(value, subgraph.Tensors(value.origin.tensor), theirs)


def assert_same_tensor(value, tensor, model):
    assert (value.name, getattr(tflite.TensorType, value.dtype.name)) == (tensor.Name().decode(), tensor.Type())
    assert value.origin.default_shape == tuple(map(tensor.Shape, range(tensor.ShapeLength())))
    if value.constant:
        assert value.constant.numpy().tobytes() == model.Buffers(tensor.Buffer()).DataAsNumpy().tobytes()
    assert (value.quantization is None) == (tensor.Quantization() is None)
    if value.quantization:
        np.testing.assert_array_equal(value.quantization.scale, tensor.Quantization().ScaleAsNumpy())
        np.testing.assert_array_equal(value.quantization.zero_point, tensor.Quantization().ZeroPointAsNumpy())
        assert value.quantization.is_per_tensor or value.quantization.axis == tensor.Quantization().QuantizedDimension()
