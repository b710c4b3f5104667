"""The classes and functions that a source ends with if it needs them, and the names that it keeps for itself."""

from importlib.resources import files

# In their order. Each is a file in `templates`, and is listed with the names that it needs itself.
HELPERS = {
    "Conv2dSame": {"F", "pad_same"},
    "pad_same": {"F", "torch"},
    "ClippedLSTM": {"F", "torch"},
    "DetectionPostProcess": {"F", "torch"},
    "Range": {"torch"},
    "rounded": {"FakeQuantize"},
    "FakeQuantize": {"torch"},
    "rotate": {"torch"},
    "rotate_pairs": {"torch"},
    "update_cache": {"torch"},
    "scatter_cache": {"torch"},
    "gather_in_batches": {"torch"},
    "pad_mirrored": {"torch"},
    "reduce_along": set(),
    "rfft": {"torch"},
    "running_range": {"torch"},
    "resize_from_corner": {"torch"},
    "resize_nearest": {"torch"},
    "reverse_sequences": {"torch"},
    "scatter": {"torch"},
    "unique_in_order": {"torch"},
    "update_slice": {"torch"},
    "while_loop": set(),
}
# No variable may hide these.
GLOBALS = frozenset(
    {*HELPERS, *"ABOUT F Path WEIGHTS batch_size build_model clipped_steps load_file nn overlaps torch".split()}
)
# No layer may have the name of something that every `nn.Module` has.
_ATTRIBUTES = """T_destination add_module apply bfloat16 buffers call_super_init children compile cpu cuda double
    dump_patches eval extra_repr float forward get_buffer get_extra_state get_parameter get_submodule half
    initial_state ipu load_state_dict modules mtia named_buffers named_children named_modules named_parameters
    parameters register_buffer register_module register_parameter requires_grad set_extra_state set_submodule
    share_memory state_dict tflite2tf_record to to_empty train training type xpu zero_grad"""
RESERVED = GLOBALS | {*_ATTRIBUTES.split(), "rows", "self"}  # for a class, a layer or a setting


def helper_texts(needed: set[str]) -> list[str]:
    """Returns the helpers among these names, and adds the names that they need."""
    texts = []
    for name, needs in HELPERS.items():
        if name in needed:
            texts.append((files(__package__) / "templates" / f"{name}.txt").read_text().rstrip())
            needed |= needs
    return texts
