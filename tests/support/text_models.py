"""Models from a few lines of text, for the pictures in the passes' docstrings.

    x = input float32[?,4]
    y = ADD(x, [1.5], fused_activation_function=RELU) float32
    return y

Without `return`, the outputs are the values that nothing reads. `---` starts the next subgraph.
"""

import re

from tests.support.models import Subgraph, build, constant, feed, op, result
from tflite2tf.containers import open_source
from tflite2tf.importer import import_model
from tflite2tf.passes.pipeline import infer_types

_LINE = re.compile(
    r"(\w+) = (?:(input|variable) (\w+)\[(.*?)\]|(\w+)\((.*)\)(?: ([a-z]+\d+))?)(?: scale=(\S+) zero_point=(\S+))?$"
)


class _Names(dict):
    def __missing__(self, word):
        return word  # a bare word is an option's value


def parse(text):
    graphs = {}
    for index, block in reversed(list(enumerate(text.split("---")))):
        graphs[index] = _parse_graph(block.strip().splitlines(), graphs)
    return infer_types(import_model(open_source(build(graphs[0]).data)))


def _parse_graph(lines, callees):
    values, unread, outputs = (
        _Names(per_channel=lambda codes, scales: constant(codes, "int8").quantized(scales)),
        {},
        None,
    )
    for line in lines:
        if line.startswith("return "):
            outputs = [values[name] for name in line[7:].split(", ")]
            continue
        name, role, dtype, shape, operator, arguments, out, scale, zero_point = _LINE.match(line).groups()
        details = {"name": name} | ({"scale": float(scale), "zero_point": int(zero_point)} if scale else {})
        if dtype:
            sizes = shape.split(",")
            dynamic = tuple(axis for axis, size in enumerate(sizes) if size == "?")
            values[name] = feed(
                *(int(size.replace("?", "1")) for size in sizes), dtype=dtype, dynamic=dynamic, **details
            ).but(role=role)
            continue
        operands, options = eval(f"(lambda *operands, **options: (operands, options))({arguments})", {}, values)
        if operator == "Const":
            values[name] = constant(*operands, **details)
            continue
        options = {key: callees[value] if "subgraph" in key else value for key, value in options.items()}
        for operand in operands:
            unread.pop(getattr(operand, "name", None), None)
        declared = out or options.get("out_type") or getattr(operands[0], "dtype", "float32")
        values[name] = unread[name] = op(operator, *operands, out=result(declared, **details), **options)
    return Subgraph(outputs or list(unread.values()), effects=[value.producer for value in unread.values()])


def operators(model):
    return [node.op for node in model.nodes() if node.op != "Const"]
