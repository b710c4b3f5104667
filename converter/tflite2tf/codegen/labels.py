"""The names of a model's layers, and of the uses of its blocks."""

from __future__ import annotations

from collections.abc import Callable

from tflite2tf.codegen.expressions import LateText
from tflite2tf.ir import Node


class Label(LateText):
    """Names a layer or an array. Folding decides its `path`, and its text is that path joined by underscores.

    `told` is the original's name, with dots between its scopes. Without one it is named for its `role`, or inside a
    block for its `role_in_block`.
    """

    def __init__(self, told: str, role: str, *, role_in_block: str = "", has_weights: bool = False) -> None:
        super().__init__(self._joined)
        self.outside_blocks: Callable[[], str] | None = None  # gives the text, unless it lies in a block
        self.told = told
        self.role = role
        self.role_in_block = role_in_block or role
        self.has_weights = has_weights  # only the names of weights can be relied on
        self.owner: Label | None = None  # that of the use that it lies in
        self.place: Label | None = None  # what stands for it in the definition of that use's block
        self.is_namesake = False  # the use is named after this layer
        self._local = ""

    def _joined(self) -> str:
        return self.outside_blocks() if self.outside_blocks and self.owner is None else "_".join(self.words)

    @staticmethod
    def of(node: Node, role: str, has_weights: bool = False) -> Label:
        """Returns a new label for the layer of a node that `find_blocks` has seen."""
        return Label(node.layer_name, role, role_in_block=node.role, has_weights=has_weights)

    @property
    def local(self) -> str:
        """Its name in its block or in the model: `q_proj`. A turn of a list has the list's and a number: `layers.3`."""
        return self.place.local if self.place else self._local

    @local.setter
    def local(self, name: str) -> None:
        self._local = name

    @property
    def path(self) -> tuple[str, ...]:
        """The attributes that lead to it from the model: `("layers", "3", "self_attn", "q_proj")`."""
        return (*(self.owner.path if self.owner else ()), *self.local.split("."))

    @property
    def words(self) -> tuple[str, ...]:
        """Its path, as far as a name needs it to differ from all others."""
        before = self.owner.words if self.owner else ()
        return before if self.place and self.place.is_namesake else (*before, *self.local.split("."))


class Place(Label):
    """Stands in a definition for one label of each use. In a function it is the `name` of the use, and an ending."""

    def __init__(self, like: Label) -> None:
        super().__init__("", like.role, role_in_block=like.role_in_block, has_weights=like.has_weights)

    def __str__(self) -> str:
        return "name" if self.is_namesake else f'f"{{name}}_{self.local}"'
