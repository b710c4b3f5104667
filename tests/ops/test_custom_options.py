import contextlib

import numpy as np

import tflite2tf
from tests.lowering.plain.test_audio import mfcc, spectrogram
from tests.lowering.plain.test_detection import detection
from tests.lowering.plain.test_flex import FLOAT, flex
from tests.lowering.plain.test_mediapipe_landmarks import crop, crop_matrix
from tests.lowering.plain.test_mediapipe_layers import pool_and_unpool, transpose_conv
from tests.lowering.plain.test_quantizer_aids import rotation
from tests.support.cases import table
from tests.support.models import build, feed, random
from tflite2tf.errors import Tflite2tfError

ROUNDS = 40


@table(
    [
        detection(feed(1, 5, 4), feed(1, 5, 7)),
        crop_matrix(feed(1, 1, 1, 27), 1),
        crop_matrix(feed(1, 9, 3), 2),
        crop(feed(1, 4, 6, 2), feed(1, 4, 4), 1),
        spectrogram(feed(50, 2), 12, 5, True),
        mfcc(feed(1, 2, 17), 8000),
        rotation(4, 3, 12),
        pool_and_unpool(),
        transpose_conv(feed(1, 3, 4, 2), random(4, 3, 2, 2), random(4), 1, (2, 2)),
        flex("LeakyRelu", feed(2), T=FLOAT),
    ]
)
def test_damaged_options_give_no_traceback(case):
    built, rng = build(case), np.random.default_rng(0)
    operator = built.record.subgraphs[0].operators[-1]
    sound, converted = operator.customOptions, 0
    for _ in range(ROUNDS):
        operator.customOptions = sound[: rng.integers(1, len(sound)) if rng.random() < 0.1 else None].copy()
        operator.customOptions[-1 - rng.integers(min(len(operator.customOptions), 70))] = rng.integers(256)
        with contextlib.suppress(Tflite2tfError):
            converted += bool(tflite2tf.to_graph_def(built.data).node)
    assert converted < ROUNDS
