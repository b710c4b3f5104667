"""Constants that know their place in the original file. A record's account of a weight ends at them."""

from typing import NamedTuple

from tflite2tf.ir import Constant


class Untying(NamedTuple):
    """A converter stores equal tensors once. This says which of them an export has as separate weights."""

    biases: bool = True  # of zeros, of different layers
    gates: bool = False  # the biases of zeros of a recurrent layer
    by_names: bool = False  # it has a weight for each name in the file, whatever the operators do with it


class FileTensor(Constant):
    __slots__ = ("reads", "structure")

    def __init__(self, stored: Constant, structure: str) -> None:
        super().__init__(stored.dtype, stored.shape, stored.numpy)
        self.structure = structure  # the fingerprint of the model, among whose operators the reads are counted
        self.reads: list[tuple[int, int]] = []  # an operator's number, and the operand's position
