"""LiteRT's interpreter. This module runs in a worker."""

from typing import Any

import numpy as np
from ai_edge_litert.interpreter import InterpreterWithCustomOps, OpResolverType
from ai_edge_litert.pywrap_genai_ops import GenAIOpsRegisterer

from tflite2tf.ir import Array

_interpreters: dict[str, Any] = {}


def load(slot: str, model: str | bytes, resolver: str, keep_inner_tensors: bool) -> None:
    """Starts an interpreter, with fresh state, in place of the slot's last one."""
    _interpreters.pop(slot, None)
    _interpreters[slot] = InterpreterWithCustomOps(
        [GenAIOpsRegisterer],
        model_path=model if isinstance(model, str) else None,
        model_content=None if isinstance(model, str) else model,
        experimental_op_resolver_type=OpResolverType[resolver],
        experimental_preserve_all_tensors=keep_inner_tensors,
    )


def unload(slots: list[str] | None = None) -> None:
    for slot in list(_interpreters) if slots is None else slots:
        _interpreters.pop(slot, None)


def invoke(slot: str, subgraph: int, feeds: dict[int, Array], wanted: list[int]) -> dict[int, Array]:
    """Returns the wanted tensors by their indices, but for those that LiteRT cannot hand out."""
    # The public methods reach other subgraphs than the first only by signature, and not their inner tensors.
    wrapper = _interpreters[slot]._interpreter
    for index, data in feeds.items():
        wrapper.ResizeInputTensor(index, np.array(data.shape, np.int32), False, subgraph)
    wrapper.AllocateTensors(subgraph)
    for index, data in feeds.items():
        # It would store the address of a lone string object, not its text.
        wrapper.SetTensor(index, data.astype("S") if data.dtype == object and not data.ndim else data, subgraph)
    wrapper.Invoke(subgraph)
    results = {}
    for index in wanted:
        try:
            results[index] = np.asarray(wrapper.GetTensor(index, subgraph))
        except ValueError:
            shape = wrapper.TensorSize(index, subgraph)
            if 0 in shape:  # it refuses an empty tensor too
                results[index] = np.zeros(shape, wrapper.TensorType(index, subgraph))
    return {index: data.astype(object) if data.dtype.kind == "S" else data for index, data in results.items()}


def invoke_each(slot: str, subgraph: int, calls: list[dict[int, Array]], wanted: list[int]) -> list[dict[int, Array]]:
    return [invoke(slot, subgraph, feeds, wanted) for feeds in calls]


def view(slot: str, subgraph: int, index: int) -> Array:
    """Returns a tensor of the last call without copying it. It is not to be used after the next call."""
    wrapper = _interpreters[slot]._interpreter
    try:
        array: Array = wrapper.tensor(wrapper, index, subgraph)
    except ValueError:
        if 0 not in (shape := wrapper.TensorSize(index, subgraph)):
            raise
        return np.zeros(shape, wrapper.TensorType(index, subgraph))
    return array


def prepare(model: str | bytes, resolver: str) -> None:
    """Raises unless these kernels take the model's operators, with their versions, types and scales."""
    load("prepared", model, resolver, False)
    interpreter = _interpreters.pop("prepared")
    interpreter.allocate_tensors()
    for key in interpreter.get_signature_list():
        interpreter._interpreter.AllocateTensors(interpreter._interpreter.GetSubgraphIndexFromSignature(key))
