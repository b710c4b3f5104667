"""Gives each layer a name of its own: the one that it had, as far as the tensors' names still tell.

A name can depend on what comes later in the model. So each layer first gets a `Label`. Folding names those inside
blocks, and `LayerNames.decide` the others.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from tflite2tf.analyses.tensor_names import Scopes, is_numbered_by_a_tool, plain_name, torch_scopes
from tflite2tf.codegen.labels import Label
from tflite2tf.codegen.names import NamePool
from tflite2tf.ir import Model, Node

_IN_EVERY_BLOCK = re.compile(r"expand|project|depthwise|sepconv|separable_conv2d|conv\d?|\d+")


class _Request(NamedTuple):
    name: str
    role: str = ""  # for a name from a scope: the ending that it gets if another layer of that scope has the name
    has_weights: bool = False


class LayerNames:
    def __init__(self, model: Model, is_flat: bool) -> None:
        self.scopes = Scopes(model)
        self._is_flat = is_flat
        self._first_scopes: dict[str, list[str]] = {}  # by their innermost
        self._requests: dict[Label, _Request] = {}
        self._decided: dict[Label, str] = {}

    def like(self, name: str, default: str, has_weights: bool = False) -> Label:
        """Returns a name that is as near to this one as it can be."""
        return self._request(_Request(plain_name(name) or default), Label("", default, has_weights=has_weights))

    def of(self, node: Node | None, layer_class: str, has_weights: bool = False, role: str = "") -> Label:
        """Returns the name of a node's layer. Where the tensors do not tell it is `role`, by default the class's."""
        role = role or _snake_case(layer_class)
        if node is None:
            return self._request(_Request(role), Label("", role))
        name = self._told(node, layer_class, has_weights)
        label = Label.of(node, role, has_weights)
        if node.op in ("ADD", "SUB", "MUL") and layer_class == "ReLU":  # the operator's second layer
            label.told = ""
        return self._request(_Request(name, role, has_weights) if name else _Request(role), label)

    def _told(self, node: Node, layer_class: str, has_weights: bool) -> str:
        if not self._is_flat and torch_scopes(node):
            return plain_name(node.layer_name)
        scopes = self.scopes.telling_scopes(node, layer_class, has_weights)
        if not scopes or (not self._is_flat and is_numbered_by_a_tool(scopes[-1])):
            return ""
        name = scopes[-1]
        is_in_other_scopes = self._first_scopes.setdefault(name, scopes) != scopes
        return plain_name("_".join(scopes[-2:])) if is_in_other_scopes or _IN_EVERY_BLOCK.fullmatch(name) else name

    def _request(self, request: _Request, label: Label) -> Label:
        self._requests[label] = request
        label.outside_blocks = lambda: self._decided[label]
        return label

    def decide(self, operations: Collection[str], taken: Collection[str]) -> None:
        """Decides every name outside the blocks. Of one scope's layers, the one with weights gets its name.

        Keras numbers the model's `operations` as `add`, `add_1` and so on, across models. A layer that would have
        such a name is `add0` or `add1` instead.
        """
        requests = {label: request for label, request in self._requests.items() if label.owner is None}
        for_weights = {request.name for request in requests.values() if request.has_weights}
        pool = NamePool(taken)
        for label, (wanted, role, has_weights) in requests.items():
            is_free = wanted not in pool.taken and (has_weights or wanted not in for_weights)
            if role and not is_free and _stem_and_number(wanted)[0] != role:
                wanted = f"{wanted}_{role}"
            self._decided[label] = _claim(pool, wanted, operations)


def is_like_an_operation(name: str, operations: Collection[str]) -> bool:
    """Tells whether Keras may give this name to one of the operations."""
    stem, number = _stem_and_number(name)
    return stem in operations and name in (stem, f"{stem}_{number}")


def _claim(pool: NamePool, wanted: str, operations: Collection[str]) -> str:
    name = pool.claim(wanted)
    stem, number = _stem_and_number(name)
    return _claim(pool, stem + number, operations) if stem in operations else name


def _stem_and_number(name: str) -> tuple[str, str]:
    stem, _, number = name.rpartition("_")
    return (stem, number) if number.isdigit() else (name, "0")


def _snake_case(layer_class: str) -> str:
    """Returns `depthwise_conv2d` for `DepthwiseConv2D`, and `leaky_relu` for `LeakyReLU`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", layer_class).lower().replace("_re_lu", "_relu")
