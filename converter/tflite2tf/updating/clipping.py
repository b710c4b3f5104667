"""How much of each quantized activation lies at the end of its range, on the user's data."""

from collections import Counter
from contextlib import suppress

import numpy as np

from tflite2tf.analyses.ranges import natural_range
from tflite2tf.backends.tflite.original import Original
from tflite2tf.containers import ModelFile
from tflite2tf.inputs import Data, Fitting, read_calls
from tflite2tf.ir import Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Codes
from tflite2tf.options import Options
from tflite2tf.planning import cut_down, typed_model
from tflite2tf.quantization.ranges import real_range
from tflite2tf.runtimes.litert import NoKernels
from tflite2tf.runtimes.worker import LITERT, started
from tflite2tf.updating.results import Clipping, UpdateResult

_RELU6 = (0, 6)  # old converters wrote this activation as a range, and nowhere else
_NOTABLE_CLIPPING = 0.01

_Activation = tuple[str, int, str]  # the signature, and the tensor's index and name


def report_clipping(
    result: UpdateResult, original: ModelFile, new: ModelFile, options: Options, data: Data, fitting: Fitting | None
) -> None:
    """Adds to the result how much each activation clips on the data, before and after tuning."""
    before, after = (_clipped_shares(file, options, data, fitting) for file in (original, new))
    found = (
        Clipping(key, name, before.get((key, index, name), 0.0), share) for (key, index, name), share in after.items()
    )
    result.clipping = sorted(found, key=lambda activation: activation.before - activation.after)
    if grown := [each for each in result.clipping if each.after - each.before > _NOTABLE_CLIPPING]:
        result.warnings.append(
            f"{len(grown)} activations clip more than {_NOTABLE_CLIPPING:.0%} of their values anew; for other ranges,"
            " train a .py export as build_model(ranges=False)"
        )


def _clipped_shares(file: ModelFile, options: Options, data: Data, fitting: Fitting | None) -> dict[_Activation, float]:
    """Returns the share of each activation that clips. If the data enters at a cut, only what follows is run."""
    part = cut_down(typed_model(file), options if options.inputs else options._replace(outputs=()))
    limits = {key: _limits(part, key) for key in part.signatures}
    wanted = {key: [value.tensor_index for value in found] for key, found in limits.items()}
    original = Original(file, typed_model(file), part if options.inputs else None)
    series = read_calls(data, original.model, fitting).calls
    calls = [(key, feeds) for key in series if key in wanted for feeds in series[key]]
    clipped = Counter[_Activation]()
    counts = Counter[_Activation]()
    with started(LITERT), suppress(NoKernels):
        session = original.session(wanted)
        for key, feeds in calls:
            tensors = session.call(key, feeds, wanted[key]).tensors
            for value, codes in limits[key].items():
                if (found := tensors.get(value.tensor_index)) is not None:
                    clipped[key, value.tensor_index, value.name] += int(np.isin(found, codes).sum())
                    counts[key, value.tensor_index, value.name] += found.size
    return {tensor: clipped[tensor] / count for tensor, count in counts.items() if count}


def _limits(model: Model, key: str) -> dict[Value, list[int]]:
    nodes = (node for node in model.signatures[key].graph.nodes if node.op != "Const")
    computing = (node for node in nodes if traits_of(node).codes is Codes.AS_REALS)
    return {value: codes for node in computing for value in node.outputs if (codes := _clipping_codes(node, value))}


def _clipping_codes(node: Node, value: Value) -> list[int]:
    """Returns the codes at the ends of the range, but not those that are the operator's own, as zero is a ReLU's."""
    low, high, step = real_range(value)
    if not step or value.dtype is None or not value.is_quantized:
        return []
    ends = zip(value.dtype.limits, (low, high), natural_range(node), _RELU6)
    return [code for code, end, *own in ends if all(abs(end - bound) > 1.5 * step for bound in own)]
