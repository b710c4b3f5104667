"""TensorFlow's protobuf messages and op definitions, without importing TensorFlow.

Both data files are written by `scripts/generate_tensorflow_schema.py`. The messages live in a pool of
their own, so they coexist with any TensorFlow in the process; bytes are the way to cross over.
Protobuf is slow to import, so that waits for the first message.
"""

from functools import cache
from pathlib import Path
from typing import Any

MESSAGES_FILE = Path(__file__).with_name("tensorflow_messages.pb")
OPS_FILE = Path(__file__).with_name("tensorflow_ops.pb")


@cache
def _pool() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool

    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(MESSAGES_FILE.read_bytes()).file:
        pool.AddSerializedFile(file.SerializeToString())
    return pool


@cache
def message(name: str) -> Any:
    """The class of the message `tensorflow.<name>`."""
    from google.protobuf import message_factory

    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"tensorflow.{name}"))


@cache
def op_definitions() -> dict[str, Any]:
    """The `OpDef` of every op with a CPU kernel. A type attr allows only the types that a kernel takes."""
    return {op.name: op for op in message("OpList").FromString(OPS_FILE.read_bytes()).op}
