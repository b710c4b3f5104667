import numpy as np
import pytest

import tflite2tf
from tests.support.containers import listing, xxd
from tests.support.models import build, constant, feed, op
from tflite2tf import InvalidModelError
from tflite2tf.containers import open_source

MODEL = build(op("ADD", feed(256, dtype="uint8"), constant(np.arange(256), "uint8"))).data
MODEL += bytes(-len(MODEL) % 8)
HEX, SIGNED = listing(MODEL), np.frombuffer(MODEL, np.int8).tolist()
GUARDED = """/* Copyright © the authors. "AS IS", it's {free}; see http://example.org */
#ifndef MODEL_H_
#define MODEL_H_
#include <cstdint>
#if defined(__has_attribute) && __has_attribute(aligned)
#define DATA_ALIGN __attribute__((aligned(4)))
#endif
const char* const kLabels[] = {"yes // no", "/* maybe", "\\"}"};
const char kQuote = '"';
namespace app {
"""


def character(byte):
    plain = 32 <= byte < 127 and chr(byte) not in "'\\"
    return f"'{chr(byte)}'" if plain else {39: r"'\''", 92: r"'\\'", 10: r"'\n'"}.get(byte, f"'\\x{byte:x}'")


def in_a_string(byte):
    return (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else {34: r"\"", 92: r"\\"}.get(byte, f"\\{byte:03o}")
    )


def array(elements):
    return f"const unsigned char g_model[] = {{{elements}}};"


STYLES = {
    "guards": GUARDED + f"alignas(16) const uint8_t g_model[] DATA_ALIGN = {{\n{HEX},\n}};\n}}\n#endif\n",
    "attributes": f'uint8_t __attribute__((aligned(8), section(".m"))) g_model[{len(MODEL)}] PROGMEM = {{{HEX}}};',
    "a named size": f"#define G_MODEL_LEN {len(MODEL)}\n[[maybe_unused]] char g_model [G_MODEL_LEN]\n{{{HEX}}};",
    "std::array": f"constexpr std::array<uint8_t, {len(MODEL)}> g_model = {{{{{HEX}}}}};",
    "std::vector": f"const std::vector<unsigned char> g_model{{{HEX}}};",
    "a macro": "#define g_model { \\\n" + HEX.replace("\n", " \\\n") + " }\n",
    "a continued comment": "// neither this \\\n nor {this, is code\n" + array(HEX),
    "a long comment first": array("/*" + " licence" * 300 + " */\n  " + HEX),
    "Windows": "\ufeff" + (GUARDED + array(HEX)).replace("\n", "\r\n"),
    "decimal": array(",".join(map(str, MODEL))),
    "signed": array(listing(SIGNED, "{:4}".format)),
    "short hex": array(listing(MODEL, lambda byte: hex(byte).upper() + "U")),
    "octal": array(listing(MODEL, "0{:o}".format)),
    "binary": array(listing(MODEL, bin)),
    "casts": array(listing(MODEL, "(unsigned char) 0x{:x}".format)),
    "std::byte": array(listing(MODEL, "std::byte{{{}}}".format)),
    "characters": array(listing(MODEL, character)),
    "words": array(listing(np.frombuffer(MODEL, "<u4").tolist(), "0x{:08x}u".format)),
    "long words": array(listing(np.frombuffer(MODEL, "<u8").tolist(), "0x{:x}ULL".format)),
    "comments inside": array(HEX.replace("\n", " // 0x00, it's }\n/* 0x10, */")),
    "an old model in a comment": f"/* {array(HEX)} */\n" + array(HEX),
    "beside other data": f"const int16_t sound[] = {{{listing(range(999), str)}}};\n" + array(HEX),
    "a stale length": array(HEX) + "const int g_model_len = 7;",
    "strings": "const char* g_model =\n"
    + "\n".join('"' + "".join(map(in_a_string, MODEL[at : at + 20])) + '"' for at in range(0, len(MODEL), 20))
    + f";\nint g_model_size = {len(MODEL) + 1};",
}


@pytest.mark.parametrize("style", STYLES)
def test_an_array_gives_the_bytes_that_a_compiler_would(style):
    source = STYLES[style].encode()
    assert tflite2tf.members(source) == ["g_model"] and open_source(source).data == MODEL


def test_a_bare_list_and_a_long_one():
    long = MODEL + bytes(range(256)) * 1000
    assert open_source(f"  {listing(long)}\n".encode()).data == long


def test_several_arrays_are_members():
    other = build(op("ABS", feed(2))).data
    source = b"#if BIG\n" + xxd(MODEL, "net") + b"#else\n" + xxd(other, "net") + b"#endif\n" + xxd(other, "wake")
    assert tflite2tf.members(source) == ["net", "net_1", "wake"]
    assert open_source(source, "net_1").data == other


LINES = xxd(MODEL).splitlines(keepends=True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"".join(LINES[:-4]), "cut short"),
        (b"".join(LINES[:9] + LINES[10:]), f"length is given as {len(MODEL):,}"),
        (f"char m[{len(MODEL) + 1}] = {{{HEX}}};".encode(), "length is given as"),
        (b"".join([*LINES[:9], b"...\n", *LINES[9:]]), r'has "\.\.\. 0x'),
        (b"".join([*LINES[:9], b"#if A\n", *LINES[9:]]), 'has "#if A'),
        (array(HEX + ", 256").encode(), 'has "256" where a number of 8 bits'),
        (array(HEX + ", 1 2").encode(), 'has "1 2"'),
        (array(HEX + ", 0x1 2").encode(), 'has "0x1 2"'),
        (array(HEX + ", 0x0x").encode(), 'has "0x0x"'),
        (array(HEX + ",, 2").encode(), 'has ""'),
        (b"extern const unsigned char g_model[];", "no C array that holds a TFLite model"),
        (xxd(MODEL).decode().encode("utf-16"), "save it as UTF-8"),
        (b"<html><pre>" + xxd(MODEL), "saved web page"),
    ],
    ids=range(13),
)
def test_what_is_not_a_whole_array_is_named(source, message):
    with pytest.raises(InvalidModelError, match=message):
        tflite2tf.load(source)
