"""Builds .tflite files from expressions: `build(op("ADD", feed(2, 3), random(3), fused_activation_function="RELU"))`.

An operand is a `Tensor`, None for an absent one, or an array, list or number for a constant. Random data is drawn
from one seeded generator per calling file, so a table of cases is the same on every run.
"""

import itertools
import sys
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path

import flatbuffers
import numpy as np

from tflite2tf.ir import DType
from tflite2tf.ops import DEFINITIONS
from tflite2tf_schema.tflite import OPTION_ENUMS, TENSOR_TYPE_OPTIONS, attribute_name, enum_names
from tflite2tf_schema.tflite import bindings as fb

_ORDER = itertools.count()
_GENERATORS = {}
_FIRST_VERSIONS = {"BROADCAST_TO": 2}
_PREDICATES = {"EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"}
_TYPED_BY = {"TRANSPOSE_CONV": 2, "SELECT": 1, "SELECT_V2": 1, "SPLIT": 1, "FILL": 1}


@dataclass(eq=False)
class Tensor:
    dtype: str = "float32"
    shape: tuple = ()
    data: np.ndarray | None = None
    role: str = "result"  # or "input", "constant", "variable"
    scale: object = None
    zero_point: object = 0
    axis: int = 0
    dynamic: tuple = ()  # the axes that `shape_signature` marks
    name: str | bytes | None = None
    fields: dict = field(default_factory=dict)  # set on the flatbuffer's table as they are
    blocks: tuple | None = None  # the scales' tensor, the block size or shape, and perhaps the zero points' tensor
    producer: "Op | None" = None
    order: int = field(default_factory=_ORDER.__next__)

    def but(self, **changes):
        return replace(self, **changes)

    def quantized(self, scale, zero_point=0, axis=0):
        return self.but(scale=scale, zero_point=zero_point, axis=axis)


@dataclass(eq=False)
class Op:
    name: str
    inputs: list
    outputs: list
    options: dict
    table: str | None
    custom_options: bytes | None
    intermediates: tuple
    version: int
    order: int = field(default_factory=_ORDER.__next__)


@dataclass(eq=False)
class Subgraph:
    """Pass one as the value of an option such as `body_subgraph_index`. `effects` are ops that return nothing."""

    outputs: list
    inputs: list | None = None  # by default, the fed tensors in the order of their making
    effects: tuple = ()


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
    writer = _Writer(rewrite)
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


def stored_bytes(array, dtype):
    if dtype == "string":
        ends = np.cumsum([4 * (array.size + 2), *map(len, array.flat)])
        return np.array([array.size, *ends], np.int32).tobytes() + b"".join(array.flat)
    bits = DType(dtype).bits
    if bits >= 8:
        return array.tobytes()
    return np.packbits(
        np.unpackbits(array.astype(np.uint8).reshape(-1, 1), 1, bits, "little"), bitorder="little"
    ).tobytes()


def _blockwise(index_of, scales, block, zero_points=None):
    size, shape = (block, None) if isinstance(block, int) else (0, list(block))
    details = fb.BlockwiseQuantizationT(index_of(scales), index_of(zero_points), size, shape)
    return fb.QuantizationParametersT(detailsType=2, details=details)


class _Writer:
    def __init__(self, rewrite):
        self.record = fb.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[fb.BufferT()])
        self._rewrite, self._graphs, self._codes, self._buffers = rewrite, {}, {}, {}

    def reserve(self, graph):
        self._graphs[graph] = len(self.record.subgraphs)
        self.record.subgraphs.append(fb.SubGraphT(tensors=[], operators=[]))

    def write(self, graph, is_entry=False):
        record, indices, specs = self.record.subgraphs[self._graphs[graph]], {}, {}

        def index_of(tensor):
            if tensor is not None and tensor not in indices:
                spec = specs[tensor] = self._rewrite(tensor) if is_entry else tensor
                blocks = spec.blocks and _blockwise(index_of, *spec.blocks)
                indices[tensor] = len(record.tensors)
                record.tensors.append(self._tensor(spec, indices[tensor], blocks))
            return -1 if tensor is None else indices[tensor]

        for node in _ops_in_order(graph):
            operator = fb.OperatorT(self._code(node), [*map(index_of, node.inputs)], [*map(index_of, node.outputs)])
            operator.intermediates = [*map(index_of, node.intermediates)] or None
            operator.customOptions = node.custom_options and np.frombuffer(node.custom_options, np.uint8)
            self._set_options(operator, node)
            record.operators.append(operator)
        record.outputs = [*map(index_of, graph.outputs)]
        for tensor in graph.inputs or ():
            index_of(tensor)
        fed = [
            t
            for t in dict.fromkeys([*(graph.inputs or ()), *sorted(specs, key=lambda t: t.order)])
            if specs[t].role == "input"
        ]
        record.inputs = [*map(index_of, fed if is_entry or graph.inputs is None else graph.inputs)]
        return (
            self._graphs[graph],
            {record.tensors[indices[t]].name: (indices[t], specs[t].data) for t in fed},
            {record.tensors[index].name: index for index in record.outputs},
        )

    def _tensor(self, spec, index, blocks):
        tensor = fb.TensorT(list(spec.shape), getattr(fb.TensorType, spec.dtype.upper()))
        tensor.name = f"t{index}" if spec.name is None else spec.name
        tensor.isVariable, tensor.hasRank = spec.role == "variable", spec.role != "result"
        if spec.dynamic:
            tensor.shapeSignature = [-1 if axis in spec.dynamic else size for axis, size in enumerate(spec.shape)]
        if spec.role == "constant":
            if id(spec.data) not in self._buffers:
                self._buffers[id(spec.data)] = len(self.record.buffers)
                self.record.buffers.append(fb.BufferT(np.frombuffer(stored_bytes(spec.data, spec.dtype), np.uint8)))
            tensor.buffer = self._buffers[id(spec.data)]
        if spec.scale is not None:
            scale = np.ravel(np.asarray(spec.scale, np.float32))
            zero_point = np.broadcast_to(spec.zero_point, scale.shape).astype(np.int64)
            tensor.quantization = fb.QuantizationParametersT(
                None, None, scale, zero_point, quantizedDimension=spec.axis
            )
        tensor.quantization = blocks or tensor.quantization
        vars(tensor).update(spec.fields)
        return tensor

    def _code(self, node):
        if (node.name, node.version) not in self._codes:
            number = getattr(fb.BuiltinOperator, node.name, fb.BuiltinOperator.CUSTOM)
            custom = node.name if number == fb.BuiltinOperator.CUSTOM else None
            self._codes[node.name, node.version] = len(self.record.operatorCodes)
            self.record.operatorCodes.append(fb.OperatorCodeT(min(number, 127), custom, node.version, number))
        return self._codes[node.name, node.version]

    def _set_options(self, operator, node):
        if not node.options and not node.table:
            return
        options = getattr(DEFINITIONS.get(node.name), "options", None)
        name = node.table or (options.__name__ if options else node.name.title().replace("_", "") + "Options")
        table = getattr(fb, name + "T")()
        for key, value in node.options.items():
            assert hasattr(table, attribute_name(key)), f"{name} has no {key}"
            setattr(table, attribute_name(key), self._option(key, value))
        union = "" if hasattr(fb.BuiltinOptions, name) else "2"
        setattr(operator, f"builtinOptions{union}", table)
        setattr(operator, f"builtinOptions{union}Type", getattr(getattr(fb, f"BuiltinOptions{union}"), name))

    def _option(self, key, value):
        if isinstance(value, Subgraph):
            if value not in self._graphs:
                self.reserve(value)
                self.write(value)
            return self._graphs[value]
        if isinstance(value, list | tuple):
            return [self._option(key, item) for item in value]
        if isinstance(value, str) and (key in OPTION_ENUMS or key in TENSOR_TYPE_OPTIONS):
            names = OPTION_ENUMS.get(key) or enum_names("TensorType")
            return next(code for code, name in names.items() if name == value.upper())
        return value


def _ops_in_order(graph):
    found, pending = set(), [*graph.effects, *(tensor.producer for tensor in graph.outputs)]
    while pending:
        node = pending.pop()
        if node is not None and node not in found:
            found.add(node)
            pending += [tensor.producer for tensor in node.inputs if tensor is not None]
    return sorted(found, key=lambda node: node.order)
