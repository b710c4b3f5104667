"""Raising: chains of operators become the layers that they were made from, for the back ends that have those.

Each pass takes a float model whose constants are folded, is written with `passes.rewriting`, and declines wherever it
is not sure. A raised operator is defined under `ops/raised/` and has a lowering like any other, so a back end needs no
native form for it.
"""

from collections.abc import Callable, Collection
from typing import TypeAlias

from tflite2tf.ir import Model
from tflite2tf.passes.explicit_state import make_state_explicit
from tflite2tf.passes.input_shapes import set_input_shapes
from tflite2tf.passes.pipeline import run_pass, simplify
from tflite2tf.passes.raising.activations import raise_activations
from tflite2tf.passes.raising.attention import raise_attention
from tflite2tf.passes.raising.biases import raise_biases
from tflite2tf.passes.raising.clips import raise_clips
from tflite2tf.passes.raising.decoders.around_rotary import tidy_rotary_embeddings
from tflite2tf.passes.raising.decoders.attention import raise_dot_product_attention
from tflite2tf.passes.raising.decoders.caches import raise_cache_updates
from tflite2tf.passes.raising.decoders.embeddings import raise_embeddings
from tflite2tf.passes.raising.decoders.glu import raise_glu
from tflite2tf.passes.raising.decoders.projections import straighten_projections
from tflite2tf.passes.raising.decoders.rotary import raise_rotary_embeddings
from tflite2tf.passes.raising.dense import raise_dense
from tflite2tf.passes.raising.dilation import raise_dilation
from tflite2tf.passes.raising.layers_1d import raise_layers_1d
from tflite2tf.passes.raising.normalization import raise_normalizations
from tflite2tf.passes.raising.recurrent import RECURRENT_PASSES
from tflite2tf.passes.raising.recurrent.single_steps import raise_cells
from tflite2tf.passes.raising.scale_and_offset import raise_scales_and_offsets
from tflite2tf.passes.raising.softmax import raise_softmax
from tflite2tf.passes.raising.tidying import tidy
from tflite2tf.passes.raising.transposed_convolutions import raise_transposed_convolutions
from tflite2tf.passes.raising.upsampling import raise_upsampling
from tflite2tf.text.quoting import listed

Pass: TypeAlias = Callable[[Model], Model]

# The stages of raising, in their order. A back end may skip some.
STAGES: dict[str, tuple[Pass, ...]] = {
    "recurrent layers": RECURRENT_PASSES,
    "recurrent cells": (raise_cells,),
    "softmax": (raise_softmax,),
    "attention": (raise_attention,),  # before its projections become dense layers
    "decoder layers": (
        raise_rotary_embeddings,
        raise_cache_updates,
        raise_dot_product_attention,
        tidy_rotary_embeddings,
        straighten_projections,
    ),
    "normalizations": (raise_normalizations,),
    "transposed convolutions": (raise_transposed_convolutions,),  # early, as MediaPipe's needs the file's shapes
    "activations": (raise_activations,),  # before their clamps are merged with others
    "dense layers": (raise_dense,),
    "embeddings": (raise_embeddings,),  # once an output layer that is tied to one is a dense layer
    "upsampling": (raise_upsampling,),
    "dilation": (tidy, raise_dilation),  # of images, which may be sequences in disguise
    "1-D layers": (raise_layers_1d, tidy, raise_dilation),
    "gated linear units": (raise_glu,),  # once the convolutions around them have their transposes
    "biases": (raise_biases,),
    "clips": (raise_clips,),
    "scales and offsets": (raise_scales_and_offsets,),  # of the trained vectors that are left
}
# An export of format version 2 has no record, so `update` must raise its original as it was then: without these.
STAGES_AFTER_FORMAT_2 = ("recurrent cells", "decoder layers", "embeddings", "gated linear units")


def prepare_for_raising(model: Model, *, resets_state: bool) -> Model:
    """Gives each input of a model with one signature a rank, makes its state explicit, and folds its constants."""
    _settle_ranks(model)
    make_state_explicit(simplify(model), resets=resets_state)
    return simplify(model)


def _settle_ranks(model: Model) -> None:
    """Makes a scalar of each input without a shape, as LiteRT does. Converters write the two alike."""
    [signature] = model.signatures.values()
    if names := [name for name, value in signature.inputs.items() if value.shape is None]:
        set_input_shapes(model, dict.fromkeys(names, ()))
        model.warn(f"the file gives no shape for {listed(names)}; it is a scalar unless --input-shape says otherwise")


def raise_layers(model: Model, skipping: Collection[str] = ()) -> Model:
    assert STAGES.keys() >= set(skipping)
    for stage, passes in STAGES.items():
        if stage in skipping or (model.is_raised_as_in_format_2 and stage in STAGES_AFTER_FORMAT_2):
            continue
        for rewrite in passes:
            run_pass(model, rewrite)
    return model
