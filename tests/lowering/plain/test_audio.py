import pytest

import tflite2tf
from tests.support.cases import check, table
from tests.support.custom import assert_differentiable, option_map
from tests.support.models import build, feed, given, op
from tflite2tf.errors import ShapeError


def spectrogram(x, size, stride, squared):
    return op(
        "AudioSpectrogram", x, custom_options=option_map(window_size=size, stride=stride, magnitude_squared=squared)
    )


def mfcc(x, rate, lower=20.0, upper=4000.0, bands=12, count=5):
    options = option_map(
        lower_frequency_limit=lower,
        upper_frequency_limit=upper,
        filterbank_channel_count=bands,
        dct_coefficient_count=count,
    )
    return op("Mfcc", x, rate, custom_options=options)


@table(
    [
        spectrogram(feed(50, 2), 12, 5, True),
        spectrogram(feed(41, 3), 8, 11, False),
        spectrogram(feed(5, 1), 8, 2, False),
        mfcc(spectrogram(feed(700, 2), 200, 160, True), [16000]),
        mfcc(feed(2, 3, 33, low=0), given(8000), lower=187.9, bands=40, count=13),  # some bands get no frequency
        mfcc(feed(1, 2, 17, low=0), 8000, lower=125, upper=3100),
        mfcc(feed(1, 2, 17, low=0), 4000),  # the upper limit is out of reach
    ]
)
def test_audio(case):
    check(case, variants=("dynamic",))


def test_gradient():
    assert_differentiable(mfcc(spectrogram(feed(100, 1), 60, 20, True), 16000, bands=6))


@table(
    [
        spectrogram(feed(9, 1), 1, 1, True),
        spectrogram(feed(9, 1), 4, 0, True),
        mfcc(feed(1, 2, 9), 0),
        mfcc(feed(1, 2, 9), 8000, count=13),
        mfcc(feed(1, 2, 9), 8000, upper=10.0),
    ]
)
def test_options_that_litert_rejects(case):
    with pytest.raises(ShapeError):
        tflite2tf.load(build(case).data)
