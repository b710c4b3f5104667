"""A new model in the user's C source, or in a new array."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tflite2tf
from tests.containers.test_c_arrays import HEX, MODEL, STYLES, array
from tests.support.containers import c_strings, listing, task, xxd, zipped
from tests.support.models import build, constant, feed, op
from tflite2tf import UnsupportedError, UsageError, ValidationError
from tflite2tf.containers import open_source
from tflite2tf.containers.packing import own_source
from tflite2tf.containers.packing.sources import write_source

NEW = build(op("ADD", feed(900, dtype="uint8"), constant(np.arange(900) % 256, "uint8"))).data
NEW += bytes(-len(NEW) % 8)
OLD_LENGTH, NEW_LENGTH = len(MODEL), len(NEW)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rewritten(source, model=NEW, member=None):
    """Returns the new text, and the warnings."""
    Path("model.cc").write_bytes(source if isinstance(source, bytes) else source.encode())
    _, warnings = write_source(open_source("model.cc", member), memoryview(model), Path("out"), Path("out.cc"))
    return Path("out").read_bytes().decode(), warnings


@pytest.mark.parametrize("style", STYLES)
def test_each_style_is_kept(style):
    text, warnings = rewritten(STYLES[style])
    assert open_source(text.encode()).data == NEW and not warnings
    back, _ = rewritten(text, MODEL)
    if style not in ("characters", "strings", "comments inside", "a stale length"):
        assert back == STYLES[style]


@pytest.mark.parametrize("make", [xxd, c_strings, lambda data: xxd(data).replace(b"\n", b"\r\n")])
def test_the_result_is_what_the_users_tool_would_write(make):
    assert rewritten(make(MODEL))[0].encode() == make(NEW)


@pytest.mark.parametrize(
    "form",
    [
        "ARRAY const unsigned int g_model_len = {0}u; // not {old}",
        "#define MODEL_SIZE ({0})\nARRAY",
        "constexpr size_t kModelDataLength{{{0:#x}}};\nARRAY",
        "enum {{ kLabels = 3, kModelBytes = {0}, kRate = 16000 }};\nARRAY",
        'extern const unsigned char g_model[{0}];\nARRAY static_assert(sizeof(g_model) == {0}, "{old}");',
        "ARRAY size_t model_size() {{ return {0}; }}",
        "ARRAY const int g_model_len __attribute__((used)) = (int){0};",
        "ARRAY const struct blob model = {{g_model, {0}}};",
        "ARRAY const int g_model_len = sizeof(g_model) - 0; const int g_model_size = 96;",
        "ARRAY int g_model_len = {0}; void f() {{ if (g_model_len == 5)\n n = g_model_len % 4; g_model_len = f(3); }}",
        "ARRAY int g_model_len = {0}; char data[] = {{1, 2}}; int data_len = {old};",
        "#define N {0}\nconst uint8_t g_model[N] = {{ELEMENTS}}; uint8_t copy[N];",
        "const uint8_t g_model[{0}] = {{ELEMENTS}}; int g_model_len = {0}; short sound[] = {{1, {old}, 3}};",
    ],
    ids=range(13),
)
def test_each_way_to_give_the_length(form):
    def source(data):
        text = form.format(len(data), old=OLD_LENGTH).replace("ARRAY", array("ELEMENTS"))
        return text.replace("ELEMENTS", listing(data))

    assert rewritten(source(MODEL)) == (source(NEW), [])


def test_lengths_in_words_and_stale_ones():
    def source(data, stale=None):
        words = np.frombuffer(data, "<u4").tolist()
        elements = listing(words, "0x{:08x}".format)
        return f"uint32_t net[{len(words)}] = {{{elements}}};\nint net_len = {stale or len(data)};"

    for stale in (7, "2 * 64"):
        assert rewritten(source(MODEL, stale), NEW[:-1])[0] == source(NEW[:-1] + b"\0")


def test_a_number_that_may_be_the_length_by_chance_is_named_and_left():
    text, warnings = rewritten(xxd(MODEL) + b"const int kArenaSize = %d;\n" % OLD_LENGTH)
    assert text.encode() == xxd(NEW) + b"const int kArenaSize = %d;\n" % OLD_LENGTH
    assert len(warnings) == 1 and "kArenaSize" in warnings[0] and f"make it {NEW_LENGTH}" in warnings[0]


@pytest.mark.parametrize(("member", "position"), [("net", 0), ("net_1", 1), ("net_big", 2)])
def test_other_arrays_of_the_same_length_keep_theirs(member, position):
    def source(first, second, third):
        return b"#if A\n" + xxd(first, "net") + b"#else\n" + xxd(second, "net") + b"#endif\n" + xxd(third, "net_big")

    models = [NEW if each == position else MODEL for each in range(3)]
    assert rewritten(source(MODEL, MODEL, MODEL), member=member) == (source(*models).decode(), [])


def test_a_size_that_two_models_share_is_refused():
    source = f"#define N {OLD_LENGTH}\nchar a[N] = {{{HEX}}};\nchar b[N] = {{{HEX}}};\nchar copy[N + 1];"
    with pytest.raises(UnsupportedError, match="N is the size of several arrays"):
        tflite2tf.convert(source.encode(), "out.cc", member="a")
    assert not os.listdir()


def test_a_length_in_a_header_is_named():
    header = f"#pragma once\nconstexpr unsigned int g_model_size = {OLD_LENGTH};\nextern const char g_model[];\n"
    Path("data.h").write_text(header)
    Path("unrelated.h").write_text(header)
    Path("model.cc").write_text('#include "app/models/data.h"\n' + array(HEX))
    (warning,) = tflite2tf.convert("model.cc", "out.cc", labels=[str(n) for n in range(256)]).warnings
    length = len(open_source("out.cc").data)
    assert "g_model_size" in warning and "line 2 of data.h" in warning and f"make it {length}" in warning
    assert Path("data.h").read_text() == header

    _, (warning,) = rewritten(f"char g_model[ELSEWHERE] = {{{HEX}}};")
    assert "ELSEWHERE" in warning and str(NEW_LENGTH) in warning


def test_source_in_an_archive_is_the_users_own_too():
    plain = tflite2tf.convert(MODEL, "m.tflite").destination.read_bytes()
    source = zipped({"sketch/model.h": xxd(MODEL), "sketch/labels.txt": b"cat\n"})
    assert tflite2tf.convert(source, "model.h").destination.read_bytes() == xxd(plain)


PROGRAM = """
#include <stdint.h>
#include <stdio.h>
#include "first.h"
#include "first.h"
extern const unsigned char g_2nd_try[];
extern const unsigned int g_2nd_try_len;
int main(void) {
  fwrite(g_first, 1, g_first_len, stdout);
  fwrite(g_2nd_try, 1, g_2nd_try_len, stdout);
  return (int)(((uintptr_t)g_first | (uintptr_t)g_2nd_try) % 16);
}
"""


@pytest.mark.parametrize(("compiler", "standard"), [("gcc", "c11"), ("g++", "c++11")])
def test_a_new_array_compiles_and_is_aligned(compiler, standard):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    plain = tflite2tf.convert(MODEL, "m.tflite").destination.read_bytes()
    tflite2tf.convert(task({"m.tflite": MODEL, "labels.txt": b"cat\n"}), "first.h")
    tflite2tf.convert(MODEL, "2nd try.c")
    Path("main.c").write_text(PROGRAM)
    flags = [f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run([compiler, *flags, "main.c", "2nd try.c", "-o", "main"], check=True)
    assert subprocess.run([Path("main").resolve()], check=True, capture_output=True).stdout == plain + plain


@pytest.mark.parametrize("data", [MODEL, xxd(MODEL) + xxd(MODEL, "second")], ids=["new", "own"])
def test_only_an_unedited_result_is_replaced(data):
    source, out = Path("source.cc"), Path("out.cc")
    source.write_bytes(data)
    first, last = (None, None) if data is MODEL else ("model_tflite", "second")
    text = tflite2tf.convert(source, out, member=first).destination.read_bytes()
    with pytest.raises(UsageError, match="pass --force"):
        tflite2tf.convert(source, out, member=last)
    tflite2tf.convert(source, out, member=last, force=True)
    with pytest.raises(UsageError, match="the model itself"):
        tflite2tf.convert(source, source, member=last, force=True)

    edits = [text + b"// mine\n", text.replace(b"unsigned int", b"int"), text[:-300], data, b"int main() {}"]
    for foreign in edits:
        out.write_bytes(foreign)
        with pytest.raises(UsageError, match="choose another destination"):
            tflite2tf.convert(source, out, member=last, force=True)
        assert out.read_bytes() == foreign


def test_source_that_does_not_read_back_is_not_kept(monkeypatch):
    style_of = own_source.style_of
    monkeypatch.setattr(own_source, "style_of", lambda *given: style_of(*given)._replace(after=b", 0"))
    with pytest.raises(ValidationError, match="does not read back"):
        tflite2tf.convert(xxd(MODEL), "out.cc")
    assert not os.listdir()
