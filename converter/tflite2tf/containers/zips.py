"""Zip archives, which .task bundles and APKs are too. `zipfile` reads the directory; the data is mapped from here."""

import bz2
import lzma
import struct
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial

from tflite2tf.containers import costs
from tflite2tf.containers.entries import Entry, UnreadableError, part
from tflite2tf.containers.kinds import HEAD_BYTES
from tflite2tf.containers.mapping import DataStream, chunks, release_pages
from tflite2tf.errors import InvalidModelError
from tflite2tf.limits import Budget

_LOCAL_HEADER = struct.Struct("<4s22xHH")  # its mark, and the lengths of the name and the extra field that follow
_LONGEST_END = 22 + 0xFFFF  # the last record, with its comment
_MOST_PADDING = 8
_ENCRYPTED = 1  # a flag
_BZIP2_BLOCK_BYTES = 900_000
_LARGEST_LZMA_DICTIONARY = 2**30
# For each method, the packed bytes that are sure to give a file's head. bzip2 gives nothing before a block is whole.
_BYTES_FOR_A_HEAD = {
    zipfile.ZIP_STORED: HEAD_BYTES,
    zipfile.ZIP_DEFLATED: 4 * HEAD_BYTES,
    zipfile.ZIP_LZMA: 4 * HEAD_BYTES,
    zipfile.ZIP_BZIP2: 2**20,
}


def zip_entries(data: memoryview, budget: Budget) -> Iterator[Entry]:
    for place, info in enumerate(zip_directory(data, budget)):
        if not info.filename.endswith("/"):
            name = info.filename.replace("\\", "/")  # as some Windows tools write it
            read = partial(zip_member, data, info, budget)
            yield Entry(name, info.file_size, partial(_head, data, info, budget), read, place=place)


def zip_directory(data: memoryview, budget: Budget | None = None) -> list[zipfile.ZipInfo]:
    def charge(listing: bytes) -> None:
        if budget and listing.startswith(b"PK\x01\x02"):
            budget.spend(costs.ZIP_DIRECTORY_BYTE * len(listing))

    cut_short = InvalidModelError("its zip directory is missing or broken, as when it is cut short; download it again")
    try:
        with zipfile.ZipFile(DataStream(data, charge)) as archive:
            infos, found_at = archive.infolist(), archive.start_dir
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError, OverflowError, struct.error) as error:
        raise cut_short from error
    tail = bytes(data[-_LONGEST_END:])
    end = tail[tail.rfind(b"PK\x05\x06") :]
    count, declared_at = int.from_bytes(end[10:12], "little"), int.from_bytes(end[16:20], "little")
    # In a bundle that is cut short, zipfile finds the directory of a member that is a zip itself, or ends in one.
    is_own = abs(found_at - declared_at) <= _MOST_PADDING or any(0 <= i.header_offset <= _MOST_PADDING for i in infos)
    if not is_own or count not in (len(infos) & 0xFFFF, 0xFFFF):
        raise cut_short
    return infos


def _packed(data: memoryview, info: zipfile.ZipInfo) -> memoryview:
    header = part(data, info.header_offset, info.header_offset + _LOCAL_HEADER.size, "its header")
    mark, name_bytes, extra_bytes = _LOCAL_HEADER.unpack(header)
    if mark != b"PK\x03\x04":
        raise InvalidModelError("its header is not where the zip directory says; download it again")
    if info.flag_bits & _ENCRYPTED:
        raise UnreadableError("it is encrypted; unzip it with its password")
    if info.compress_type not in _BYTES_FOR_A_HEAD:
        raise UnreadableError(f"it is compressed by zip method {info.compress_type}; unzip it with another tool")
    begin = info.header_offset + _LOCAL_HEADER.size + name_bytes + extra_bytes
    return part(data, begin, begin + info.compress_size, "its data")


def _head(data: memoryview, info: zipfile.ZipInfo, budget: Budget) -> bytes:
    packed = _packed(data, info)[: _BYTES_FOR_A_HEAD[info.compress_type]]
    budget.spend(len(packed))
    if info.compress_type != zipfile.ZIP_BZIP2 or not info.file_size:
        return bytes(_unpacked(packed, info.compress_type, min(HEAD_BYTES, info.file_size)))
    block_bytes = _BZIP2_BLOCK_BYTES  # unless the file proves to be as short as it declares
    try:
        block = _unpacked(packed, info.compress_type, min(info.file_size + 1, block_bytes))
        if len(block) == info.file_size:
            block_bytes = len(block)
        return bytes(block[: min(HEAD_BYTES, info.file_size)])
    finally:
        budget.spend(costs.BZIP2_BYTE * block_bytes)


def zip_member(data: memoryview, info: zipfile.ZipInfo, budget: Budget) -> memoryview:
    """Returns the member's contents, once their checksum is verified."""
    packed = _packed(data, info)
    is_stored = info.compress_type == zipfile.ZIP_STORED
    budget.spend(info.file_size if is_stored else info.file_size + costs.PACKED_BYTE * len(packed))
    view, checksum = memoryview(_unpacked(packed, info.compress_type, info.file_size)), 0
    for chunk in chunks(view):
        checksum = zlib.crc32(chunk, checksum)
    release_pages(data)
    if (len(view), checksum) != (info.file_size, info.CRC):
        raise InvalidModelError("its checksum is wrong; download it again")
    return view


def _unpacked(packed: memoryview, method: int, most: int) -> bytes | memoryview:
    """zipfile would unpack all that there is of bzip2 and LZMA, whatever size the archive declares."""
    if method == zipfile.ZIP_STORED or not most:
        return packed[:most]
    try:
        if method == zipfile.ZIP_DEFLATED:
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, most)
        if method == zipfile.ZIP_BZIP2:
            return bz2.BZ2Decompressor().decompress(packed, most)
        # A .lzma file has the same five bytes of settings, and then its size, or all ones if that is unknown.
        as_file = b"".join([packed[4:9], b"\xff" * 8, packed[9:]])
        return lzma.LZMADecompressor(lzma.FORMAT_ALONE, _LARGEST_LZMA_DICTIONARY).decompress(as_file, most)
    except (zlib.error, lzma.LZMAError, OSError) as error:
        raise InvalidModelError("its compressed data is broken; download it again") from error
