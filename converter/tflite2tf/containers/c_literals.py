"""The numbers, characters and strings of C source."""

import re
from codecs import BOM_UTF8
from functools import lru_cache

CHARACTER = rb"'(?P<character>[^'\\\n]|\\[^\n]\w{0,2})'"
_COMMENT_OR_LITERAL = re.compile(
    rb"""
        //[^\r\n]*.*?(?:(?<!\\)(?<!\\\r)(?=\r?\n)|\Z) | /\*.*?(?:\*/|\Z) | \\\r?\n
      | "(?P<string>[^"\\\n]*.*?(?:(?<!\\)(?:\\\\)*(?:"|(?<!\\\r)\n)|\Z))
      | %s
    """
    % CHARACTER,
    re.DOTALL | re.VERBOSE,
)
_TYPE = rb"(?:std::)?(?:(?:un)?signed)?(?:char|byte|u?int\d+_t|u8)"
# Without white space, and in lower case.
_ELEMENT = re.compile(rb"(?:\(%s\)|%s|static_cast<%s>)?\(?([-+]?)(0x[0-9a-f]+|0b[01]+|\d+)[ul]*\)?" % ((_TYPE,) * 3))
_SPLIT_NUMBER = re.compile(rb"[\da-f]\s+\d")
_LONGEST_ELEMENT = 80
_ESCAPE = re.compile(rb"\\(x[0-9a-fA-F]{1,2}|[0-7]{1,3}|\r\n|.)", re.DOTALL)
_CONTROL_CODES = dict(zip(b"abtnvfre", b"\a\b\t\n\v\f\r\x1b"))


def count_marks(source: bytes) -> int:
    """Returns the number of quotes and comments, each of which costs `plain_code` a call."""
    return sum(map(source.count, (b'"', b"'", b"//", b"/*")))


def plain_code(source: bytes) -> bytes:
    """Returns the source with everything in its place, but comments, continuations and the text of strings blanked.

    A character becomes its number.
    """

    def replacement(found: re.Match[bytes]) -> bytes:
        if found["string"]:
            return b'"'.ljust(len(found[0]) - 1) + b'"'
        number = b"%d" % unescaped(found["character"])[0] if found["character"] else b""
        return number.ljust(len(found[0]))

    code = _COMMENT_OR_LITERAL.sub(replacement, source)
    if code.startswith(BOM_UTF8):
        code = code.removeprefix(BOM_UTF8).rjust(len(code))
    return re.sub(rb"byte\{( ?\w+ *)\}", rb"byte(\1)", code)


def element_bytes(text: bytes, width: int) -> bytes | None:
    """An element of a list as the compiler stores it, signed or not. None if it is no number of that many bytes."""
    spaced = text.strip().lower()
    if len(spaced) > _LONGEST_ELEMENT or _SPLIT_NUMBER.search(spaced):  # a comma is missing
        return None
    found = _ELEMENT.fullmatch(b"".join(spaced.split()))
    if found is None:
        return None
    sign, digits = found.groups()
    is_octal = digits.startswith(b"0") and digits.isdigit()
    try:
        number = int(sign + digits, 8 if is_octal else 0)
        return number.to_bytes(width, "little", signed=number < 0)
    except (ValueError, OverflowError):
        return None


def unescaped(literal: bytes) -> bytes:
    return _ESCAPE.sub(lambda escape: _escaped_byte(escape[1]), literal)


@lru_cache(maxsize=2**11)
def _escaped_byte(escape: bytes) -> bytes:
    if escape.endswith(b"\n"):  # the string goes on in the next line
        return b""
    if escape.startswith(b"x") and len(escape) > 1:
        return bytes([int(escape[1:], 16)])
    if escape[0] in b"01234567":
        return bytes([int(escape, 8) % 256])
    return bytes([_CONTROL_CODES.get(escape[0], escape[0])])
