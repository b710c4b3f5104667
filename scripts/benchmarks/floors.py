"""The least that each command could cost: what a script would do that only reads, runs and writes the same files.

python scripts/benchmarks/floors.py FUNCTION PATH...

Each function imports only what it needs. `run` has plain_loop.py.
"""

import shutil
import sys
from pathlib import Path

_CALLS = 3  # as many as a validation makes at the least


def parse(model: Path) -> None:
    from ai_edge_litert.schema_py_generated import ModelT

    ModelT.InitFromPackedBuf(model.read_bytes())


def parse_and_copy(model: Path, destination: Path) -> None:
    parse(model)
    shutil.copyfile(model, destination)


def call_both(model: Path, export: Path) -> None:
    """Calls the model in LiteRT's reference kernels, and its SavedModel in TensorFlow."""
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    loaded = tf.saved_model.load(str(export))
    signature = loaded.signatures["serving_default"]
    specs = signature.structured_input_signature[1]
    feeds = {name: tf.ones([size or 1 for size in spec.shape], spec.dtype) for name, spec in specs.items()}
    for _ in range(_CALLS):
        interpreter.invoke()
        signature(**feeds)


def classify(photos: Path, *models: Path) -> None:
    """Runs each model on the photos of every subfolder."""
    from benchmarks import plain_loop

    for model in models:
        for folder in photos.iterdir():
            plain_loop.classify(model, folder)


def load_in_keras(tuned: Path) -> None:
    import keras

    keras.saving.load_model(tuned)


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
