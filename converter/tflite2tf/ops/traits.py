"""What kind of operator a definition describes. Passes, analyses and tolerances ask this, and keep no lists of names.

Every operator answers four questions: `axes`, `codes`, `values` and `non_finite`. Most do so through `computing` or
`moving`, and say only where they differ:

    define("TANH", "input", ..., traits=computing(Axes.ELEMENTWISE, bounds=(-1, 1), non_finite=NonFinite.CLAMPED))

Operands go by their position.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

from tflite2tf.ir import Node


class Axes(Enum):
    """Which elements of the operands make one element of the result."""

    ELEMENTWISE = "elementwise"  # one operand, and each element by itself
    BROADCASTING = "broadcasting"  # the same for several operands, which broadcast against each other
    ALIGNED = "aligned"  # the same for operands that must have one shape
    IMAGE = "image"  # each channels-last image of a batch by itself; `Traits.images` lists those operands
    ROWS = "rows"  # each entry of the first axis by itself, in every operand and result
    LAST_AXIS = "last axis"
    LAST_TWO_AXES = "last two axes"
    LISTED_AXES = "listed axes"  # along the axes that the second operand lists, which keep their sizes
    REDUCING = "reducing"  # the same, but those axes shrink to one element or vanish
    RESHAPING = "reshaping"  # the same elements in the same order
    PADDING = "padding"  # the second operand has a pair of margins for each axis
    JOINING = "joining"  # its operands, along `options.axis`
    SPLITTING = "splitting"
    RECURRENT = "recurrent"  # along time, feeding its state back
    OWN_RULE = "own rule"  # like no other operator, so batching has a rule under its name
    OPAQUE = "opaque"  # any element may depend on any other


class Codes(Enum):
    """What the kernel makes of a quantized tensor's integers, which are called its codes."""

    AS_REALS = "as reals"  # it computes with the numbers that they stand for, or only counts them or hands them on
    AS_THEY_ARE = "as they are"  # it moves, picks or averages them, and ignores the scales
    AS_SYMMETRIC = "as symmetric"  # the same, and it takes the code 0 for zero
    AS_INTEGERS = "as integers"  # it computes with the codes themselves, so no float operator means the same
    UNKNOWN = "unknown"


class Values(Enum):
    """How the result answers to a small change in an operand."""

    COPIED = "copied"  # each element is an element of an operand, or zero
    CONTINUOUS = "continuous"
    DISCONTINUOUS = "discontinuous"  # the last bit of an operand can change it by much, as in FLOOR or ARG_MAX
    RANDOM = "random"


class NonFinite(Enum):
    """When the result holds infinities or NaNs, short of an overflow."""

    PASSED_ON = "passed on"  # when an operand does
    MADE = "made"  # whatever the operands are
    MADE_AT_ZERO = "made at zero"  # unless the operand is kept above zero
    CLAMPED = "clamped"  # never: the kernel clamps, or the function is bounded


class Parameters(Enum):
    """Which of its float constants training has made."""

    NONE = "none"
    WEIGHTS = "weights"  # all of them
    FACTORS = "factors"  # those that are neither a lone number, such as an epsilon, nor a mask


class Product(NamedTuple):
    """The operands of an operator that sums products of its input and its weights."""

    input: int
    weights: int
    bias: int | None
    channel_axis: int | Callable[[Node], int]  # the axis of the weights that runs over the output's channels
    reads_zero_point: bool = False  # of int8 weights with one scale; other kernels take it for 0
    fakes_per_channel: bool = True  # TFLiteConverter takes its weights back from a per-channel fake-quant node

    def channel_axis_of(self, node: Node) -> int:
        return self.channel_axis if isinstance(self.channel_axis, int) else self.channel_axis(node)


class Lookup(NamedTuple):
    """The operands of an operator that picks entries of a table."""

    table: int
    indices: int


class Scaling(Enum):
    """What an integer kernel requires of the scale and zero point of its results."""

    OWN = "own"  # nothing: each operand and result has its own
    SHARED = "shared"  # they are those of its operands, which all have the same
    FIXED = "fixed"  # they are what `IntegerKernel.fixed_int8` says


class IntegerKernel(NamedTuple):
    """How `quantize` turns an operator into integers. All of its float operands and results become codes."""

    scaling: Scaling
    has_int16: bool = True
    most_axes: int = 5
    takes_options: Callable[[Any], bool] = lambda options: True
    fixed_int8: tuple[float, int] | None = None  # the result's scale and zero point; in int16, 2**-15 and 0
    # Beyond these, the operand no longer changes an 8-bit result, so its codes need not reach further.
    saturates_at: tuple[float, float] = (-math.inf, math.inf)
    # A positive factor on each channel of its data comes out as the same factor, so `quantize` may even them out.
    passes_factors: bool = False


class Traits(NamedTuple):
    axes: Axes
    codes: Codes
    values: Values
    non_finite: NonFinite

    images: tuple[int, ...] = ()
    shape_operand: int | None = None  # spells out the shape of the result, with its batch
    product: Product | None = None
    lookup: Lookup | None = None
    parameters: Parameters = Parameters.NONE
    # --channels-first follows an image through it, as through every elementwise and broadcasting operator. Setting it
    # on an operator that has been released changes the layout of users' inputs and outputs.
    carries_layout: bool = False

    bounds: tuple[float, float] = (-math.inf, math.inf)  # of any result
    keeps_range: bool = False  # the result lies within the range that the operands span
    fuses_clamp: bool = False  # `options.fused_activation_function` clamps the result

    reads_only_shape: bool = False  # of its operand, and not the data
    opens_resource: bool = False  # it gives the handle of a variable or a table
    writes_resource: bool = False  # it stores into what its first operand points to
    keeps_results: bool = False  # they are state, which its next call starts from

    # Of LiteRT's kernels.
    integer_kernel: IntegerKernel | None = None  # without one, `quantize` leaves it in floats
    hybrid_weights: tuple[int, ...] = ()  # the operands that may be int8, all or none, beside float data
    approximates: bool = False  # on codes, it is further from the true function than one rounding
    reads_uint8_as_int8: bool = False  # the weights beside a float input, which old converters mislabelled
    takes_one_row: bool = False
    has_faulty_reference: bool = False  # the reference kernel disagrees with the definition and the deployed kernel
    needs_xnnpack: bool = False  # so does the optimized kernel
    private_outputs: tuple[int, ...] = ()  # each back end has a form of its own for these

    @property
    def is_layout_free(self) -> bool:
        """Whether it computes the same with the axes in any order."""
        return self.axes in (Axes.ELEMENTWISE, Axes.BROADCASTING)


def computing(axes: Axes, **differences: Any) -> Traits:
    """For a continuous function of real numbers."""
    return Traits(axes, Codes.AS_REALS, Values.CONTINUOUS, NonFinite.PASSED_ON)._replace(**differences)


def stepping(axes: Axes, **differences: Any) -> Traits:
    """For a function of real numbers that rounds, compares or searches."""
    return computing(axes, values=Values.DISCONTINUOUS, **differences)


def moving(axes: Axes, **differences: Any) -> Traits:
    """For an operator that only rearranges, repeats or picks elements."""
    return Traits(axes, Codes.AS_THEY_ARE, Values.COPIED, NonFinite.PASSED_ON)._replace(**differences)


def layer(axes: Axes, product: Product, **differences: Any) -> Traits:
    """For a convolution or a matrix product."""
    images = (product.input,) if axes is Axes.IMAGE else ()
    usual = computing(axes, product=product, images=images, parameters=Parameters.WEIGHTS)
    return usual._replace(non_finite=NonFinite.CLAMPED, fuses_clamp=True)._replace(**differences)


# What is safe to assume of an operator about which nothing is known.
UNKNOWN = Traits(Axes.OPAQUE, Codes.UNKNOWN, Values.DISCONTINUOUS, NonFinite.PASSED_ON)
