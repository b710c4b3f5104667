"""Raises `Lstm`, `Gru`, `SimpleRnn` and `Bidirectional`.

`loops` and `fused` put a layer in the place of one operator, with whatever rearranging that takes. The passes after
them cancel this against the rearranging that the converter wrote, and join the two directions of a layer.
`single_steps` is a stage of its own, for cells that are in no loop.
"""

from tflite2tf.passes.idle_counters import remove_idle_counters
from tflite2tf.passes.raising.recurrent.between_layers import keep_batch_first
from tflite2tf.passes.raising.recurrent.bidirectional import join_directions
from tflite2tf.passes.raising.recurrent.clamps import drop_repeated_clamps
from tflite2tf.passes.raising.recurrent.fused import raise_fused_layers
from tflite2tf.passes.raising.recurrent.last_step import absorb_last_steps
from tflite2tf.passes.raising.recurrent.loops import raise_loops
from tflite2tf.passes.raising.recurrent.rearranging import absorb_input_rearranging, shorten_output_rearranging
from tflite2tf.passes.recurrent_state import expose_recurrent_state

RECURRENT_PASSES = (
    remove_idle_counters,
    expose_recurrent_state,
    raise_fused_layers,
    drop_repeated_clamps,
    raise_loops,
    shorten_output_rearranging,
    absorb_input_rearranging,
    keep_batch_first,
    absorb_last_steps,
    join_directions,
)
