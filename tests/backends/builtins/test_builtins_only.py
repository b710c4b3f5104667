"""`--builtins-only` on whole files. MediaPipe's ops are also held to their definitions, beside their lowerings."""

import struct

import numpy as np
import pytest

import tflite2tf
from tests.support.builtins_only import check_built, check_rewritten, operators_of, refusal_of, rewritten, run_file
from tests.support.custom import option_map
from tests.support.flex_nodes import flex
from tests.support.models import Subgraph, build, constant, feed, given, op, random, result
from tests.support.runtimes import assert_same_results, calls_of, exported, run_litert, run_saved_model
from tflite2tf.backends.tflite.builtins import to_builtins_where_possible
from tflite2tf.backends.tflite.builtins.primitives import elementwise
from tflite2tf.cli import main
from tflite2tf.errors import UsageError, ValidationError
from tflite2tf.ir import Constant, DType
from tflite2tf.lowering.registry import PLAIN
from tflite2tf.ops import DEFINITIONS
from tflite2tf_schema.tflite import bindings

FLOAT = {"type": 1}
POOLING = struct.pack("<10i", 2, 2, 2, 2, 2, 0, 0, 0, 0, 0)


def segmenter():
    """Has each of MediaPipe's layers, and float16 weights."""
    # Without this, the validator's inputs would have ties, which XNNPACK breaks in another way than MediaPipe.
    x = op("ADD", feed(1, 8, 6, 3, name="image"), random(1, 8, 6, 3), out=result(shape=(1, 8, 6, 3)))
    pooled = op("MaxPoolingWithArgmax2D", x, custom_options=POOLING, out=[result(shape=(1, 4, 3, 3))] * 2)
    y = op("MaxUnpooling2D", *pooled, custom_options=POOLING, out=result(shape=(1, 8, 6, 3)))
    filter = op("DEQUANTIZE", random(2, 3, 3, 3, dtype="float16"), out=result(shape=(2, 3, 3, 3)))
    options = struct.pack("<3i", 1, 2, 2)
    mask = result(shape=(1, 16, 12, 2), name="mask")
    return [op("Convolution2DTransposeBias", y, filter, random(2), custom_options=options, out=mask), pooled[0]]


def test_a_segmenter_is_made_of_operators_that_have_int8_kernels():
    assert set(operators_of(rewritten(build(segmenter()).data))) == {
        *("MAX_POOL_2D", "GATHER", "TRANSPOSE", "RESHAPE", "ARG_MAX", "EQUAL", "SELECT_V2"),
        *("ADD", "DEQUANTIZE", "TRANSPOSE_CONV"),
    }


def test_a_transposed_convolution_keeps_its_tensors():
    weights = random(2, 3, 3, 3, name="filter"), random(2, name="bias")
    case = op("Convolution2DTransposeBias", feed(1, 3, 4, 3), *weights, custom_options=struct.pack("<3i", 1, 2, 2))
    (node,) = (node for node in tflite2tf.load(rewritten(build(case).data)).nodes() if node.op != "Const")
    assert (node.op, node.input(1).name, node.input(3).name) == ("TRANSPOSE_CONV", "filter", "bias")


@pytest.mark.parametrize("options", [{}, {"batch": "dynamic"}, {"channels_first": True}, {"quantization": "float"}])
def test_it_is_validated(options):
    with exported(build(segmenter()).data, ".tflite", builtins_only=True, validate=True, **options) as conversion:
        assert conversion.validation.passed
        assert not [name for name in operators_of(conversion.destination) if not name.isupper()]


def test_validation_notices_a_wrong_rewrite(monkeypatch):
    monkeypatch.setitem(elementwise._SAME, "Equal", "NOT_EQUAL")
    with pytest.raises(ValidationError):
        rewritten(build(segmenter()).data, validate=True)


def test_the_interface_and_the_metadata_stay(tmp_path):
    x = feed(2, 3, name="x")
    model = tflite2tf.load(build({"a": segmenter(), "b": [flex("Erf", x, T=FLOAT), op("ABS", x)]}).data)
    model.metadata["extra"] = Constant.of([1, 2, 3], DType.UINT8)
    model.packed_files["labels.txt"] = Constant.of(list(b"hair\n"), DType.UINT8)

    def described(model):
        ends = [
            (key, name, value.name, value.dtype, value.shape, (*ends.graph.inputs, *ends.graph.outputs).index(value))
            for key, ends in model.signatures.items()
            for name, value in (*ends.inputs.items(), *ends.outputs.items())
        ]
        return ends, model.metadata["extra"].numpy().tolist(), model.packed_files["labels.txt"].numpy().tobytes()

    assert described(tflite2tf.load(rewritten(model))) == described(model)


def test_the_same_file_gives_the_same_bytes():
    data = build(segmenter()).data
    assert rewritten(data) == rewritten(data)


def test_an_operator_that_is_only_listed_goes():
    built = build(op("ABS", feed(2)))
    wants = run_litert(built)
    built.record.operatorCodes.append(bindings.OperatorCodeT(32, "Unused", 1, 32))
    assert b"Unused" not in rewritten(built.data)
    check_rewritten(built.data, calls_of(built), wants)


def test_stock_custom_ops_stay():
    options = option_map(window_size=8, stride=4, magnitude_squared=True)
    built = build(op("AudioSpectrogram", feed(32, 1), custom_options=options))
    with exported(built.data, ".tflite", builtins_only=True, validate=True) as conversion:
        assert operators_of(conversion.destination) == ["AudioSpectrogram"]
        assert 'The custom op "AudioSpectrogram" is kept, as a stock LiteRT has it.' in conversion.notes


def test_a_composite_stays_and_its_decomposition_is_rewritten():
    x = feed(2, 3)
    body = Subgraph([flex("Softsign", feed(2, 3), T=FLOAT, out=result(shape=(2, 3)))])
    options = {"name": "soft", "composite_attributes": list(option_map()), "decomposition_subgraph_index": body}
    built = build(op("STABLEHLO_COMPOSITE", x, out=result(shape=(2, 3)), table="StableHLOCompositeOptions", **options))
    assert "STABLEHLO_COMPOSITE" in operators_of(rewritten(built.data))
    check_built(built, x.data / (1 + abs(x.data)))


def test_results_that_are_operands_or_constants():
    x = feed(2, 3)
    outputs = [flex("Identity", x, T=FLOAT), flex("Rank", x, T=FLOAT, out="int32"), flex("Neg", [1.0, 2.0], T=FLOAT)]
    check_built(build(outputs), x.data, np.int32(2), np.float32([-1, -2]))


def test_a_plugins_op_goes_through_its_lowering():
    tflite2tf.register_custom_op(
        "Twice", dtype=lambda node: "float32", shape=lambda node: (2, 3), lowering=lambda emit, node, x: x + x
    )
    x = feed(2, 3, dynamic=(0,))
    try:
        check_built(build(op("Twice", x)), x.data * 2)
    finally:
        del DEFINITIONS["CUSTOM:Twice"], PLAIN["CUSTOM:Twice"]


def _cached_attention():
    key, value = feed(1, 2, 2, 4), feed(1, 2, 2, 4)
    options = option_map(kv_cache_max=5, num_layers=1, layer_index=0)
    return op("odml.update_kv_cache", given(np.int64([1, 2])), key, value, custom_options=options, out=2)


@pytest.mark.parametrize(
    "case",
    [
        op(
            "odml.scaled_dot_product_attention",
            *(feed(1, 3, 4, 8), feed(1, 5, 2, 8), feed(1, 5, 2, 8), feed(1, 1, 3, 5)),
            custom_options=option_map(logit_cap=2.0),
        ),
        op(
            "odml.update_external_kv_cache",
            *(feed(1, 6, 2, 4), feed(1, 6, 2, 4), given([2, 3, 0]), feed(1, 3, 2, 4), feed(1, 3, 2, 4)),
            out=2,
        ),
        _cached_attention(),
        op("aeq.hadamard_rotation", feed(2, 256), custom_options=option_map(hadamard_size=128)),
    ],
    ids=["attention", "external cache", "hidden cache", "rotation"],
)
def test_the_ops_of_language_models(case):
    built = build(case)
    calls = calls_of(built, 3)
    check_rewritten(built.data, calls, run_saved_model(built.data, calls))


def test_a_list_grows_and_shrinks():
    item, rows = feed(2, dtype="int32"), feed(2, 3)
    sparse = op("TensorListSetItem", op("TensorListReserve", [2], 1, custom_options=b"\x02", out="variant"), [2], item)
    longer = op("TensorListPushBack", op("TensorListFromTensor", rows, [3], out="variant"), [1.0, 2.0, 3.0])
    rest, last = op("TensorListPopBack", longer, [-1], out=["variant", "float32"])
    outputs = [
        op("TensorListStack", sparse, [2], out="int32"),
        op("TensorListGetItem", sparse, 1, [2], out="int32"),
        op("TensorListLength", longer, out="int32"),
        op("TensorListStack", rest, -1, out="float32"),
        last,
    ]
    wants = np.int32([[0, 0], [0, 0], item.data]), np.int32([0, 0]), np.int32(3), rows.data, np.float32([1, 2, 3])
    check_built(build(outputs), *wants)


def _list_of(*items):
    made = op("TensorListReserve", -1, len(items), custom_options=b"\x00", out="variant")
    for index, item in enumerate(items):
        made = op("TensorListSetItem", made, index, item)
    return made


def test_a_list_takes_the_shape_of_its_items():
    first, second = feed(2, 3, dynamic=(0,)), feed(2, 3, dynamic=(0,))
    check_built(
        build(op("TensorListStack", _list_of(first, second), -1, out="float32")), np.stack([first.data, second.data])
    )


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (op("TensorListGetItem", _list_of(feed(2), feed(3)), 0, -1, out="float32"), "may differ in shape"),
        (op("TensorListGetItem", _list_of(feed(2), feed(2, 1)), 0, -1, out="float32"), "no one type and rank"),
        (op("TensorListElementShape", _list_of(feed(2)), out="int32"), 'meets CUSTOM "TensorListElementShape"'),
        (_list_of(feed(2)), "an input or an output of the model"),
        (flex("Neg", feed(2, dtype="int8").quantized(0.5), T={"type": 6}), "it has quantized tensors"),
        (flex("Roll", feed(2), [1], [4], T=FLOAT, Tshift={"type": 3}, Taxis={"type": 3}), "do not fit together"),
        (op("STABLEHLO_SORT", feed(2)), "LiteRT has no kernel for it"),
        (op("edgetpu-custom-op", feed(2)), "use the file from before compilation"),
    ],
)
def test_refusals(case, reason):
    assert reason in refusal_of(build(case).data)


def _partly_rewritable():
    y = flex("Erf", op("Unknown", feed(3, 3), out=result(shape=(3, 3))), T=FLOAT)
    return build(flex("MatrixInverse", y, T=FLOAT)).data


def test_the_command_names_each_op_that_is_left_and_writes_nothing(tmp_path, capsys):
    (tmp_path / "in.tflite").write_bytes(_partly_rewritable())
    assert main(["convert", str(tmp_path / "in.tflite"), "-o", str(tmp_path / "out.tflite"), "--builtins-only"]) == 3
    errors = capsys.readouterr().err
    assert 'op 0, CUSTOM "Unknown"' in errors and 'op 2, CUSTOM "FlexMatrixInverse"' in errors and "Erf" not in errors
    assert [path.name for path in tmp_path.iterdir()] == ["in.tflite"]


def test_the_lenient_pass_leaves_the_rest():
    model = to_builtins_where_possible(tflite2tf.load(_partly_rewritable()))
    assert [node.custom_code for node in model.nodes() if node.op == "CUSTOM"] == ["Unknown", "FlexMatrixInverse"]


def test_only_a_tflite_takes_the_option(tmp_path):
    with pytest.raises(UsageError, match="--builtins-only applies to tflite, not to onnx"):
        tflite2tf.convert(build(op("ABS", feed(2))).data, tmp_path / "model.onnx", builtins_only=True)


def test_float_mode_expands_float16_weights():
    half = constant(random(4, 3).data, "float16")
    built = build([op("FULLY_CONNECTED", feed(2, 3), op("DEQUANTIZE", half, out="float32"), None) for _ in range(2)])
    with exported(built.data, ".tflite", quantization="float", validate=True) as conversion:
        data = conversion.destination.read_bytes()
    assert operators_of(data) == ["FULLY_CONNECTED"] * 2
    assert data.count(half.data.astype(np.float32).tobytes()) == 1 and half.data.tobytes() not in data
    assert_same_results(run_litert(built), run_file(data, calls_of(built), "BUILTIN_REF"))
