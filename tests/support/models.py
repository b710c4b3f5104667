"""Builds .tflite files from expressions: `build(op("ADD", feed(2, 3), random(3), fused_activation_function="RELU"))`.

An operand is a `Tensor`, None for an absent one, or an array, list or number for a constant. Random data is drawn
from one seeded generator per calling file, so a table of cases is the same on every run.
"""

import sys
import zlib
from dataclasses import dataclass
from pathlib import Path

import flatbuffers
import numpy as np

from tests.support.model_parts import Op, Subgraph, Tensor
from tests.support.model_writer import ModelWriter
from tflite2tf.ir import DType
from tflite2tf_schema.tflite import bindings as fb

_GENERATORS = {}
_FIRST_VERSIONS = {"BROADCAST_TO": 2}
_PREDICATES = {"EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"}
_TYPED_BY = {"TRANSPOSE_CONV": 2, "SELECT": 1, "SELECT_V2": 1, "SPLIT": 1, "FILL": 1}


def generator():
    frame = sys._getframe()
    while frame.f_code.co_filename == __file__:
        frame = frame.f_back
    name = Path(frame.f_code.co_filename).name
    return _GENERATORS.setdefault(name, np.random.default_rng(zlib.crc32(name.encode())))


def _array(data, dtype=None):
    if dtype is None and not isinstance(data, np.ndarray | np.generic):
        dtype = {"i": "int32", "f": "float32", "S": "string", "b": "bool"}[np.asarray(data).dtype.kind]
    array = np.asarray(data, DType(dtype).numpy if dtype else None)
    return array, dtype or str(DType.of(array))


def constant(data, dtype=None, **details):
    array, dtype = _array(data, dtype)
    return Tensor(dtype, array.shape, array, "constant", **details)


def given(data, dtype=None, **details):
    """An input that is fed this very data."""
    return constant(data, dtype, **details).but(role="input")


def random(*shape, dtype="float32", low=None, high=None, rng=None, **details):
    """A random constant: floats in (-2, 2), and integers over their type's range, or ±1000 if that is less."""
    rng, kind = rng or generator(), DType(dtype)
    if kind is DType.BOOL:
        data = rng.random(shape) < 0.5
    elif kind is DType.STRING:
        data = np.array([b"w%d" % n for n in rng.integers(0, 1000, int(np.prod(shape)))], object).reshape(shape)
    elif kind.is_integer:
        least, most = kind.limits if kind.bits <= 16 else (max(kind.limits[0], -1000), 1000)
        data = rng.integers(least if low is None else low, most if high is None else high, shape, endpoint=True)
    else:
        data = rng.uniform(-2 if low is None else low, 2 if high is None else high, shape)
        data = data + 1j * rng.uniform(-2, 2, shape) if "complex" in dtype else data
    return constant(np.asarray(data), dtype, **details)


def feed(*shape, **details):
    """An input that is fed random data."""
    return random(*shape, **details).but(role="input")


def variable(*shape, dtype="float32", **details):
    return Tensor(dtype, shape, None, "variable", **details)


def result(dtype="float32", shape=(), **details):
    """How the file declares an op's output. LiteRT recomputes most shapes, so they can be left out."""
    return Tensor(dtype, tuple(shape), **details)


def op(name, /, *inputs, out=None, table=None, custom_options=None, intermediates=(), version=None, **options):
    """One operator. Returns its output; or the list of them if `out` is a list or a count; or the op if it has none.

    `out` is a dtype or a `result`, and by default like the input. A name that is no builtin's is a custom op.
    """
    tensors = [x if x is None or isinstance(x, Tensor) else constant(x) for x in inputs]
    model = tensors[_TYPED_BY.get(name, 0)] if tensors else result()
    usual = (
        result("bool") if name in _PREDICATES else result(model.dtype, scale=model.scale, zero_point=model.zero_point)
    )
    wanted = [None] * out if isinstance(out, int) else out if isinstance(out, list) else [out]
    outputs = [
        result(o) if isinstance(o, str) else o if o and o.role == "variable" else (o or usual).but() for o in wanted
    ]
    node = Op(
        name, tensors, outputs, options, table, custom_options, intermediates, version or _FIRST_VERSIONS.get(name, 1)
    )
    for tensor in outputs:
        tensor.producer = node
    return node if not outputs else outputs if isinstance(out, int | list) else outputs[0]


@dataclass
class Built:
    record: fb.ModelT
    signatures: dict  # key: (subgraph index, {input name: (tensor index, data)}, {output name: tensor index})

    @property
    def data(self):
        builder = flatbuffers.Builder(0)
        builder.Finish(self.record.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def as_subgraph(graph):
    return graph if isinstance(graph, Subgraph) else Subgraph(graph if isinstance(graph, list) else [graph])


def build(graph, rewrite=lambda tensor: tensor):
    """From outputs, a `Subgraph`, or a dict of them by signature key. `rewrite` edits the entry graphs' tensors."""
    writer = ModelWriter(rewrite)
    entries = graph if isinstance(graph, dict) else {"serving_default": graph}
    entries = {key: as_subgraph(entry) for key, entry in entries.items()}
    for entry in entries.values():
        writer.reserve(entry)
    signatures = {key: writer.write(entry, is_entry=True) for key, entry in entries.items()}
    if isinstance(graph, dict):
        writer.record.signatureDefs = [_signature_def(key, *signature) for key, signature in signatures.items()]
    return Built(writer.record, signatures)


def _signature_def(key, subgraph, inputs, outputs):
    return fb.SignatureDefT(
        [fb.TensorMapT(name, index) for name, (index, _) in inputs.items()],
        [fb.TensorMapT(name, index) for name, index in outputs.items()],
        key,
        subgraph,
    )
