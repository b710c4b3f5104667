"""What an entry says of axes and sizes, when the shape of its input or output changes."""

from tflite2tf.backends.tflite.metadata.entries import channel_axis, files_of, without_calibration, without_files
from tflite2tf.backends.tflite.metadata.storing import packed_contents
from tflite2tf.cards import plain_shape
from tflite2tf.ir import Model, Value
from tflite2tf.text.quoting import quoted
from tflite2tf_schema import metadata_tables as tables
from tflite2tf_schema.fields import Fields


def former_axes(was: Value, value: Value) -> list[int | None] | None:
    """Returns for each axis which one it was, or None for a batch axis that is new. None if nothing tells."""
    if was.rank is None or value.rank is None:
        return None
    axes: list[int | None] = list(range(was.rank))
    if _has_added_batch(value) and not _has_added_batch(was):
        axes.insert(0, None)
    if len(axes) != value.rank:
        return None
    order = value.origin.permutation if value.origin else None
    if order and len(order) == len(axes) and not (was.origin and was.origin.permutation):
        return [axes[axis] for axis in order]
    return axes


def changed_sizes(was: Value, value: Value) -> dict[int, int]:
    """Returns the fixed sizes that it no longer has, by their former axes."""
    old, new = plain_shape(was.shape) or (), plain_shape(value.shape) or ()
    axes = former_axes(was, value)
    if axes is None:
        return {axis: size for axis, size in enumerate(old) if size is not None and size not in new}
    now = dict(zip(axes, new))
    return {axis: size for axis, size in enumerate(old) if size is not None and now[axis] != size}


def is_resized(was: Value, value: Value) -> bool:
    """Tells whether a size other than the batch's has changed."""
    return any(axis > 0 or was.rank == 1 for axis in changed_sizes(was, value))


def reshaped(model: Model, name: str, entry: Fields, was: Value, value: Value) -> Fields:
    """Returns the same entry if nothing in it depends on what has changed."""
    axes = former_axes(was, value)
    if axes != list(range(was.rank or 0)) and was.rank is not None:
        entry = _with_moved_axes(model, name, entry, axes, was.rank)
    if is_resized(was, value):
        entry = _with_default_size(entry, value)
    axis = _class_axis(model, entry, was)
    if axis is not None and (count := changed_sizes(was, value).get(axis)):
        entry = without_calibration(without_files(entry, tables.AXIS_LABELS))
        model.notes.append(f"{quoted(name)} no longer has the {count} classes of its metadata.")
    return entry


def _class_axis(model: Model, entry: Fields, was: Value) -> int | None:
    """Returns the axis that its labels or curves were for. The metadata does not say, but their number tells."""
    files = files_of(entry, tables.AXIS_LABELS) or files_of(entry, tables.CALIBRATION_FILE)
    if not files or not was.shape:
        return None
    count = len(packed_contents(model, files[0]["name"]).splitlines())
    likeliest = channel_axis(was) % len(was.shape)
    fitting = [axis for axis, size in enumerate(was.shape) if axis > 0 and size == count]
    if likeliest in fitting:
        return likeliest
    if fitting:
        return fitting[0]
    return None if files[0]["type"] == tables.CALIBRATION_FILE else likeliest  # a detector's curves have no axis


def _with_moved_axes(model: Model, name: str, entry: Fields, axes: list[int | None] | None, rank: int) -> Fields:
    if names := entry["dimension_names"]:
        if axes is None or len(names) != rank:
            entry = entry.replace(dimension_names=None)
            model.notes.append(f"The metadata's names for the axes of {quoted(name)} no longer fit, and are left out.")
        else:
            entry = entry.replace(dimension_names=["batch" if axis is None else names[axis] for axis in axes])
    content = entry["content"]
    if "range" not in content:
        return entry
    span = content["range"]
    places = [place for place, axis in enumerate(axes or ()) if axis is not None and span["min"] <= axis <= span["max"]]
    if span["min"] >= rank and axes is not None:  # this says that each element is a thing of its own
        moved = span.replace(min=len(axes), max=len(axes))
    elif places and places[-1] - places[0] + 1 == len(places):
        moved = span.replace(min=places[0], max=places[-1])
    else:
        moved = None
        model.notes.append(f"The metadata's range of axes for {quoted(name)} no longer fits, and is left out.")
    return entry.replace(content=content.replace(range=moved))


def _with_default_size(entry: Fields, value: Value) -> Fields:
    """A side that is free keeps its default."""
    content = entry["content"]
    if content["type"] != tables.IMAGE or "default_size" not in content["properties"]:
        return entry
    size = None
    if sides := image_sides(value):
        old = content["properties"]["default_size"]
        size = old.replace(height=sides[0] or old["height"], width=sides[1] or old["width"])
    return entry.replace(content=content.replace(properties=content["properties"].replace(default_size=size)))


def image_sides(value: Value) -> tuple[int | None, int | None] | None:
    """Returns the height and width of what is known to be an image or a mask; None if its axes are in doubt."""
    shape = plain_shape(value.shape) or ()
    if len(shape) != 4:
        return (shape[1], shape[2]) if len(shape) == 3 and shape[0] == 1 else None
    is_planar = channel_axis(value) == 1 or (shape[1] in (1, 3, 4) and shape[3] not in (1, 3, 4))
    return (shape[2], shape[3]) if is_planar else (shape[1], shape[2])


def _has_added_batch(value: Value) -> bool:
    return bool(value.origin and value.origin.batch and value.origin.batch.is_added)
