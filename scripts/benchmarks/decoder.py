"""A language model with random weights, laid out as litert-torch writes one.

It has a table that is both the embedding and the last layer, a KV cache that the caller feeds back, and the signatures
`prefill` and `decode`, which share their weights.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.backends.tflite import flatbuffer
from tflite2tf.ir import Array
from tflite2tf_schema.tflite import SCHEMA_VERSION
from tflite2tf_schema.tflite import bindings as fb

KINDS = ("int8", "int4", "blockwise", "float")
_CACHE, _PREFILL, _BLOCK = 256, 8, 32


class Size(NamedTuple):
    vocabulary: int
    width: int
    hidden: int
    layers: int
    cache_width: int

    @property
    def weights(self) -> int:
        return self.width * (self.vocabulary + self.layers * (2 * self.width + 2 * self.cache_width + 3 * self.hidden))


SIZES = {"135M": Size(49152, 576, 1536, 30, 192), "1.35B": Size(131072, 2048, 5632, 24, 512)}


class _Builder:
    def __init__(self, size: Size, kind: str) -> None:
        self.record = fb.ModelT(SCHEMA_VERSION, [], [], buffers=[fb.BufferT()], signatureDefs=[])
        self._size, self._kind = size, kind
        self._buffers: dict[str, int] = {}
        self._peak = 7 if kind in ("int4", "blockwise") else 127
        codes = np.random.default_rng(0).normal(0, self._peak / 3.5, 2**20 + 7).round().clip(-self._peak, self._peak)
        if self._peak == 7:
            codes = codes.astype(np.int8) & 15 | np.roll(codes, 99).astype(np.int8) << 4
        stored = codes.astype(np.float32) / np.float32(36 * size.width**0.5) if kind == "float" else codes.astype("i1")
        self._pool = np.resize(stored, size.vocabulary * size.width + 2**20)  # each matrix is another stretch of it

    def _tensor(self, shape: list[int], dtype: str = "FLOAT32", name: str = "", data: Array | None = None) -> int:
        tensor = fb.TensorT(shape, getattr(fb.TensorType, dtype), name=name or f"t{len(self._graph.tensors)}")
        if data is not None:
            tensor.buffer = self._buffers.setdefault(tensor.name, len(self.record.buffers))
            self.record.buffers += [fb.BufferT(data.ravel().view(np.uint8))][
                : tensor.buffer == len(self.record.buffers)
            ]
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1

    def _constant(self, data: Any, dtype: str) -> int:
        array = np.array(data, dtype.lower())
        return self._tensor(list(array.shape), dtype, f"{dtype}{data}", array)

    def _op(self, name: str, inputs: list[int], shape: list[int] | None = None, options: Any = None) -> int:
        number, codes = getattr(fb.BuiltinOperator, name), self.record.operatorCodes
        if number not in (code.builtinCode for code in codes):
            codes.append(fb.OperatorCodeT(min(number, 127), builtinCode=number))
        result = self._tensor(shape or self._graph.tensors[inputs[0]].shape)
        operator = fb.OperatorT([code.builtinCode for code in codes].index(number), inputs, [result])
        if options is not None:
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(fb.BuiltinOptions, type(options).__name__[:-1])
        self._graph.operators.append(operator)
        return result

    def _matrix(self, name: str, units: int, depth: int) -> int:
        start, dtype = 64 * len(self._buffers), {"float": "FLOAT32", "int8": "INT8"}.get(self._kind, "INT4")
        data = self._pool[start : start + units * depth // (2 if dtype == "INT4" else 1)]
        index, scale = self._tensor([units, depth], dtype, name, data), 3.5 / self._peak / depth**0.5
        if self._kind == "blockwise":
            scales = np.random.default_rng(start).uniform(0.5, 1.5, (units, depth // _BLOCK)) * scale
            table = self._tensor(list(scales.shape), "FLOAT16", f"{name}/scales", scales.astype(np.float16))
            details = fb.BlockwiseQuantizationT(table, -1, _BLOCK)
            self._graph.tensors[index].quantization = fb.QuantizationParametersT(detailsType=2, details=details)
        elif self._kind != "float":
            scales, zeros = np.linspace(0.5 * scale, 1.5 * scale, units, dtype=np.float32), np.zeros(units, np.int64)
            self._graph.tensors[index].quantization = fb.QuantizationParametersT(None, None, scales, zeros)
        return index

    def _dense(self, x: int, name: str, units: int) -> int:
        rows, depth = self._graph.tensors[x].shape
        weights = self._matrix(name, units, depth)
        return self._op("FULLY_CONNECTED", [x, weights, -1], [rows, units], fb.FullyConnectedOptionsT())

    def _normalized(self, x: int) -> int:
        squares, axis = self._op("MUL", [x, x]), self._constant([1], "INT32")
        mean = self._op("MEAN", [squares, axis], [self._graph.tensors[x].shape[0], 1], fb.ReducerOptionsT(True))
        return self._op("MUL", [x, self._op("RSQRT", [self._op("ADD", [mean, self._constant(1e-5, "FLOAT32")])])])

    def _attention(self, x: int, name: str, inputs: dict[str, int], outputs: dict[str, int]) -> int:
        (rows, width), narrow = self._graph.tensors[x].shape, self._size.cache_width
        for part in (f"kv_cache_k_{name}", f"kv_cache_v_{name}"):
            inputs[part] = self._tensor([_CACHE, narrow], name=part)
            update = self._dense(x, f"{part}/w", narrow)
            outputs[part] = self._op("DYNAMIC_UPDATE_SLICE", [inputs[part], update, inputs["input_pos"]])
        *_, keys, values = outputs.values()
        heads = [rows * width // narrow, narrow]
        queries = self._op("RESHAPE", [self._dense(x, f"{name}/q", width), self._constant(heads, "INT32")], heads)
        scores = self._op("BATCH_MATMUL", [queries, keys], [heads[0], _CACHE], fb.BatchMatMulOptionsT(False, True))
        weights = self._op(
            "SOFTMAX", [self._op("ADD", [scores, inputs["mask"]])], None, fb.SoftmaxOptionsT(narrow**-0.5)
        )
        mixed = self._op("BATCH_MATMUL", [weights, values], heads, fb.BatchMatMulOptionsT())
        joined = self._op("RESHAPE", [mixed, self._constant([rows, width], "INT32")], [rows, width])
        return self._dense(joined, f"{name}/o", width)

    def add_signature(self, key: str, rows: int) -> None:
        size = self._size
        graph = self._graph = fb.SubGraphT([], operators=[])
        inputs = {
            "tokens": self._tensor([rows], "INT32", "tokens"),
            "input_pos": self._tensor([2], "INT32", "input_pos"),
            "mask": self._tensor([1, _CACHE], name="mask"),
        }
        outputs: dict[str, int] = {}
        table = self._matrix("table", size.vocabulary, size.width)
        x = self._op("EMBEDDING_LOOKUP", [inputs["tokens"], table], [rows, size.width])
        for layer in map(str, range(size.layers)):
            x = self._op("ADD", [x, self._attention(self._normalized(x), layer, inputs, outputs)])
            normalized = self._normalized(x)
            gate, up = (self._dense(normalized, f"{layer}/{part}", size.hidden) for part in ("gate", "up"))
            hidden = self._op("MUL", [self._op("MUL", [gate, self._op("LOGISTIC", [gate])]), up])
            x = self._op("ADD", [x, self._dense(hidden, f"{layer}/down", size.width)])
        outputs["logits"] = self._dense(self._normalized(x), "table", size.vocabulary)
        graph.inputs, graph.outputs = list(inputs.values()), list(outputs.values())
        ends = ([fb.TensorMapT(*pair) for pair in named.items()] for named in (inputs, outputs))
        self.record.signatureDefs.append(fb.SignatureDefT(*ends, key, len(self.record.subgraphs)))
        self.record.subgraphs.append(graph)


def write_decoder(size: Size, kind: str, path: Path) -> Path:
    builder = _Builder(size, kind)
    builder.add_signature("prefill", _PREFILL)
    builder.add_signature("decode", 1)
    with path.open("wb") as stream:
        flatbuffer.write_appended(builder.record, stream)
    return path
