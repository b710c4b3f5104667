"""Keeps one box of those that a detector gives for one object."""

import numpy as np

from tflite2tf.ir import Array
from tflite2tf.showing.findings import Found


def corners(centres: Array, sizes: Array) -> Array:
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)


def without_overlaps(found: Found, most_overlap: float, by_class: bool, most: int | None = None) -> Found:
    """Returns the boxes, best first, that share no more than `most_overlap` of their union with a better one."""
    sizes = found.boxes[:, 2:] - found.boxes[:, :2]
    areas = sizes.prod(axis=1)
    waiting = np.argsort(-found.scores, kind="stable")
    waiting = waiting[(np.isfinite(sizes) & (sizes >= 0)).all(axis=1)[waiting]]
    kept: list[int] = []
    while len(waiting) and len(kept) != most:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        box, others = found.boxes[best], found.boxes[waiting]
        shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(axis=1)
        overlaps = shared > most_overlap * (areas[best] + areas[waiting] - shared)
        if by_class:
            overlaps &= found.numbers[waiting] == found.numbers[best]
        waiting = waiting[~overlaps]
    return found.chosen(np.array(kept, int))
