"""The user's own data as a model's inputs: arrays, images and sound."""

from tflite2tf.inputs.calls import UserCalls, original_card, read_calls
from tflite2tf.inputs.fitting import Fitting
from tflite2tf.inputs.samples import Data, Sample, read_samples

__all__ = ["Data", "Fitting", "Sample", "UserCalls", "original_card", "read_calls", "read_samples"]
