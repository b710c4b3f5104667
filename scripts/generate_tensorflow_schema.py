"""Regenerate the TensorFlow data files of `tflite2tf_schema` from the installed TensorFlow."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2
from tensorflow.core.framework import op_def_pb2
from tensorflow.core.protobuf import saved_model_pb2, tensor_bundle_pb2
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import kernels

from tflite2tf_schema.tensorflow import MESSAGES_FILE, OPS_FILE


def message_descriptors() -> bytes:
    """The files of SavedModel and of the checkpoint, and all that they import, dependencies first."""
    ordered: dict[str, Any] = {}

    def visit(file: Any) -> None:
        for dependency in file.dependencies:
            visit(dependency)
        ordered.setdefault(file.name, file)

    visit(saved_model_pb2.DESCRIPTOR)
    visit(tensor_bundle_pb2.DESCRIPTOR)
    descriptors = descriptor_pb2.FileDescriptorSet()
    for file in ordered.values():
        file.CopyToProto(descriptors.file.add())
        descriptors.file[-1].ClearField("options")
    return descriptors.SerializeToString(deterministic=True)


def _narrow_to_kernels(attr: Any, op_kernels: list[Any]) -> None:
    constraints = [{c.name: c.allowed_values.list.type for c in kernel.constraint} for kernel in op_kernels]
    if attr.type == "type" and all(attr.name in constraint for constraint in constraints):
        types = {dtype for constraint in constraints for dtype in constraint[attr.name]}
        allowed = attr.allowed_values.list.type
        allowed[:] = sorted(types.intersection(allowed or types))


def cpu_op_definitions() -> bytes:
    by_device: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for kernel in kernels.get_all_registered_kernels().kernel:
        if not kernel.label:
            by_device[kernel.device_type][kernel.op].append(kernel)
    # A few ops, such as NoOp, have one unconstrained kernel for every device.
    portable = {op: found for op, found in by_device["DEFAULT"].items() if not any(k.constraint for k in found)}
    cpu_kernels = portable | by_device["CPU"]
    registered = op_def_pb2.OpList.FromString(pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList()))
    kept = op_def_pb2.OpList()
    for op in sorted(registered.op, key=lambda op: op.name):
        if op.name in cpu_kernels and not op.name.startswith("_"):
            op.summary = op.description = ""
            for part in (*op.input_arg, *op.output_arg, *op.attr):
                part.description = ""
            for attr in op.attr:
                _narrow_to_kernels(attr, cpu_kernels[op.name])
            kept.op.append(op)
    return bytes(kept.SerializeToString(deterministic=True))


if __name__ == "__main__":
    folder = Path(__file__).parents[1] / "schema" / "tflite2tf_schema"
    (folder / MESSAGES_FILE.name).write_bytes(message_descriptors())
    (folder / OPS_FILE.name).write_bytes(cpu_op_definitions())
