"""Fixes or frees the sizes of inputs.

>>> model = parse('''
... x = input float32[1,8,3]
... y = ABS(x)
... ''')
>>> set_input_shapes(model, {"x": (1, None, 3)}).graphs[0].outputs
[Value("y": float32[1,S1,3])]
"""

from collections.abc import Mapping, Sequence
from itertools import count

from tflite2tf.errors import ShapeError, UsageError
from tflite2tf.ir import Model, Symbol, Value
from tflite2tf.ir.dims import Dims, format_shape
from tflite2tf.passes.naming import unknown_name
from tflite2tf.passes.new_sizes import follow_new_sizes
from tflite2tf.passes.shape_inference import infer_shapes
from tflite2tf.text.quoting import quoted

_TRIAL_FACTORS = (2, 3, 4, 32)


def set_input_shapes(model: Model, shapes: Mapping[str, Sequence[int | None]]) -> Model:
    """None frees a size. Raises UsageError if the model cannot take the shapes."""
    inputs = [(name, value) for signature in model.signatures.values() for name, value in signature.inputs.items()]
    symbols = (Symbol.named(f"S{number}") for number in count(1))
    targets: dict[Value, Dims] = {}
    for name, shape in shapes.items():
        matches = [value for key, value in inputs if name in (key, value.name)]
        if not matches:
            raise unknown_name("input", name, (key for key, _ in inputs))
        for value in matches:
            if value.rank not in (None, len(shape)):
                raise UsageError(
                    f"{quoted(name)} is {format_shape(value.shape)}, so it cannot be {format_shape(shape)}"
                )
            targets[value] = tuple(next(symbols) if size is None else size for size in shape)
    batches = [(value.shape[0], shape[0]) for value, shape in targets.items() if value.shape and len(shape) > 1]
    changes_batch = any(isinstance(old, int) and old != new for old, new in batches)
    try:
        before = {value: value.shape or (None,) * len(shape) for value, shape in targets.items()}
        follow_new_sizes(model, targets)
        _check_freed_sizes(model, before, targets)
        return _infer_with(model, targets)
    except ShapeError as error:
        asked = ", ".join(f"{quoted(name)} as {format_shape(shape)}" for name, shape in shapes.items())
        advice = " (to change the batch size, use --batch)" if changes_batch else ""
        raise UsageError(f"the model cannot take {asked}: {error}{advice}") from error


def _infer_with(model: Model, shapes: Mapping[Value, Dims]) -> Model:
    for value, shape in shapes.items():
        value.shape = shape
    return infer_shapes(model)


def _check_freed_sizes(model: Model, before: Mapping[Value, Dims], targets: Mapping[Value, Dims]) -> None:
    """A symbol fits any constant, so inference alone would accept a model that still runs at only one size."""
    if not any(isinstance(a, int) and isinstance(b, Symbol) for v in targets for a, b in zip(before[v], targets[v])):
        return
    errors = []
    for factor in _TRIAL_FACTORS:
        trial = {
            value: tuple(
                a * factor if isinstance(a, int) and isinstance(b, Symbol) else b for a, b in zip(before[value], shape)
            )
            for value, shape in targets.items()
        }
        try:
            _infer_with(model, trial)
        except ShapeError as error:
            errors.append(error)
        else:
            return
    raise ShapeError(f"with the freed sizes at {_TRIAL_FACTORS[0]} times their own, {errors[0]}")
