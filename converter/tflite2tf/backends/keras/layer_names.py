"""Gives each layer a name of its own: the one that it had, as far as the tensors' names still tell.

A name can depend on what comes later in the model. So each layer first gets a `LateText`, and `LayerNames.decide`
fills them all in once every statement is written.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from tflite2tf.analyses.tensor_names import Scopes, plain_name
from tflite2tf.codegen.expressions import LateText
from tflite2tf.codegen.names import NamePool
from tflite2tf.ir import Model, Node

_IN_EVERY_BLOCK = re.compile(r"expand|project|depthwise|sepconv|separable_conv2d|conv\d?|\d+")
_BARE_OPERATION = re.compile(r"(Relu6?|MatMul|Conv2D|BiasAdd|Add|AddV2|Mul)(_?\d+)?")


class _Request(NamedTuple):
    name: str
    role: str = ""  # for a name from a scope: the ending that it gets if another layer of that scope has the name
    has_weights: bool = False


class LayerNames:
    def __init__(self, model: Model) -> None:
        self.scopes = Scopes(model)
        self._first_scopes: dict[str, list[str]] = {}  # by their innermost
        self._requests: list[_Request] = []
        self._decided: list[str] = []

    def like(self, name: str, default: str) -> LateText:
        """Returns a name that is as near to this one as it can be."""
        return self._request(_Request(plain_name(name) or default))

    def of(self, node: Node | None, layer_class: str, has_weights: bool = False, role: str = "") -> LateText:
        """Returns the name of a node's layer. Where the tensors do not tell it is `role`, by default the class's."""
        role = role or _snake_case(layer_class)
        scopes = self.scopes.of_layer(node, layer_class) if node else []
        is_bare_operation = has_weights and len(scopes) == 1 and _BARE_OPERATION.fullmatch(scopes[0])
        if not scopes or scopes == self.scopes.of_model or is_bare_operation:
            return self._request(_Request(role))
        name = scopes[-1]
        is_in_other_scopes = self._first_scopes.setdefault(name, scopes) != scopes
        if is_in_other_scopes or _IN_EVERY_BLOCK.fullmatch(name):
            name = plain_name("_".join(scopes[-2:]))
        return self._request(_Request(name, role, has_weights))

    def _request(self, request: _Request) -> LateText:
        position = len(self._requests)
        self._requests.append(request)
        return LateText(lambda: self._decided[position])

    def decide(self, operations: Collection[str]) -> None:
        """Decides every name. Of the layers that one scope gives, the one with weights gets the scope's.

        Keras numbers the model's `operations` as `add`, `add_1` and so on, across models. A layer that would have
        such a name is `add0` or `add1` instead.
        """
        for_weights = {request.name for request in self._requests if request.has_weights}
        pool = NamePool()
        for wanted, role, has_weights in self._requests:
            is_free = wanted not in pool.taken and (has_weights or wanted not in for_weights)
            if role and not is_free and _stem_and_number(wanted)[0] != role:
                wanted = f"{wanted}_{role}"
            self._decided.append(_claim(pool, wanted, operations))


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
