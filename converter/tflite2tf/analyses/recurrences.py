"""What a raised recurrent layer can reach."""

from tflite2tf.ir import Dim
from tflite2tf.ops.raised.recurrent_layers import Direction


def may_clip_cell(layer: Direction, length: Dim) -> bool:
    """Whether an LSTM's cell may reach its clip in this many steps. From zero, it grows by at most 1 in a step."""
    options = layer.options
    if not options.cell_clip:
        return False
    is_short = isinstance(length, int) and length <= options.cell_clip
    return not is_short or layer.initial_states[1] is not None or options.recurrent_activation == "relu"
