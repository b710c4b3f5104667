import pickle
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import tflite2tf
from tests.support import flex_models
from tests.support.builtins_only import check_rewritten
from tests.support.cases import refusal
from tests.support.custom import check_definition
from tests.support.flex_nodes import flex
from tests.support.models import Subgraph, build, feed, given, op, result
from tests.support.runtimes import assert_same_results, calls_of, run_graph_def, run_saved_model
from tflite2tf.errors import InvalidModelError
from tflite2tf.passes import infer_shapes

Attr = tf.compat.v1.AttrValue
FLOAT, INT32 = Attr(type=1), Attr(type=3)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    path = tmp_path_factory.mktemp("flex") / "models.pickle"
    child = subprocess.run([sys.executable, flex_models.__file__, path], capture_output=True, text=True)
    assert child.returncode == 0, child.stderr[-3000:]
    return pickle.loads(path.read_bytes())


EMBEDDED = {
    "numeric": {"FlexUniqueWithCounts", "FlexMatrixInverse", "FlexRoll"},
    "text": {"FlexStringJoin", "FlexStaticRegexReplace"},
    "loop": {"WHILE", "IF", "FlexTensorListReserve", "FlexTensorListSetItem", "FlexTensorListStack"},
    "stack": {"FlexTensorListPushBack", "FlexTensorListPopBack"},
    "own_loop": {"TensorListReserve", "TensorListFromTensor", "TensorListGetItem", "TensorListSetItem"},
}


def test_models_compute_what_their_functions_did(models):
    """One test, so that parallel workers do not each make the models."""
    for name, (data, runs) in models.items():
        assert EMBEDDED[name] <= {node.custom_code or node.op for node in tflite2tf.load(data).nodes()}, name
        calls = [("serving_default", {"x": x}) for x, _ in runs]
        for run in (run_saved_model, run_graph_def):
            assert_same_results([want for _, want in runs], run(data, calls))
        if name in ("loop", "own_loop"):
            check_rewritten(data, calls, [want for _, want in runs])


def test_defaults_are_filled_and_placement_is_dropped():
    x = feed(2, 5)
    case = flex("ArgMax", x, 1, out="float32", T=FLOAT, _class=Attr(list={"s": [b"loc:@gone"]}))
    check_definition(case, x.data.argmax(1))


def test_random_ops_draw_anew():
    draws = [flex("RandomUniform", [400], out="float32", T=INT32, dtype=FLOAT) for _ in range(2)]
    built = build(draws)
    results = [x for result in run_graph_def(built.data, calls_of(built, 2)) for x in result.values()]
    assert len({x.tobytes() for x in results}) == 4
    assert all(x.shape == (400,) and 0.4 < x.mean() < 0.6 for x in results)


def test_recorded_sizes_hold_only_for_the_recorded_operands():
    x = feed(1, 4, 4)
    inverse = flex("MatrixInverse", x, out=result(shape=(1, 4, 4), fields={"hasRank": True}), T=FLOAT)
    old = flex("MatrixInverse", x, out=result(shape=(1, 4, 4)), T=FLOAT)
    model = tflite2tf.load(build([inverse, old, flex("Erf", x, out=result(shape=(1, 4, 4)), T=FLOAT)]).data)
    graph = model.graphs[0]
    assert [value.shape for value in graph.outputs] == [(1, 4, 4), (None, 4, 4), (1, 4, 4)]
    graph.inputs[0].shape = (3, 4, 4)
    infer_shapes(model)
    assert [value.shape for value in graph.outputs] == [(None, None, None), (None, None, None), (3, 4, 4)]


@pytest.mark.parametrize(
    ("reason", "names"),
    [
        ("Python", "PyFunc PyFuncStateless EagerPyFunc"),
        ("files, the network", "ReadFile WriteFile MatchingFiles SaveV2 RestoreV2 ImmutableConst PrintV2 Send"),
        ("files, the network", "DebugIdentity DebugNanCount Copy DecodeProtoV2 EncodeProto GenerateVocabRemapping"),
        ("files, the network", "TextLineDataset RangeDataset Batch Abort"),
        ("TensorFlow function", "While StatelessIf PartitionedCall RemoteCall"),
        ("resource", "TensorArrayV3 TensorArrayReadV2 HashTableV2 AssignVariableOp VariableV2 RpcCall"),
        ("effects", "Assert Timestamp Empty"),
        ("no meaning", "Switch Placeholder Const"),
        ("retired", "TopK Conv3DBackpropInput"),
        ("no such op", "SentencepieceOp *"),
    ],
)
def test_refused_by_name(reason, names):
    """These are converted, never run. Nothing reads their results, which must not make them vanish."""
    x = feed(2)
    for name in names.split():
        effect = flex(name, x, out=[])
        line = refusal(Subgraph([op("ABS", x)], effects=(effect,)))
        assert line.startswith(f'subgraph 0, op 0, CUSTOM "Flex{name}": no lowering: ') and reason in line


def test_unknown_attrs_and_types_are_refused():
    assert 'no attr "novel"' in refusal(flex("Erf", feed(2), T=FLOAT, novel=Attr(b=True)))
    assert "takes int32 for x, not float32" in refusal(flex("Neg", feed(2), T=INT32))
    assert "no counterpart" in refusal(flex("Cast", feed(2), SrcT=FLOAT, DstT=Attr(type=11)))


@pytest.mark.parametrize(
    "case",
    [
        flex("Identity", given([b"secret"]), embeds="ReadFile"),
        flex("Erf", feed(2)),
        flex("Erf", feed(2), feed(2), T=FLOAT),
        flex("Unpack", feed(2), T=FLOAT, num=Attr(i=2**40)),
        flex("LeakyRelu", feed(2), alpha=Attr(func={"name": "f"})),
        flex("MirrorPad", feed(2), np.int32([[1, 1]]), T=FLOAT, mode=Attr(s=b"WRAP")),
        op("FlexErf", feed(2), custom_options=b"\x01\x02\x03"),
    ],
)
def test_damaged_nodes(case):
    with pytest.raises(InvalidModelError):
        tflite2tf.to_graph_def(build(case).data)
