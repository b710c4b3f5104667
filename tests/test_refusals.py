"""The operators' tables fail when a back end loses a primitive, and when a listed refusal stops happening."""

import pytest

from tests.support import cases, refusals
from tests.support.cases import check
from tests.support.models import feed, op
from tflite2tf.backends.keras.primitives.registry import TRANSLATIONS as KERAS_TRANSLATIONS
from tflite2tf.backends.onnx.primitives.registry import TRANSLATIONS
from tflite2tf.errors import UnsupportedError
from tflite2tf.runtimes.worker import RuntimeFailure

# Neither back end has a form of its own for this operator.
ROW = op("ATAN2", feed(2, 3), feed(2, 3))


def test_the_row_passes_as_it_is():
    check(ROW)


def test_a_primitive_that_keras_loses_fails_the_row(monkeypatch):
    monkeypatch.delitem(KERAS_TRANSLATIONS, "Atan2")
    with pytest.raises(AssertionError, match=r"keras refuses .* not listed: ATAN2: keras\.ops has nothing for"):
        check(ROW)


def test_a_primitive_that_onnx_loses_fails_the_row(monkeypatch):
    monkeypatch.delitem(TRANSLATIONS, "Atan2")
    with pytest.raises(AssertionError, match=r"onnx refuses .* not listed: ATAN2: ONNX has no form of"):
        check(ROW)


@pytest.mark.parametrize(
    ("runtime", "runner", "error"),
    [("litert", "run_litert", RuntimeFailure), ("tensorflow", "run_graph_def", UnsupportedError)],
)
def test_a_variant_that_is_refused_fails_the_row(runtime, runner, error, monkeypatch):
    working, runs = getattr(cases, runner), []

    def only_the_first_time(*arguments):
        runs.append(arguments)
        if len(runs) > 1:
            raise error("planted")
        return working(*arguments)

    monkeypatch.setattr(cases, runner, only_the_first_time)
    with pytest.raises(AssertionError, match=rf"{runtime} refuses .* \| folded .* not listed: planted"):
        check(ROW, variants=["folded"])


@pytest.mark.parametrize(
    ("runtime", "variant"), [("keras", ""), ("onnx", ""), ("litert", "fed"), ("tensorflow", "fed")]
)
def test_a_listed_refusal_that_does_not_happen_fails_the_row(runtime, variant, monkeypatch):
    row = " | ".join(filter(None, [refusals.LISTING.test, variant]))
    monkeypatch.setitem(refusals.LISTING.reasons[runtime], row, "planted")
    with pytest.raises(AssertionError, match=f"{runtime} no longer refuses"):
        check(ROW)


def test_a_row_keeps_its_name_when_others_are_added():
    alone = cases.table([op("ABS", feed(2, 3))]).kwargs["ids"]
    among_others = cases.table([op("ABS", feed(5)), op("ABS", feed(2, 3))]).kwargs["ids"]
    assert among_others[1:] == alone != among_others[:1]


@pytest.fixture(autouse=True)
def never_recorded(monkeypatch):
    monkeypatch.setattr(refusals.LISTING, "is_recording", False)
