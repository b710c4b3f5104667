"""The inputs and outputs that a TensorFlow graph has by itself, whatever its card says."""

from collections.abc import Mapping
from typing import Any

from tflite2tf.cards import Card, Port, Ports
from tflite2tf.ir import DType
from tflite2tf.lowering.builder.op_specs import dtype_codes

_WITHOUT_DATA = ("NoOp", "VarHandleOp", "AssignVariableOp", "Assert")


def gives_data(node: Any) -> bool:
    return node.op not in _WITHOUT_DATA


def float_nodes(nodes: Any, ports: Ports) -> list[str]:
    """Returns the nodes between a signature's inputs and outputs that compute with floats. `nodes` are in order."""
    fed, needed = ({_node_of(port.tensor) for port in side.values()} for side in ports)
    for node in nodes:
        if fed.intersection(map(_node_of, node.input)):
            fed.add(node.name)
    for node in reversed(nodes):
        if node.name in needed:
            needed.update(map(_node_of, node.input))
    floats = (node for node in nodes if "T" in node.attr and node.attr["T"].type == dtype_codes()[DType.FLOAT32])
    return [node.name for node in floats if node.name in fed and node.name in needed and node.op != "Identity"]


def _node_of(reference: str) -> str:
    return reference.lstrip("^").partition(":")[0]


def signature_ports(signature_defs: Mapping[str, Any]) -> Card:
    def ports(infos: Any) -> dict[str, Port]:
        return {name: _port(info.name, info.dtype, info.tensor_shape) for name, info in sorted(infos.items())}

    return {key: Ports(ports(each.inputs), ports(each.outputs)) for key, each in sorted(signature_defs.items())}


def loose_ends(nodes: Any) -> Card:
    """Returns a signature for a GraphDef without a card: its placeholders, and the nodes that nothing reads."""
    read = {_node_of(name) for node in nodes for name in node.input}
    inputs = {
        node.name: _port(f"{node.name}:0", node.attr["dtype"].type, node.attr["shape"].shape)
        for node in nodes
        if node.op == "Placeholder"
    }
    unread = [node for node in nodes if node.name not in read and node.input and gives_data(node)]
    outputs = {node.name: Port("", None, f"{node.name}:0") for node in unread if node.op != "ReadVariableOp"}
    card = {"serving_default": Ports(inputs, outputs)}
    if "reset_state" in outputs:
        card["reset_state"] = Ports({}, {"done": outputs.pop("reset_state")})
    return card


def _port(tensor: str, dtype: int, shape: Any) -> Port:
    sizes = None if shape.unknown_rank else tuple(None if dim.size < 0 else dim.size for dim in shape.dim)
    return Port(next((str(name) for name, code in dtype_codes().items() if code == dtype), ""), sizes, tensor)
