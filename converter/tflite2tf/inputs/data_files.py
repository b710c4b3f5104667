"""Tells the kinds of data file apart, and reads one for an input."""

import re
from collections.abc import Iterator
from pathlib import Path

from tflite2tf.cards import Port
from tflite2tf.errors import UsageError
from tflite2tf.inputs.arrays import fit_array, load_arrays
from tflite2tf.inputs.fitting import Fitted, Fitting
from tflite2tf.text.quoting import printable

_HEAD_BYTES = 16
_KINDS = {
    "array": rb"\x93NUMPY",
    "arrays": rb"PK\x03\x04|PK\x05\x06",
    "image": rb"\xff\xd8\xff|\x89PNG|GIF8|BM.{4}\0{4}|II\*\0|MM\0\*|RIFF.{4}WEBP|.{4}ftypavif|P[1-6]\s+[\d#]",
    "sound": rb"(RIF[FX]|RF64).{4}WAVE|fLaC|OggS|ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]|FORM.{4}AIF",
    "unreadable": rb".{4}ftyp",  # HEIC and M4A, which phones write
}
_HEADS = re.compile(b"|".join(b"(?P<%b>%b)" % (kind.encode(), head) for kind, head in _KINDS.items()), re.DOTALL)
# In a folder, a file with one of these is not passed over even if it is damaged.
_SUFFIXES = re.compile(
    r"(?i)\.(np[yz]|jpe?g|jfif|png|gif|bmp|tiff?|webp|avif|hei[cf]|p[bgnp]m|wav|flac|og[ag]|opus|mp3|m4a|aif[cf]?)"
)


def kind_of(path: Path) -> str | None:
    try:
        with open(path, "rb", buffering=0) as stream:
            head = stream.read(_HEAD_BYTES)
    except OSError as error:
        raise UsageError(f"cannot read {printable(str(path))}: {error.strerror}") from error
    match = _HEADS.match(head)
    return match.lastgroup if match else None


def files_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """Returns the data files in a folder and its subfolders, with frame_2 before frame_10; and the other files."""
    found: list[Path] = []
    others: list[Path] = []
    for path in sorted(_visible_files(folder, ()), key=_in_natural_order):
        (found if _is_data(path) else others).append(path)
    if not found:
        raise UsageError(f"{printable(str(folder))} has no images, sounds, .npy or .npz files")
    return found, others


def _visible_files(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Follows links, short of one that leads back to a folder on the way here."""
    if folder.resolve() in above:
        return
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    except OSError as error:
        raise UsageError(f"cannot read {printable(str(folder))}: {error.strerror}") from error
    for entry in entries:
        yield from _visible_files(entry, (*above, folder.resolve())) if entry.is_dir() else [entry]


def _is_data(path: Path) -> bool:
    if _SUFFIXES.fullmatch(path.suffix):
        return path.is_file() or not path.exists()  # a broken link is reported when it is read
    kind = kind_of(path) if path.is_file() else None
    return kind in ("image", "sound", "array") or (kind is not None and not path.suffix)


def _in_natural_order(path: Path) -> tuple[str, Path]:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.as_posix()), path


def fit_file(path: Path, name: str, port: Port, fitting: Fitting) -> Fitted:
    kind = kind_of(path)
    # The libraries for images and sound take a while to load.
    if kind == "image":
        from tflite2tf.inputs.images import fit_image

        return fit_image(path, name, port, fitting)
    if kind == "sound":
        from tflite2tf.inputs.sounds import fit_sound

        return fit_sound(path, name, port, fitting)
    if kind == "unreadable":
        raise UsageError(f"cannot read {printable(str(path))}: it is HEIC, M4A or a video; save it as JPEG or WAV")
    if kind is None:
        raise UsageError(f"cannot read {printable(str(path))}: it is not an .npz, a .npy, an image or a sound")
    loaded = load_arrays(path)
    if isinstance(loaded, dict) and name not in loaded and len(loaded) != 1:
        raise UsageError(f"{printable(str(path))} has {len(loaded)} arrays; pass it without NAME=, or pass a .npy file")
    array = loaded.get(name, next(iter(loaded.values()))) if isinstance(loaded, dict) else loaded
    return fit_array(array, name, port, fitting)
