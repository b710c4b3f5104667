"""Converts damaged copies of models and containers, and reports what is neither a result nor an error of ours.

    python -m tests.support.corpus build/corpus
    python scripts/fuzz.py build/corpus --count 100000 --findings build/findings

One seed gives one mutation, with its format and options, so `--seed N --count 1` repeats a finding.
"""

import argparse
import contextlib
import copy
import math
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np

import tflite2tf
from tflite2tf.api.inspecting import describe_model
from tflite2tf.containers import open_source
from tflite2tf.errors import Tflite2tfError
from tflite2tf.ir import DType, format_model
from tflite2tf_schema.metadata import NAME as METADATA_NAME
from tflite2tf_schema.tflite import FILE_IDENTIFIER, OPERATOR_NAMES, TENSOR_TYPE_NAMES, bindings, items

MOST_SECONDS = 10
MOST_ADDRESS_SPACE = 4 * 2**30
_LARGEST_MODEL = 2**16
_INTEGERS = (0, 0, 1, 1, 2, 3, 4, 5, 7, -1, -1, -2, 127, 255, 1000, 2**16, 2**24, 2**30, 2**31 - 1, -(2**31))
_FLOATS = (0.0, -1.0, 1e-45, 1e-30, 1e-9, 1e9, 3e38, float("inf"), float("-inf"), float("nan"))
_NAMES = (None, b"", b"t0", b"t1", b"\xff\x1b[2J\n", b"../a", b"a\0b", b"x" * 70_000)
_OPTIONS: tuple[dict[str, Any], ...] = (
    *[{}] * 5,
    *[{"quantization": "float"}] * 2,
    {"quantization": "fake-quant"},
    {"batch": 3},
    {"batch": "dynamic"},
    {"channels_first": True},
    {"inputs": "t2"},
    {"outputs": "t2"},
    {"state": "explicit", "weights_dtype": "float16"},
)
_METADATA = METADATA_NAME.encode()
_EDITS: tuple[dict[str, Any], ...] = (
    {},
    *[{"quantization": "float"}] * 2,
    {"batch": 3},
    {"channels_first": True},
    {"outputs": "t2"},
    *[{"input_shape": {"image": [1, 16, 8, 3]}}] * 2,
)
_DESCRIPTIONS: tuple[dict[str, Any], ...] = (
    *[{}] * 3,
    *[{"labels": list("abcde")}] * 2,
    {"mean": 127.5},
    {"std": [1, 2, 3]},
    {"sample_rate": 8000},
)
_END_BYTES = 300
_PIECES = (
    b"",
    b"{",
    b"}",
    b'"',
    b"'",
    b"\\",
    b"/*",
    b"//",
    b",",
    b"[9]",
    b"-",
    b"09",
    b"9" * 5000,
    b"PK\5\6",
    bytes(4),
)
_FORMATS = (*["graphdef"] * 6, "savedmodel", "tflite", "tflite", "npz", "onnx", "inspect")


class OutOfTime(BaseException):
    """Not an Exception, so that no handler in the package hides it."""


def _mutated_bytes(data: bytes, rng: random.Random) -> bytes:
    mutant = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 4))):
        at = rng.randrange(len(mutant) - 4)
        if rng.random() < 0.5:
            mutant[at] = rng.choice((rng.randrange(256), mutant[at] ^ 1 << rng.randrange(8)))
        else:
            mutant[at & ~3 : (at & ~3) + 4] = rng.choice(_INTEGERS).to_bytes(4, "little", signed=True)
    return bytes(mutant[: rng.randrange(len(mutant))] if rng.random() < 0.03 else mutant)


def _tables(table: Any) -> Iterator[Any]:
    yield table
    for field in vars(table).values():
        for item in field if isinstance(field, list) else [field]:
            if hasattr(item, "Pack"):
                yield from _tables(item)


def _mutated_value(value: Any, rng: random.Random) -> Any:
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return rng.choice((value + 1, value - 1, rng.randrange(8), rng.choice(_INTEGERS)))
    if isinstance(value, float):
        return rng.choice(_FLOATS)
    if isinstance(value, bytes):
        return rng.choice(_NAMES)
    if not isinstance(value, list | np.ndarray) or not len(value):
        return None
    entries = value.tolist() if isinstance(value, np.ndarray) else list(value)
    at, choice = rng.randrange(len(entries)), rng.randrange(12)
    if choice == 0:
        return rng.choice((None, [], entries * 3))
    if choice < 5:
        entries[at : at + 1] = [rng.choice(entries)] * rng.choice((0, 0, 1, 2, 2))
    elif not hasattr(entries[at], "Pack"):
        entries[at] = _mutated_value(entries[at], rng)
    return entries


def _mutate_field(record: Any, rng: random.Random) -> None:
    """Fields that decide what an operator computes are chosen more often than the rest."""
    tables, choice = list(_tables(record)), rng.randrange(23)
    tensors = [table for table in tables if isinstance(table, bindings.TensorT)]
    buffers = [table for table in tables if isinstance(table, bindings.BufferT) and isinstance(table.data, np.ndarray)]
    if choice < 4 and tensors:
        tensor = rng.choice(tensors)
        tensor.shape = _mutated_value(tensor.shape, rng) or rng.choice(([], [1], [0], [2, 3]))
    elif choice < 6 and tensors:
        rng.choice(tensors).type = rng.choice(list(TENSOR_TYPE_NAMES))
    elif choice == 6 and tensors:
        tensor, field = rng.choice(tensors), rng.choice(("quantization", "shape", "buffer", "type"))
        setattr(tensor, field, copy.copy(getattr(rng.choice(tensors), field)))
    elif choice == 7 and tensors:
        tensor = rng.choice(tensors)
        tensor.shapeSignature = [rng.choice((-1, size)) for size in items(tensor.shape)]
    elif choice < 10 and buffers:
        buffer = rng.choice(buffers)
        words = np.frombuffer(bytes(buffer.data) + bytes(4), np.int32, -(-len(buffer.data) // 4)).copy()
        if len(words):
            words[rng.randrange(len(words))] = rng.choice(_INTEGERS)
        buffer.data = words.view(np.uint8)
    elif choice in (11, 12) and tensors:
        _change_throughout(tensors, rng)
    elif choice == 13 and tensors and record.subgraphs and record.subgraphs[0].tensors:
        graph = record.subgraphs[0]  # a constant or a variable becomes an input
        graph.inputs = [*items(graph.inputs), rng.randrange(len(graph.tensors))]
    elif choice == 10 and record.operatorCodes:
        code = rng.choice(record.operatorCodes)
        code.deprecatedBuiltinCode, code.builtinCode = 0, rng.choice(list(OPERATOR_NAMES))
    else:
        preferred = [table for table in tables if type(table).__name__.endswith(("OptionsT", "ParametersT", "torT"))]
        table = rng.choice(preferred if preferred and choice < 20 else tables)
        for field in rng.sample([name for name, value in vars(table).items() if value is not None] or [""], 1):
            setattr(table, field, _mutated_value(getattr(table, field, None), rng))


def _change_throughout(tensors: list[Any], rng: random.Random) -> None:
    """Changes a size or a type wherever it occurs, so that the operands still fit each other."""
    model, size, dtype = rng.choice(tensors), abs(rng.choice(_INTEGERS)), rng.choice(list(TENSOR_TYPE_NAMES))
    old_size, old_dtype, retypes = rng.choice([*items(model.shape), 1]), model.type, rng.random() < 0.3
    for tensor in tensors:
        if retypes:
            tensor.type = dtype if tensor.type == old_dtype else tensor.type
        elif old_size in items(tensor.shape):
            tensor.shape = [size if each == old_size else each for each in items(tensor.shape)]


def _refill(record: Any, rng: random.Random) -> None:
    """Gives constants data that fits their changed types and shapes. Inputs may become constants, to be folded."""
    folds = rng.random() < 0.4 and not record.signatureDefs
    for graph in items(record.subgraphs)[:1]:
        fed, buffers = items(graph.inputs) if folds else [], items(record.buffers)
        for index, tensor in enumerate(items(graph.tensors)):
            old = buffers[tensor.buffer].data if 0 <= tensor.buffer < len(buffers) else None
            count = math.prod(map(abs, items(tensor.shape)))
            if (old is not None or index in fed) and count <= _LARGEST_MODEL and tensor.type in TENSOR_TYPE_NAMES:
                tensor.buffer = len(buffers)
                buffers.append(bindings.BufferT(_data(DType[TENSOR_TYPE_NAMES[tensor.type]], count, old, rng)))
                fed = [each for each in fed if each != index]
        record.buffers, graph.inputs = buffers, fed if folds else graph.inputs


def _data(dtype: DType, count: int, old: Any, rng: random.Random) -> Any:
    if dtype.numpy.hasobject:  # empty strings
        return np.array([count, *[4 * count + 8] * (count + 1)], np.int32).view(np.uint8)
    if old is not None and len(old) * 8 // dtype.bits == count:
        return old
    return np.resize([rng.randrange(-1, 4) for _ in range(5)], count).astype(dtype.numpy).view(np.uint8)


def _mutated_container(data: bytes, rng: random.Random) -> bytes:
    """Most changes go to its ends, where the headers and directories are. Text also gets pieces of C's syntax."""
    choice = rng.randrange(6)
    if choice == 0:
        return data[: rng.randrange(len(data))]
    if choice == 1 or (choice < 4 and data.isascii()):
        at = rng.randrange(rng.choice((_END_BYTES // 4, len(data))))
        return data[:at] + rng.choice(_PIECES) + data[at + rng.choice((0, 0, 1, 6, 100)) :]
    start = rng.choice((0, max(len(data) - _END_BYTES, 0), rng.randrange(len(data) - 8)))
    return data[:start] + _mutated_bytes(data[start : start + _END_BYTES], rng) + data[start + _END_BYTES :]


def _with_mutated_metadata(data: bytes, rng: random.Random) -> bytes:
    """Changes bytes inside TFLITE_METADATA, so that the model around it stays sound."""
    record = bindings.ModelT.InitFromPackedBuf(data, 0)
    [blob] = [record.buffers[entry.buffer].data.tobytes() for entry in record.metadata if entry.name == _METADATA]
    damaged = _mutated_bytes(blob, rng).ljust(len(blob), b"\0")
    return data.replace(blob, damaged)


def mutated(data: bytes, rng: random.Random) -> bytes:
    if data[4:8] != FILE_IDENTIFIER:
        return _mutated_container(data, rng)
    if rng.random() < 0.75:
        record, builder = bindings.ModelT.InitFromPackedBuf(data, 0), flatbuffers.Builder(len(data))
        for _ in range(rng.choice((1, 1, 1, 2, 3))):
            _mutate_field(record, rng)
        if rng.random() < 0.5:
            _refill(record, rng)
        with contextlib.suppress(TypeError, ValueError, OverflowError):  # a number that its field cannot hold
            builder.Finish(record.Pack(builder), file_identifier=FILE_IDENTIFIER)
            return bytes(builder.Output())
    return _mutated_bytes(data, rng)


def _trial(data: bytes, rng: random.Random) -> tuple[bytes, str, dict[str, Any]]:
    """Returns a mutation, a format and options. A model with metadata is mostly given to the writer of that."""
    if data[4:8] != FILE_IDENTIFIER or _METADATA not in data or rng.random() < 0.2:
        return mutated(data, rng), rng.choice(_FORMATS), rng.choice(_OPTIONS)
    mutant = _with_mutated_metadata(data, rng) if rng.random() < 0.75 else mutated(data, rng)
    if rng.random() < 0.2:
        return mutant, rng.choice(_FORMATS), {}
    return mutant, "tflite", rng.choice(_EDITS) | rng.choice(_DESCRIPTIONS)


def _exercise(data: bytes, format: str, options: dict[str, Any]) -> None:
    member = next(reversed(tflite2tf.members(data)), None)
    if format == "inspect":
        model = tflite2tf.load(data, member=member)
        format_model(model)
        describe_model(model, open_source(data, member))
        return
    with tempfile.TemporaryDirectory() as folder:
        tflite2tf.convert(data, Path(folder, "export"), member=member, format=format, **options)


def _kind(error: BaseException) -> str:
    """The exception, and the line of the package that it came from."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "/tflite2tf/" in frame.filename]
    places = [f"{frame.filename.rpartition('/tflite2tf/')[2]}:{frame.lineno}" for frame in frames[-2:]]
    return f"{type(error).__name__} at {' from '.join(reversed(places))}"


def _out_of_time(*_: object) -> None:
    raise OutOfTime


def fuzz(corpus: list[Path], seeds: range, findings: Path | None) -> Counter[str]:
    """The number of times that each outcome was met. Each operator gets an equal share, however many cases it has."""
    groups: dict[str, list[Path]] = {}
    for path in corpus:
        groups.setdefault(path.name.partition("-")[0], []).append(path)
    outcomes: Counter[str] = Counter()
    for seed in seeds:
        rng = random.Random(seed)
        path = rng.choice(rng.choice(list(groups.values())))
        data, format, options = _trial(path.read_bytes(), rng)
        signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
        try:
            _exercise(data, format, options)
            outcomes["converted"] += 1
        except Tflite2tfError:
            outcomes["refused"] += 1
        except (Exception, OutOfTime) as error:  # noqa: BLE001
            kind = _kind(error)
            outcomes[kind] += 1
            if outcomes[kind] == 1:
                print(f"{kind}: {str(error)[:100]!r}; seed {seed}, {path.stem[:40]}, {format}, {options}", flush=True)
            if findings and outcomes[kind] <= 3:
                (findings / f"{seed}{path.suffix}").write_bytes(data)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path, help="a folder of models and containers")
    parser.add_argument("--seed", type=int, default=0, help="of the first mutation")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--findings", type=Path, help="a folder for the files that gave findings")
    arguments = parser.parse_args()
    corpus = sorted(path for path in arguments.corpus.glob("*.*") if path.stat().st_size <= _LARGEST_MODEL)
    if not corpus:
        parser.error(f"{arguments.corpus} has no files of up to {_LARGEST_MODEL:,} bytes")
    if arguments.findings:
        arguments.findings.mkdir(parents=True, exist_ok=True)
    resource.setrlimit(resource.RLIMIT_AS, (MOST_ADDRESS_SPACE, MOST_ADDRESS_SPACE))
    signal.signal(signal.SIGPROF, _out_of_time)
    warnings.simplefilter("error", RuntimeWarning)  # NumPy's would reach the terminal
    sys.modules["tensorflow"] = None  # type: ignore[assignment]  # no small model may need it
    outcomes = fuzz(corpus, range(arguments.seed, arguments.seed + arguments.count), arguments.findings)
    for outcome, count in outcomes.most_common():
        print(f"{count:8} {outcome}")
    return int(bool(outcomes.keys() - {"converted", "refused"}))


if __name__ == "__main__":
    sys.exit(main())
