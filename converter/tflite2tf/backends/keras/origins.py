"""What a Keras export records of its arrays, and of the source that it was written with."""

import hashlib
import json

from tflite2tf.backends.keras.network import Network
from tflite2tf.record.describing import origins_of
from tflite2tf.record.format import Json
from tflite2tf.record.steps import checksum


def keras_origins(network: Network, source: bytes) -> Json:
    arrays = network.arrays
    nodes = (node for graph in network.signature.graph.reachable() for node in graph.nodes)
    origins = origins_of(arrays.weights, nodes, arrays.idle)
    origins["tables"] = [checksum(table.load()) for table in arrays.tables.values()]
    return origins | {"source": _digest(origins, source)}


def were_written_with(origins: Json, source: bytes) -> bool:
    """Returns whether this is the source of their export, and neither has been changed."""
    return bool(origins.get("source") == _digest(origins, source))


def _digest(origins: Json, source: bytes) -> str:
    others = json.dumps({key: value for key, value in origins.items() if key != "source"})
    return hashlib.sha256(source + others.encode()).hexdigest()[:16]
