import io
import zipfile

import numpy as np
import pytest
import tflite
from ai_edge_litert.interpreter import Interpreter

import tflite2tf
from tests.lowering.plain.test_control_flow import branch, composite, doubled, loop
from tests.lowering.plain.test_state import accumulator, shared_by_signatures
from tests.support.cases import table
from tests.support.files import edited, with_packed_files
from tests.support.models import Built, Subgraph, build, feed, given, op, random, result
from tests.support.networks import cnn, integer_cnn
from tests.support.runtimes import assert_same_results, calls_of, exported, run_litert
from tests.support.state_models import add, assign, call_once, handle, initializer
from tflite2tf.backends.tflite import flatbuffer
from tflite2tf.ir import Constant
from tflite2tf_schema.tflite import bindings as fb


def written(source, **options):
    with exported(source, ".tflite", **options) as conversion:
        return conversion.destination.read_bytes()


def plain(record):
    """A record of the bindings as nested lists and dicts, where an empty vector and an absent one are the same."""
    if isinstance(record, np.ndarray | list):
        return [plain(item) for item in (record.tolist() if isinstance(record, np.ndarray) else record)] or None
    return {name: plain(value) for name, value in vars(record).items()} if hasattr(record, "Pack") else record


def unpacked(data):
    return fb.ModelT.InitFromPackedBuf(data, 0)


def independently_read(data):
    model = tflite.Model.GetRootAs(data)
    graph = model.Subgraphs(0)
    operators = [graph.Operators(i) for i in range(graph.OperatorsLength())]
    tensors = [graph.Tensors(i) for i in range(graph.TensorsLength())]
    return (
        [(model.OperatorCodes(o.OpcodeIndex()).BuiltinCode(), np.ravel(o.InputsAsNumpy()).tolist()) for o in operators],
        [
            (t.Name(), t.Type(), np.ravel(t.ShapeAsNumpy()).tolist(), bytes(model.Buffers(t.Buffer()).DataAsNumpy()))
            for t in tensors
        ],
    )


def sparse_weights():
    levels = [
        fb.DimensionMetadataT(0, 2),
        fb.DimensionMetadataT(1, 0, 1, fb.Int32VectorT([0, 1, 3]), 1, fb.Int32VectorT([2, 0, 1])),
    ]
    stored = random(
        3, dtype="float16", fields={"shape": [2, 3], "sparsity": fb.SparsityParametersT([0, 1], None, levels)}
    )
    return op("ADD", feed(2, 3), op("DEQUANTIZE", op("DENSIFY", stored), out="float32"), table="AddOptions")


def blockwise():
    weights = random(4, 64, dtype="int4", blocks=(random(4, 2, dtype="float16", low=0.01, high=0.1), 32))
    return op(
        "FULLY_CONNECTED",
        op("ABS", feed(1, 64), out=result(shape=(1, 64), name="a")),
        weights,
        out=result(shape=(1, 4), name="y"),  # XNNPACK goes by the recorded shapes
        version=12,
        table="FullyConnectedOptions",
    )


@table(
    [
        cnn(dynamic=(0,)),
        integer_cnn(),
        sparse_weights(),
        blockwise(),
        op("RESHAPE", feed(2, 3, name=b"\xff odd"), new_shape=[3, 2], out=result(shape=(9, 9))),
        op("CAST", op("Mystery", feed(2), custom_options=b"\x00\x01", version=3), out="int32"),
        op("GATHER", random(3, dtype="string"), given([2, 0]), axis=0),
        loop(2, lambda x: branch(True, doubled, doubled, x), feed(2)),
        composite(lambda x: op("ABS", x), feed(2)),
        op("ethos-u", random(4, dtype="uint8"), result("uint8", (16,)), feed(2), custom_options=b"\x01"),
        accumulator(),
        shared_by_signatures(),
    ]
)
def test_without_edits_nothing_is_lost(case):
    built = build(case)
    built.record.description = "a test"
    built.record.buffers.append(fb.BufferT(np.uint8([1, 2, 3])))
    built.record.metadata = [fb.MetadataT("notes", 0), fb.MetadataT("notes", len(built.record.buffers) - 1)]
    again = written(built.data)
    assert plain(unpacked(again)) == plain(unpacked(built.data))
    assert independently_read(again) == independently_read(built.data)


def test_packed_files_stay_packed():
    again = written(with_packed_files(build(cnn()).data, {"labels.txt": "cat\ndog\n"}))
    assert zipfile.ZipFile(io.BytesIO(again)).read("labels.txt") == b"cat\ndog\n"
    assert tflite2tf.load(again).packed_files.keys() == {"labels.txt"}


def test_weights_are_aligned():
    data = np.frombuffer(written(build(integer_cnn()).data), np.uint8)
    buffers = [buffer.data for buffer in unpacked(data).buffers if buffer.data is not None]
    assert buffers and all((buffer.ctypes.data - data.ctypes.data) % 16 == 0 for buffer in buffers)


def test_weights_past_the_limit_follow_the_flatbuffer(monkeypatch):
    monkeypatch.setattr(flatbuffer, "MOST_INLINE_BYTES", 100)
    with exported(build(cnn()).data, ".tflite") as conversion:
        data = conversion.destination.read_bytes()
        assert all(buffer.data is None for buffer in unpacked(data).buffers)
        monkeypatch.undo()
        assert tflite2tf.validate(data, conversion.destination).passed
    assert independently_read(written(data)) == independently_read(build(cnn()).data)


def test_a_cut_sheds_the_weights_and_operators_that_it_drops():
    record = unpacked(written(build(cnn()).data, outputs="stem"))
    assert [code.builtinCode for code in record.operatorCodes] == [fb.BuiltinOperator.CONV_2D]
    assert [tensor.name for tensor in record.subgraphs[0].tensors] == [b"image", b"stem/filter", b"stem/bias", b"stem"]
    assert sum(len(buffer.data) for buffer in record.buffers if buffer.data is not None) < 600


@pytest.mark.parametrize(
    ("case", "options"),
    [
        (integer_cnn("uint8"), {"quantization": "float"}),
        (integer_cnn(), {"quantization": "float", "batch": "dynamic", "channels_first": True}),
        (integer_cnn(), {"batch": 4, "inputs": "stem"}),
        (blockwise(), {"inputs": "a"}),
    ],
)
def test_an_edited_model_validates_later_without_being_told_how(case, options):
    source = build(case).data
    with exported(source, ".tflite", **options) as conversion:
        result = tflite2tf.validate(source, conversion.destination)
    assert result.passed, result.reason


def test_an_op_graph_that_the_user_edited_is_written():
    built = build(op("ADD", feed(3), [1.0, 2.0, 3.0], table="AddOptions"))
    model = tflite2tf.load(built.data)
    constant, add = model.graphs[0].nodes
    constant.options, add.options = (
        Constant.of(np.float32([-9, 0, 9])),
        add.options._replace(fused_activation_function="RELU6"),
    )
    ((_, feeds),) = calls_of(built)
    got = run_litert(Built(unpacked(written(model)), built.signatures))
    assert_same_results([{"t2": np.clip(feeds["t0"] + np.float32([-9, 0, 9]), 0, 6)}], got)


def with_a_memory_plan():
    def add_plan(record, graph):
        record.buffers += [fb.BufferT(np.ones(8, np.uint8)), fb.BufferT(np.ones(4, np.uint8))]
        names = {"OfflineMemoryAllocation": -2, "model_control_dependencies": -2, "mine": -1}
        record.metadata = [fb.MetadataT(name, len(record.buffers) + back) for name, back in names.items()]

    return edited(cnn(), add_plan)


@pytest.mark.parametrize("options", [{}, {"batch": 4}, {"outputs": "deep"}, {"channels_first": True}])
def test_metadata_that_indexes_tensors_stays_only_with_them(options, tmp_path):
    conversion = tflite2tf.convert(with_a_memory_plan(), tmp_path / "m.tflite", **options)
    kept = set(tflite2tf.load(tmp_path / "m.tflite").metadata) - {"tflite2tf_record"}
    assert kept == ({"mine"} if options else {"mine", "OfflineMemoryAllocation", "model_control_dependencies"})
    assert sum("is left out" in note for note in conversion.notes) == (2 if options else 0)


@pytest.mark.parametrize("change", [{"fused_activation_function": "relu"}, {"padding": None}, {"padding": 7}])
def test_an_option_value_that_the_schema_lacks_is_refused(change, tmp_path):
    model = tflite2tf.load(build(cnn()).data)
    node = next(node for node in model.nodes() if node.op == "CONV_2D")
    node.options = node.options._replace(**change)
    with pytest.raises(tflite2tf.UnsupportedError, match=f"CONV_2D: {next(iter(change))} is .*, but must be one of"):
        tflite2tf.convert(model, tmp_path / "m.tflite")


def test_an_edited_scale_is_written(tmp_path):
    model = tflite2tf.load(build(integer_cnn()).data)
    values = [value for value in model.graphs[0].values() if value.is_quantized][:2]
    for value in values:
        value.quantization = value.quantization._replace(scale=value.quantization.scale * 2)
    tflite2tf.convert(model, tmp_path / "m.tflite")
    written = {value.name: value for value in tflite2tf.load(tmp_path / "m.tflite").graphs[0].values()}
    assert all(np.array_equal(written[v.name].quantization.scale, v.quantization.scale) for v in values)


def test_a_quantized_variable_is_written_with_a_new_batch(tmp_path):
    codes = {"dtype": "int8", "scale": 0.5}
    resource, x = handle(), feed(1, 3, name="x", **codes)
    start = call_once(initializer(random(1, 3, low=0, high=0, **codes)))
    earlier = op("READ_VARIABLE", resource, out=result(shape=(1, 3), **codes))
    total = add(earlier, x, out=result(**codes))
    built = build(Subgraph([op("DEQUANTIZE", total, out="float32")], effects=[start, assign(resource, total)]))
    written = tflite2tf.convert(built.data, tmp_path / "rows.tflite", batch=2).destination

    model = Interpreter(str(written))
    model.allocate_tensors()
    rows = np.arange(6, dtype=np.int8).reshape(2, 3)
    model.set_tensor(model.get_input_details()[0]["index"], rows)
    model.invoke()
    model.invoke()
    np.testing.assert_array_equal(model.get_tensor(model.get_output_details()[0]["index"]), 2 * rows * 0.5)
