"""Finds the tensors that hold a mask such as -1e9, beside which all other numbers would get one code."""

from collections.abc import Sequence

import numpy as np

from tflite2tf.analyses.operands import moves_data
from tflite2tf.analyses.stored_values import stored_reals, stored_source
from tflite2tf.ir import DType, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.quantizer.calibration import Calibration

_HIGHEST_MASK = -9000  # BERT's is -10000
_APPLYING = ("ADD", "SUB", "MUL")
_SOFTMAXES = ("SOFTMAX", "LOG_SOFTMAX")


def masks(nodes: Sequence[Node], calibration: Calibration) -> set[Value]:
    """Takes the float operators, in their order."""
    values = (value for node in nodes for value in (*node.operands, *node.outputs) if value.dtype is DType.FLOAT32)
    return {value for value in values if _has_a_mask(value, calibration)} | _masked_scores(nodes)


def _masked_scores(nodes: Sequence[Node]) -> set[Value]:
    """Returns the tensors between a stored mask and a softmax. Data without padding does not show the mask in them."""
    steps = [node for node in nodes if moves_data(node) or node.op in _APPLYING]
    before_a_softmax = {node.input(0) for node in nodes if node.op in _SOFTMAXES}
    for node in reversed(steps):
        if not before_a_softmax.isdisjoint(node.outputs):
            before_a_softmax.update(node.operands)
    found = set(filter(_is_a_stored_mask, before_a_softmax))
    for node in steps:
        if not found.isdisjoint(node.operands):
            found.update(before_a_softmax.intersection(node.outputs))
    return found


def _is_a_stored_mask(value: Value) -> bool:
    if value.dtype is not DType.FLOAT32 or not stored_source(value):
        return False
    return bool(np.abs(stored_reals(value)).max(initial=0) >= -_HIGHEST_MASK)


def _has_a_mask(value: Value, calibration: Calibration) -> bool:
    """Tells whether it holds infinities, or numbers such as -1e9 beside which all others would be zero."""
    if stored_source(value):
        is_weights = all(traits_of(reader).product for reader in value.readers)
        return not is_weights and not np.isfinite(stored_reals(value)).all()
    seen = calibration.tensors.get(value)
    if seen is None:
        return False
    if not np.isfinite(seen.peaks).all():
        return True
    return seen.low <= _HIGHEST_MASK and seen.high < -seen.low / 100 and seen.rows.max() > seen.low / 100
