"""The accuracy on class folders."""

import numpy as np
import pytest

from tflite2tf.cards import Port, Ports
from tflite2tf.comparison.accuracy import Confusion, Tally
from tflite2tf.comparison.class_names import ClassNames
from tflite2tf.inputs import Sample
from tflite2tf.inputs.fitting import Fitted

LABELS = ("bagel, beigel", "Tiger Cat", "crane", "daisy", "crane", "n02206856 bee", "7", "café", "roses", "")
PETS = ("cat", "dog", "fish")


@pytest.mark.parametrize(
    ("folder", "classes"),
    [
        ("beigel", [0]),
        ("Bagel, Beigel", [0]),
        ("tiger_cat", [1]),
        ("TIGER-CATS", [1]),
        ("crane", [2, 4]),
        ("03_Daisies", [3]),
        ("bees", [5]),
        ("n02206856", [5]),
        ("7", [6]),
        ("cafe\u0301", [7]),
        ("rose", [8]),
        ("002", [2]),
        ("10", []),
        ("cat", []),
        ("_", []),
    ],
)
def test_a_folder_names_its_classes(folder, classes):
    assert ClassNames(LABELS, len(LABELS)).by_name_or_number(folder) == classes


def tallied(answers, own_labels=PETS, labels=None):
    """`answers` has the class that the model gives each file."""
    outputs = {"features": Port("float32", (1, 8)), "scores": Port("float32", (1, 3), labels=own_labels)}
    tally = Tally({"main": Ports({}, outputs)}, labels)
    for file, number in answers.items():
        given = {"features": np.eye(8, dtype="f")[[7]], "scores": np.eye(3, dtype="f")[[number]]}
        tally.add(Sample("main", file, [{}], {}), [given])
    return tally.result()


def test_accuracy_and_confusions():
    accuracy, notes = tallied({"d/cats/a": 0, "d/cats/b": 2, "d/Dog/a": 1, "d/Dog/b": 0, "d/Dog/day 2/c": 0})
    assert (accuracy.output, str(accuracy), notes) == ("scores", "40.0% (2 of 5)", [])
    assert accuracy.confusions == [Confusion("Dog", "cat", 0, 2), Confusion("cats", "fish", 2, 1)]


def test_class_folders_may_lie_deeper_but_not_above_the_data():
    assert tallied({"fish/train/cat/a": 0, "fish/val/cat/a": 0, "fish/val/dog/a": 2})[0].right == 2
    accuracy, notes = tallied({"fish/monday/a": 2, "fish/tuesday/a": 2})
    assert accuracy is None
    assert "match none of the model's labels" in notes[0]


def test_what_is_left_out_is_said():
    accuracy, notes = tallied({"d/cat/a": 0, "d/cow/a": 0, "d/cow/b": 1, "d/loose": 1})
    assert (accuracy.right, accuracy.samples) == (1, 1)
    assert notes == [
        'The accuracy leaves out 2 files in folders that match no label: "cow".',
        "The accuracy leaves out 1 file outside the class folders.",
    ]


def test_a_model_without_labels():
    answers = {"d/cat/a": 0, "d/dog/a": 2}
    accuracy, notes = tallied(answers, own_labels=())
    assert accuracy is None
    assert "--labels" in notes[0]
    assert tallied(answers, own_labels=(), labels=PETS)[0].share == 0.5


def test_plain_folders_have_no_accuracy_and_no_note():
    assert tallied({"photos/a": 0, "photos/b": 1}) == (None, [])
    assert tallied({"2/a": 0, "2/b": 1}) == (None, [])
    assert tallied({"cat/a": 0}) == (None, [])


def test_a_recording_counts_once_by_its_mean_scores():
    tally = Tally({"main": Ports({}, {"y": Port("float32", (1, 3), labels=PETS)})})
    windows = [{"y": np.array([[0.6, 0.4, 0]])}, {"y": np.array([[0, 1.0, 0]])}]
    for file, last_share in (("d/cat/a.wav", 0.1), ("d/dog/a.wav", 1)):
        tally.add(
            Sample("main", file, [{}, {}], {"x": Fitted([], is_windowed=True, last_window_share=last_share)}), windows
        )
    assert str(tally.result()[0]) == "100.0% (2 of 2)"
