"""The flatbuffer as a tree of the schema's objects, within limits that a hostile file cannot get around."""

import struct
from typing import Any

from tflite2tf.containers import ModelFile
from tflite2tf.errors import InvalidModelError, LimitError, UsageError
from tflite2tf.limits import MENTIONED_BYTES, MOST_ITEMS, MOST_OTHER_ITEMS, Budget
from tflite2tf_schema.tflite import SCHEMA_VERSION, bindings, items
from tflite2tf_schema.unpacking import BindingsError, Unpacker
from tflite2tf_schema.unpacking import LimitError as UnpackingLimitError

_SPARE_BYTES = 2**20  # what tables that share data may unpack to, beyond the file's size


def read_tables(file: ModelFile) -> Any:
    """Returns the root table, which is the model's, with all the others beneath it."""
    try:
        root = Unpacker(file.data, len(file.data) + _SPARE_BYTES, _most_items).root(bindings.ModelT)
    except BindingsError as error:
        raise UsageError(
            f"the installed ai-edge-litert has bindings that tflite2tf cannot use ({error}); install version 2.4"
        ) from error
    except UnpackingLimitError as error:
        raise LimitError(str(error)) from error
    except (struct.error, ValueError, IndexError) as error:
        raise InvalidModelError(
            f"its tables point outside its {len(file.data):,} bytes; if it was downloaded, download it again"
        ) from error
    if root.version != SCHEMA_VERSION:
        raise InvalidModelError(f"its schema version is {root.version}, and LiteRT reads only {SCHEMA_VERSION}")
    if not root.subgraphs:
        raise InvalidModelError("it has no subgraph")
    _spend_on_mentions(root, MENTIONED_BYTES.budget(len(file.data)))
    return root


def _spend_on_mentions(root: Any, budget: Budget) -> None:
    """An index shares a table as an offset does: each write of a tensor, and each use of a code, reads it anew."""
    codes = {index: len(code.customCode or b"") for index, code in enumerate(items(root.operatorCodes))}
    for graph in root.subgraphs:
        tensors, written = dict(enumerate(map(_described_bytes, items(graph.tensors)))), items(graph.inputs)
        for operator in items(graph.operators):
            written += items(operator.outputs) + items(operator.intermediates)
            budget.spend(codes.get(operator.opcodeIndex, 0))
        budget.spend(sum(tensors.get(index, 0) for index in written))


def _described_bytes(tensor: Any) -> int:
    scale = tensor.quantization and tensor.quantization.scale
    return len(tensor.name or b"") + (0 if scale is None else int(scale.nbytes))


def _most_items(kind: str) -> int:
    return MOST_ITEMS.get(kind, MOST_OTHER_ITEMS)
