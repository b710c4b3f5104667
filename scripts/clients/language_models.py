"""A .litertlm that Google's builder writes, and its reader opens."""

import io
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import tflite2tf
from clients.setting import Setting, require
from tflite2tf.ir import Array


def _unpacked(bundle: Path) -> dict[str, bytes]:
    folder = bundle.with_suffix("")
    folder.mkdir()
    import_module("litert_lm_builder.litertlm_peek").peek_litertlm_file(str(bundle), str(folder), io.StringIO())
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def tuned_litertlm(setting: Setting) -> str:
    """The two classes of a text model trade their weights. It lies in the bundle as the embedder."""

    def swap(weights: dict[str, Array]) -> None:
        weights.update({name: array[::-1] for name, array in weights.items() if array.shape[:1] == (2,)})

    library: Any = import_module("litert_lm_builder.litertlm_builder")
    tokenizer, bundle = setting.scratch / "tokenizer.json", setting.scratch / "chat.litertlm"
    tokenizer.write_text('{"vocab": ["a", "b"]}')
    builder = library.LitertLmFileBuilder()
    builder.add_tflite_model(str(setting.model("movie_review_text.tflite")), library.TfLiteModelType.EMBEDDER)
    builder.add_tflite_model(str(setting.model("toy_llm_kv_cache.tflite")), library.TfLiteModelType.PREFILL_DECODE)
    builder.add_hf_tokenizer(str(tokenizer))
    with bundle.open("wb") as stream:
        builder.build(stream)

    before, after = _unpacked(bundle), _unpacked(setting.tuned(bundle, swap, "embedder"))
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    require(len(changed) == 1 and changed[0].endswith("embedder.tflite"), f"the reader finds {changed} changed")
    tokens = np.random.default_rng(0).integers(0, 1000, (1, 256), np.int32)
    (old,), (new,) = (tflite2tf.run(files[changed[0]], tokens).outputs.values() for files in (before, after))
    require(np.allclose(new, old[:, ::-1]) and not np.allclose(new, old), f"its scores are {new}, and were {old}")
    return f"the reader finds the tuned model's scores traded, and its {len(after) - 1} other files as they were"


CASES = (tuned_litertlm,)
