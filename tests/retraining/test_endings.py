"""Each way that a classifier ends gives a file that LiteRT finds right on new photos, in the original's types."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import tflite2tf
from tests.support.classifiers import COLOURS, DEPTH, OLD_CLASSES, Parts, photo, photo_folders
from tests.support.metadata import described, stored, tensor
from tests.support.models import build, feed, op, random, result
from tflite2tf import UsageError
from tflite2tf.analyses.model_card import card_of
from tflite2tf.analyses.stored_values import stored_source

LABELS = sorted(COLOURS)
STORAGES = ["float32", "float16", "dynamic-range", "uint8", "int8", "int16"]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return photo_folders(tmp_path_factory.mktemp("photos"))


@pytest.fixture
def retrained(photos, tmp_path):
    def run(outputs, **options):
        data = outputs if isinstance(outputs, bytes) else build(outputs).data
        return tflite2tf.load(data), tflite2tf.retrain(data, photos, tmp_path / "new.tflite", force=True, **options)

    return run


def real_outputs(path, colour, kernels=OpResolverType.AUTO):
    """Feeds a new photo as an app does."""
    interpreter = Interpreter(str(path), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    (image,) = interpreter.get_input_details()
    pixels = photo(colour, np.random.default_rng(9))[None].astype(float)
    fed = {"float32": pixels / 255, "uint8": pixels, "int8": pixels - 128, "int16": pixels * 128}
    interpreter.set_tensor(image["index"], fed[image["dtype"].__name__].astype(image["dtype"]))
    interpreter.invoke()
    return [
        (interpreter.get_tensor(each["index"]).astype(float) - each["quantization"][1]) * (each["quantization"][0] or 1)
        for each in interpreter.get_output_details()
    ]


def assert_classifies(done, output=0):
    assert done.labels == LABELS and done.accuracy.share == 1
    for kernels in (OpResolverType.AUTO, OpResolverType.BUILTIN_REF):
        answers = [real_outputs(done.destination, COLOURS[label], kernels)[output] for label in LABELS]
        assert [(each.size, each.argmax()) for each in answers] == [(3, 0), (3, 1), (3, 2)]


def operators(model):
    return [node.op for node in model.nodes() if node.op != "Const" and not stored_source(node.output)]


def layers(model):
    return [node for node in model.nodes() if node.op in ("CONV_2D", "FULLY_CONNECTED")]


def types(layer):
    sources = map(stored_source, layer.operands[1:])
    forms = [(each.dtype, bool(each.quantization and each.quantization.is_per_tensor)) for each in sources]
    return [value.dtype for value in (*layer.operands, layer.output)], forms


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("kind", ["dense softmax", "pointwise logistic", "dense bare"])
def test_the_layer_keeps_its_operator_and_types(storage, kind, retrained):
    parts = Parts(storage)
    if kind == "pointwise logistic":
        logits = op("RESHAPE", parts.pointwise(parts.features()), [1, OLD_CLASSES])
        scores = op("LOGISTIC", logits, out=parts.probabilities())
    else:
        scores = parts.classifier() if kind == "dense softmax" else parts.dense(parts.features())
    old, done = retrained(scores)
    new = tflite2tf.load(done.destination)
    assert_classifies(done)
    assert operators(new) == operators(old) and types(layers(new)[-1]) == types(layers(old)[-1])
    assert not new.warnings and not done.warnings
    assert list(new.signatures["serving_default"].outputs) == list(old.signatures["serving_default"].outputs)
    for before, after in zip(layers(old)[0].operands[1:], layers(new)[0].operands[1:], strict=True):
        assert stored_source(before).constant.numpy().tobytes() == stored_source(after).constant.numpy().tobytes()
        assert str(before.quantization) == str(after.quantization)
    if kind != "dense bare":  # the old logits' range of 0.25 would allow no such scores
        right, *wrong = real_outputs(done.destination, COLOURS[LABELS[0]])[0].ravel()
        assert right > 0.9 and max(wrong) < 0.1


def test_the_logits_have_room_for_stronger_data(retrained):
    parts = Parts("int8")
    _, done = retrained(parts.dense(parts.features()))
    usual, stronger = (real_outputs(done.destination, colour)[0].max() for colour in (COLOURS["red"], (225, 45, 45)))
    scheme = tflite2tf.load(done.destination).graphs[0].outputs[0].quantization
    top = (127 - scheme.zero_point[0]) * scheme.scale[0]
    assert usual < stronger < top < 3 * usual


def squeezed(parts):
    return parts.softmax(op("SQUEEZE", parts.pointwise(parts.features()), squeeze_dims=[1, 2]))


def pooled_afterward(parts, kind="AVERAGE_POOL_2D"):
    scores = parts.pointwise(parts.feature_map(), fused_activation_function="RELU")
    return parts.softmax(op("RESHAPE", parts.pool(scores, kind), [1, OLD_CLASSES]))


def mean_of_scores(parts):
    return op("MEAN", op("LOGISTIC", parts.pointwise(parts.feature_map()), out=parts.probabilities(None)), [1, 2])


def float_softmax(parts):
    return op("SOFTMAX", op("DEQUANTIZE", parts.dense(parts.features()), out="float32"), beta=1.0)


def separate_bias(parts):
    weights, bias = parts.operands(None, OLD_CLASSES, DEPTH)
    product = op("FULLY_CONNECTED", parts.features(), weights, None, table="FullyConnectedOptions")
    return parts.softmax(op("MUL", op("ADD", bias, product), 0.5))


def computed_shape(parts):
    logits = parts.pointwise(parts.features(dynamic=(0,)))
    rows = op("SLICE", op("SHAPE", logits, out="int32", out_type="INT32"), [0], [1])
    return op("RESHAPE", parts.softmax(logits), op("CONCATENATION", rows, [OLD_CLASSES], axis=0))


ENDINGS = {
    "squeezed": ("int8", squeezed),
    "average pool afterward": ("uint8", pooled_afterward),
    "max pool afterward": ("float32", lambda parts: pooled_afterward(parts, "MAX_POOL_2D")),
    "mean afterward": ("int8", lambda parts: op("MEAN", parts.pointwise(parts.feature_map()), [1, 2])),
    "mean of scores": ("int8", mean_of_scores),
    "flattened": ("int8", lambda parts: parts.softmax(parts.dense(parts.feature_map(), depth=16 * DEPTH))),
    "dequantized": ("int8", lambda parts: op("DEQUANTIZE", parts.classifier(), out="float32")),
    "unsigned": ("int8", lambda parts: op("QUANTIZE", parts.classifier(), out=parts.probabilities("q", "uint8"))),
    "unsigned logits": (
        "int8",
        lambda parts: op("QUANTIZE", parts.dense(parts.features()), out=parts.holding(0.25, "q", "uint8")),
    ),
    "float softmax": ("int8", float_softmax),
    "log softmax": ("float32", lambda parts: op("LOG_SOFTMAX", parts.dense(parts.features()))),
    "separate bias": ("float32", separate_bias),
    "matrix product": (
        "float32",
        lambda parts: parts.softmax(op("BATCH_MATMUL", op("RESHAPE", parts.features(), [1, DEPTH]), random(DEPTH, 5))),
    ),
    "kept axes": ("float32", lambda parts: parts.softmax(parts.dense(parts.features(), keep_num_dims=True))),
    "one score": ("int8", lambda parts: op("LOGISTIC", parts.dense(parts.features(), 1), out=parts.probabilities())),
    "computed shape": ("float32", computed_shape),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_other_operators_around_the_layer(name, retrained):
    storage, ending = ENDINGS[name]
    old, done = retrained(ending(Parts(storage)))
    new = tflite2tf.load(done.destination)
    assert_classifies(done)
    before, after = (model.graphs[0].outputs[0] for model in (old, new))
    assert (after.name, after.dtype, after.rank) == (before.name, before.dtype, before.rank)
    assert not any(OLD_CLASSES in value.shape[::3] for value in new.graphs[0].values() if value.shape)
    added = set(operators(new)) - set(operators(old))
    assert [kind for kind in added if not any(kind in note for note in done.notes)] == []


def test_a_softmax_with_a_temperature_gives_the_same_scores(retrained):
    def scores(beta):
        parts = Parts()
        _, done = retrained(parts.softmax(parts.dense(parts.features()), beta=beta))
        return real_outputs(done.destination, (130, 120, 60))[0]

    np.testing.assert_allclose(scores(0.25), scores(1.0), atol=1e-4)


def test_a_free_batch_stays_free(retrained):
    _, done = retrained(computed_shape(Parts()))
    (scores,) = tflite2tf.run(done.destination, np.zeros((4, 8, 8, 3), np.float32)).outputs.values()
    assert scores.shape == (4, 3)


def test_all_outputs_of_the_layer_follow_and_the_others_stay(retrained):
    parts = Parts("int8")
    features = parts.features()
    logits = parts.dense(features)
    best = op("ARG_MAX", logits, -1, output_type="INT32", out=result("int32", name="best"))
    outputs = [best, features, parts.softmax(logits), logits, parts.dense(features, 4, "box")]
    original = build(outputs).data
    _, done = retrained(original)
    assert_classifies(done, 2)
    assert_classifies(done, 3)
    image = np.random.default_rng(0).integers(-128, 128, (1, 8, 8, 3), np.int8)
    ports = card_of(tflite2tf.load(done.destination))["serving_default"].outputs
    assert list(ports) == ["best", "pooled", "scores", "logits", "box"]
    assert [name for name, port in ports.items() if port.labels] == ["best", "scores", "logits"]
    before, after = (tflite2tf.run(model, image).outputs for model in (original, done.destination))
    np.testing.assert_equal([after["pooled"], after["box"]], [before["pooled"], before["box"]])


def test_an_output_that_only_names_the_class(retrained):
    _, done = retrained(op("ARG_MAX", Parts().classifier(), -1, output_type="INT32", out="int32"))
    assert done.accuracy.share == 1
    assert [real_outputs(done.destination, COLOURS[label])[0].item() for label in LABELS] == [0, 1, 2]


def test_of_two_heads_one_is_chosen_and_the_other_keeps_its_labels(retrained):
    parts = Parts()
    features = parts.features()
    heads = [parts.softmax(parts.dense(features, 3, f"{name}/logits"), name) for name in ("size", "kind")]
    entries = [tensor(name, labels=(f"{name}.txt", 2)) for name in ("size", "kind")]
    files = {"size.txt": b"s\nm\nl\n", "kind.txt": b"a\nb\nc\n"}
    original = described(heads, [tensor("image")], entries, files)
    with pytest.raises(UsageError, match='"size", "kind" come from different layers; choose one with --scores'):
        retrained(original)
    with pytest.raises(UsageError, match='"pooled" is no output that gives the scores'):
        retrained(original, scores="pooled")
    _, done = retrained(original, scores="kind")
    assert_classifies(done, 1)
    assert stored(done.destination)[1] == files | {"kind.txt": b"blue\ngreen\nred\n"}


EMBEDDINGS = {
    "pooled": ("uint8", Parts.features),
    "map": ("float16", Parts.feature_map),
    "dequantized": ("int8", lambda parts: op("DEQUANTIZE", parts.features(), out="float32")),
    "normalized": ("float32", lambda parts: op("L2_NORMALIZATION", parts.dense(parts.features(), 16))),
    "rectified": ("dynamic-range", lambda parts: parts.dense(parts.features(), 32, fused_activation_function="RELU")),
    "unsigned": ("int8", lambda parts: op("QUANTIZE", parts.features(), out=parts.holding(8, "q", "uint8"))),
    "wide": ("int16", Parts.features),
}


@pytest.mark.parametrize("name", EMBEDDINGS)
def test_an_embedding_gets_a_layer(name, retrained):
    storage, ending = EMBEDDINGS[name]
    old, done = retrained(ending(Parts(storage)))
    new = tflite2tf.load(done.destination)
    assert_classifies(done)
    assert len(layers(new)) == len(layers(old)) + 1
    assert types(layers(new)[-1])[1][0][0] == types(layers(old)[-1])[1][0][0]
    assert [value.dtype for value in new.graphs[0].outputs] == [old.graphs[0].outputs[0].dtype]
    assert real_outputs(done.destination, COLOURS["red"])[0].sum() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("features", "count"), [("image", 1), ("map", 2), ("pooled", 2), ("hidden", 3), ("logits", 4)])
def test_another_tensor_to_start_from(features, count, retrained):
    parts = Parts()
    hidden = parts.dense(parts.features(), DEPTH, "hidden")
    _, done = retrained(parts.softmax(parts.dense(hidden)), features=features)
    assert_classifies(done)
    assert done.features == features and len(layers(tflite2tf.load(done.destination))) == count


def test_a_dequantized_tensor_gets_an_integer_layer(retrained):
    parts = Parts("int8")
    features = parts.features()
    embedding = op("DEQUANTIZE", features, out=result(name="embedding"))
    old, done = retrained([parts.softmax(parts.dense(features)), embedding], features="embedding")
    assert_classifies(done)
    assert types(layers(tflite2tf.load(done.destination))[-1]) == types(layers(old)[-1])


def segmenter(parts):
    return parts.softmax(parts.pointwise(parts.feature_map()))


def detector(parts):
    return [op("RESHAPE", parts.pointwise(parts.feature_map()), [1, 16, OLD_CLASSES]), parts.dense(feed(1, DEPTH), 4)]


def autoencoder(parts):
    return op("LOGISTIC", parts.dense(parts.dense(feed(1, DEPTH)), DEPTH, "again", OLD_CLASSES))


@pytest.mark.parametrize("ending", [segmenter, detector, autoencoder])
def test_what_is_no_classifier_is_refused(ending, retrained, tmp_path):
    with pytest.raises(UsageError, match=r"is no classifier: it gives float32\[1,.*--features"):
        retrained(ending(Parts()))
    assert not list(tmp_path.iterdir())


def test_a_segmenter_becomes_a_classifier_from_a_named_tensor(retrained):
    assert_classifies(retrained(segmenter(Parts("int8")), features="map")[1])


def test_a_constant_is_no_place_to_start(retrained):
    product = op("FULLY_CONNECTED", Parts().features(), random(5, DEPTH, name="w"), None, table="FullyConnectedOptions")
    with pytest.raises(UsageError, match='"w" is no tensor that the signature'):
        retrained(product, features="w")


def test_one_of_several_signatures_is_kept(retrained):
    model = build({"other": op("ABS", feed(3)), "classify": Parts().classifier()}).data
    with pytest.raises(UsageError, match='choose one of "other", "classify" with --signature'):
        retrained(model)
    _, done = retrained(model, signature="classify")
    assert_classifies(done)
    assert list(tflite2tf.load(done.destination).signatures) == ["classify"]
