"""Containers as their makers write them."""

import gzip
import io
import struct
import tarfile
import zipfile
import zlib

import flatbuffers

MODEL, SENTENCEPIECE, LLM_METADATA, HUGGING_FACE, WEIGHTS = 3, 4, 5, 6, 7


def zipped(files, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return stream.getvalue()


def task(files):
    """Stored, with zeros before each header that align the data."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            stream.write(bytes(4 - (stream.tell() + 30 + len(name)) % 4))
            archive.start_dir = stream.tell()
            archive.writestr(zipfile.ZipInfo(name), content)
    return stream.getvalue()


def tarred(files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return stream.getvalue()


def gzipped(data):
    return gzip.compress(data, mtime=0)


def hugging_face(text):
    return struct.pack("<Q", len(text)) + zlib.compress(text)


def litertlm(sections, major_version=1, block=16384):
    """Each section is a kind, a model type or None, and its bytes."""
    builder, body, tables = flatbuffers.Builder(), b"", []

    def table(*fields):
        builder.StartObject(len(fields))
        for slot, (kind, value) in enumerate(fields):
            getattr(builder, f"Prepend{kind}Slot")(slot, value, 0)
        return builder.EndObject()

    def vector(offsets):
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    offset = "UOffsetTRelative"
    for kind, model_type, data in sections:
        pairs = [table((offset, builder.CreateString("version")), ("Uint8", 5), (offset, table(("Uint32", 7))))]
        if model_type:
            value = table((offset, builder.CreateString(model_type)))
            pairs.append(table((offset, builder.CreateString("model_type")), ("Uint8", 9), (offset, value)))
        body += bytes(-len(body) % block)
        begin, body = block + len(body), body + data
        tables.append(table((offset, vector(pairs)), ("Uint64", begin), ("Uint64", begin + len(data)), ("Uint8", kind)))
    builder.Finish(table((offset, 0), (offset, table((offset, vector(tables))))))
    header = bytes(builder.Output())
    assert 32 + len(header) <= block
    return (b"LITERTLM" + struct.pack("<IIIIQ", major_version, 7, 0, 0, 32 + len(header)) + header).ljust(
        block, b"\0"
    ) + body


def listing(elements, form="0x{:02x}".format):
    return ",\n  ".join(", ".join(map(form, elements[at : at + 12])) for at in range(0, len(elements), 12))


def xxd(data, name="model_tflite"):
    return f"unsigned char {name}[] = {{\n  {listing(data)}\n}};\nunsigned int {name}_len = {len(data)};\n".encode()


def c_strings(data, name="model"):
    lines = ("".join(f"\\x{byte:02x}" for byte in data[at : at + 16]) for at in range(0, len(data), 16))
    return (f"const char {name}[] =\n" + "\n".join(f'  "{line}"' for line in lines) + ";\n").encode()


def every_kind(model):
    """Containers of this one model, by file name."""
    return {
        "one.task": task({"detector.tflite": model, "geometry.binarypb": b"\x08\x01"}),
        "nested.task": task({"inner.task": task({"detector.tflite": model})}),
        "roles.task": task({"TF_LITE_PREFILL_DECODE": model, "TOKENIZER_MODEL": b"\n\x05words", "METADATA": b"\x08"}),
        "chat.litertlm": litertlm(
            [(HUGGING_FACE, None, hugging_face(b"{}")), (MODEL, "tf_lite_aux", model)], block=512
        ),
        "app.apk": zipped({"classes.dex": b"dex\n035\0", "assets/net.bin": model, "assets/labels.txt": b"cat\n"}),
        "stored.zip": zipped({"odd": model, "__MACOSX/._odd.tflite": b"\0\5\26\7"}, zipfile.ZIP_STORED),
        "bzip2.zip": zipped({"m.tflite": model}, zipfile.ZIP_BZIP2),
        "lzma.zip": zipped({"m.tflite": model}, zipfile.ZIP_LZMA),
        "m.tflite.gz": gzipped(model),
        "one.task.gz": gzipped(task({"m.tflite": model})),
        "m.tar": tarred({"./m.tflite": model}),
        "m.tar.gz": gzipped(tarred({"v1/m.tflite": model, "v1/labels.txt": b"cat\n"})),
        "model.cc": xxd(model),
        "strings.h": c_strings(model),
        "model.cc.gz": gzipped(xxd(model)),
        "sketch.zip": zipped({"sketch/model.h": xxd(model), "sketch/sketch.ino": b"void loop() {}"}),
    }
