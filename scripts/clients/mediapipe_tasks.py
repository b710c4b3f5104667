"""Files for phone apps, in MediaPipe's tasks."""

from pathlib import Path

import numpy as np
import soundfile

import tflite2tf
from clients.setting import Setting, accuracy, require
from clients.sounds import write_sounds
from tflite2tf.inputs import read_calls
from tflite2tf.ir import Array

_LEAST_ACCURACY = 0.8  # MediaPipe scales a photo without smoothing it, which costs a few points
_DETECTOR_CLASSES = 91  # for each anchor: the background, "person", "bicycle" and so on
_LANDMARK_SHIFT = 0.03  # of the face's crop, which is 192 pixels wide


def _classifies_photos(setting: Setting, model: Path) -> str:
    found = setting.in_mediapipe("ImageClassifier", model, setting.new_photos)
    return accuracy([best["name"] for best, *_ in found], setting.new_photos, _LEAST_ACCURACY)


def retrained_uint8(setting: Setting) -> str:
    model = setting.model("mobilenet_v1_uint8.tflite")
    result = tflite2tf.retrain(model, setting.training, setting.scratch / "new.tflite")
    return _classifies_photos(setting, result.destination)


def retrained_float32(setting: Setting) -> str:
    return _classifies_photos(setting, setting.retrained_floats())


def changed_classifier(setting: Setting) -> str:
    """A Keras export gets a new head, and goes back into the uint8 file."""
    import keras

    original = setting.model("mobilenet_v1_uint8.tflite")
    exported = keras.saving.load_model(tflite2tf.convert(original, setting.scratch / "old.keras").destination)
    pooled = [layer for layer in exported.layers if "Pooling" in type(layer).__name__][-1].output
    backbone = keras.Model(exported.input, keras.layers.Flatten()(pooled))
    folders = sorted(setting.training.iterdir())
    photos = [photo for folder in folders for photo in sorted(folder.glob("*.jpg"))]
    (calls,) = read_calls(photos, tflite2tf.load(original)).calls.values()
    reals = np.concatenate([pixels / 128 - 1 for call in calls for pixels in call.values()])
    features = backbone.predict(reals, batch_size=1, verbose=0)

    keras.utils.set_random_seed(0)
    head = keras.layers.Dense(len(folders), "softmax", kernel_regularizer=keras.regularizers.L2(0.1))
    trainer = keras.Sequential([head])
    trainer.compile("adam", "sparse_categorical_crossentropy")
    trainer.fit(features, np.array([folders.index(photo.parent) for photo in photos]), epochs=60, verbose=0)
    changed, destination = setting.scratch / "changed.keras", setting.scratch / "new.tflite"
    keras.Model(backbone.input, head(backbone.output)).save(changed)
    tflite2tf.update(original, changed, destination, data=setting.training, labels=[each.name for each in folders])
    return _classifies_photos(setting, destination)


def quantized_with_uint8_ends(setting: Setting) -> str:
    floats, destination = setting.retrained_floats(), setting.scratch / "new.tflite"
    tflite2tf.quantize(floats, destination, data=setting.training, io_type="uint8")
    require(tflite2tf.load(destination).graphs[0].inputs[0].dtype == "uint8", "its input is not uint8")
    return _classifies_photos(setting, destination)


def retrained_yamnet(setting: Setting) -> str:
    write_sounds(setting.scratch / "training", (20, 8, 14, 20), 22_050, seed=0)
    model = setting.model("yamnet_with_metadata.tflite")
    result = tflite2tf.retrain(model, setting.scratch / "training", setting.scratch / "new.tflite")
    files = []
    for recording in write_sounds(setting.scratch / "new", (10, 10, 10, 10), 16_000, seed=1):
        files.append(recording.with_suffix(".npy"))
        np.save(files[-1], soundfile.read(recording, dtype="float32")[0])
    found = setting.in_mediapipe("AudioClassifier", result.destination, files)
    return accuracy([best["name"] for best, *_ in found], files, least=0.9)


def tuned_detector(setting: Setting) -> str:
    """Two classes trade their weights, so the same boxes must come back with each other's names."""

    def swap(weights: dict[str, Array]) -> None:
        for name, array in weights.items():
            if "ClassPredictor" in name and array.size > 1:
                by_anchor = array.reshape(len(array) // _DETECTOR_CLASSES, _DETECTOR_CLASSES, -1)
                by_anchor[:, [1, 2]] = by_anchor[:, [2, 1]]

    original = setting.model("ssd_mobilenet_uint8.tflite")
    photos = setting.other_photos[:60]
    before, after = (
        [each for found in setting.in_mediapipe("ObjectDetector", model, photos) for each in found]
        for model in (original, setting.tuned(original, swap))
    )
    people = sum(each["name"] == "person" for each in before)
    require(people, "the original finds no person in the photos")
    traded = {"person": "bicycle", "bicycle": "person"}
    expected = [each | {"name": traded.get(each["name"], each["name"])} for each in before]
    kept = sum(each in after for each in expected)
    return require(
        kept == len(expected) == len(after),
        f"{kept} of {len(expected)} boxes are as expected, {people} of them people that are now bicycles",
    )


def tuned_bundle(setting: Setting) -> str:
    """A bias moves each landmark to the right, by a share of the face's crop."""

    def shift(weights: dict[str, Array]) -> None:
        (bias,) = (array for name, array in weights.items() if "conv_landmarks" in name and array.ndim == 1)
        bias[::3] += _LANDMARK_SHIFT * 192

    original = setting.model("face_landmarker.task")
    photos = setting.other_photos
    found = zip(photos, setting.in_mediapipe("FaceLandmarker", original, photos))
    faces = {photo: np.array(each[0]["points"]) for photo, each in found if each}
    require(faces, "the original finds no face in the photos")
    after = setting.in_mediapipe("FaceLandmarker", setting.tuned(original, shift, "face_landmarks_detector"), [*faces])
    require(all(each and each[0]["name"] for each in after), "a face, or its expression, is no longer found")
    moves = [(each[0]["points"] - points) / np.ptp(points[:, 0]) for points, each in zip(faces.values(), after)]
    right = [move[:, 0].mean() for move in moves]
    are_rigid = all(move.std(axis=0).max() < 1e-3 for move in moves)
    return require(
        are_rigid and min(right) > _LANDMARK_SHIFT / 2 and max(right) < _LANDMARK_SHIFT * 3,
        f"the landmarks of {len(faces)} faces move right by {min(right):.1%} to {max(right):.1%} of a face's width",
    )


CASES = (
    retrained_uint8,
    retrained_float32,
    changed_classifier,
    quantized_with_uint8_ends,
    retrained_yamnet,
    tuned_detector,
    tuned_bundle,
)
