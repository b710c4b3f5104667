"""Bounds on what a model may cost, far above what real ones need. docs/limits.md lists them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tflite2tf.errors import LimitError

# Totals over all subgraphs. Large language models have some tens of thousands of tensors.
MOST_ITEMS = {
    "subgraphs": 50_000,
    "operators": 250_000,
    "tensors": 500_000,
    "buffers": 500_000,
    "externalBuffers": 500_000,
    "signatureDefs": 1_000,
}
MOST_OTHER_ITEMS = 100_000  # of each other kind, such as operator codes and metadata
MOST_ENDS = 10_000  # inputs, outputs or variables of one subgraph; outputs of one operator
MOST_PACKED_FILES = 256
MOST_PACKED_DIRECTORY_BYTES = 2**18
MOST_RANK = 16
MOST_ELEMENTS = 2**56  # of one tensor, so that its size in bytes fits int64
MOST_NESTING = 32
MOST_REPEATED_OPERATORS = 100_000  # copies, from subgraphs that are called more than once
MOST_SKIP_GRAM_WORDS = 2**15  # in all the grams that start at one word

# Of a container, with all the containers inside it.
MOST_ENTRIES = 200_000  # files
MOST_MEMBERS = 1_000  # models; also the sections of a .litertlm
MOST_CONTAINER_DEPTH = 8
MOST_COMPANIONS = 64  # files that come along with one model; past it, only those named like labels or tokenizers do
MOST_SOURCE_MARKS = 2**23  # quotes and comments, in one file of C source
MOST_PIPED_BYTES = 2**30

# Past these nothing is refused: the value is unknown until the model runs, or is computed then.
MOST_FOLDED_ELEMENTS = 2**12
MOST_FOLDED_ELEMENTS_IN_ALL = 2**22
MOST_DEFERRED_STEPS = 32  # rearrangements of one constant
MOST_INSPECTED_ELEMENTS = 2**14  # of an operand that gives sizes or axes
MOST_SYMBOLS = 16  # factors of one dynamic size


class Allowance(NamedTuple):
    """A limit that grows with the model, so that only a small file with a huge cost meets it."""

    base: int
    factor: int
    unit: str

    def budget(self, size: int | None) -> "Budget":
        """Without a size there is no limit: the op graph did not come from a file."""
        return Budget(None if size is None else self.base + self.factor * size, self.unit)


# For each byte of the model's files.
DATA_BYTES = Allowance(2**28, 32, "bytes of constants and packed files")
MENTIONED_BYTES = Allowance(2**24, 2, "bytes of names and scales")
READ_BYTES = Allowance(2**30, 256, "bytes of weights to analyse")
TENSORFLOW_NODES = Allowance(100_000, 4, "TensorFlow nodes")
SAMPLED_ELEMENTS = Allowance(2**26, 1, "elements of inputs and state")
# For each byte of a container.
UNPACKED_BYTES = Allowance(2**28, 32, "unpacked bytes, or as much work")  # see containers/costs.py
# For each node and input of the op graph.
INFERENCE_STEPS = Allowance(200_000, 20, "steps to infer its types and shapes")


class Budget:
    def __init__(self, most: int | None, unit: str) -> None:
        self._most, self._unit, self._spent = most, unit, 0

    def spend(self, amount: int) -> None:
        self._spent += amount
        if self._most is not None and self._spent > self._most:
            raise LimitError(f"the model expands to over {self._most:,} {self._unit}, the limit for one of its size")


def check_count(count: int, most: int, what: str) -> None:
    if count > most:
        raise LimitError(f"it has {count:,} {what}, and the limit is {most:,}")


def check_shape(shape: Sequence[object]) -> None:
    check_count(len(shape), MOST_RANK, "axes")
    # Sizes of 0 are passed over, as NumPy does when it checks a shape.
    if len(shape) > 1 and math.prod([size for size in shape if size and isinstance(size, int)]) > MOST_ELEMENTS:
        raise LimitError(f"it has over {MOST_ELEMENTS:,} elements, which is the limit")
