import gzip
import io
import os
import tarfile
import threading
from pathlib import Path

import pytest
import tensorflow as tf

import tflite2tf
from tests.support.files import with_packed_files
from tests.support.models import build
from tests.support.networks import cnn
from tflite2tf.cli import main

MODEL = build(cnn()).data
COMMANDS = [["convert", "-o", "out"], ["validate"], ["inspect"]]


def tar():
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("notes.txt"))
    return stream.getvalue()


def graph_def():
    with tf.Graph().as_default() as graph:
        tf.abs(tf.compat.v1.placeholder(tf.float32, [2], name="x"))
    return graph.as_graph_def()


BUNDLE = with_packed_files(b"\0\0", {"detector.tflite": MODEL, "notes.txt": "", "marks\x1b.tflite": MODEL})
FILES = {
    "empty.tflite": (b"", "is empty"),
    "three.tflite": (MODEL[:3], "too short"),
    "half.tflite": (MODEL[: len(MODEL) // 2], "download it again"),
    "zeros.tflite": (bytes(5000), "unfinished download"),
    "page.tflite": (b"\n\n<!DOCTYPE html>\n<html>", "saved web page"),
    "pointer.tflite": (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
    "error.tflite": (b"404: Not Found", "a text file"),
    "listing.txt": (b"00000000: 1c00 0000 5446 4c33 1400 2000 1c00 1800  ....TFL3.. .....\n", "`xxd -r FILE"),
    "plain.hex": (MODEL[:30].hex().encode() + b"\n", "`xxd -r -p FILE"),
    "model.keras": (with_packed_files(b"", {"metadata.json": "{}", "config.json": "{}"}), "Keras (.keras)"),
    "model.h5": (b"\x89HDF\r\n\x1a\n" + bytes(99), "Keras HDF5"),
    "model.onnx": (b"\x08\x07\x12\x07pytorch\x1a\x032.1:\x00", "ONNX"),
    "bare.onnx": (b"\x08\x0a:\x05\x12\x03net", "ONNX"),
    "frozen.pb": (graph_def().SerializeToString(), "GraphDef"),
    "frozen.pbtxt": (str(graph_def()).encode(), "GraphDef"),
    "half.task": (BUNDLE[:999], "cut short"),
    "other.zip": (with_packed_files(b"", {"a.txt": "a"}), 'without a .tflite file ("a.txt")'),
    "model.gz": (gzip.compress(b"\0data"), "gzip archive without"),
    "model.tar": (tar(), "tar archive"),
    "gemma.litertlm": (b"LITERTLM\x01\0\0\0", "header is cut short"),
    "photo.png": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a TFLite model"),
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_one_line(path, message, capsys, commands=COMMANDS):
    for command, *flags in commands:
        assert main([command, path, *flags]) == 2
        out, err = capsys.readouterr()
        assert not out and err.count("\n") == 1 and path in err and message in err, err
    assert not Path("out").exists()


@pytest.mark.parametrize("name", FILES)
def test_a_wrong_file_is_named_for_what_it_is(name, capsys):
    Path(name).write_bytes(FILES[name][0])
    assert_one_line(name, FILES[name][1], capsys)


def test_a_saved_model_is_recognized(capsys):
    tf.saved_model.save(tf.Module(), "saved")
    capsys.readouterr()
    assert_one_line("saved", "tf.saved_model.load", capsys)
    assert_one_line("saved/saved_model.pb", "load its folder", capsys)


def test_folders_and_missing_files(capsys):
    assert_one_line("models", "No such file", capsys)
    Path("models").mkdir()
    assert_one_line("models", "has no .tflite files", capsys)
    Path("models/a.tflite").write_bytes(MODEL)
    assert_one_line("models", 'one of the models in it: "a.tflite"', capsys, COMMANDS[1:])


def test_an_endless_device_is_not_read_to_its_end(capsys):
    assert_one_line("/dev/zero", "starts with zeros", capsys)


def test_the_name_and_an_appended_zip_do_not_matter():
    tflite2tf.convert(MODEL, "clean.pb")
    Path("my models").mkdir()
    for name, data in {"my models/é 1.bin": MODEL, "a.zip": with_packed_files(MODEL, {"labels.txt": "cat"})}.items():
        Path(name).write_bytes(data)
        tflite2tf.convert(name, "other.pb", force=True)
        assert Path("other.pb").read_bytes() == Path("clean.pb").read_bytes()


def test_a_model_can_come_through_a_pipe():
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[MODEL], daemon=True).start()
    assert list(tflite2tf.load("pipe").signatures["serving_default"].outputs) == ["scores"]
